//! What is done beside the writer: verifying a large store, folding the journal of a quiet one,
//! compacting, and loading a backup.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use ebl_bus::{Error, ErrorKind, Result, Revision};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::folder::size_of;
use super::generation::{all_cells, not_as_written, verify};
use super::layers::Level;
use super::rewrite::{Fresh, Reserve, require_room};
use super::snapshot::SledSnapshot;
use super::tree::Tree;
use super::writer::Writer;
use crate::keys::Key;
use crate::kv::{Cell, Counters, Range, not_empty};
use crate::quota::Space;

/// What a fresh folder takes for each byte of its packs, at most and usually.
const MAX_OVERHEAD: u64 = 4;
const USUAL_OVERHEAD: f64 = 2.0;
/// Less dead space is not worth a compaction.
const MIN_DEAD_BYTES: u64 = 16 << 20;
const LOOK_EVERY: Duration = Duration::from_secs(1);
const VERIFY_AGAIN_AFTER: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A compaction that cannot keep up with the writer in this many rounds makes it wait for the last.
const MAX_ROUNDS: usize = 16;

pub(super) struct Upkeep {
    /// Its thread holds the lock for each batch.
    pub(super) writer: Mutex<Writer>,
    /// Whether the verification at the start has ended, well or not.
    pub(super) is_verified: watch::Sender<bool>,
    pub(super) is_closing: AtomicBool,
    /// Held while a fresh generation is made.
    rewriting: Mutex<()>,
    tree: Arc<Tree>,
}

impl Upkeep {
    pub(super) fn new(tree: Arc<Tree>, writer: Writer, is_verified: bool) -> Self {
        let (writer, is_verified) = (Mutex::new(writer), watch::Sender::new(is_verified));
        Self { writer, is_verified, is_closing: false.into(), rewriting: Mutex::new(()), tree }
    }

    /// Ends when the store is damaged, or closes and unparks this thread.
    pub(super) fn run(&self) {
        while !*self.is_verified.borrow() && self.require_open().is_ok() {
            match self.verify() {
                Err(error) if self.tree.require_sound().is_ok() => {
                    if self.require_open().is_ok() && error.kind() != ErrorKind::Overloaded {
                        tracing::error!("the store could not be verified yet: {error:#}");
                        thread::park_timeout(VERIFY_AGAIN_AFTER);
                    }
                }
                _ => drop(self.is_verified.send_replace(true)),
            }
        }
        let look_every = LOOK_EVERY.min(self.tree.folder.options.forget_after);
        // Measured by each compaction, so that none can call for the next.
        let mut overhead = USUAL_OVERHEAD;
        let (mut not_before, mut last_seen) = (Instant::now(), self.revision());
        loop {
            thread::park_timeout(look_every);
            if self.require_open().and(self.tree.require_sound()).is_err() {
                return;
            }
            // Folding gives the journal's memory back, and shows how much its deletions have freed.
            let is_quiet = std::mem::replace(&mut last_seen, self.revision()) == last_seen;
            if is_quiet
                && self.tree.view.read().journal.oldest().is_some()
                && self.writer.lock().space().is_ok_and(|space| space == Space::Ample)
                && let Err(error) = self.fold()
            {
                tracing::debug!("the journal was not folded: {error:#}");
            }
            if Instant::now() < not_before || !self.is_compaction_due(overhead) {
                continue;
            }
            match self.compact() {
                Ok((before, after)) => {
                    tracing::info!(before, after, "compacted the store");
                    let packed_bytes = self.tree.view.read().state.packed_bytes;
                    // A small store's is mostly fixed.
                    let measured = after as f64 / packed_bytes.max(MIN_DEAD_BYTES / 2) as f64;
                    overhead = measured.max(USUAL_OVERHEAD);
                }
                Err(_) if self.require_open().and(self.tree.require_sound()).is_err() => return,
                Err(error) => {
                    tracing::error!("the store was not compacted: {error:#}");
                    not_before = Instant::now() + RETRY_AFTER;
                }
            }
        }
    }

    fn revision(&self) -> Revision {
        self.tree.view.read().state.counters.revision
    }

