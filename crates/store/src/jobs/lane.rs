//! A worker for each lane that has records waiting, so that neither a backlog nor a run that hangs
//! delays another lane.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Backoff, Client, ClientUid, Context, Error, FairSemaphore, Result, Versioned};
use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{ClientLookup, Queued, queue};
use crate::keys::Key;
use crate::kv::Range;
use crate::log::CLIENT_GONE;
use crate::records::table::Table;
use crate::records::{AnyRecord, Scope};
use crate::{Next, Record, Storage, Stored, Worker, WorkerSet};

/// Retention can trim a wake-up before a slow node has read it, so lanes are also looked for.
const SCAN_EVERY: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lane {
    pub(super) client_uid: ClientUid,
    pub(super) name: String,
}

tokio::task_local! {
    /// The key of the record that this task runs, and its lane.
    static RUNNING: (Key, Lane);
}

fn key_of(record: &dyn AnyRecord, cx: &Context) -> Key {
    Table::new(record.kind(), cx.service(), cx.client().uid()).record(&record.id())
}

/// Whether this task runs `record`, after which the worker of `lane` looks again.
pub(super) fn is_running(record: &dyn AnyRecord, lane: &Lane, cx: &Context) -> bool {
    RUNNING.try_with(|running| running.1 == *lane && running.0 == key_of(record, cx)) == Ok(true)
}

/// Works off the queue of `T`, until this is dropped.
pub(super) async fn work<T: Queued>(workers: WorkerSet<Lane>, cx: Context) -> Result<()> {
    let limit = T::limit().map(Arc::new);
    let start = |lane: &Lane| LaneWorker::<T> {
        lane: lane.clone(),
        cx: cx.in_client(Client::from(&lane.client_uid)),
        workers: workers.clone(),
        limit: limit.clone(),
        runs: HashMap::new(),
        backoff: Backoff::default(),
        kind: PhantomData,
    };
    let scanning = async {
        let mut backoff = Backoff::default();
        loop {
            match wake_all::<T>(&workers, &cx).await {
                Ok(()) => sleep(SCAN_EVERY).await,
                Err(error) => {
                    tracing::warn!(kind = T::KIND.noun, "a queue cannot be read: {error:#}");
                    sleep(backoff.next_pause()).await;
                }
            }
        }
    };
    tokio::select! {
        outcome = workers.run(start) => outcome,
        never = scanning => never,
    }
}

fn index_of<T: Record>(cx: &Context) -> Key {
    let table = Table::new(T::KIND, cx.service(), Client::system().uid());
    table.indexes(Scope::AcrossClients).part(queue::INDEX)
}

async fn wake_all<T: Record>(workers: &WorkerSet<Lane>, cx: &Context) -> Result<()> {
    let mut range = Range::of(index_of::<T>(cx));
    loop {
        let mut resume = None;
        for (key, _) in Storage::store_for(cx)?.range(&range).await? {
            let mut parts = key.parts_after(&range.prefix);
            let Some((client_uid, name)) = parts.next().zip(parts.next()) else { continue };
            // The rest of a long lane is skipped.
            resume = Some(range.prefix.clone().part(&client_uid).past(&name));
            workers.wake(Lane { client_uid: client_uid.into(), name });
        }
        if resume.is_none() {
            return Ok(());
        }
        range.after = resume;
    }
}

struct LaneWorker<T> {
    lane: Lane,
    cx: Context,
    workers: WorkerSet<Lane>,
    limit: Option<Arc<FairSemaphore>>,
    /// By their records' ids.
    runs: HashMap<String, Run>,
    backoff: Backoff,
    kind: PhantomData<fn(T)>,
}

/// It ends when this is dropped.
struct Run {
    /// Sent before the worker is woken, which is before the task counts as finished.
    outcome: oneshot::Receiver<Result<()>>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Queued> Worker for LaneWorker<T> {
    async fn step(&mut self) -> Result<Next> {
        self.reap().await;
        let until_woken = Next::At(Timestamp::MAX);
        if self.runs.len() >= T::CONCURRENCY.max(1) {
            return Ok(until_woken);
        }
        let no_work = if self.runs.is_empty() { Next::Idle } else { until_woken };
        let Some((due, record)) = self.first_waiting().await? else { return Ok(no_work) };
        let due = due.max(caught(record.paused_until(&self.cx)).await?.unwrap_or(due));
        if due > Timestamp::now() {
            return Ok(Next::At(due));
        }
        match ClientLookup::enter(&self.lane.client_uid, &self.cx).await? {
            Some(cx) => match self.start(record, cx).await {
                Err(error) if error.code() == CLIENT_GONE => Ok(no_work),
                started => started.map(|()| Next::Now),
            },
            None => Ok(no_work),
        }
    }
}

impl<T: Queued> LaneWorker<T> {
    /// Forgets the runs that have ended, and pauses if one has failed.
    async fn reap(&mut self) {
        let mut outcomes = Vec::new();
        self.runs.retain(|_, run| run.outcome.try_recv().map(|it| outcomes.push(it)).is_err());
        for outcome in outcomes {
            let Err(error) = outcome else {
                self.backoff = Backoff::default();
                continue;
            };
            tracing::warn!(kind = T::KIND.noun, lane = ?self.lane, "a run has failed: {error:#}");
            sleep(self.backoff.next_pause()).await;
        }
    }

    /// A query would read hundreds of records to pass over those that run.
    async fn first_waiting(&self) -> Result<Option<(Timestamp, Versioned<T>)>> {
        let prefix = index_of::<T>(&self.cx).parts([&*self.lane.client_uid, &self.lane.name]);
        let mut next = Some(Range { limit: self.runs.len() + 1, ..Range::of(prefix) });
        while let Some(range) = next {
            let entries = Storage::store_for(&self.cx)?.range(&range).await?;
            for (key, _) in &entries {
                if let [_, id, _] = &Vec::from_iter(key.parts_after(&range.prefix))[..]
                    && !self.runs.contains_key(id)
                    && let Some(record) = self.cx.records::<T>().find(id).await?
                    && let Some(due) = Record::due_at(&record.value)
                {
                    return Ok(Some((due, record)));
                }
            }
            next = range.continued(&entries);
        }
        Ok(None)
    }

    async fn start(&mut self, record: Versioned<T>, cx: Context) -> Result<()> {
        let permit = match &self.limit {
            Some(limit) => Some(limit.acquire(&self.lane.client_uid, 1).await?),
            None => None,
        };
        let (id, key, revision) =
            (Record::id(&record.value), key_of(&record.value, &cx), record.revision);
        let (lane, workers) = (self.lane.clone(), self.workers.clone());
        let claim = RUNNING.scope((key.clone(), lane.clone()), caught(record.value.claim(&cx)));
        let Some(record) = claim.await? else { return Ok(()) };
        let (ended, outcome) = oneshot::channel();
        let running = RUNNING.scope((key.clone(), lane.clone()), async move {
            caught(record.run(&cx)).await?;
            // Or else it would be run again without a pause.
            match Storage::store_for(&cx)?.get(&key).await? {
                Some(stored) if stored.revision == revision => {
                    Err(Error::internal("it has left its record due"))
                }
                _ => Ok(()),
            }
        });
        let task = tokio::spawn(async move {
            let _ = ended.send(running.await);
            drop(permit);
            workers.wake(lane);
        });
        self.runs.insert(id, Run { outcome, _task: AbortOnDropHandle::new(task) });
        Ok(())
    }
}

/// Turns a panic into an error.
pub(super) async fn caught<R>(work: impl Future<Output = Result<R>>) -> Result<R> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(Error::internal("a panic")))
}
