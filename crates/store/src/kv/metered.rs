//! Times the commits of a store.

use std::sync::Arc;

use ebl_bus::{ErrorKind, Meter, Result, Revision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use super::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Store};
use crate::keys::Key;

/// The commits of the services on a bus, which shares this. One that lost a race is a conflict.
#[derive(Clone, Default)]
pub struct Commits(Arc<Meter>);

impl Commits {
    /// How many there were, how long each took until it was durable, and how they failed.
    pub fn meter(&self) -> &Meter {
        &self.0
    }
}

pub(crate) struct Metered(pub(crate) Arc<dyn Store>, pub(crate) Commits);

#[deny(clippy::missing_trait_methods, reason = "a default would hide the store's own method")]
impl Store for Metered {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.0.get(key)
    }

    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        self.0.get_many(keys)
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.0.range(range)
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        async {
            let meter = self.1.meter();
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

    fn catch_up(&self) -> BoxFuture<'_, Result<()>> {
        self.0.catch_up()
    }

    fn changes(&self) -> Option<&Changes> {
        self.0.changes()
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.0.snapshot()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.0.load(cells, counters)
    }
}
