//! A server's life: migrate the store, start the bus, serve, and stop in good order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use ebl_api::{PublicUrl, Secret};
use ebl_bus::{Bus, ErrorKind};
use ebl_store::Storage;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::cluster::Node;
use crate::gateway::proxy::TrustedProxies;
use crate::gateway::transport::{self, Tls, Transport};
use crate::gateway::{Admission, Edge, Readiness, Statuses};
use crate::settings::Settings;
use crate::{App, bootstrap, gateway, key};

/// How long the requests in hand, and then the bus, have to finish.
const GRACE: Duration = Duration::from_secs(20);

pub(crate) struct Server {
    pub(crate) bus: Bus,
    pub(crate) address: SocketAddr,
    /// The address with its scheme.
    pub(crate) local_url: String,
    pub(crate) public_url: Url,
    pub(crate) tls: Option<Arc<Tls>>,
    /// The administrator's password, if this start made it up.
    pub(crate) new_password: Option<Secret>,
    node: Node,
    stopping: CancellationToken,
    serving: JoinHandle<ebl_bus::Result<()>>,
}

impl Server {
    pub(crate) async fn start(app: App, settings: &Settings, storage: &Storage) -> Result<Self> {
        let listener = transport::listen(settings.listen).map_err(|error| {
            let address = settings.listen;
            anyhow::anyhow!(
                "cannot listen on {address} ({error}); choose another address with --listen"
            )
        })?;
        let address = listener.local_addr()?;
        let tls = Tls::load(&settings.tls)?;
        let local_url = format!("{}://{address}", if tls.is_some() { "https" } else { "http" });
        let public_url = match &settings.public_url {
            Some(url) => url.clone(),
            None => local_url.parse()?,
        };

        let app = settings.ivy.add_to(app)?;
        let mounted = app.routes.clone();
        let bus = Bus::builder()
            .share(PublicUrl::new(public_url.as_str()))
            .max_regex_bytes(settings.limits.max_regex_size)
            .share(Admission::new(&settings.limits))
            .share(Statuses::new())
            .share(settings.limits.of_services())
            .share(settings.backup.schedule()?)
            .share(settings.mail.transport(&public_url, &settings.data)?);
        let node = settings.cluster.connect(storage).await?;
        let bus = app.install(node.attach(storage.attach(bus))).build()?;
        let stopping = CancellationToken::new();
        let mut readiness = Readiness::default();
        let store = storage.clone();
        readiness.require("the store", move || store.clone().check_writable());
        let store = storage.clone();
        readiness.warn_unless("the store", move || store.clone().check_space());
        node.report_to(&mut readiness);
        let router = gateway::router(
            &bus,
            &public_url,
            &settings.cors_origin,
            mounted,
            readiness,
            stopping.clone(),
        )?;
        ebl_migrations::migrate(&bus).await?;
        key::confirm(&settings.data)?;
        node.join(&bus).await?;
        let new_password = node
            .with_others(|| bootstrap::ensure(&bus, settings.admin_password.as_ref()))
            .await
            .map_err(|error| {
                let is_chosen =
                    settings.admin_password.is_some() && error.kind() == ErrorKind::Invalid;
                let source = if is_chosen { " from EBL_ADMIN_PASSWORD" } else { "" };
                anyhow::Error::new(error)
                    .context(format!("cannot create the first administrator{source}"))
            })?;
        bus.start();

        let proxies = TrustedProxies(settings.trusted_proxy.clone());
        let edge = Edge::new(&bus, router, &public_url, proxies);
        let transport = Transport { edge, tls: tls.clone(), stopping: stopping.clone() };
        let serving = tokio::spawn(transport.serve(listener));
        Ok(Self { bus, address, local_url, public_url, tls, new_password, node, stopping, serving })
    }

    /// Takes no more requests, ends live streams, and finishes the work in hand.
    pub(crate) async fn stop(self) {
        self.stopping.cancel();
        if timeout(GRACE, self.serving).await.is_err() {
            tracing::warn!("some requests did not end within {GRACE:?}");
        }
        if !self.bus.stop_within(GRACE).await {
            tracing::warn!("some services did not stop within {GRACE:?}");
        }
        if let Ok(storage) = self.bus.shared::<Storage>() {
            storage.leases().leave().await;
        }
        self.node.leave().await;
    }
}
