//! A task for each key that has stored work to do, so that no key waits for another.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Backoff, Error, Result};
use futures_util::FutureExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

/// Bounds the delay when the clock is set.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Works off what is stored for one key of a [`WorkerSet`].
pub trait Worker: Send + 'static {
    /// Does the next piece of work, if one is due. After an error it is called again, with growing
    /// pauses. It may be dropped halfway.
    fn step(&mut self) -> impl Future<Output = Result<Next>> + Send;
}

/// When a [`Worker`] takes its next step. Waking it brings that forward.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Next {
    /// At once.
    Now,
    /// At this time, or earlier.
    At(Timestamp),
    /// It has nothing to do, and ends.
    Idle,
}

/// Starts a [`Worker`] when its key is woken, and has one at most for each key. Clones share them.
///
/// [`run`](Self::run) belongs within [`Storage::on_duty`](crate::Storage::on_duty), after waking
/// each key that has work in the store.
pub struct WorkerSet<K> {
    woken: Arc<Mutex<HashSet<K>>>,
    changed: Arc<Notify>,
}

impl<K> Default for WorkerSet<K> {
    fn default() -> Self {
        Self { woken: Arc::default(), changed: Arc::default() }
    }
}

impl<K> Clone for WorkerSet<K> {
    fn clone(&self) -> Self {
        Self { woken: self.woken.clone(), changed: self.changed.clone() }
    }
}

impl<K: Clone + Debug + Eq + Hash + Send + 'static> WorkerSet<K> {
    /// Has the key's worker begin another step. Call it once the work is committed.
    pub fn wake(&self, key: K) {
        self.woken.lock().insert(key);
        self.changed.notify_one();
    }

    /// Runs the workers that `start` makes, until this is dropped or one of them panics.
    pub async fn run<W: Worker>(&self, start: impl Fn(&K) -> W) -> Result<()> {
        let (mut tasks, mut running) = (JoinSet::new(), HashMap::<K, Arc<Notify>>::new());
        loop {
            let woken = std::mem::take(&mut *self.woken.lock());
            for key in woken {
                match running.entry(key.clone()) {
                    Entry::Occupied(worker) => worker.get().notify_one(),
                    Entry::Vacant(place) => {
                        tasks.spawn(work(start(&key), key, place.insert(Arc::default()).clone()));
                    }
                }
            }
            tokio::select! {
                () = self.changed.notified() => {}
                Some(ended) = tasks.join_next() => {
                    let key = ended.map_err(Error::internal)?;
                    // It may have been woken after its last step began.
                    if running.remove(&key).and_then(|it| it.notified().now_or_never()).is_some() {
                        self.wake(key);
                    }
                }
            }
        }
    }
}

async fn work<K: Debug>(mut worker: impl Worker, key: K, woken: Arc<Notify>) -> K {
    let mut backoff = Backoff::default();
    loop {
        match worker.step().await {
            Ok(Next::Now) => {
                backoff = Backoff::default();
                // A step that only reads may never have waited.
                tokio::task::yield_now().await;
            }
            Ok(Next::At(time)) => {
                let wait = Duration::try_from(time.duration_since(Timestamp::now()));
                let _ = timeout(wait.unwrap_or_default().min(LONGEST_WAIT), woken.notified()).await;
            }
            Ok(Next::Idle) => return key,
            Err(error) => {
                tracing::warn!(?key, "stored work is held up: {error:#}");
                sleep(backoff.next_pause()).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, oneshot};

    use super::*;

    /// Each step names its key, and ends when the test says so.
    struct Scripted(u8, mpsc::UnboundedSender<(u8, oneshot::Sender<Next>)>);

    impl Worker for Scripted {
        async fn step(&mut self) -> Result<Next> {
            let (end, next) = oneshot::channel();
            self.1.send((self.0, end)).unwrap();
            Ok(next.await.unwrap())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_wake_during_the_last_step_is_kept_and_a_busy_key_holds_up_no_other() {
        let (set, (sender, mut steps)) = (WorkerSet::default(), mpsc::unbounded_channel());
        let running = set.clone();
        tokio::spawn(async move { running.run(|key| Scripted(*key, sender.clone())).await });
        set.wake(1);
        let (_, last_step) = steps.recv().await.unwrap();
        [1, 1, 2].into_iter().for_each(|key| set.wake(key));
        let (key, _unfinished) = steps.recv().await.unwrap();
        assert_eq!(key, 2);

        last_step.send(Next::Idle).unwrap();
        let (key, again) = steps.recv().await.unwrap();
        assert_eq!(key, 1);
        again.send(Next::Idle).unwrap();
        assert!(timeout(2 * LONGEST_WAIT, steps.recv()).await.is_err());
    }
}
