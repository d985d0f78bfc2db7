//! Events that are only published. Those that are stored reach every node through the log.

use async_nats::Subscriber;
use ebl_bus::{Bus, Error, Event, Result};
use ebl_store::new_id;
use futures_util::StreamExt;

use crate::wire::{Wire, from_json, to_json};

#[derive(Clone)]
pub(crate) struct Events {
    wire: Wire,
    /// Each node has its own, to know what it has sent itself.
    subject: String,
}

impl Events {
    pub(crate) fn new(wire: &Wire) -> Self {
        Self { wire: wire.clone(), subject: wire.subject(&format!("event.{}", new_id("from"))) }
    }

    pub(crate) fn broadcast(
        &self,
        event: &Event,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        self.wire.check()?;
        let (client, subject, json) =
            (self.wire.client.clone(), self.subject.clone(), to_json(event)?);
        let limit = client.max_payload();
        if json.len() > limit {
            return Err(Error::too_large(format!(
                "an event for other nodes has {limit} bytes at most"
            )));
        }
        Ok(async move { client.publish(subject, json.into()).await.map_err(Error::internal) })
    }

    pub(crate) async fn serve(&self, bus: &Bus) -> Result<()> {
        let events = self.wire.client.subscribe(self.wire.subject("event.*")).await;
        bus.spawn_until_stop(self.clone().relay(events.map_err(Error::internal)?, bus.clone()));
        Ok(())
    }

    async fn relay(self, mut events: Subscriber, bus: Bus) {
        while let Some(message) = events.next().await {
            let publish = |event| bus.context().publish_here(&event);
            if message.subject.as_str() != self.subject
                && let Err(error) = from_json(&message.payload).and_then(publish)
            {
                tracing::warn!("an event from another node missed a subscriber: {error:#}");
            }
        }
    }
}
