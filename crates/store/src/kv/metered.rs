//! Times the commits of a store, and counts its reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ebl_bus::{ErrorKind, Meter, Result, Revision};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Store, Writes};
use crate::keys::Key;

/// What the services on a bus, which shares this, have asked of the store.
#[derive(Clone, Default)]
pub struct StoreMetrics {
    commits: Arc<Meter>,
    reads: Arc<AtomicU64>,
}

impl StoreMetrics {
    /// How many commits there were, how long each took until it was durable, and how they failed.
    /// One that lost a race is a conflict.
    pub fn commits(&self) -> &Meter {
        &self.commits
    }

    /// How many keys were read or looked for.
    pub fn reads(&self) -> u64 {
        self.reads.load(Ordering::Relaxed)
    }

    fn count_reads(&self, keys: usize) {
        self.reads.fetch_add(keys as u64, Ordering::Relaxed);
    }
}

pub(crate) struct Metered(pub(crate) Arc<dyn Store>, pub(crate) StoreMetrics);

#[deny(clippy::missing_trait_methods, reason = "a default would hide the store's own method")]
impl Store for Metered {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.1.count_reads(1);
        self.0.get(key)
    }

    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        self.1.count_reads(keys.len());
        self.0.get_many(keys)
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.0.range(range).inspect_ok(|cells| self.1.count_reads(cells.len().max(1))).boxed()
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        async {
            let meter = self.1.commits();
            let _run = meter.start();
            let outcome = self.0.commit(commit).await;
            match &outcome {
                Ok(Some(_)) => {}
                Ok(None) => meter.fail(ErrorKind::Conflict),
                Err(error) => meter.fail(error.kind()),
            }
            outcome
        }
        .boxed()
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.0.last_event()
    }

    fn is_shared(&self) -> bool {
        self.0.is_shared()
    }

    fn catch_up(&self, time: Instant) -> BoxFuture<'_, Result<()>> {
        self.0.catch_up(time)
    }

    fn identity(&self) -> &str {
        self.0.identity()
    }

    fn last_restore(&self) -> u64 {
        self.0.last_restore()
    }

    fn pin_keyring(&self, revision: Option<Revision>) {
        self.0.pin_keyring(revision);
    }

    fn changes(&self) -> Option<&Changes> {
        self.0.changes()
    }

    fn held_back(&self, prefix: &Key) -> Writes {
        self.0.held_back(prefix)
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.0.snapshot()
    }

    fn verified(&self) -> BoxFuture<'_, Result<()>> {
        self.0.verified()
    }

    fn compact(&self) -> BoxFuture<'_, Result<(u64, u64)>> {
        self.0.compact()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.0.load(cells, counters)
    }
}
