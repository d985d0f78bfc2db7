//! Which outside services are there. One stays for as long as it repeats its announcement.

use std::collections::HashMap;

use async_nats::{Message, Subscriber};
use bytes::Bytes;
use ebl_bus::{Bus, Error, Result};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::courier::Line;
use super::{Approved, announcement, reply, require_approval, sender};
use crate::wire::{BEAT, SILENCE, Wire};

/// During an upgrade a service's instances announce different things.
const MAX_VERSIONS: usize = 4;

pub(super) async fn serve(wire: &Wire, bus: &Bus, approved: Approved) -> Result<()> {
    let messages = wire.client.subscribe("ebl.from.*.announce").await.map_err(Error::internal)?;
    let presence =
        Presence { wire: wire.clone(), bus: bus.clone(), approved, services: HashMap::new() };
    bus.spawn_until_stop(presence.run(messages));
    Ok(())
}

struct Presence {
    wire: Wire,
    bus: Bus,
    approved: Approved,
    services: HashMap<String, Present>,
}

struct Present {
    line: Line,
    /// In the order that they appeared. The last one is on the bus.
    versions: Vec<Version>,
}

struct Version {
    announcement: Bytes,
    last_heard: Instant,
}

impl Presence {
    async fn run(mut self, mut messages: Subscriber) {
        let mut next_sweep = Instant::now();
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.approved.changed() => {}
                () = sleep_until(next_sweep) => {}
                Some(message) = messages.next() => {
                    let outcome = self.hear(&message).map(|()| Value::Null);
                    let _ = reply(&self.wire, &message, outcome).await;
                    continue;
                }
            }
            // Nobody could be heard if NATS was away, or if this node was held up.
            self.sweep(self.wire.check().is_err() || next_sweep.elapsed() > BEAT);
            next_sweep = Instant::now() + BEAT / 2;
        }
    }

    fn hear(&mut self, message: &Message) -> Result<()> {
        let context = sender(message);
        require_approval(context, &self.approved)?;
        let Present { line, versions } = self.services.entry(context.into()).or_insert_with(|| {
            let line = Line { wire: self.wire.clone(), gone: Default::default() };
            Present { line, versions: Vec::new() }
        });
        if let Some(known) = versions.iter_mut().find(|known| known.announcement == message.payload)
        {
            known.last_heard = Instant::now();
            return Ok(());
        }
        announcement::install(context, &message.payload, line, &self.bus)?;
        tracing::info!(context, "an outside service has announced its operations");
        if versions.len() == MAX_VERSIONS {
            versions.remove(0);
        }
        // A copy, as the payload shares the connection's buffer.
        let announcement = Bytes::copy_from_slice(&message.payload);
        versions.push(Version { announcement, last_heard: Instant::now() });
        Ok(())
    }

    fn sweep(&mut self, was_deaf: bool) {
        let Self { bus, approved, services, .. } = self;
        if was_deaf {
            let versions = services.values_mut().flat_map(|service| &mut service.versions);
            versions.for_each(|version| version.last_heard = Instant::now());
        }
        services.retain(|context, Present { line, versions }| {
            let is_approved = approved.borrow().contains(context);
            let is_there =
                |version: &Version| is_approved && version.last_heard.elapsed() < SILENCE;
            let has_changed = versions.last().is_some_and(|last| !is_there(last));
            versions.retain(is_there);
            let changed = match versions.last() {
                _ if !has_changed => Ok(()),
                Some(earlier) => announcement::install(context, &earlier.announcement, line, bus),
                None => {
                    tracing::info!(context, "an outside service has gone");
                    line.gone.cancel();
                    bus.set_guest(context, "", Vec::new())
                }
            };
            if let Err(error) = changed {
                tracing::error!(context, "an outside service's operations are outdated: {error:#}");
            }
            !versions.is_empty()
        });
    }
}
