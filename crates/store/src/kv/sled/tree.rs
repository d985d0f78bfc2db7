//! What readers see: the store as of the last durable commit, or nothing once it is found damaged.
//!
//! sled shows a batch before it is durable, and a scan can see half of one. So the writer applies a
//! batch under a lock, and publishes what it has replaced. Readers lay that over the tree until the
//! batch is on disk.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ebl_bus::{Error, Result};
use parking_lot::RwLock;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::folder::Folder;
use super::generation::Generation;
use super::guard::{self, guarded};
use super::packs::Packs;
use super::snapshot::Snapshots;
use super::state::State;
use crate::keys::Key;
use crate::kv::{Cell, Changes, Range};

/// Keys with their cells, or with `None` where they have none.
pub(super) type CellChanges = BTreeMap<Key, Option<Cell>>;

const RECENT_BYTES: u64 = 1 << 20;

pub(super) struct Tree {
    /// A reader holds the lock for the whole of its read.
    pub(super) view: RwLock<View>,
    pub(super) snapshots: Snapshots,
    pub(super) changes: Changes,
    damage: OnceLock<String>,
    /// Last, so that it is locked until sled is closed.
    pub(super) folder: Folder,
}

pub(super) struct View {
    pub(super) packs: Arc<Packs>,
    pub(super) state: State,
    /// What the batch in flight replaces.
    pub(super) replaced: CellChanges,
    /// Keys that were looked up lately. The writer asks again for each that a transaction has read.
    recent: Cache<Key, Option<Cell>, ByBytes>,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Option<Cell>> for ByBytes {
    fn weight(&self, key: &Key, cell: &Option<Cell>) -> u64 {
        (128 + key.as_bytes().len() + cell.as_ref().map_or(0, |cell| cell.value.len())) as u64
    }
}

impl View {
    pub(super) fn of(generation: &Generation) -> Self {
        let (packs, state) = (generation.packs.clone(), generation.state);
        let recent = Cache::with_weighter(4096, RECENT_BYTES, ByBytes);
        Self { packs, state, replaced: CellChanges::new(), recent }
    }

    fn get(&self, key: &Key) -> Result<Option<Cell>> {
        if let Some(cell) = self.replaced.get(key).cloned().or_else(|| self.recent.get(key)) {
            return Ok(cell);
        }
        self.packs.get(key).inspect(|cell| self.recent.insert(key.clone(), cell.clone()))
    }
}

impl Tree {
    pub(super) fn new(folder: Folder, generation: &Generation) -> Self {
        let (snapshots, changes, damage) = Default::default();
        Self { view: RwLock::new(View::of(generation)), snapshots, changes, damage, folder }
    }

    /// Lets readers see the batch in flight, which is now durable.
    pub(super) fn reveal(&self, state: State) {
        let mut view = self.view.write();
        self.changes.note(view.replaced.keys());
        view.replaced.keys().for_each(|key| drop(view.recent.remove(key)));
        view.state = state;
        let _freed_after_the_lock = std::mem::take(&mut view.replaced);
        drop(view);
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Cell>> {
        self.read(|view| view.get(key))
    }

    pub(super) fn range(&self, range: &Range) -> Result<Vec<(Key, Cell)>> {
        self.read(|view| {
            let overlay: Vec<_> =
                range.within(&view.replaced).map(|(k, c)| (k.clone(), c.clone())).collect();
            let base = view.packs.scan(&range.widened_by(overlay.len()), |_, _| true)?;
            Ok(range.merge(base, overlay))
        })
    }

    pub(super) fn read<T>(&self, read: impl FnOnce(&View) -> Result<T>) -> Result<T> {
        self.require_sound()?;
        guarded(|| read(&self.view.read())).map_err(|error| self.notice(error))
    }

    pub(super) fn require_sound(&self) -> Result<()> {
        guard::check_sleds_threads().map_err(|error| self.notice(error))?;
        self.damage.get().map_or(Ok(()), |how| Err(explained(how)))
    }

    /// If `error` means damage, closes the store to everyone, as any cell may be wrong.
    pub(super) fn notice(&self, error: Error) -> Error {
        if !guard::is_damage(&error) {
            return error;
        }
        explained(self.damage.get_or_init(|| {
            tracing::error!("{}", explained(error.detail()));
            self.folder.mark_suspect();
            error.detail().into()
        }))
    }
}

fn explained(how: &str) -> Error {
    guard::damaged(format!("the store is damaged ({how}); {}", guard::REMEDY))
}
