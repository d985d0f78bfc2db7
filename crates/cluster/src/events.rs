//! Events that are only published. Those that are stored reach every node through the log.

use std::sync::{Arc, OnceLock};

use async_nats::{Message, Subscriber};
use ebl_bus::{Bus, Error, Event, Result};
use ebl_store::Leases;
use futures_util::StreamExt;

use crate::wire::{Wire, from_json, to_json};

#[derive(Clone)]
pub(crate) struct Events {
    wire: Wire,
    /// This node's id, once it has joined.
    node: Arc<OnceLock<String>>,
}

impl Events {
    pub(crate) fn new(wire: &Wire) -> Self {
        Self { wire: wire.clone(), node: Arc::default() }
    }

    pub(crate) fn broadcast(
        &self,
        event: &Event,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        self.wire.check()?;
        let node =
            self.node.get().ok_or_else(|| Error::unavailable("this node is still starting"))?;
        let (client, subject, json) = (
            self.wire.client.clone(),
            self.wire.subject(&format!("event.{node}")),
            to_json(event)?,
        );
        let limit = client.max_payload();
        if json.len() > limit {
            return Err(Error::too_large(format!(
                "an event for other nodes has {limit} bytes at most"
            )));
        }
        Ok(async move { client.publish(subject, json.into()).await.map_err(Error::internal) })
    }

    pub(crate) async fn serve(&self, bus: &Bus, leases: &Leases) -> Result<()> {
        self.node.get_or_init(|| leases.node().into());
        let events = self.wire.client.subscribe(self.wire.subject("event.*")).await;
        bus.spawn_until_stop(relay(events.map_err(Error::internal)?, bus.clone(), leases.clone()));
        Ok(())
    }
}

async fn relay(mut events: Subscriber, bus: Bus, leases: Leases) {
    while let Some(message) = events.next().await {
        if let Err(error) = publish_here(&message, &bus, &leases).await {
            tracing::warn!("an event from another node missed a subscriber: {error:#}");
        }
    }
}

/// Nodes on a copy of the database can share the subject.
async fn publish_here(message: &Message, bus: &Bus, leases: &Leases) -> Result<()> {
    let sender = message.subject.rsplit('.').next().unwrap_or_default();
    if sender != leases.node() && leases.is_peer(sender).await? {
        bus.context().publish_here(&from_json(&message.payload)?)?;
    }
    Ok(())
}
