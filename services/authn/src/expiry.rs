//! Records that end by themselves. Readers check the time; sweeping only gives the space back.

use ebl_bus::{Client, Context, Result};
use ebl_store::{Index, Record, Stored};
use futures_util::future::{ready, try_join_all};
use futures_util::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};

const BY_END: &str = "end";

pub(crate) trait Expiring: Record {
    /// The uid of the client that it is kept in.
    fn client_uid(&self) -> &str;

    fn ends_at(&self) -> Timestamp;

    fn has_ended(&self, cx: &Context) -> bool {
        cx.is_past(self.ends_at())
    }

    /// Adds the entry by which [`due`] finds it.
    fn index_end(&self, index: &mut Index) {
        index.across_clients(BY_END, [format!("{:012}", self.ends_at().as_second())]);
    }

    /// The context in which it can be written.
    fn at_home(&self, cx: &Context) -> Context {
        cx.in_client(Client::new(self.client_uid(), self.client_uid()))
    }
}

/// The time `seconds` after `start`.
pub(crate) fn after(start: Timestamp, seconds: u32) -> Timestamp {
    start.saturating_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}

/// The time `seconds` from now.
pub(crate) fn from_now(seconds: u32) -> Timestamp {
    after(Timestamp::now(), seconds)
}

/// Calls `settle` for each record of any client that has ended by `now`.
pub(crate) async fn due<T: Expiring, F: Future<Output = Result<()>>>(
    now: Timestamp,
    cx: &Context,
    settle: impl Fn(T) -> F,
) -> Result<()> {
    let by_end = cx.records::<T>().across_clients(BY_END).stream().map_ok(|found| found.value);
    let mut batches = by_end.try_take_while(move |it| ready(Ok(it.ends_at() <= now))).chunks(32);
    while let Some(batch) = batches.next().await {
        // Side by side, so that they share a write to the disk.
        try_join_all(batch.into_iter().collect::<Result<Vec<_>>>()?.into_iter().map(&settle))
            .await?;
    }
    Ok(())
}

/// Deletes the records that have ended by `now`.
pub(crate) async fn sweep<T: Expiring>(now: Timestamp, cx: &Context) -> Result<()> {
    due(now, cx, |ended: T| async move {
        let (cx, id) = (ended.at_home(cx), ended.id());
        cx.transact(async |tx| match tx.find::<T>(&id).await? {
            Some(record) if record.ends_at() <= now => tx.delete(&record).await,
            _ => Ok(()),
        })
        .await
        .map(drop)
    })
    .await
}
