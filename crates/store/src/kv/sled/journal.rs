//! Small writes, which are made durable as one entry and put under their own keys later.
//!
//! The cells of one commit lie far apart, and each would cost a pack of its own. So a group of
//! commits is stored as one cell, an *entry*, and memory holds what the entries say. When they have
//! become many, they are *folded*: their cells go into the packs in the order of their keys, a step
//! with each batch, and then the entries are removed, oldest first. By then neighbours share their
//! packs, and a key that kept changing is stored once.
//!
//! Memory has the newest cell of every key that an entry names. So after a crash at any step, the
//! entries that are left, laid over the packs, give the same store.

use std::collections::VecDeque;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ebl_bus::{Result, Revision};

use super::generation::all_cells;
use super::packs::{Packs, decode_changes, encode_changes};
use crate::keys::{self, Key};
use crate::kv::{Cell, CellChanges, Commit};
use crate::quota::Space;

/// A fold begins when about this much memory has been written since the last.
const MAX_BYTES: usize = 24 << 20;
/// What a cell takes in memory besides its key and value, roughly.
const OVERHEAD: usize = 100;
/// The records of a commit of this size fill packs by themselves, so an entry would only store
/// them twice.
const BULK_BYTES: u64 = 64 << 10;
/// A step folds this many bytes for each that its batch adds, so that a fold ends before the next
/// is due.
const PACE: usize = 3;
/// The least that it folds while the disk has room, so that neighbours share their packs.
const STEP_BYTES: usize = 64 << 10;
const ENTRIES_PER_STEP: usize = 32;
/// Passing over this many deleted keys costs about as much as folding one cell.
const SKIPS_PER_CELL: usize = 64;

#[derive(Default)]
pub(super) struct Journal {
    /// What has come since the last fold began.
    open: Segment,
    folding: Segment,
    progress: Progress,
    /// The deleted keys that reads have passed over since the last fold began, as those of a queue do.
    skips: AtomicUsize,
}

#[derive(Default)]
struct Segment {
    cells: CellChanges,
    /// The revisions that its entries are stored under, oldest first.
    entries: VecDeque<Revision>,
    bytes: usize,
}

/// How far a fold has come.
#[derive(Default)]
enum Progress {
    #[default]
    Begun,
    FoldedUpTo(Key),
    /// Only the entries are left to remove.
    Folded,
}

/// What a batch does to the journal, once it is durable.
#[derive(Default)]
pub(super) struct Step {
    entry: Option<(Revision, CellChanges)>,
    progress: Option<Progress>,
    removed_entries: usize,
}

impl Journal {
    pub(super) fn read(packs: &Packs) -> Result<Self> {
        let mut open = Segment::default();
        for entry in all_cells(keys::journal(), |range| packs.scan(range, |_, _| true)) {
            let (_, Cell { revision, value }) = entry?;
            open.add(revision, decode_changes(&value)?);
        }
        Ok(Self { open, ..Self::default() })
    }

    /// Whether the group of this commit, but for its index entries, is better written straight to
    /// the packs. The copies of the keyring are, as they must not lie in one place.
    pub(super) fn is_bypassed_by(commit: &Commit, bytes: u64) -> bool {
        bytes >= BULK_BYTES || commit.writes.keys().next().is_some_and(keys::is_spare_keyring)
    }

    /// What it lays over the packs, the uppermost first.
    pub(super) fn layers(&self) -> [&CellChanges; 2] {
        [&self.open.cells, &self.folding.cells]
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.layers().iter().any(|cells| cells.contains_key(key))
    }

    /// The revision of its oldest entry.
    pub(super) fn oldest(&self) -> Option<Revision> {
        self.folding.entries.front().or(self.open.entries.front()).copied()
    }

    pub(super) fn note_skips(&self, count: usize) {
        if count > 0 {
            self.skips.fetch_add(count, Relaxed);
        }
    }

