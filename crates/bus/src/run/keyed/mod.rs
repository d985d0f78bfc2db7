//! One processor for each key.
//!
//! All that happens to a key is a turn, and a key takes its turns one at a time, in the order that
//! they were accepted. Activation and passivation are turns too, so a key is never activated
//! twice, and a message that races an eviction waits for it and then activates the key again.

mod places;
mod processor;
mod rounds;
mod state;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::places::Places;
use self::processor::Processor;
pub(super) use self::processor::{KeyedFactory, Lifecycle};
pub(crate) use self::rounds::KeySource;
pub(crate) use self::state::Persistence;
use super::job::{Progress, overdue, stopping, too_busy};
use super::pool::Sizing;
use super::{Admitted, Handler, Job, Load, Runner};
use crate::{Answer, Bus, Context, Error, Key, Result};

/// Keys are spread over this many maps, so that growing or walking one holds up few messages.
const STRIPES: usize = 64;

/// How many keys can have a full queue at once.
const FULL_QUEUES: usize = 64;

pub(crate) struct Keyed {
    name: &'static str,
    context: &'static str,
    lifecycle: Lifecycle,
    sizing: Sizing,
    hasher: RandomState,
    stripes: [Mutex<Stripe>; STRIPES],
    keys: Places,
    busy: AtomicUsize,
    queued: Places,
    /// Tells the key sources to list their keys again.
    rebalanced: watch::Sender<()>,
}

#[derive(Default)]
struct Stripe {
    slots: HashMap<Key, Slot>,
    is_stopped: bool,
}

enum Slot {
    Idle(Processor),
    /// The turn in progress holds the processor, if there is one.
    Busy(VecDeque<(Turn, oneshot::Sender<Result<Answer>>)>),
}

struct Turn {
    work: Work,
    bus: Bus,
    in_hand: TaskTrackerToken,
}

enum Work {
    Message(Job),
    /// A live processor's part in an output cycle.
    Output(Job),
    Activate,
    /// Passivates unless the processor has had a message since then, or its state cannot be saved.
    Evict(Instant),
    /// Passivates, come what may.
    Passivate,
}

impl Keyed {
    pub(super) fn new(
        name: &'static str,
        context: &'static str,
        lifecycle: Lifecycle,
        sizing: Sizing,
    ) -> Self {
        Self {
            name,
            context,
            lifecycle,
            sizing,
            hasher: RandomState::new(),
            stripes: std::array::from_fn(|_| Mutex::default()),
            keys: Places::default(),
            busy: AtomicUsize::new(0),
            queued: Places::default(),
            rebalanced: watch::Sender::new(()),
        }
    }

    fn stripe(&self, key: &Key) -> &Mutex<Stripe> {
        &self.stripes[self.hasher.hash_one(key) as usize % STRIPES]
    }

    /// A key has no stand-in, so a call that comes back to it must fail.
    fn occupy(&self, key: &Key, cx: &mut Context) -> Result<()> {
        cx.occupy(self.hasher.hash_one(key))
    }

    /// A context of the service's own, for a turn that no message asked for.
    fn context_for(&self, key: &Key, bus: &Bus) -> Result<Context> {
        let mut cx = bus.lifecycle_context(self.context).in_client(key.client().clone());
        self.occupy(key, &mut cx).map(|()| cx)
    }

