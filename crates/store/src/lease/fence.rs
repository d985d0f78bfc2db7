//! A view of the store that takes commits only while a lease's row stands.

use std::sync::Arc;

use ebl_bus::{Error, Result, Revision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::keys::Key;
use crate::kv::{Cell, Cells, Commit, Counters, Range, Snapshot, Store};

/// A context's baggage.
pub(crate) struct Fence(pub(crate) Arc<dyn Store>);

impl Fence {
    pub(super) fn over(base: Arc<dyn Store>, row: Key, epoch: Revision) -> Self {
        Self(Arc::new(Fenced { base, row, epoch }))
    }
}

struct Fenced {
    base: Arc<dyn Store>,
    row: Key,
    epoch: Revision,
}

impl Store for Fenced {
    fn commit(&self, mut commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        commit.checks.insert(self.row.clone(), Some(self.epoch));
        async {
            let outcome = self.base.commit(commit).await?;
            // Unlike any other conflict, this one would come back at every try.
            if outcome.is_none()
                && self.base.get(&self.row).await?.is_none_or(|row| row.revision != self.epoch)
            {
                let detail = "another node has taken over this work; try again";
                return Err(Error::unavailable(detail).with_code("lease_lost"));
            }
            Ok(outcome)
        }
        .boxed()
    }

    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.base.get(key)
    }

    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        self.base.get_many(keys)
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.base.range(range)
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.base.last_event()
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.base.snapshot()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.base.load(cells, counters)
    }
}
