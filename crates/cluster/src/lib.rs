//! Makes one bus of several nodes, and opens it to services in other languages.
//!
//! The store that the nodes share says who is a member and who owns which keys. NATS only carries
//! messages, and keeps none, so whatever it loses is a failed call and never a lost write.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod calls;
mod events;
mod lanes;
mod members;
mod outside;
mod shards;
mod texts;
mod wire;

use std::path::Path;
use std::sync::Arc;

use ebl_bus::remote::{Call, CaptureSink, Link, Wanted, WireReply};
use ebl_bus::{Builder, Bus, Event, Result};
use ebl_store::Storage;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
pub use outside::services;

use self::events::Events;
use self::lanes::Lanes;
use self::members::Directory;
use self::shards::{Shard, Shards};
use self::texts::SubscriptionFeed;
use self::wire::Wire;

/// One node's part in a cluster. By default it has no NATS, and only shares out keys.
#[derive(Clone, Default)]
pub struct Cluster {
    shards: Shards,
    link: Option<NatsLink>,
}

impl Cluster {
    /// Connects to one of the NATS servers in `urls`, which commas separate. `authority` is a PEM
    /// file to trust in place of the system's certificates.
    pub async fn connect(urls: &str, authority: Option<&Path>, storage: &Storage) -> Result<Self> {
        // Nodes of another store must never get this one's calls. A copy has the same key.
        let name = storage.vault().key_fingerprint(&format!("cluster {}", storage.identity()));
        let wire = Wire::connect(urls, authority, &name[..12]).await?;
        let link = NatsLink {
            lanes: Lanes::new(&wire),
            events: Events::new(&wire),
            feed: Arc::default(),
            directory: Arc::default(),
            wire,
        };
        Ok(Self { shards: Shards::default(), link: Some(link) })
    }

    /// Makes `bus` a node. It must have been given its [`Storage`] already.
    pub fn attach(&self, bus: Builder) -> Builder {
        let bus = bus.ownership(self.shards.clone());
        if let Some(link) = &self.link { bus.link(link.clone()) } else { bus }
    }

    /// Begins to take messages and keys. The node's data must be migrated.
    pub async fn join(&self, bus: &Bus) -> Result<()> {
        let leases = bus.shared::<Storage>()?.leases();
        if let Some(NatsLink { wire, events, feed, .. }) = &self.link {
            wire.leave_with(bus);
            calls::serve(wire, bus, leases.node()).await?;
            events.serve(bus, leases).await?;
            feed.serve(wire, leases).await?;
            bus.spawn_until_stop(texts::follow_all(
                wire.clone(),
                feed.clone(),
                bus.clone(),
                leases.clone(),
            ));
        } else if bus.keyed_contexts().next().is_none() {
            return Ok(());
        }
        members::announce(leases, bus).await?;
        if let Some(link) = &self.link {
            outside::serve(&link.wire, bus).await?;
        }
        self.shards.start(leases, bus).await;
        Ok(())
    }

    /// Fails while NATS is away.
    pub fn check(&self) -> Result<()> {
        self.link.as_ref().map_or(Ok(()), |link| link.wire.check())
    }

    /// Sends the last replies. Call it when the bus has stopped.
    pub async fn leave(&self) {
        if let Some(link) = &self.link {
            link.wire.close().await;
        }
    }
}

#[derive(Clone)]
struct NatsLink {
    wire: Wire,
    directory: Arc<Directory>,
    lanes: Lanes,
    events: Events,
    feed: Arc<SubscriptionFeed>,
}

impl Link for NatsLink {
    fn call(&self, call: Call) -> BoxFuture<'static, Result<WireReply>> {
        calls::send(self.wire.clone(), self.directory.clone(), call).boxed()
    }

    fn post(&self, call: Call) -> Result<()> {
        self.wire.check()?;
        let shard = call.key.as_ref().map(|key| Shard::of(call.context, key));
        let lane = shard.map_or_else(|| call.context.into(), |shard| shard.to_string());
        self.lanes.push(lane, self.call(call).map(|sent| sent.map(drop)))
    }

    fn publish(&self, event: &Event) -> Result<()> {
        self.lanes.push("events".into(), self.events.broadcast(event)?)
    }

    fn listen(&self, wanted: Wanted, sink: CaptureSink) -> BoxFuture<'static, ()> {
        let known_to_all = self.feed.add(wanted, sink);
        if self.wire.check().is_ok() { known_to_all.boxed() } else { async {}.boxed() }
    }

    fn unlisten(&self, id: u64) {
        self.feed.remove(id);
    }
}
