//! A pool of workers behind one handle. A single worker is a pool of one without a reserve.
//!
//! Idle workers stand in a line and a job takes the first, so jobs go round robin and pass over
//! busy workers. The queue belongs to the pool and not to a worker, so a death loses no message.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::job::{Progress, overdue, stopping};
use super::worker::{Factory, Worker};
use super::{Admitted, Backoff, Job, Load, Runner};
use crate::{Answer, Bus, Context, Error, Result};

pub(super) struct Sizing {
    pub(super) max: usize,
    /// `None` for a single worker, whose state must never exist twice.
    pub(super) reserve: Option<usize>,
    pub(super) queue: usize,
    pub(super) idle_timeout: Option<Duration>,
}

pub(super) struct Pool {
    name: &'static str,
    context: &'static str,
    factory: Factory,
    sizing: Sizing,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: VecDeque<Idle>,
    /// The places that are taken, by workers that are starting, handling a job or ending.
    busy: usize,
    queue: VecDeque<(Job, oneshot::Sender<Result<Answer>>)>,
    backoff: Backoff,
    /// No worker starts before this, because the last one's `init` failed.
    next_start: Option<Instant>,
    is_reaping: bool,
    is_stopped: bool,
}

struct Idle {
    worker: Worker,
    /// When it ends, if the pool has an idle timeout.
    until: Option<Instant>,
}

impl State {
    fn start_delay(&self) -> Option<Duration> {
        let delay = self.next_start?.saturating_duration_since(Instant::now());
        (!delay.is_zero()).then_some(delay)
    }
}

impl Pool {
    pub(super) fn new(
        name: &'static str,
        context: &'static str,
        factory: Factory,
        sizing: Sizing,
    ) -> Self {
        Self { name, context, factory, sizing, state: Mutex::default() }
    }

    /// Handles `job` in a place that is already counted as busy, and then passes the place on.
    async fn serve(self: Arc<Self>, worker: Option<Worker>, job: Job) -> Result<Answer> {
        let (bus, _in_hand) = (job.cx.bus().clone(), job.in_hand.clone());
        let worker = match worker {
            Some(worker) => Ok(worker),
            None => self.start_worker(&job.cx).await,
        };
        let (outcome, worker) = match worker {
            Ok(worker) => worker.handle(job).await,
            Err(error) => (Err(error), None),
        };
        self.release(worker, &bus);
        outcome
    }

    async fn start_worker(&self, cx: &Context) -> Result<Worker> {
        if let Some(delay) = self.state.lock().start_delay() {
            return Err(self.cannot_start(delay));
        }
        let started = Worker::start(&self.factory, &cx.for_init()).await;
        let mut state = self.state.lock();
        match started {
            Ok(worker) => {
                (state.backoff, state.next_start) = (Backoff::default(), None);
                Ok(worker)
            }
            Err(error) => {
                let delay = state.backoff.next_pause();
                state.next_start = Some(Instant::now() + delay);
                tracing::error!("{} did not start, and waits {delay:?}: {error:#}", self.name);
                Err(self.cannot_start(delay).caused_by(error))
            }
        }
    }

    fn cannot_start(&self, delay: Duration) -> Error {
        Error::unavailable(format!("the service `{}` cannot start", self.context))
            .with_retry_after(delay)
    }

    /// Gives a busy place, with its worker if that lives, to the next job; or else frees it.
    fn release(self: Arc<Self>, worker: Option<Worker>, bus: &Bus) {
        let mut state = self.state.lock();
        let is_borrowed = state.busy + state.idle.len() > self.sizing.max;
        // While none can start, waiting jobs are better left to the workers that live.
        let leave_to_others = worker.is_none() && state.busy > 1 && state.start_delay().is_some();
        if !is_borrowed && !leave_to_others {
            while let Some((job, reply)) = state.queue.pop_front() {
                if job.is_overdue() {
                    let _ = reply.send(Err(overdue()));
                    continue;
                }
                drop(state);
                return self.spawn_queued(worker, job, reply);
            }
        }
        state.busy -= 1;
        let Some(worker) = worker else { return };
        if is_borrowed || state.is_stopped {
            drop(state);
            let cx = bus.lifecycle_context(self.context);
            bus.work_in_hand().spawn(async move { worker.end(&cx).await });
            return;
        }
        let until = self.sizing.idle_timeout.and_then(|idle| Instant::now().checked_add(idle));
        state.idle.push_back(Idle { worker, until });
        if until.is_some() && !std::mem::replace(&mut state.is_reaping, true) {
            drop(state);
            bus.spawn_until_stop(self.reap(bus.clone()));
        }
    }