    /// Gives `work` the key's next turn, or refuses it. `None` means that there is nothing to do.
    fn take_turn(self: &Arc<Self>, key: Key, work: Work, bus: &Bus) -> Result<Option<Progress>> {
        let turn = Turn { work, bus: bus.clone(), in_hand: bus.work_in_hand().token() };
        let activates = matches!(turn.work, Work::Message(_) | Work::Activate);
        let mut stripe = self.stripe(&key).lock();
        if activates && stripe.is_stopped {
            return Err(stopping());
        }
        let processor = match stripe.slots.entry(key.clone()) {
            Entry::Vacant(_) if !activates => return Ok(None),
            Entry::Vacant(vacant) => {
                self.take_place(&self.keys, &key, self.sizing.max)?;
                vacant.insert(Slot::Busy(VecDeque::new()));
                None
            }
            Entry::Occupied(mut slot) => match slot.get_mut() {
                Slot::Busy(waiting) => return self.enqueue(&key, waiting, turn),
                Slot::Idle(_) => slot.insert(Slot::Busy(VecDeque::new())).into_processor(),
            },
        };
        drop(stripe);
        self.busy.fetch_add(1, Relaxed);
        Ok(Some(Progress::Ready(self.clone().serve(key, processor, turn).boxed())))
    }

    fn enqueue(
        &self,
        key: &Key,
        waiting: &mut VecDeque<(Turn, oneshot::Sender<Result<Answer>>)>,
        turn: Turn,
    ) -> Result<Option<Progress>> {
        let limit = match &turn.work {
            Work::Message(_) if waiting.len() >= self.sizing.queue => 0,
            Work::Message(_) => self.sizing.queue.saturating_mul(FULL_QUEUES),
            chore if waiting.iter().any(|(earlier, _)| chore.repeats(&earlier.work)) => {
                return Ok(None);
            }
            _ => usize::MAX,
        };
        self.take_place(&self.queued, key, limit)?;
        let (reply, answer) = oneshot::channel();
        waiting.push_back((turn, reply));
        Ok(Some(Progress::Queued(answer)))
    }

    fn take_place(&self, places: &Places, key: &Key, limit: usize) -> Result<()> {
        if places.take(key.client(), limit) { Ok(()) } else { Err(too_busy(self.context)) }
    }

    /// Does a turn of a key that is marked busy, and then passes the key on.
    async fn serve(
        self: Arc<Self>,
        key: Key,
        mut processor: Option<Processor>,
        turn: Turn,
    ) -> Result<Answer> {
        let Turn { work, bus, in_hand: _in_hand } = turn;
        let outcome = self.work(&key, &mut processor, work, &bus).await;
        self.release(key, processor);
        outcome
    }

    async fn work(
        &self,
        key: &Key,
        processor: &mut Option<Processor>,
        work: Work,
        bus: &Bus,
    ) -> Result<Answer> {
        let (lifecycle, own_context) = (&self.lifecycle, || self.context_for(key, bus));
        // Asked for each turn, as the key may have changed hands while the turn waited.
        let epoch = bus.epoch(self.context, key);
        if let Some(outdated) = processor.take_if(|p| epoch.is_some_and(|now| now != p.epoch)) {
            outdated.discard();
        }
        match work {
            Work::Message(job) if job.is_overdue() => return Err(overdue()),
            Work::Message(job) => {
                if processor.is_none() {
                    *processor = Some(self.activate(key, epoch, &job.cx.for_init()).await?);
                }
                let outcome = lifecycle.handle(key, processor, job).await;
                processor.iter_mut().for_each(Processor::touch);
                return outcome;
            }
            Work::Output(job) if epoch.is_some() => {
                return lifecycle.handle(key, processor, job).await;
            }
            Work::Activate if processor.is_none() => {
                *processor = Some(self.activate(key, epoch, &own_context()?).await?);
            }
            Work::Evict(unused_since)
                if processor.as_ref().is_some_and(|p| p.is_unused_since(unused_since)) =>
            {
                lifecycle.evict(key, processor, &own_context()?).await;
            }
            Work::Passivate => lifecycle.passivate(key, processor, &own_context()?).await,
            Work::Output(_) | Work::Activate | Work::Evict(_) => {}
        }
        Ok(Answer::new(()))
    }

