//! A snapshot in the place of a store, so that queries read one moment.

use std::sync::Arc;

use ebl_bus::{Error, Result, Revision};
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use tokio::sync::watch;

use crate::keys::Key;
use crate::kv::{Cell, Cells, Commit, Counters, Range, Snapshot, Store};

pub(super) struct Frozen(pub(super) Arc<dyn Snapshot>);

fn refuse<T: Send + 'static>() -> BoxFuture<'static, Result<T>> {
    future::err(Error::internal("a snapshot can only be read")).boxed()
}

impl Store for Frozen {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.0.get(key)
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.0.range(range)
    }

    fn commit(&self, _: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        refuse()
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        watch::channel(self.0.counters().event).1
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        refuse()
    }

    fn load(&self, _: Cells, _: Counters) -> BoxFuture<'_, Result<()>> {
        refuse()
    }
}