    fn spawn_queued(
        self: Arc<Self>,
        worker: Option<Worker>,
        job: Job,
        reply: oneshot::Sender<Result<Answer>>,
    ) {
        tokio::spawn(async move {
            let _in_hand = job.in_hand.clone();
            let _ = reply.send(self.serve(worker, job).await);
        });
    }

    /// Ends workers as their idle time runs out, for as long as any is idle.
    async fn reap(self: Arc<Self>, bus: Bus) {
        while let Some(due) = self.end_expired(&bus) {
            tokio::time::sleep_until(due).await;
        }
    }

    /// Returns when the next idle worker is due.
    fn end_expired(self: &Arc<Self>, bus: &Bus) -> Option<Instant> {
        let mut state = self.state.lock();
        let now = Some(Instant::now());
        while let Some(Idle { worker, .. }) = state.idle.pop_front_if(|idle| idle.until <= now) {
            // It keeps its place until it has ended, so a single worker never exists twice.
            state.busy += 1;
            let (pool, cx) = (self.clone(), bus.lifecycle_context(self.context));
            bus.work_in_hand().spawn(async move {
                worker.end(&cx).await;
                pool.release(None, cx.bus());
            });
        }
        let due = state.idle.front().and_then(|idle| idle.until);
        state.is_reaping = due.is_some();
        due
    }
}

impl Runner for Pool {
    fn admit(self: Arc<Self>, mut job: Job) -> Result<Admitted> {
        job.check_welcome()?;
        let reserve = self.sizing.reserve.filter(|_| job.cx.is_nested());
        if self.sizing.reserve.is_none() {
            job.cx.occupy(Arc::as_ptr(&self).addr() as u64)?;
        }
        job.cx.enter(self.context);
        let receipt = job.receipt();

        let mut state = self.state.lock();
        if state.is_stopped {
            return Err(stopping());
        }
        let worker = state.idle.pop_front().map(|idle| idle.worker);
        let has_room = state.busy < self.sizing.max.saturating_add(reserve.unwrap_or(0));
        let may_start = has_room && (state.busy == 0 || state.start_delay().is_none());
        if worker.is_some() || may_start {
            state.busy += 1;
            drop(state);
            return Ok(Admitted(receipt, Progress::Ready(self.serve(worker, job).boxed())));
        }
        // A nested call must not wait in a pool: every worker might be waiting for its caller.
        if reserve.is_some() || state.queue.len() >= self.sizing.queue {
            let detail = format!("the service `{}` is too busy; try again shortly", self.context);
            return Err(Error::overloaded(detail));
        }
        let (reply, answer) = oneshot::channel();
        state.queue.push_back((job, reply));
        Ok(Admitted(receipt, Progress::Queued(answer)))
    }

    fn stop<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, ()> {
        let idle = {
            let mut state = self.state.lock();
            state.is_stopped = true;
            std::mem::take(&mut state.idle)
        };
        let endings = idle.into_iter().map(|idle| idle.worker.end(cx));
        futures_util::future::join_all(endings).map(drop).boxed()
    }

    fn load(&self) -> Load {
        let state = self.state.lock();
        Load {
            service: self.name.into(),
            context: self.context.into(),
            workers: state.busy + state.idle.len(),
            busy: state.busy,
            queued: state.queue.len(),
        }
    }
}