    async fn activate(&self, key: &Key, epoch: Option<u64>, cx: &Context) -> Result<Processor> {
        if key.name().len() > Key::MAX_LENGTH {
            return Err(Error::invalid(format!("a key has {} bytes at most", Key::MAX_LENGTH)));
        }
        // Boxed, because it is rare and every turn's future would otherwise have its size.
        Box::pin(self.lifecycle.activate(key, epoch.ok_or_else(not_owner)?, cx)).await
    }

    /// Gives the key, with its processor if that lives, to the next turn; or else lets it rest.
    fn release(self: Arc<Self>, key: Key, processor: Option<Processor>) {
        let mut stripe = self.stripe(&key).lock();
        if let Some(Slot::Busy(waiting)) = stripe.slots.get_mut(&key)
            && let Some((turn, reply)) = waiting.pop_front()
        {
            drop(stripe);
            self.queued.free(key.client());
            tokio::spawn(async move {
                let _in_hand = turn.in_hand.clone();
                let _ = reply.send(self.serve(key, processor, turn).await);
            });
            return;
        }
        self.busy.fetch_sub(1, Relaxed);
        if let Some(processor) = processor {
            stripe.slots.insert(key, Slot::Idle(processor));
        } else {
            stripe.slots.remove(&key);
            self.keys.free(key.client());
        }
    }
}

pub(crate) fn not_owner() -> Error {
    Error::unavailable("this key belongs to another node").with_code("not_owner")
}

impl Slot {
    fn into_processor(self) -> Option<Processor> {
        match self {
            Self::Idle(processor) => Some(processor),
            Self::Busy(_) => None,
        }
    }
}

impl Work {
    /// Whether this adds nothing to a turn that waits already. It keeps chores from piling up
    /// behind a processor that is stuck.
    fn repeats(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Output(job), Self::Output(earlier)) => job.has_callback_of(earlier),
            (Self::Activate, Self::Activate) | (Self::Evict(_), Self::Evict(_)) => true,
            _ => false,
        }
    }
}

impl Runner for Arc<Keyed> {
    fn admit(&self, mut job: Job) -> Result<Admitted> {
        job.check_welcome()?;
        let (key, bus) = (job.key()?, job.cx.bus().clone());
        bus.epoch(self.context, &key).ok_or_else(not_owner)?;
        self.occupy(&key, &mut job.cx)?;
        job.cx.enter(self.context);
        let receipt = job.receipt();
        let progress = self.take_turn(key, Work::Message(job), &bus)?;
        progress.map(|progress| Admitted(receipt, progress)).ok_or_else(stopping)
    }

    fn tick<'a>(&'a self, handler: &'a Handler, cx: Context) -> BoxFuture<'a, Result<()>> {
        async move { self.output_cycle(handler, &cx).await }.map(Ok).boxed()
    }

    fn rebalance<'a>(&'a self, bus: &'a Bus) -> BoxFuture<'a, ()> {
        let has_left = move |context, key: &Key, slot: &Slot| match (bus.epoch(context, key), slot)
        {
            (Some(epoch), Slot::Idle(processor)) => epoch != processor.epoch,
            (epoch, _) => epoch.is_none(),
        };
        Box::pin(async move {
            self.passivate_where(bus, |key, slot| has_left(self.context, key, slot)).await;
            self.rebalanced.send_replace(());
        })
    }

    fn live_keys(&self) -> Vec<Key> {
        let keys_of = |stripe: &Mutex<Stripe>| Vec::from_iter(stripe.lock().slots.keys().cloned());
        self.stripes.iter().flat_map(keys_of).collect()
    }

    fn stop<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, ()> {
        self.stripes.iter().for_each(|stripe| stripe.lock().is_stopped = true);
        async move { self.passivate_where(cx.bus(), |_, _| true).await }.boxed()
    }

    fn load(&self) -> Load {
        Load {
            service: self.name.into(),
            context: self.context.into(),
            workers: self.keys.taken(),
            busy: self.busy.load(Relaxed),
            queued: self.queued.taken(),
        }
    }
}
