//! Which outside services are there. One stays for as long as it repeats its announcement.
//!
//! Each has a task of its own, so one that announces much or often holds up no other.

use std::collections::HashMap;

use async_nats::Message;
use bytes::Bytes;
use ebl_bus::{Bus, Error, Result};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::approval::Standing;
use super::forward::Line;
use super::{Approved, announcement, not_approved, reply, sender};
use crate::wire::{BEAT, SILENCE, Wire};

/// During an upgrade a service's instances announce different things.
const MAX_VERSIONS: usize = 4;
/// Of one service. More are dropped, as each is repeated anyway.
const MAX_WAITING: usize = 16;

pub(super) async fn serve(wire: &Wire, bus: &Bus, approved: Approved) -> Result<()> {
    let subscribing = wire.client.subscribe("ebl.from.*.announce");
    let mut messages = subscribing.await.map_err(Error::internal)?;
    let (wire, own_bus, mut services) = (wire.clone(), bus.clone(), HashMap::new());
    bus.spawn_until_stop(async move {
        while let Some(message) = messages.next().await {
            let context = sender(&message);
            let standing = approved.borrow().get(context).copied();
            match standing {
                Some(Standing::Approved) => {
                    let start = || Presence::start(context, &wire, &own_bus, &approved);
                    let waiting = services.entry(context.to_owned()).or_insert_with(start);
                    let _ = waiting.try_send(message);
                }
                // The original's nodes may be answering.
                Some(Standing::Copied) => {}
                None => _ = reply(&wire, &message, Err(not_approved(context))).await,
            }
        }
    });
    Ok(())
}

struct Presence {
    context: String,
    bus: Bus,
    approved: Approved,
    line: Line,
    /// In the order that they appeared. The last one is on the bus.
    versions: Vec<Version>,
}

struct Version {
    announcement: Bytes,
    last_heard: Instant,
}

impl Presence {
    fn start(context: &str, wire: &Wire, bus: &Bus, approved: &Approved) -> mpsc::Sender<Message> {
        let (sender, messages) = mpsc::channel(MAX_WAITING);
        let presence = Self {
            context: context.into(),
            bus: bus.clone(),
            approved: approved.clone(),
            line: Line { wire: wire.clone(), gone: Default::default() },
            versions: Vec::new(),
        };
        bus.spawn_until_stop(presence.run(messages));
        sender
    }

    async fn run(mut self, mut messages: mpsc::Receiver<Message>) {
        let mut next_sweep = Instant::now();
        loop {
            tokio::select! {
                biased;
                Ok(()) = self.approved.changed() => {}
                () = sleep_until(next_sweep) => {}
                Some(message) = messages.recv() => {
                    let outcome = self.hear(&message.payload).await.map(|()| Value::Null);
                    let _ = reply(&self.line.wire, &message, outcome).await;
                    continue;
                }
            }
            // Nothing could be heard if NATS was away, or if this task was held up.
            if self.line.wire.check().is_err() || next_sweep.elapsed() > BEAT {
                self.versions.iter_mut().for_each(|version| version.last_heard = Instant::now());
            }
            if let Err(error) = self.sweep().await {
                let context = &self.context;
                tracing::error!(context, "an outside service's operations are outdated: {error:#}");
            }
            next_sweep = Instant::now() + BEAT / 2;
        }
    }

    fn is_approved(&self) -> bool {
        self.approved.borrow().get(&self.context) == Some(&Standing::Approved)
    }

    async fn hear(&mut self, payload: &[u8]) -> Result<()> {
        if !self.is_approved() {
            return Err(not_approved(&self.context));
        }
        if let Some(known) = self.versions.iter_mut().find(|known| known.announcement == payload) {
            known.last_heard = Instant::now();
            return Ok(());
        }
        // A copy, as the payload shares the connection's buffer.
        let announcement = Bytes::copy_from_slice(payload);
        self.install(announcement.clone()).await?;
        tracing::info!(context = self.context, "an outside service has announced its operations");
        if self.versions.len() == MAX_VERSIONS {
            self.versions.remove(0);
        }
        self.versions.push(Version { announcement, last_heard: Instant::now() });
        Ok(())
    }

    async fn install(&self, json: Bytes) -> Result<()> {
        let (context, line, bus) = (self.context.clone(), self.line.clone(), self.bus.clone());
        let compile = move || announcement::install(&context, &json, &line, &bus);
        tokio::task::spawn_blocking(compile).await.map_err(Error::internal)?
    }

    async fn sweep(&mut self) -> Result<()> {
        let is_approved = self.is_approved();
        let is_there = |version: &Version| is_approved && version.last_heard.elapsed() < SILENCE;
        let has_changed = self.versions.last().is_some_and(|last| !is_there(last));
        self.versions.retain(is_there);
        match self.versions.last() {
            _ if !has_changed => Ok(()),
            Some(earlier) => self.install(earlier.announcement.clone()).await,
            None => {
                tracing::info!(context = self.context, "an outside service has gone");
                std::mem::take(&mut self.line.gone).cancel();
                self.bus.set_guest(&self.context, "", Vec::new())
            }
        }
    }
}
