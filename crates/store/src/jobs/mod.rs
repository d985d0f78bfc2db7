//! Work for later: jobs, the queue that they are built on, and records that expire.
//!
//! Each is a record with a time in an index across clients. So it is committed, counted, backed up
//! and deleted as any record is, and the node that has its service's duty finds it by that index.

mod clients;
mod expiry;
mod job;
mod lane;
mod queue;
mod scheduler;

pub use clients::ClientLookup;
use ebl_bus::{Context, Error, Manifest, Result, Service};
use jiff::Timestamp;
pub use job::Job;
pub(crate) use job::cancel_about;
pub use queue::Queued;
pub(crate) use queue::Wakeups;
pub(crate) use scheduler::Scheduler;

use self::expiry::Expiry;
use self::job::{JobType, ScheduledJob};
use self::queue::Queue;
use crate::keys::Key;
use crate::records::AnyRecord;
use crate::{Index, Record, Tx};

/// Declares a service's jobs, queues and expiring records.
pub trait ManifestExt: sealed::Sealed {
    /// Runs each `J` that [`Tx::schedule`] has stored, when its time has come.
    fn job<J: Job>(&mut self) -> &mut Self;

    /// Runs each `T` when it is [due](Record::due_at).
    fn queue<T: Queued>(&mut self) -> &mut Self;

    /// Deletes each `T` about a minute after it [expires](Record::expires_at), at the latest.
    fn expire<T: Record>(&mut self) -> &mut Self {
        self.on_expiry(async |record: T, tx: Tx| tx.delete(&record).await)
    }

    /// [`expire`](Self::expire) for records that need more than a deletion. `settle` must delete
    /// the record or change when it expires, or else it is called again each minute.
    fn on_expiry<T: Record, F: Future<Output = Result<()>> + Send + 'static>(
        &mut self,
        settle: impl Fn(T, Tx) -> F + Copy + Send + Sync + 'static,
    ) -> &mut Self;
}

impl<S: Service> ManifestExt for Manifest<S> {
    fn job<J: Job>(&mut self) -> &mut Self {
        self.annex(JobType::of::<J>()).queue::<ScheduledJob>()
    }

    fn queue<T: Queued>(&mut self) -> &mut Self {
        self.annex(Queue::of::<T>())
    }

    fn on_expiry<T: Record, F: Future<Output = Result<()>> + Send + 'static>(
        &mut self,
        settle: impl Fn(T, Tx) -> F + Copy + Send + Sync + 'static,
    ) -> &mut Self {
        self.annex(Expiry::new(settle))
    }
}

mod sealed {
    pub trait Sealed {}

    impl<S> Sealed for ebl_bus::Manifest<S> {}
}

/// Adds the entries by which `record` is found when its time has come.
pub(crate) fn index(record: &dyn AnyRecord, index: &mut Index, cx: &Context) -> Result<()> {
    if let Some(time) = record.expires_at() {
        Expiry::require(record, cx)?;
        index.across_clients(expiry::INDEX, [sortable(time)]);
    }
    if let Some((lane, time)) = queue::place_of(record, cx)? {
        index.across_clients(queue::INDEX, [&*lane.client_uid, &lane.name, &sortable(time)]);
    }
    Ok(())
}

/// Whether an index entry would put a record into the lane of a client other than this one.
pub(crate) fn is_in_foreign_lane(entry: &Key, client_uid: &str) -> bool {
    entry.starts_with(&Key::of([queue::INDEX]))
        && !entry.starts_with(&Key::of([queue::INDEX, client_uid]))
}

fn sortable(time: Timestamp) -> String {
    format!("{:016x}", time.as_microsecond().max(0))
}

/// Each `T` that the services of this context have declared.
fn declared<T: 'static>(cx: &Context) -> impl Iterator<Item = &T> {
    cx.bus().annexes().filter(|(context, _)| *context == cx.service()).map(|(_, it)| it)
}

/// A write is refused, as otherwise its time would pass unnoticed.
fn undeclared(type_name: &str, method: &str) -> Error {
    Error::internal(format!("add `manifest.{method}::<{type_name}>()` to the service's `declare`"))
}