    /// Has all that the journal now holds put into the packs. Commits go on between the steps.
    pub(super) fn fold(&self) -> Result<()> {
        let (revision, mut writer) = (self.revision(), self.writer.lock());
        while writer.fold_up_to(revision)? {
            MutexGuard::bump(&mut writer);
            self.require_open()?;
        }
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let snapshot = SledSnapshot::of(&self.tree, Level::Packed)?;
        let cells = all_cells(Key::default(), |range| {
            self.require_open().and_then(|()| snapshot.cells(range))
        });
        verify(snapshot.state().digest, cells).map_err(|error| self.tree.notice(error))
    }

    fn is_compaction_due(&self, overhead: f64) -> bool {
        let state = self.tree.view.read().state;
        let Some(since) = state.has_dead_cells_since else { return false };
        let age = Timestamp::now().duration_since(since).unsigned_abs();
        let fresh_bytes = (state.packed_bytes as f64 * overhead) as u64;
        let dead_bytes = self.size().unwrap_or_default().saturating_sub(fresh_bytes);
        age >= self.tree.folder.options.forget_after || dead_bytes > fresh_bytes.max(MIN_DEAD_BYTES)
    }

    /// Of a fresh folder, at most.
    fn expected_bytes(&self) -> u64 {
        self.tree.view.read().state.packed_bytes * MAX_OVERHEAD
    }

    fn size(&self) -> Result<u64> {
        let path = self.writer.lock().generation.path.clone();
        size_of(&path).map_err(Error::internal)
    }

    /// Returns the store's bytes before and after. Readers and the writer go on meanwhile.
    pub(super) fn compact(&self) -> Result<(u64, u64)> {
        let _alone = self.rewriting.lock();
        let before = self.size()?;
        require_room(self.expected_bytes(), Reserve::Use, &self.tree.folder)?;
        // Until then the packs and the entries hold what was deleted.
        self.fold()?;
        self.writer.lock().written = Some(BTreeSet::new());
        let outcome = self.copy_and_switch();
        self.writer.lock().written = None;
        Ok((before, outcome.and_then(|()| self.size())?))
    }

    /// Copies the cells in order, and then again those that were written meanwhile.
    fn copy_and_switch(&self) -> Result<()> {
        let Self { tree, writer, .. } = self;
        writer.lock().require_working()?;
        let cells = all_cells(Key::default(), |range| {
            self.require_open().and_then(|()| tree.range(range, Level::Packed))
        });
        let mut fresh = Fresh::of(cells, self.expected_bytes(), Reserve::Use, &tree.folder)?;

        let present = |key: Key| tree.get(&key, Level::Packed).map(|cell| (key, cell));
        let mut writer = writer.lock();
        for round in 1.. {
            let written = writer.written.replace(BTreeSet::new()).unwrap_or_default();
            let is_last = written.len() <= Range::STEP || round == MAX_ROUNDS;
            let cells = written.into_iter().map(present);
            if is_last {
                fresh.write(cells)?;
                break;
            }
            MutexGuard::unlocked_fair(&mut writer, || fresh.write(cells))?;
        }
        let state = writer.generation.state;
        if fresh.generation.state.digest != state.digest {
            return Err(tree.notice(not_as_written()));
        }
        self.switch(writer, fresh, state.counters)
    }

    pub(super) fn load(
        &self,
        cells: impl Iterator<Item = Result<(Key, Cell)>>,
        counters: Counters,
    ) -> Result<()> {
        let _alone = self.rewriting.lock();
        let writer = self.writer.lock();
        if writer.generation.state.counters != Counters::default() {
            return Err(not_empty());
        }
        self.switch(writer, Fresh::of(cells, 0, Reserve::Keep, &self.tree.folder)?, counters)
    }

    fn switch(&self, mut writer: MutexGuard<Writer>, to: Fresh, counters: Counters) -> Result<()> {
        let (number, old) = writer.switch(to, counters)?;
        // Closing and removing a large generation takes long.
        drop(writer);
        drop(old);
        self.tree.folder.keep_only(number).map_err(Error::internal)
    }

    fn require_open(&self) -> Result<()> {
        let is_closing = self.is_closing.load(Ordering::Relaxed);
        if is_closing { Err(Error::unavailable("the store is being closed")) } else { Ok(()) }
    }
}
