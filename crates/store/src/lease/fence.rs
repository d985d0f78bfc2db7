//! Commits that are taken only while a lease stands.

use std::sync::Arc;

use ebl_bus::{Context, Error, Result, Revision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::Stored;
use crate::keys::{self, Key};
use crate::kv::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Store};
use crate::view::View;

/// The leases that some work is done under: each one's row, and the revision that it must have.
/// It does not keep them, and it holds on any node.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fence(Vec<(Key, Revision)>);

impl Fence {
    /// For the holder that took the lease `name` with this [epoch](super::Lease::epoch).
    pub fn new(name: &str, epoch: u64) -> Self {
        Self(vec![(keys::lease(name), Revision(epoch))])
    }

    /// What the commits of `cx` are fenced by.
    pub fn of(cx: &Context) -> Self {
        View::of(cx).map(|view| view.fence.clone()).unwrap_or_default()
    }

    /// A context whose commits are fenced by this, besides all that those of `cx` are.
    pub fn apply(self, cx: &Context) -> Result<Context> {
        if self.0.is_empty() {
            return Ok(cx.clone());
        }
        View::layered(cx, |view| {
            view.fence.0.extend_from_slice(&self.0);
            match &view.held_back {
                // Commits that are held back end as one, which then carries the checks.
                Some(staged) => self.add_checks(&mut staged.pending()),
                None => {
                    view.store = Arc::new(FencedStore { base: view.store.clone(), fence: self })
                }
            }
        })
    }

    /// Fails with the code `lease_lost` if a commit through `cx` would.
    pub async fn check(cx: &Context) -> Result<()> {
        Self::of(cx).require_standing(&**cx.storage()?.store()).await
    }

    fn add_checks(&self, commit: &mut Commit) {
        commit.checks.extend(self.0.iter().map(|(row, epoch)| (row.clone(), Some(*epoch))));
    }

    async fn require_standing(&self, store: &dyn Store) -> Result<()> {
        for (row, epoch) in &self.0 {
            if store.get(row).await?.is_none_or(|row| row.revision != *epoch) {
                let detail = "another node has taken over this work; try again";
                return Err(Error::unavailable(detail).with_code("lease_lost"));
            }
        }
        Ok(())
    }
}

struct FencedStore {
    base: Arc<dyn Store>,
    fence: Fence,
}

impl Store for FencedStore {
    fn commit(&self, mut commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        self.fence.add_checks(&mut commit);
        async {
            let outcome = self.base.commit(commit).await?;
            // Unlike any other conflict, a lost lease would come back at every try.
            if outcome.is_none() {
                self.fence.require_standing(&*self.base).await?;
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

    fn changes(&self) -> Option<&Changes> {
        self.base.changes()
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.base.snapshot()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.base.load(cells, counters)
    }
}
