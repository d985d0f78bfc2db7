//! Records that fall due, and how a commit tells their workers of them.
//!
//! It does so by an internal event, as the log reaches every node, and only after the commit.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebl_bus::{Address, Client, Context, Error, Event, FairSemaphore, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::lane::{self, Lane};
use super::{declared, undeclared};
use crate::records::AnyRecord;
use crate::{Kind, LogEntry, Record, Tx, WorkerSet};

/// Its entries are `UID LANE TIME`.
pub(super) const INDEX: &str = "_due";

/// Its data lists the lanes of the event's client that have new work, by their queues' names.
pub(super) const SCHEDULED: Address = Address::new("store/scheduled/work");

/// A record that is run when it is [due](Record::due_at), and keeps its own account of tries. It
/// is for work that is listed or kept as history, such as mail. For anything else a
/// [`Job`](crate::Job) is simpler.
///
/// The records of a client wait in one or more *lanes*. Each lane begins them in the order of their
/// times, on the node that has the service's duty, and waits for no other lane.
pub trait Queued: Record + Sized {
    /// How many records of one lane run at a time.
    const CONCURRENCY: usize = 1;

    /// The name of its lane within its client. The log keeps this, so it is no place for a
    /// person's details.
    fn lane(&self) -> String {
        String::new()
    }

    /// Bounds the runs of all lanes together. Each takes one permit, and the parties are clients.
    fn limit() -> Option<FairSemaphore> {
        None
    }

    /// A time before which its lane begins nothing. To bring that forward, use [`Tx::wake`].
    fn paused_until(
        &self,
        _cx: &Context,
    ) -> impl Future<Output = Result<Option<Timestamp>>> + Send {
        async { Ok(None) }
    }

    /// Comes before [`run`](Self::run), and before the lane begins another: the place to note a try
    /// that a crash must not undo. It gives the record to run, or `None` if that is gone or put off.
    fn claim(self, _cx: &Context) -> impl Future<Output = Result<Option<Self>>> + Send {
        async { Ok(Some(self)) }
    }

    /// Does the work, in the record's client and as its service, and then deletes the record or
    /// changes when it is due. Others may have done so meanwhile.
    ///
    /// An error or a panic pauses the lane, for longer each time, so a failure of this one record
    /// belongs in its next due time. A run that is cut off, as by a crash, is made again.
    fn run(self, cx: &Context) -> impl Future<Output = Result<()>> + Send;
}

/// A kind of [`Queued`] record, without its type.
pub(super) struct Queue {
    pub(super) noun: &'static str,
    record: TypeId,
    lane_of: fn(&dyn Any) -> Option<String>,
    pub(super) work: fn(WorkerSet<Lane>, Context) -> BoxFuture<'static, Result<()>>,
    pub(super) workers: WorkerSet<Lane>,
}

impl Queue {
    pub(super) fn of<T: Queued>() -> Self {
        Self {
            noun: T::KIND.noun,
            record: TypeId::of::<T>(),
            lane_of: |record| record.downcast_ref().map(T::lane),
            work: |workers, cx| lane::work::<T>(workers, cx).boxed(),
            workers: WorkerSet::default(),
        }
    }

    /// Each queue by its name, with its context. Of one that is declared twice, the last counts.
    pub(super) fn all(cx: &Context) -> BTreeMap<String, (&'static str, &Self)> {
        let queues = cx.bus().annexes::<Self>();
        queues.map(|(context, queue)| (name(context, queue.noun), (context, queue))).collect()
    }

    pub(super) fn wake(event: Event, cx: &Context) -> Result<()> {
        let woken: LanesByQueue = serde_json::from_value(event.data).map_err(Error::internal)?;
        let queues = Self::all(cx);
        for (queue, lanes) in woken {
            let Some((_, queue)) = queues.get(&queue) else { continue };
            for name in lanes {
                queue.workers.wake(Lane { client_uid: event.client_uid.clone(), name });
            }
        }
        Ok(())
    }
}

fn name(context: &str, noun: &str) -> String {
    format!("{context}/{noun}")
}

/// The client in which a record of this kind and context runs.
fn home(kind: Kind, cx: &Context) -> Client {
    if kind.is_server_wide { Client::system() } else { cx.client().clone() }
}

/// Where `record` waits, and until when.
pub(super) fn place_of(record: &dyn AnyRecord, cx: &Context) -> Result<Option<(Lane, Timestamp)>> {
    let Some(time) = record.due_at() else { return Ok(None) };
    let queue = declared::<Queue>(cx).find(|queue| queue.record == (record as &dyn Any).type_id());
    let name = queue.and_then(|queue| (queue.lane_of)(record));
    let name = name.ok_or_else(|| undeclared(record.type_name(), "queue"))?;
    Ok(Some((Lane { client_uid: home(record.kind(), cx).uid().into(), name }, time)))
}

type LanesByQueue = BTreeMap<String, BTreeSet<String>>;

/// The lanes that one transaction wakes, by their clients' uids.
#[derive(Clone, Default)]
pub(crate) struct Wakeups(Arc<Mutex<BTreeMap<String, (Client, LanesByQueue)>>>);

impl Tx {
    /// Has a lane of this client look at its records again after this commit. Putting a record
    /// does so by itself, so this is for ending a [pause](Queued::paused_until) early.
    pub fn wake<T: Queued>(&self, lane: &str) {
        self.wake_lane(T::KIND, lane.into());
    }

    fn wake_lane(&self, kind: Kind, lane: String) {
        let (client, mut wakeups) = (home(kind, self.context()), self.wakeups.0.lock());
        let (_, lanes) = wakeups.entry(client.uid().into()).or_insert((client, BTreeMap::new()));
        lanes.entry(name(self.context().service(), kind.noun)).or_default().insert(lane);
    }

    /// Wakes the lane of `record`, if that has moved, unless its worker is about to look anyway.
    pub(crate) fn wake_for(
        &self,
        before: Option<&dyn AnyRecord>,
        record: &dyn AnyRecord,
    ) -> Result<()> {
        let cx = self.context();
        let Some((lane, time)) = place_of(record, cx)? else { return Ok(()) };
        let before = before.map(|before| place_of(before, cx)).transpose()?.flatten();
        let stays = before.is_some_and(|(old, old_time)| old == lane && old_time == time);
        if !stays && !lane::is_running(record, &lane, cx) {
            self.wake_lane(record.kind(), lane.name);
        }
        Ok(())
    }

    pub(crate) fn log_wakeups(&self) -> Result<()> {
        let wakeups = std::mem::take(&mut *self.wakeups.0.lock());
        for (client, lanes) in wakeups.into_values() {
            let event = Event::new(SCHEDULED, &self.context().in_client(client));
            self.log(LogEntry::new(event.with_data(json!(lanes))).internal())?;
        }
        Ok(())
    }
}
