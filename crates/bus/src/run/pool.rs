//! A pool of workers behind one handle. A single worker is a pool of one without a reserve.
//!
//! Idle workers stand in a line and a job takes the first, so jobs go round robin and pass over
//! busy workers. The queue belongs to the pool and not to a worker, so a death loses no message.
//! The reserve is counted apart, and each regular place goes to the queue when it comes free, so
//! nested calls cannot starve the messages that wait. Half of the reserve is also lent to clients
//! that have no worker, one each, so that none waits for the end of another's long jobs.
//!
//! One timer stands for the deadlines of all jobs in the queue, as most wait only for a moment.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, poll_immediate};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::job::{Progress, Receipt, Remains, overdue, stopping, too_busy};
use super::lanes::{Lane, Lanes, lane_of};
use super::worker::{Factory, Handled, Worker, WorkerOutcome};
use super::{Admitted, Backoff, Handler, Job, Load, Runner};
use crate::{Answer, Bus, Client, Context, Error, Result};

/// How often a job looks for a worker before it queues, and how long it spins in between. That is
/// some 15 microseconds in all. Each look takes the pool's state out of the other core's cache, so
/// a few long pauses get more done than many short ones.
const LOOKS: usize = 6;
const SPINS: usize = 96;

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
    /// Tells it from every other, also on other nodes.
    id: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: VecDeque<Idle>,
    /// The regular places that are taken, by workers that are starting, handling a job or ending.
    busy: usize,
    /// The places of the reserve that are taken.
    borrowed: usize,
    /// The lane of each job that is being handled.
    serving: Vec<Lane>,
    queue: Lanes<Waiting>,
    /// Ends the waits that are overdue. No job in the queue has an earlier deadline than its time.
    alarm: Option<(Instant, AbortOnDropHandle<()>)>,
    backoff: Backoff,
    /// No worker starts before this, because the last one's `init` failed.
    next_start: Option<Instant>,
    is_reaping: bool,
    is_stopped: bool,
}

/// A place that is counted as taken.
#[derive(Clone, Copy)]
struct Place {
    is_borrowed: bool,
    /// `None` while its worker ends.
    lane: Option<Lane>,
}

struct Waiting {
    job: Job,
    reply: oneshot::Sender<Result<Answer>>,
}

/// A job from the queue that has been given a place, with the place's worker if that lives.
struct Turn(Waiting, Place, Option<Worker>);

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

    fn take_place(&mut self, is_borrowed: bool, lane: Option<Lane>) -> Place {
        *(if is_borrowed { &mut self.borrowed } else { &mut self.busy }) += 1;
        self.serving.extend(lane);
        Place { is_borrowed, lane }
    }

    fn free_place(&mut self, Place { is_borrowed, lane }: Place) {
        *(if is_borrowed { &mut self.borrowed } else { &mut self.busy }) -= 1;
        if let Some(index) = self.serving.iter().position(|&serving| Some(serving) == lane) {
            self.serving.swap_remove(index);
        }
    }
}

impl Pool {
    pub(super) fn new(
        name: &'static str,
        context: &'static str,
        factory: Factory,
        sizing: Sizing,
    ) -> Self {
        let id = RandomState::new().hash_one(name);
        Self { name, context, factory, sizing, id, state: Mutex::default() }
    }

    /// Whether a client that has no worker can borrow one.
    fn can_lend(&self, state: &State) -> bool {
        state.borrowed < self.sizing.reserve.unwrap_or(0) / 2
    }

    /// Gives a job that is about to end on another core the moment to do so, as a lock would. A
    /// turn in the queue costs more than many a job.
    fn state_when_free(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        for _ in 0..LOOKS {
            if !state.idle.is_empty() || state.busy < self.sizing.max || state.queue.len() > 0 {
                break;
            }
            MutexGuard::unlocked(&mut state, || (0..SPINS).for_each(|_| std::hint::spin_loop()));
        }
        state
    }

    /// Handles `job` in a place that is already counted as taken, and then passes the place on.
    async fn serve(
        self: Arc<Self>,
        place: Place,
        worker: Option<Worker>,
        job: Job,
    ) -> Result<Answer> {
        let (outcome, worker, remains) = self.handle(worker, job).await;
        self.pass_on(place, worker, remains.cx.bus());
        outcome
    }

