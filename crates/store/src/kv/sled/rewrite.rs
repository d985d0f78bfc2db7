//! Writes cells into a fresh generation and switches to it, wholly or not at all.
//!
//! A new store, a restore, a migration, a salvage and a compaction are all made in this way.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ebl_bus::{Error, Result};

use super::folder::Folder;
use super::generation::Generation;
use crate::keys::Key;
use crate::kv::{Cell, CellChanges, Counters};
use crate::quota::Space;

/// The bytes of cells in one batch. sled holds up the readers of all its databases for a batch.
const BATCH_BYTES: usize = 1 << 20;
/// A copy reads nothing twice.
pub(super) const COPYING_CACHE_BYTES: u64 = 2 << 20;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// What a rewrite does about the space that is kept free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reserve {
    Keep,
    /// For a compaction, or a disk that is full of dead data would never recover.
    Use,
}

/// A generation that is not the store yet, and is removed if it is dropped.
pub(super) struct Fresh<'a> {
    pub(super) generation: Generation,
    draft: Draft<'a>,
}

struct Draft<'a> {
    folder: &'a Folder,
    number: u64,
    reserve: Reserve,
    to_remove: Option<PathBuf>,
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // What stays is removed at the next start.
        let _ = self.to_remove.as_ref().map(fs::remove_dir_all);
    }
}

impl<'a> Fresh<'a> {
    pub(super) fn empty(folder: &'a Folder) -> Result<Self> {
        Self::create(folder, folder.options.cache_bytes, Reserve::Keep)
    }

    fn create(folder: &'a Folder, cache_bytes: u64, reserve: Reserve) -> Result<Self> {
        let number = folder.generations().map_err(Error::internal)?.pop().unwrap_or_default() + 1;
        let path = folder.generation(number);
        let draft = Draft { folder, number, reserve, to_remove: Some(path.clone()) };
        Ok(Self { generation: Generation::create(&path, cache_bytes)?, draft })
    }

    /// Holds `cells`, as reading them back from the disk has shown. It does not begin unless there
    /// is room for `expected_bytes`, and gives up before it takes more than `reserve` allows.
    pub(super) fn of(
        cells: impl Iterator<Item = Result<(Key, Cell)>>,
        expected_bytes: u64,
        reserve: Reserve,
        folder: &'a Folder,
    ) -> Result<Self> {
        require_room(expected_bytes, reserve, folder)?;
        let mut fresh = Self::create(folder, COPYING_CACHE_BYTES, reserve)?;
        fresh.write(cells.map(|entry| entry.map(|(key, cell)| (key, Some(cell)))))?;
        let Self { generation, draft } = fresh;
        let (path, written) = (generation.path.clone(), generation.state);
        drop(generation);
        // A bad copy says nothing about the original, so its error must not pass for damage.
        let generation = Generation::open(&path, folder.options.cache_bytes)
            .and_then(|generation| generation.verify().map(|()| generation))
            .map_err(|error| Error::internal(format!("the copy cannot be read back: {error:#}")))?;
        // As it is stored, which keeps a time to the millisecond.
        if generation.state.encode() != written.encode() {
            return Err(Error::internal("the copy has lost writes"));
        }
        Ok(Self { generation, draft })
    }

    /// `None` deletes.
    pub(super) fn write(
        &mut self,
        cells: impl Iterator<Item = Result<(Key, Option<Cell>)>>,
    ) -> Result<()> {
        let (mut cells, mut count, mut reported) = (cells.peekable(), 0, Instant::now());
        while cells.peek().is_some() {
            let (mut batch, mut bytes) = (CellChanges::new(), 0);
            while bytes < BATCH_BYTES
                && let Some((key, cell)) = cells.next().transpose()?
            {
                bytes += key.as_bytes().len() + cell.as_ref().map_or(0, |cell| cell.value.len());
                batch.insert(key, cell);
            }
            count += batch.len();
            require_room(0, self.draft.reserve, self.draft.folder)?;
            self.generation.write(batch, Counters::default(), drop)?;
            if reported.elapsed() > PROGRESS_EVERY {
                tracing::info!("rewriting the store: {count} cells so far");
                reported = Instant::now();
            }
        }
        Ok(())
    }

    /// Makes it the store. After an error either may be, so the old one must take no more writes.
    /// The caller removes that with [`Folder::keep_only`] and the number that is returned.
    pub(super) fn switch(self, counters: Counters) -> Result<(Generation, u64)> {
        let Self { mut generation, mut draft } = self;
        generation.write(CellChanges::new(), counters, drop)?;
        draft.to_remove = None;
        draft.folder.switch_to(draft.number).map_err(Error::internal)?;
        Ok((generation, draft.number))
    }
}

pub(super) fn require_room(bytes: u64, reserve: Reserve, folder: &Folder) -> Result<()> {
    let min_free = folder.options.min_free_bytes;
    let free = folder.free_bytes().map_err(Error::internal)?;
    let left = free.checked_sub(bytes).map_or(Space::Exhausted, |left| Space::of(left, min_free));
    if left == Space::Exhausted || (left != Space::Ample && reserve == Reserve::Keep) {
        let (needed, beyond) = match reserve {
            Reserve::Keep => (bytes.saturating_add(min_free), ""),
            Reserve::Use => (bytes, " beyond the few that are never written to"),
        };
        let (needed, free) = (needed.div_ceil(1 << 20), free >> 20);
        let detail = format!(
            "rewriting the store needs {needed} MiB on its disk{beyond}, and {free} are free"
        );
        return Err(Error::unavailable(detail).with_code("disk_full"));
    }
    Ok(())
}
