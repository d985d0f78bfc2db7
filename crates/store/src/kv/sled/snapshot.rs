//! Snapshots, which sled lacks.
//!
//! A snapshot has its own copy of the journal. In the packs, a cell's revision tells whether it is
//! newer than the snapshot, so new keys cost nothing. An older cell is copied to the snapshot before
//! the writer replaces it.

use std::sync::{Arc, Weak};

use ebl_bus::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use parking_lot::Mutex;

use super::layers::{Layers, Level};
use super::packs::Packs;
use super::state::State;
use super::tree::Tree;
use crate::keys::Key;
use crate::kv::{Cell, CellChanges, Counters, Range, Snapshot};

/// A snapshot fails when its copies would take more memory than this.
const MAX_BYTES: usize = 128 << 20;
/// What a copy takes besides its key and value, roughly.
const OVERHEAD: usize = 128;

/// The snapshots that are open.
#[derive(Default)]
pub(super) struct Snapshots(Mutex<Vec<Weak<Moment>>>);

#[derive(Clone)]
pub(super) struct SledSnapshot {
    tree: Arc<Tree>,
    moment: Arc<Moment>,
}

struct Moment {
    level: Level,
    state: State,
    journal: [CellChanges; 2],
    copies: Mutex<Copies>,
}

struct Copies {
    cells: CellChanges,
    /// `None` once the limit was passed, and the cells dropped.
    bytes_left: Option<usize>,
}

impl Snapshots {
    /// The caller holds the lock of [`Tree::view`], so that no snapshot begins meanwhile.
    pub(super) fn preserve(&self, replaced: &CellChanges) {
        self.0.lock().retain(|moment| moment.upgrade().inspect(|m| m.preserve(replaced)).is_some());
    }
}

impl Moment {
    fn holds(&self, cell: &Cell) -> bool {
        cell.revision <= self.state.counters.revision
    }

    fn preserve(&self, replaced: &CellChanges) {
        let mut copies = self.copies.lock();
        for (key, cell) in replaced {
            let is_journaled = self.journal.iter().any(|layer| layer.contains_key(key));
            let value = match cell {
                _ if self.level == Level::Committed && (is_journaled || !self.level.shows(key)) => {
                    continue;
                }
                Some(cell) if self.holds(cell) => &*cell.value,
                // A cell that is folded is new to the packs, though its revision is old.
                None if is_journaled => &[],
                _ => continue,
            };
            let size = key.as_bytes().len() + value.len() + OVERHEAD;
            copies.bytes_left = copies.bytes_left.and_then(|left| left.checked_sub(size));
            if copies.bytes_left.is_none() {
                return copies.cells.clear();
            }
            copies.cells.entry(key.clone()).or_insert_with(|| cell.clone());
        }
    }
}

impl SledSnapshot {
    pub(super) fn of(tree: &Arc<Tree>, level: Level) -> Result<Self> {
        Self::within(MAX_BYTES, tree, level)
    }

    fn within(max_bytes: usize, tree: &Arc<Tree>, level: Level) -> Result<Self> {
        tree.read(|view| {
            let copies = Copies { cells: CellChanges::new(), bytes_left: Some(max_bytes) }.into();
            let journal = view.journal.layers().map(Clone::clone);
            let moment = Arc::new(Moment { level, state: view.state, journal, copies });
            moment.preserve(&view.replaced);
            tree.snapshots.0.lock().push(Arc::downgrade(&moment));
            Ok(Self { tree: tree.clone(), moment })
        })
    }

    fn read<T>(&self, read: impl FnOnce(Layers, &Packs) -> Result<T>) -> Result<T> {
        self.tree.read(|view| {
            let copies = self.moment.copies.lock();
            copies.bytes_left.ok_or_else(|| {
                Error::overloaded("too much of the store changed while it was read; try again")
            })?;
            read(
                Layers(&self.moment.level.layers(self.moment.journal.each_ref(), &copies.cells)),
                &view.packs,
            )
        })
    }

    fn cell(&self, key: &Key) -> Result<Option<Cell>> {
        self.read(|layers, packs| match layers.get(key) {
            Some(cell) => Ok(cell),
            None => Ok(packs.get(key)?.filter(|cell| self.moment.holds(cell))),
        })
    }

    pub(super) fn state(&self) -> State {
        self.moment.state
    }

    pub(super) fn cells(&self, range: &Range) -> Result<Vec<(Key, Cell)>> {
        let belongs =
            |key: &Key, cell: &Cell| self.moment.holds(cell) && self.moment.level.shows(key);
        self.read(|layers, packs| Ok(layers.scan(packs, range, belongs)?.0))
    }
}

impl Snapshot for SledSnapshot {
    fn counters(&self) -> Counters {
        self.moment.state.counters
    }

    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        future::ready(self.cell(key)).boxed()
    }

    /// On a thread of its own, as it may read from the disk and pass over many newer cells.
    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        let (snapshot, range) = (self.clone(), range.clone());
        let read = move || snapshot.cells(&range);
        async { tokio::task::spawn_blocking(read).await.map_err(Error::internal)? }.boxed()
    }
}

#[cfg(test)]
mod tests {
    use ebl_bus::ErrorKind;

    use super::*;
    use crate::SledOptions;
    use crate::kv::sled::SledStore;
    use crate::kv::{Commit, Store};

    #[tokio::test]
    async fn only_replaced_cells_count_and_past_its_limit_a_snapshot_fails_and_lets_go() {
        let folder = tempfile::tempdir().unwrap();
        let store = SledStore::open(folder.path(), &SledOptions::default()).unwrap();
        let put = |name| {
            let mut commit = Commit::default();
            commit.put(Key::of([name]), vec![0; 70_000]);
            store.commit(commit)
        };
        put("old").await.unwrap();
        let snapshot = SledSnapshot::within(1000, &store.tree, Level::Committed).unwrap();
        let all = Range::of(Key::default());

        put("new").await.unwrap();
        put("new").await.unwrap();
        assert_eq!(snapshot.range(&all).await.unwrap().len(), 1);

        put("old").await.unwrap();
        assert_eq!(snapshot.range(&all).await.unwrap_err().kind(), ErrorKind::Overloaded);
        assert!(snapshot.get(&Key::of(["old"])).await.is_err());
        assert!(snapshot.moment.copies.lock().cells.is_empty());
    }
}
