//! Reading the log as it grows.
//!
//! Those who follow the same clients take turns and share what was read, so that however many they
//! are, other work never waits behind more than a few of them.

use std::sync::Arc;

use ebl_bus::{Error, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use tokio_util::task::AbortOnDropHandle;

use super::feeds::{Feed, Step};
use super::{Log, LogEntry};

const STEP: usize = 32;

impl Log {
    /// The events after `number`, without end: of the clients with these uids, or of all if none
    /// is given. Nothing is buffered for a slow reader; one who falls behind retention gets the
    /// error of [`require_kept_after`](Self::require_kept_after).
    pub fn follow(&self, clients: &[&str], number: u64) -> BoxStream<'static, Result<LogEntry>> {
        let mut sources: Vec<_> = clients.iter().map(|&uid| Some(uid.to_owned())).collect();
        sources.dedup();
        if sources.is_empty() {
            sources.push(None);
        }
        let start = (self.clone(), self.feed_of(sources), number);
        let steps = stream::try_unfold(start, async |(log, feed, after)| {
            // On a task of its own, as a reader who stalls must not keep the turn.
            let next = tokio::spawn(log.clone().next_step(feed.clone(), after));
            let step = AbortOnDropHandle::new(next).await.map_err(Error::internal)??;
            let unseen = step.entries.iter().filter(|entry| entry.number() > after).cloned();
            let entries = stream::iter(Vec::from_iter(unseen)).map(Ok);
            Ok::<_, Error>(Some((entries, (log, feed, step.reached))))
        });
        steps.try_flatten().boxed()
    }

    async fn next_step(self, feed: Arc<Feed>, after: u64) -> Result<Arc<Step>> {
        feed.wait_past(after).await;
        let mut last_step = feed.last_step.lock().await;
        if !(last_step.after..last_step.reached).contains(&after)
            || last_step.last_restore != self.store.last_restore()
        {
            *last_step = Arc::new(self.step(&feed.sources, after).await?);
        }
        // The turn passes on when the runtime has looked for other work.
        tokio::task::yield_now().await;
        Ok(last_step.clone())
    }

    async fn step(&self, sources: &[Option<String>], after: u64) -> Result<Step> {
        let last_restore = self.store.last_restore();
        let (mut entries, mut reached) = (Vec::new(), self.last());
        for client in sources.iter().map(Option::as_deref) {
            let read = self.after(client, after, STEP).await?;
            self.require_kept_after(client, after).await?;
            if let Some(last) = read.get(STEP - 1) {
                reached = reached.min(last.number());
            }
            entries.extend(read);
        }
        entries.retain(|entry| entry.number() <= reached);
        entries.sort_by_key(LogEntry::number);
        Ok(Step { after, reached, entries, last_restore })
    }

    /// Where a reader goes on from: after the event with this id, or else from now.
    pub async fn resume_point(&self, last_event_id: Option<&str>) -> Result<u64> {
        let latest = self.latest().await?;
        let Some(id) = last_event_id else { return Ok(latest) };
        id.parse().ok().filter(|number| *number <= latest).ok_or_else(|| {
            Error::invalid("`last_event_id` must be the id of an event, or 0 for the log's start")
        })
    }
}
