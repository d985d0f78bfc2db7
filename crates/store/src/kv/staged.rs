//! A store that holds its writes back, to be committed later as one.

use std::collections::HashMap;
use std::sync::Arc;

use ebl_bus::{Error, Result, Revision};
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::{Cell, CellChanges, Cells, Commit, Counters, Range, Snapshot, Store, Writes};
use crate::keys::Key;

/// Reads see the writes that are held back. Every key that was read with `get` must be unchanged
/// at the commit; ranges are not checked.
pub(crate) struct Staged {
    base: Arc<dyn Store>,
    pending: Mutex<Commit>,
    /// Each key as it was first read. Were it read afresh, a write could seem to change nothing
    /// because another had just made the same change, and one of the two would be lost.
    seen: Mutex<HashMap<Key, Option<Cell>, foldhash::fast::RandomState>>,
}

impl Staged {
    /// What is written but not yet committed seems to be at this revision.
    pub(crate) const PENDING: Revision = Revision(u64::MAX);

    pub(crate) fn over(base: Arc<dyn Store>) -> Self {
        Self { base, pending: Mutex::default(), seen: Mutex::default() }
    }

    pub(crate) fn pending(&self) -> MutexGuard<'_, Commit> {
        self.pending.lock()
    }

    /// Whether anything that was read has changed since.
    pub(crate) async fn is_outdated(&self) -> Result<bool> {
        let checks = std::mem::take(&mut self.pending().checks);
        let (keys, revisions): (Vec<_>, Vec<_>) = checks.into_iter().unzip();
        let cells = self.base.get_many(&keys).await?;
        Ok(cells.into_iter().map(|cell| cell.map(|cell| cell.revision)).ne(revisions))
    }

    /// Commits to the store below. Returns `None` after a conflict.
    pub(crate) async fn finish(&self) -> Result<Option<Revision>> {
        if self.pending().changes_nothing() {
            // That there is nothing to write may follow from reads before and after another's
            // commit. A single read is of one moment.
            let is_torn = self.pending().checks.len() > 1 && self.is_outdated().await?;
            return Ok((!is_torn).then(Revision::default));
        }
        let commit = std::mem::take(&mut *self.pending());
        self.base.commit(commit).await
    }

    /// [`finish`](Self::finish), where the store below may be `outer`. All that is held back has
    /// one revision, so there a conflict shows in the values alone.
    pub(crate) async fn finish_within(
        &self,
        outer: Option<&Arc<Self>>,
    ) -> Result<Option<Revision>> {
        let Some(outer) = outer else { return self.finish().await };
        let (commit, seen) = (std::mem::take(&mut *self.pending()), self.seen.lock());
        let revision = if commit.changes_nothing() { Revision::default() } else { Self::PENDING };
        let has_read = |key: &Key, write: &Option<Arc<[u8]>>| match (seen.get(key), write) {
            (Some(Some(read)), Some(write)) => Arc::ptr_eq(&read.value, write),
            (Some(None), None) | (None, _) => true,
            _ => false,
        };
        Ok(outer.take_on(commit, has_read).then_some(revision))
    }

    /// Makes `commit` part of its own, unless that checks a key whose write here it has not read.
    /// The other checks are judged by `finish`.
    pub(crate) fn take_on(
        &self,
        commit: Commit,
        has_read: impl Fn(&Key, &Option<Arc<[u8]>>) -> bool,
    ) -> bool {
        let mut pending = self.pending();
        let has_missed = |key| pending.writes.get(key).is_some_and(|write| !has_read(key, write));
        if commit.checks.keys().any(has_missed) {
            return false;
        }
        for (key, revision) in commit.checks {
            if !pending.writes.contains_key(&key) {
                pending.checks.entry(key).or_insert(revision);
            }
        }
        pending.writes.extend(commit.writes);
        pending.amended.extend(commit.amended);
        pending.events.extend(commit.events);
        pending.charges.add(commit.charges);
        true
    }
}

fn pending_cell(write: &Option<Arc<[u8]>>) -> Option<Cell> {
    write.clone().map(|value| Cell { revision: Staged::PENDING, value })
}

impl Store for Staged {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        async move {
            if let Some(write) = self.pending().writes.get(key) {
                return Ok(pending_cell(write));
            }
            let seen = self.seen.lock().get(key).cloned();
            let cell = match seen {
                Some(cell) => cell,
                None => {
                    let cell = self.base.get(key).await?;
                    self.seen.lock().entry(key.clone()).or_insert(cell).clone()
                }
            };
            let checks = &mut self.pending().checks;
            if !checks.contains_key(key) {
                checks.insert(key.clone(), cell.as_ref().map(|cell| cell.revision));
            }
            Ok(cell)
        }
        .boxed()
    }

    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        async move {
            let unseen = keys.iter().filter(|key| !self.seen.lock().contains_key(*key));
            let unseen = Vec::from_iter(unseen.cloned());
            let read = self.base.get_many(&unseen).await?;
            for (key, cell) in unseen.into_iter().zip(read) {
                self.seen.lock().entry(key).or_insert(cell);
            }
            let mut cells = Vec::with_capacity(keys.len());
            for key in keys {
                cells.push(self.get(key).await?);
            }
            Ok(cells)
        }
        .boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        async move {
            let own: CellChanges = range
                .within(&self.pending().writes)
                .map(|(key, write)| (key.clone(), pending_cell(write)))
                .collect();
            let below = self.base.range(&range.widened_by(own.len())).await?;
            let mut seen = self.seen.lock();
            for (key, cell) in &below {
                seen.entry(key.clone()).or_insert_with(|| Some(cell.clone()));
            }
            Ok(range.merge(below, own))
        }
        .boxed()
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        future::ok(self.take_on(commit, |_, _| true).then_some(Self::PENDING)).boxed()
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.base.last_event()
    }

    fn held_back(&self, prefix: &Key) -> Writes {
        let (mut writes, range) = (self.base.held_back(prefix), Range::of(prefix.clone()));
        writes.extend(range.within(&self.pending().writes).map(|(k, v)| (k.clone(), v.clone())));
        writes
    }

    /// Leaves out what is held back.
    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.base.snapshot()
    }

    fn load(&self, _: Cells, _: Counters) -> BoxFuture<'_, Result<()>> {
        future::err(Error::internal("a load cannot be held back")).boxed()
    }
}
