//! Events that are only published. Those that are stored reach every node through the log.

use async_nats::Subscriber;
use ebl_bus::{Bus, Error, Event, Result};
use ebl_store::{Storage, new_id};
use futures_util::StreamExt;

use crate::wire::{Wire, from_json, to_json};

#[derive(Clone)]
pub(crate) struct Events {
    wire: Wire,
    storage: Storage,
    /// Each node has its own, to know what it has sent itself.
    id: String,
}

impl Events {
    pub(crate) fn new(wire: &Wire, storage: &Storage) -> Self {
        Self { wire: wire.clone(), storage: storage.clone(), id: new_id("from") }
    }

    /// What stands before a sender's id. It differs on a standby that was promoted beside this store.
    fn prefix(&self) -> String {
        self.wire.subject(&format!("event.{}.", self.storage.last_restore()))
    }

    pub(crate) fn broadcast(
        &self,
        event: &Event,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        self.wire.check()?;
        let (client, subject, json) =
            (self.wire.client.clone(), self.prefix() + &self.id, to_json(event)?);
        let limit = client.max_payload();
        if json.len() > limit {
            return Err(Error::too_large(format!(
                "an event for other nodes has {limit} bytes at most"
            )));
        }
        Ok(async move { client.publish(subject, json.into()).await.map_err(Error::internal) })
    }

    pub(crate) async fn serve(&self, bus: &Bus) -> Result<()> {
        let events = self.wire.client.subscribe(self.wire.subject("event.>")).await;
        bus.spawn_until_stop(self.clone().relay(events.map_err(Error::internal)?, bus.clone()));
        Ok(())
    }

    async fn relay(self, mut events: Subscriber, bus: Bus) {
        while let Some(message) = events.next().await {
            let publish = |event| bus.context().publish_here(&event);
            if message.subject.strip_prefix(&self.prefix()).is_some_and(|sender| sender != self.id)
                && let Err(error) = from_json(&message.payload).and_then(publish)
            {
                tracing::warn!("an event from another node missed a subscriber: {error:#}");
            }
        }
    }
}
