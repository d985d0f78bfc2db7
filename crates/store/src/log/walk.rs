//! The whole log from its start, for migrations.

use ebl_bus::{Error, Pattern, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

use super::{Log, LogEntry};
use crate::kv::Range;

impl Log {
    /// All clients' events that match `pattern`, oldest first, up to the last that there is.
    pub fn walk(&self, pattern: Pattern) -> BoxStream<'static, Result<LogEntry>> {
        self.batches(pattern).map_ok(|batch| stream::iter(batch).map(Ok)).try_flatten().boxed()
    }

    /// [`walk`](Self::walk), in as many at a time as suit one commit.
    pub fn batches(&self, pattern: Pattern) -> BoxStream<'static, Result<Vec<LogEntry>>> {
        let batches =
            stream::try_unfold((self.clone(), pattern, 0), async |(log, pattern, after)| {
                let mut batch = log.after(None, after, Range::STEP).await?;
                let last = batch.last().map(LogEntry::number);
                batch.retain(|entry| pattern.matches(&entry.event.address));
                Ok::<_, Error>(last.map(|last| (batch, (log, pattern, last))))
            });
        batches.try_filter(|batch| std::future::ready(!batch.is_empty())).boxed()
    }
}
