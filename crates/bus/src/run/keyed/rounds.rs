//! What goes through all the keys: output cycles, eviction, passivation and key sources.
//!
//! A round takes the keys a stripe at a time and a few at once, so it holds up no message for
//! longer than its own key's turn.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use tokio::time::{Instant, sleep};

use super::{Keyed, Slot, Work};
use crate::run::job::{Progress, Receipt};
use crate::run::{Admitted, Handler, Job, Task, keep_running};
use crate::{Bus, Context, Key, Result};

pub(crate) type KeySource = Box<dyn Fn(Context) -> BoxStream<'static, Result<Key>> + Send + Sync>;

/// Few, so that a cycle's calls to a later stage do not overrun it.
const OUTPUTS_AT_ONCE: usize = 16;

/// Many, so that loads overlap and saves share a commit.
const CHORES_AT_ONCE: usize = 256;

/// How often within one idle time the processors are looked at.
const SWEEPS: u32 = 4;

impl Keyed {
    /// What must run beside the processors.
    pub(in crate::run) fn tasks(self: &Arc<Self>, sources: Vec<KeySource>) -> Vec<Task> {
        let sweep = self.sizing.idle_timeout.map(|idle| {
            let keyed = self.clone();
            Task::Own(Box::new(move |bus| keyed.evict_idle(idle, bus).boxed()))
        });
        let sources = sources.into_iter().map(|source| {
            let keyed = self.clone();
            Task::Own(Box::new(move |bus| keyed.preinstantiate(source, bus).boxed()))
        });
        sources.chain(sweep).collect()
    }

    pub(super) async fn output_cycle(self: &Arc<Self>, handler: &Handler, cx: &Context) {
        let now = jiff::Timestamp::now();
        let output = async |key: Key| -> Result<()> {
            let mut cx = cx.in_client(key.client().clone());
            self.occupy(&key, &mut cx)?;
            cx.enter(self.context);
            let bus = cx.bus().clone();
            let job = Job::new("an output cycle", handler.clone(), Box::new(now), cx.into());
            let receipt = job.receipt();
            match self.take_turn(key, Work::Output(job), &bus)? {
                Some(ready @ Progress::Ready(_)) => drop(Admitted(receipt, ready).answer().await?),
                // A busy processor takes its part later, and the cycle does not wait for it.
                Some(queued) => Admitted(receipt, queued).detach(),
                None => {}
            }
            Ok(())
        };
        let outputs = self.keys_where(|_, _| true).map(output).buffer_unordered(OUTPUTS_AT_ONCE);
        self.report("an output cycle", outputs).await;
    }

    pub(super) async fn passivate_where(
        self: &Arc<Self>,
        bus: &Bus,
        is_due: impl Fn(&Key, &Slot) -> bool + Send,
    ) {
        let keys = self.keys_where(is_due);
        let turns = keys.map(|key| self.chore(key, Work::Passivate, bus));
        self.report("passivation", turns.buffer_unordered(CHORES_AT_ONCE)).await;
    }

    async fn evict_idle(self: Arc<Self>, idle: Duration, bus: Bus) {
        loop {
            sleep((idle / SWEEPS).max(Duration::from_millis(1))).await;
            let Some(since) = Instant::now().checked_sub(idle) else { continue };
            let keys = self.keys_where(move |_, slot| match slot {
                Slot::Idle(processor) => processor.is_unused_since(since),
                // An output cycle may be all that keeps it busy.
                Slot::Busy(_) => true,
            });
            let turns = keys.map(|key| self.chore(key, Work::Evict(since), &bus));
            self.report("eviction", turns.buffer_unordered(CHORES_AT_ONCE)).await;
        }
    }

    async fn preinstantiate(self: Arc<Self>, source: KeySource, bus: Bus) {
        let mut rebalanced = self.rebalanced.subscribe();
        loop {
            let listing = keep_running(|cx| self.activate_all(&source, cx), &bus, self.context);
            // A listing that is under way has skipped keys that may be ours now, so it starts again.
            tokio::select! {
                () = listing.then(|()| std::future::pending()) => {}
                _ = rebalanced.changed() => {}
            }
        }
    }

    /// Fails only if the source does. A key that cannot be activated is left to its first message.
    async fn activate_all(self: &Arc<Self>, source: &KeySource, cx: Context) -> Result<()> {
        let (bus, mut failure) = (&cx.bus().clone(), None);
        let keys = source(cx).map_err(|error| failure = Some(error));
        let keys = keys.scan((), |(), key| std::future::ready(key.ok()));
        let turns = keys.map(|key| async move {
            // A source whose keys are all at hand, and all another node's, must still yield.
            tokio::task::coop::consume_budget().await;
            let is_ours = bus.epoch(self.context, &key).is_some();
            if is_ours { self.chore(key, Work::Activate, bus).await } else { Ok(()) }
        });
        self.report("pre-instantiation", turns.buffer_unordered(CHORES_AT_ONCE)).await;
        failure.map_or(Ok(()), Err)
    }

    /// Has `key` take a turn. Only a passivation is waited for behind a busy processor.
    async fn chore(self: &Arc<Self>, key: Key, work: Work, bus: &Bus) -> Result<()> {
        let must_wait = matches!(work, Work::Passivate);
        match self.take_turn(key, work, bus)? {
            Some(progress) if must_wait || matches!(progress, Progress::Ready(_)) => {
                Admitted(Receipt::untimed("a chore"), progress).answer().await.map(drop)
            }
            _ => Ok(()),
        }
    }

    fn keys_where(
        &self,
        is_wanted: impl Fn(&Key, &Slot) -> bool + Send,
    ) -> impl Stream<Item = Key> + Send {
        let of_stripe = move |index: usize| {
            let stripe = self.stripes[index].lock();
            let wanted = stripe.slots.iter().filter(|(key, slot)| is_wanted(key, slot));
            stream::iter(wanted.map(|(key, _)| key.clone()).collect::<Vec<_>>())
        };
        stream::iter(0..self.stripes.len()).flat_map(of_stripe)
    }

    /// Runs a round to its end, and logs its failures in one line however many keys there are.
    async fn report(&self, round: &str, turns: impl Stream<Item = Result<()>>) {
        let tally = |(count, first): (usize, Option<_>), outcome: Result<()>| {
            std::future::ready((count + usize::from(outcome.is_err()), first.or(outcome.err())))
        };
        if let (count, Some(first)) = turns.fold((0, None), tally).await {
            tracing::warn!("{round} of {} failed for {count} keys, first: {first:#}", self.name);
        }
    }
}