    pub(super) fn is_fold_due(&self) -> bool {
        let slows_reads = self.skips.load(Relaxed) > SKIPS_PER_CELL * self.open.cells.len();
        self.folding.entries.is_empty() && (self.open.bytes >= MAX_BYTES || slows_reads)
    }

    /// Does nothing while a fold is under way. Readers see no change.
    pub(super) fn begin_fold(&mut self) {
        if self.folding.entries.is_empty() {
            (self.folding, self.progress) = (std::mem::take(&mut self.open), Progress::Begun);
            *self.skips.get_mut() = 0;
        }
    }

    /// What the packs must be given to store `cells`, whose last commit has this revision.
    pub(super) fn plan(
        &self,
        mut cells: CellChanges,
        revision: Revision,
        bypasses: bool,
        space: Space,
    ) -> Result<(CellChanges, Step)> {
        let mut packed = CellChanges::new();
        if bypasses {
            // Index entries lie far apart in bulk too, and an older entry would win over the packs.
            let stays = |key: &Key, _: &mut _| keys::is_index_entry(key) || self.has(key);
            let journaled = cells.extract_if(.., stays).collect();
            packed = std::mem::replace(&mut cells, journaled);
        }
        let paced = PACE * cells.iter().map(memory_of).sum::<usize>();
        // A commit pays for no more than its share out of the reserve of a nearly full disk.
        let is_frugal = space != Space::Ample && !cells.is_empty();
        let bytes = if is_frugal { paced } else { paced.max(STEP_BYTES) };
        let mut step = self.next_step(bytes, &mut packed);
        if !cells.is_empty() {
            let value = encode_changes(&cells)?.into();
            packed.insert(key_of(revision), Some(Cell { revision, value }));
            step.entry = Some((revision, cells));
        }
        Ok((packed, step))
    }

    fn next_step(&self, mut bytes: usize, packed: &mut CellChanges) -> Step {
        let Segment { cells, entries, .. } = &self.folding;
        let after = match &self.progress {
            _ if entries.is_empty() => return Step::default(),
            Progress::Begun => Unbounded,
            Progress::FoldedUpTo(key) => Excluded(key),
            Progress::Folded => {
                let removed_entries = entries.len().min(ENTRIES_PER_STEP);
                packed.extend(entries.range(..removed_entries).map(|entry| (key_of(*entry), None)));
                return Step { removed_entries, ..Step::default() };
            }
        };
        let mut last = None;
        for (key, cell) in cells.range::<Key, _>((after, Unbounded)) {
            packed.insert(key.clone(), cell.clone());
            (last, bytes) = (Some(key), bytes.saturating_sub(memory_of((key, cell))));
            if bytes == 0 {
                break;
            }
        }
        let progress = last.cloned().map_or(Progress::Folded, Progress::FoldedUpTo);
        Step { progress: Some(progress), ..Step::default() }
    }

    /// Returns the cells that it no longer holds, which take a while to free.
    pub(super) fn apply(&mut self, Step { entry, progress, removed_entries }: Step) -> CellChanges {
        if let Some((revision, cells)) = entry {
            self.open.add(revision, cells);
        }
        if let Some(progress) = progress {
            self.progress = progress;
        }
        self.folding.entries.drain(..removed_entries);
        match self.folding.entries.is_empty() {
            true => std::mem::take(&mut self.folding).cells,
            false => CellChanges::new(),
        }
    }
}

impl Step {
    /// The keys that its entry writes.
    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entry.iter().flat_map(|(_, cells)| cells.keys())
    }
}

impl Segment {
    fn add(&mut self, revision: Revision, cells: CellChanges) {
        self.entries.push_back(revision);
        for (key, cell) in cells {
            self.bytes += memory_of((&key, &cell));
            self.cells.insert(key.shrunk(), cell);
        }
    }
}

fn memory_of((key, cell): (&Key, &Option<Cell>)) -> usize {
    OVERHEAD + key.as_bytes().len() + cell.as_ref().map_or(0, |cell| cell.value.len())
}

fn key_of(entry: Revision) -> Key {
    keys::journal().numbered(entry.0)
}