    /// Serves the queue until it is empty. One task does, as a task for each job would cost more
    /// than most jobs.
    async fn serve_queue(self: Arc<Self>, first: Turn, bus: Bus, _in_hand: TaskTrackerToken) {
        let mut next = Some(first);
        while let Some(Turn(Waiting { job, reply }, place, worker)) = next {
            let (deadline, mut reply) = (job.cx.deadline(), Some(reply));
            let mut answer = |outcome| drop(reply.take().map(|reply| reply.send(outcome)));
            let (outcome, worker, _) = if job.is_overdue() {
                (Err(overdue()), worker, job.into_remains())
            } else {
                let mut handling = pin!(self.handle(worker, job));
                let mut handled = poll_immediate(&mut handling).await;
                if let (None, Some(deadline)) = (&handled, deadline) {
                    handled = timeout_at(deadline, &mut handling).await.ok();
                    if handled.is_none() {
                        answer(Err(overdue()));
                    }
                }
                if let Some(handled) = handled { handled } else { handling.await }
            };
            next = self.release(place, worker, &bus);
            answer(outcome);
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Has the alarm go off by `time`.
    fn set_alarm(self: &Arc<Self>, time: Instant, state: &mut State) {
        if state.alarm.as_ref().is_none_or(|(earliest, _)| time < *earliest) {
            let alarm = tokio::spawn(Self::end_overdue_waits(Arc::downgrade(self), time));
            state.alarm = Some((time, AbortOnDropHandle::new(alarm)));
        }
    }

    async fn end_overdue_waits(pool: Weak<Self>, time: Instant) {
        sleep_until(time).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.state.lock();
        let ended = state.queue.remove_where(|waiting| waiting.job.is_overdue());
        state.alarm = None;
        if let Some(next) = state.queue.iter().filter_map(|it| it.job.cx.deadline()).min() {
            pool.set_alarm(next, &mut state);
        }
        drop(state);
        for Waiting { reply, .. } in ended {
            let _ = reply.send(Err(overdue()));
        }
    }

    /// Returns the outcome, and the worker unless it has not started, has panicked or has finished.
    async fn handle(
        &self,
        worker: Option<Worker>,
        job: Job,
    ) -> (Result<Answer>, Option<Worker>, Remains) {
        let mut worker = match worker {
            Some(worker) => worker,
            // Boxed, as it is rare and would make every job's future larger.
            None => match Box::pin(self.start_worker(&job.cx)).await {
                Ok(worker) => worker,
                Err(error) => return (Err(error), None, job.into_remains()),
            },
        };
        let Handled { outcome, fate, remains } = worker.handle(job).await;
        match fate {
            WorkerOutcome::Lives => return (outcome, Some(worker), remains),
            WorkerOutcome::Finished => Box::pin(worker.end(&own_context(&remains.cx))).await,
            WorkerOutcome::Broken => worker.discard(),
        }
        (outcome, None, remains)
    }

    async fn start_worker(&self, cx: &Context) -> Result<Worker> {
        if let Some(delay) = self.state.lock().start_delay() {
            return Err(self.cannot_start(delay));
        }
        let started = Worker::start(|| Ok((self.factory)()), &own_context(cx)).await;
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

    /// [`release`](Self::release) for a task that has other things to do than serve the queue.
    fn pass_on(self: Arc<Self>, place: Place, worker: Option<Worker>, bus: &Bus) {
        if let Some(turn) = self.release(place, worker, bus) {
            tokio::spawn(self.serve_queue(turn, bus.clone(), bus.work_in_hand().token()));
        }
    }

    /// Gives a busy place, with its worker if that lives, to the next job; or else frees it.
    #[must_use]
    fn release(self: &Arc<Self>, place: Place, worker: Option<Worker>, bus: &Bus) -> Option<Turn> {
        let mut state = self.state.lock();
        state.free_place(place);
        let is_surplus = place.is_borrowed && state.busy + state.idle.len() >= self.sizing.max;
        // While none can start, waiting jobs are better left to the workers that live.
        let leave_to_others = worker.is_none() && state.busy > 0 && state.start_delay().is_some();
        if !leave_to_others && (!is_surplus || self.can_lend(&state)) {
            let State { queue, serving, .. } = &mut *state;
            if let Some((lane, waiting)) = queue.pop(|lane| !is_surplus || !serving.contains(&lane))
            {
                return Some(Turn(waiting, state.take_place(is_surplus, Some(lane)), worker));
            }
        }
        if is_surplus || state.is_stopped {
            drop(state);
            self.dismiss(worker, bus);
            return None;
        }
        let worker = worker?;
        let until = self.sizing.idle_timeout.and_then(|idle| Instant::now().checked_add(idle));
        state.idle.push_back(Idle { worker, until });
        if until.is_some() && !std::mem::replace(&mut state.is_reaping, true) {
            drop(state);
            bus.spawn_until_stop(self.clone().reap(bus.clone()));
        }
        None
    }

    fn dismiss(&self, worker: Option<Worker>, bus: &Bus) {
        if let Some(worker) = worker {
            let cx = bus.lifecycle_context(self.context);
            bus.work_in_hand().spawn(async move { worker.end(&cx).await });
        }
    }

    /// A single worker has no stand-in, so a call that comes back to it must fail.
    fn occupy(&self, cx: &mut Context) -> Result<()> {
        match self.sizing.reserve {
            Some(_) => Ok(()),
            None => cx.occupy(self.id),
        }
    }

    /// Ends workers as their idle time runs out, for as long as any is idle.
    async fn reap(self: Arc<Self>, bus: Bus) {
        while let Some(due) = self.end_expired(&bus) {
            sleep_until(due).await;
        }
    }

    /// Returns when the next idle worker is due.
    fn end_expired(self: &Arc<Self>, bus: &Bus) -> Option<Instant> {
        let mut state = self.state.lock();
        let now = Some(Instant::now());
        while let Some(Idle { worker, .. }) = state.idle.pop_front_if(|idle| idle.until <= now) {
            // It keeps its place until it has ended, so a single worker never exists twice.
            let place = state.take_place(false, None);
            let (pool, mut cx) = (self.clone(), bus.lifecycle_context(self.context));
            // A new context occupies nothing yet.
            let _ = self.occupy(&mut cx);
            bus.work_in_hand().spawn(async move {
                worker.end(&cx).await;
                pool.pass_on(place, None, cx.bus());
            });
        }
        let due = state.idle.front().and_then(|idle| idle.until);
        state.is_reaping = due.is_some();
        due
    }
}

/// For `init` and `terminate`. A pool's worker serves every client, so it belongs to none of them.
fn own_context(cx: &Context) -> Context {
    cx.for_init().in_client(Client::system())
}

impl Runner for Arc<Pool> {
    fn admit(&self, mut job: Job) -> Result<Admitted> {
        job.check_welcome()?;
        let reserve = self.sizing.reserve.filter(|_| job.cx.is_nested());
        self.occupy(&mut job.cx)?;
        job.cx.enter(self.context);
        let receipt = job.receipt();
        // A single worker keeps the order of all its messages, so it has one lane.
        let lane = self.sizing.reserve.map_or(0, |_| lane_of(job.cx.client()));

        let mut state = self.state_when_free();
        if state.is_stopped {
            return Err(stopping());
        }
        let worker = state.idle.pop_front().map(|idle| idle.worker);
        // With no worker to wait for, a job goes ahead to be told that none can start.
        let may_start = || state.busy == 0 || state.start_delay().is_none();
        let may_borrow = || match reserve {
            Some(reserve) => state.borrowed < reserve,
            None => {
                self.can_lend(&state) && !state.serving.contains(&lane) && !state.queue.has(lane)
            }
        };
        let place = if worker.is_some() || (state.busy < self.sizing.max && may_start()) {
            Some(state.take_place(false, Some(lane)))
        } else if may_borrow() && may_start() {
            Some(state.take_place(true, Some(lane)))
        } else {
            None
        };
        if let Some(place) = place {
            drop(state);
            return Ok(Admitted(
                receipt,
                Progress::Ready(self.clone().serve(place, worker, job).boxed()),
            ));
        }
        // A nested call must not wait in a pool: every worker might be waiting for its caller.
        if reserve.is_some() || !state.queue.has_room(lane, self.sizing.queue) {
            return Err(too_busy(self.context));
        }
        let (reply, answer) = oneshot::channel();
        if let Some(deadline) = job.cx.deadline() {
            self.set_alarm(deadline, &mut state);
        }
        state.queue.push_back(lane, Waiting { job, reply });
        Ok(Admitted(Receipt::untimed(receipt.label), Progress::Queued(answer)))
    }

    fn tick<'a>(&'a self, handler: &'a Handler, cx: Context) -> BoxFuture<'a, Result<()>> {
        let Some(cx) = super::LeaderCheck::turn(cx) else { return async { Ok(()) }.boxed() };
        let now = Box::new(jiff::Timestamp::now());
        let job = Job::new("a scheduled task", handler.clone(), now, cx.into());
        async { self.admit(job)?.answer().await.map(drop) }.boxed()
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
            workers: state.busy + state.borrowed + state.idle.len(),
            busy: state.busy + state.borrowed,
            queued: state.queue.len(),
        }
    }
}
