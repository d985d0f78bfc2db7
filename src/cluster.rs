//! `--nats` and `--services`: a server as one node of several.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use ebl_api::Secret;
use ebl_bus::{Builder, Bus, ErrorKind};
use ebl_cluster::Cluster;
use ebl_store::Storage;
use tokio::time::{Instant, sleep};

use crate::gateway::Readiness;

/// These belong to a node itself, and run on each that has them.
const ON_EVERY_NODE: [&str; 4] = ["bus", "gateway", "ivy", "store"];

/// How long a start waits for the services that it needs on other nodes.
const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args, Clone, Debug)]
pub(crate) struct ClusterSettings {
    /// The NATS servers that join the nodes of one --store: tls://user:password@host:4222 or nats://host,
    /// with commas between. Give one with a password as the variable
    #[arg(long, env = "EBL_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<Secret>,

    /// The PEM certificate of the authority that has signed NATS's [default: those of the system]
    #[arg(long, env = "EBL_NATS_CA", value_name = "FILE")]
    nats_ca: Option<PathBuf>,

    /// The services that this node runs, such as user,authn, or just gateway. It reaches the others
    /// through --nats [default: all]
    #[arg(long, env = "EBL_SERVICES", value_name = "CONTEXT", value_delimiter = ',')]
    services: Vec<String>,
}

/// A server's part in a cluster, which is none on a store that it has to itself.
pub(crate) struct Node {
    cluster: Option<Cluster>,
    has_nats: bool,
    services: Vec<String>,
}

impl ClusterSettings {
    pub(crate) async fn connect(&self, storage: &Storage) -> Result<Node> {
        let is_shared = storage.leases().is_shared();
        let cluster = match &self.nats {
            Some(urls) => {
                ensure!(
                    is_shared,
                    "--nats needs a store that the nodes share; add --store postgres://…"
                );
                let connecting = Cluster::connect(urls.expose(), self.nats_ca.as_deref(), storage);
                Some(
                    connecting
                        .await
                        .context("cannot connect to NATS; check --nats and --nats-ca")?,
                )
            }
            None => {
                ensure!(
                    self.services.is_empty(),
                    "--services needs --nats, to reach the other services"
                );
                ensure!(self.nats_ca.is_none(), "--nats-ca needs --nats");
                is_shared.then(Cluster::default)
            }
        };
        let services = self.services.iter().map(|name| name.trim().to_ascii_lowercase());
        let services = services.filter(|name| !name.is_empty()).collect();
        Ok(Node { cluster, has_nats: self.nats.is_some(), services })
    }
}

impl Node {
    pub(crate) fn attach(&self, bus: Builder) -> Builder {
        let Some(cluster) = &self.cluster else { return bus };
        if self.services.is_empty() {
            return cluster.attach(bus);
        }
        let mut contexts = [&self.services[..], &ON_EVERY_NODE.map(Into::into)].concat();
        // No sign-in succeeds without it, as a client may have made its provider the only way in.
        if contexts.iter().any(|context| context == "authn") {
            contexts.push("federation".into());
        }
        cluster.attach(bus).run_only(contexts)
    }

    pub(crate) fn report_to(&self, readiness: &mut Readiness) {
        if let Some(cluster) = self.cluster.clone() {
            readiness.require("NATS", move || std::future::ready(cluster.check()));
        }
    }

    pub(crate) async fn join(&self, bus: &Bus) -> Result<()> {
        let is_unknown = |name: &&String| !bus.contexts().any(|context| context == *name);
        if let Some(name) = self.services.iter().find(is_unknown) {
            bail!(
                "--services names `{name}`, which is no service of this program; name contexts such as `user`"
            );
        }
        let Some(cluster) = &self.cluster else { return Ok(()) };
        cluster.join(bus).await.context("cannot join the other nodes")
    }

    /// Tries `work` again while it needs a service whose nodes are still starting.
    pub(crate) async fn with_others<T, F: Future<Output = ebl_bus::Result<T>>>(
        &self,
        work: impl Fn() -> F,
    ) -> ebl_bus::Result<T> {
        let give_up = Instant::now() + JOIN_TIMEOUT;
        loop {
            match work().await {
                Err(error)
                    if self.has_nats
                        && error.kind() == ErrorKind::Unavailable
                        && Instant::now() < give_up =>
                {
                    tracing::warn!("the start waits for another node: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
                outcome => return outcome,
            }
        }
    }

    /// Call it when the bus has stopped.
    pub(crate) async fn leave(&self) {
        if let Some(cluster) = &self.cluster {
            cluster.leave().await;
        }
    }
}
