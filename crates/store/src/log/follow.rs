//! Reading the log as it grows.

use ebl_bus::{Error, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::{Log, LogEntry};

const STEP: usize = 128;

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
        let steps =
            stream::try_unfold((self.clone(), sources, number), async |(log, sources, after)| {
                log.wait_past(after).await;
                let (entries, reached) = log.step(&sources, after).await?;
                Ok::<_, Error>(Some((stream::iter(entries).map(Ok), (log, sources, reached))))
            });
        steps.try_flatten().boxed()
    }

    /// The next events of all sources in order, and the number up to which they are complete.
    async fn step(&self, sources: &[Option<String>], after: u64) -> Result<(Vec<LogEntry>, u64)> {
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
        Ok((entries, reached))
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
