//! A server's life: open the store, migrate, start the bus, serve, and stop in good order.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use ebl_api::{PublicUrl, Secret};
use ebl_bus::Bus;
use ebl_store::{SledOptions, Storage};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::gateway::proxy::TrustedProxies;
use crate::settings::{DataSettings, Settings};
use crate::{App, bootstrap, gateway, key};

/// How long the requests in hand, and then the bus, have to finish.
const GRACE: Duration = Duration::from_secs(20);

pub(crate) struct Server {
    pub(crate) bus: Bus,
    pub(crate) address: SocketAddr,
    pub(crate) public_url: Url,
    /// The administrator's password, if this start made it up.
    pub(crate) new_password: Option<Secret>,
    stopping: CancellationToken,
    serving: JoinHandle<std::io::Result<()>>,
}

pub(crate) fn open_storage(data: &DataSettings) -> Result<Storage> {
    let folder = data.data_dir.join("store");
    let vault = key::vault(data, folder.exists())?;
    Ok(Storage::open(&folder, vault, &SledOptions::default())?)
}

impl Server {
    pub(crate) async fn start(app: App, settings: &Settings, storage: &Storage) -> Result<Self> {
        let listener = TcpListener::bind(settings.listen).await.map_err(|error| {
            let address = settings.listen;
            anyhow::anyhow!(
                "cannot listen on {address} ({error}); choose another address with --listen"
            )
        })?;
        let address = listener.local_addr()?;
        let public_url = match &settings.public_url {
            Some(url) => url.clone(),
            None => format!("http://{address}").parse()?,
        };

        let bus = Bus::builder()
            .share(PublicUrl::new(public_url.as_str()))
            .share(TrustedProxies(settings.trusted_proxy.clone()))
            .share(settings.mail.outlet(&public_url, &settings.data)?);
        let bus = app.install(storage.attach(bus)).build()?;
        let stopping = CancellationToken::new();
        let router = gateway::router(&bus, &public_url, stopping.clone())?;
        ebl_migrations::migrate(&bus).await?;
        let new_password = bootstrap::ensure(&bus, settings.admin_password.as_ref())
            .await
            .context("cannot create the first administrator from EBL_ADMIN_PASSWORD")?;
        bus.start();

        let listener =
            axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true));
        let serve =
            axum::serve(listener, router.into_make_service_with_connect_info::<SocketAddr>());
        let serving = tokio::spawn(
            serve.with_graceful_shutdown(stopping.clone().cancelled_owned()).into_future(),
        );
        Ok(Self { bus, address, public_url, new_password, stopping, serving })
    }

    /// Takes no more requests, ends live streams, and finishes the work in hand.
    pub(crate) async fn stop(self) {
        self.stopping.cancel();
        if timeout(GRACE, self.serving).await.is_err() {
            tracing::warn!("some requests did not end within {GRACE:?}");
        }
        if timeout(GRACE, self.bus.stop()).await.is_err() {
            tracing::warn!("some services did not stop within {GRACE:?}");
        }
    }
}
