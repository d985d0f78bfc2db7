//! What readers see: the store as of the last durable commit, or nothing once it is found damaged.
//!
//! sled shows a batch before it is durable, and a scan can see half of one. So the writer applies a
//! batch under a lock, and publishes what it has replaced. Readers lay that over the tree until the
//! batch is on disk, and the [journal](super::journal) over both.

use std::sync::{Arc, OnceLock};

use ebl_bus::{Error, Result};
use parking_lot::RwLock;

use super::folder::Folder;
use super::generation::Generation;
use super::guard::{self, guarded};
use super::journal::{Journal, Step};
use super::layers::{Layers, Level};
use super::lookups::Lookups;
use super::packs::Packs;
use super::snapshot::Snapshots;
use super::state::State;
use crate::keys::{self, Key};
use crate::kv::{Cell, CellChanges, Changes, Range};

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
    pub(super) journal: Journal,
    /// What the batch in flight replaces in the packs.
    pub(super) replaced: CellChanges,
    lookups: Lookups,
}

impl View {
    pub(super) fn of(generation: &Generation) -> Result<Self> {
        let (packs, state) = (generation.packs.clone(), generation.state);
        let journal = guarded(|| Journal::read(&packs))?;
        Ok(Self { packs, state, journal, replaced: CellChanges::new(), lookups: Lookups::new() })
    }

    fn layers(&self, level: Level) -> [&CellChanges; 3] {
        level.layers(self.journal.layers(), &self.replaced)
    }

    fn get(&self, key: &Key, level: Level) -> Result<Option<Cell>> {
        Layers(&self.layers(level)).get(key).map_or_else(|| self.lookups.get(key, &self.packs), Ok)
    }
}

impl Tree {
    pub(super) fn new(folder: Folder, view: View) -> Self {
        let (snapshots, changes, damage) = Default::default();
        Self { view: RwLock::new(view), snapshots, changes, damage, folder }
    }

    /// Lets readers see the batch in flight, which is now durable.
    pub(super) fn reveal(&self, state: State, step: Step) {
        let mut view = self.view.write();
        // What was folded is no news.
        let is_news = |key: &&Key| !keys::is_in_journal(key) && !view.journal.has(key);
        self.changes.note(step.keys().chain(view.replaced.keys().filter(is_news)));
        let replaced = std::mem::take(&mut view.replaced);
        replaced.keys().for_each(|key| view.lookups.forget(key));
        view.state = state;
        let _freed_after_the_lock = view.journal.apply(step);
        drop(view);
    }

    pub(super) fn get(&self, key: &Key, level: Level) -> Result<Option<Cell>> {
        self.read(|view| view.get(key, level))
    }

    pub(super) fn range(&self, range: &Range, level: Level) -> Result<Vec<(Key, Cell)>> {
        self.read(|view| {
            let (layers, shows) = (view.layers(level), |key: &Key, _: &Cell| level.shows(key));
            let (cells, skips) = Layers(&layers).scan(&view.packs, range, shows)?;
            view.journal.note_skips(skips);
            Ok(cells)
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
