//! Turns the events of one source into deliveries, from a cursor of that source's own.

use std::collections::BTreeSet;
use std::time::Duration;

use ebl_bus::{Client, ClientUid, Context, Result};
use ebl_store::{Cache, Kind, LogEntry, Next, Record, Stored, Tx, Worker};
use futures_util::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::records::{DeliveryRecord, WebhookRecord};
use super::selection::Selection;

/// The events of one read, and about the most deliveries of one commit, behind which other
/// clients' commits may wait.
const BATCH: usize = 64;
/// A cursor that has only passed unwanted events is saved this late, so it adds no sync to each write.
const SAVE_DELAY: Duration = Duration::from_secs(2);

/// The last event of a source whose deliveries are stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Cursor {
    source: String,
    position: u64,
}

impl Record for Cursor {
    const KIND: Kind = Kind::new("cursor").silent();

    fn id(&self) -> String {
        self.source.clone()
    }
}

/// The client whose events a source has, unless it has those of all.
fn client_of(source: &str) -> Option<&str> {
    Some(source).filter(|source| *source != WebhookRecord::ALL_CLIENTS)
}

/// The context in which a source's webhooks are kept.
fn home(source: &str, cx: &Context) -> Context {
    cx.in_client(
        client_of(source).map_or_else(Client::system, |uid| Client::from(&ClientUid::from(uid))),
    )
}

/// After which event a source goes on, if it has any webhook.
async fn stored_position(source: &str, cx: &Context) -> Result<Option<u64>> {
    let selections = Selection::all_from(source, cx.records(), cx.records()).await?;
    let Some(earliest) = selections.iter().map(|it| it.after_event).min() else { return Ok(None) };
    let cursor = home(source, cx).records::<Cursor>().find(source).await?;
    Ok(Some(cursor.map_or(earliest, |cursor| cursor.position.max(earliest))))
}

/// The sources that any webhook takes events from.
pub(super) async fn sources(cx: &Context) -> Result<BTreeSet<String>> {
    let former = cx.records::<Selection>().across_clients("source").tallies(None);
    let all = WebhookRecord::everywhere(cx).tallies(None).chain(former);
    all.map_ok(|(source, _)| source).try_collect().await
}

/// The last event up to which every delivery is stored.
pub(crate) async fn queued_by_all(cx: &Context) -> Result<u64> {
    let log = cx.storage()?.log();
    let mut queued = log.last();
    for source in sources(cx).await? {
        if let Some(position) = stored_position(&source, cx).await?
            && let Some(next) = log.after(client_of(&source), position, 1).await?.first()
        {
            queued = queued.min(next.number() - 1);
        }
    }
    Ok(queued)
}

pub(super) struct QueueWorker {
    source: String,
    cx: Context,
    /// By source. Most have no webhook, and are woken for each of their events all the same.
    has_webhooks: Cache<String, bool>,
    /// `None` until it is read.
    position: Option<u64>,
    /// Set while `position` is ahead of the stored cursor.
    save_at: Option<Timestamp>,
}

impl QueueWorker {
    pub(super) fn new(source: &str, has_webhooks: Cache<String, bool>, cx: &Context) -> Self {
        let cx = home(source, cx);
        Self { source: source.into(), cx, has_webhooks, position: None, save_at: None }
    }

    async fn has_webhooks(&self) -> Result<bool> {
        let read = async |cx: Context| {
            Ok(!Selection::all_from(&self.source, cx.records(), cx.records()).await?.is_empty())
        };
        Ok(*self.has_webhooks.get(self.source.clone(), &self.cx, read).await?)
    }

    /// Stores the deliveries of the first of `events`, which follow `position`.
    async fn queue(&self, events: &[LogEntry], mut position: u64, tx: Tx) -> Result<Progress> {
        // Read after the events, so that none is passed over for a webhook that is older than it.
        let mut selections = Selection::all_from(&self.source, tx.records(), tx.records()).await?;
        let (has_webhooks, mut served) = (!selections.is_empty(), 0);
        for entry in events {
            let ended = Vec::from_iter(selections.extract_if(.., |it| it.ends_with(entry)));
            for selection in &ended {
                tx.delete(selection).await?;
            }
            for Selection { webhook, .. } in selections.iter().filter(|it| it.wants(entry)) {
                let delivery = DeliveryRecord::new(&webhook.id, entry.number());
                // A former selection may be that of a webhook which is deleted by now.
                if tx.find::<DeliveryRecord>(&delivery.id()).await?.is_none()
                    && tx.find::<WebhookRecord>(&webhook.id).await?.is_some()
                {
                    tx.put(&delivery).await?;
                }
                served += 1;
            }
            position = entry.number();
            if served >= BATCH {
                break;
            }
        }
        let is_due = served > 0 || self.save_at.is_some_and(|at| at <= Timestamp::now());
        // Without webhooks nothing needs the cursor, and the client may have been deleted.
        if is_due && has_webhooks {
            tx.put(&Cursor { source: self.source.clone(), position }).await?;
        }
        Ok(Progress { position, is_saved: is_due })
    }
}

struct Progress {
    position: u64,
    is_saved: bool,
}

impl Worker for QueueWorker {
    async fn step(&mut self) -> Result<Next> {
        if self.position.is_none() && self.has_webhooks().await? {
            self.position = stored_position(&self.source, &self.cx).await?;
        }
        let Some(position) = self.position else { return Ok(Next::Idle) };
        let log = self.cx.storage()?.log();
        let events = log.after(client_of(&self.source), position, BATCH).await?;
        match self.save_at {
            _ if !events.is_empty() => {}
            Some(time) if time <= Timestamp::now() => {}
            save_at => return Ok(save_at.map_or(Next::Idle, Next::At)),
        }
        let queued = self.cx.transact(|tx| self.queue(&events, position, tx)).await?.value;
        let save_at = self.save_at.unwrap_or_else(|| Timestamp::now() + SAVE_DELAY);
        (self.position, self.save_at) =
            (Some(queued.position), (!queued.is_saved).then_some(save_at));
        Ok(Next::Now)
    }
}
