//! Cells in sled, where neighbours share one entry: a pack.
//!
//! sled spends about a hundred bytes on an entry, and writes it four times over. Neighbours are also
//! alike, as records of one kind are, so together they compress with no dictionary. What is written
//! in bulk therefore lies in large packs. A write into a large pack halves it, so that cells which
//! keep changing soon lie in small ones. The ranges of packs never overlap.

mod found;
mod pack;
mod pieces;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use ebl_bus::{Error, Result};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

pub(super) use self::found::Found;
use self::pack::Pack;
pub(super) use self::pack::{decode_changes, encode_changes};
use super::guard::{failure, unreadable, write_failure};
use super::state::State;
use crate::keys::Key;
use crate::kv::{Cell, CellChanges, Range};

/// The bytes of cells in a pack that is written in bulk. A cold read unpacks them all, and sled
/// keeps hundreds of pages of them in memory, whatever the size of its cache.
const LARGE: usize = 24 << 10;
/// The bytes that halving ends at. A write stores them all again.
const SMALL: usize = 256;
/// The bytes of an entry. sled keeps up to 20 in a page, and a page of 128 KiB or more in a file
/// that it neither syncs nor counts in its cache.
const MAX_STORED: usize = 6 << 10;
const CACHE_BYTES: u64 = 8 << 20;
/// No [`Key`] has this byte, so entries from here on are no packs.
const END: &[u8] = &[Range::BEYOND_TEXT];
/// See [`Packs::sweep`].
const SWEEP: u8 = 0xFE;
const STATE: &[u8] = &[0xFF];
const SWEEPS_PER_PACK: usize = 2;
/// Smaller batches are spared the sweep, and leave their dead space to compaction.
const MIN_PACKS_SWEPT: usize = 24;

type Cells = Arc<[(Key, Cell)]>;

/// A read must not overlap with [`apply`](Self::apply), which moves cells between entries.
pub(super) struct Packs {
    pub(super) db: sled::Db,
    /// By their keys in sled.
    unpacked: Cache<Key, Unpacked, ByBytes>,
    sweeps: AtomicU8,
}

#[derive(Clone)]
struct Unpacked {
    /// It is current for as long as sled has these bytes.
    stored: sled::IVec,
    cells: Cells,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Unpacked> for ByBytes {
    fn weight(&self, _: &Key, Unpacked { stored, cells }: &Unpacked) -> u64 {
        let size = |(key, cell): &(Key, Cell)| 96 + key.as_bytes().len() + cell.value.len();
        (stored.len() + cells.iter().map(size).sum::<usize>()) as u64
    }
}

pub(super) enum Lookup {
    Found(Cell),
    /// `next` is the first later key that has a cell.
    Absent {
        next: Option<Key>,
    },
}

/// Changes that are ready to be applied.
#[derive(Default)]
pub(super) struct Batch {
    entries: sled::Batch,
    packs: usize,
    /// The bytes of the packs that it writes, less those of the packs that it removes.
    pub(super) growth: i64,
    /// What each changed key has until then.
    pub(super) replaced: CellChanges,
}

impl Packs {
    pub(super) fn over(db: sled::Db) -> Self {
        let unpacked = Cache::with_weighter(1024, CACHE_BYTES, ByBytes);
        Self { db, unpacked, sweeps: AtomicU8::new(0) }
    }

    pub(super) fn state(&self) -> Result<Option<State>> {
        Ok(self.db.get(STATE).map_err(failure)?.and_then(|stored| State::decode(&stored)))
    }

    /// Gives the state tiny neighbours in a new database, as sled keeps rewriting its page.
    pub(super) fn prepare_for_state(&self) -> Result<()> {
        self.apply(Batch { packs: MIN_PACKS_SWEPT, ..Batch::default() })
    }

    pub(super) fn get(&self, key: &Key) -> Result<Option<Cell>> {
        Ok(if let Lookup::Found(cell) = self.look_up(key)? { Some(cell) } else { None })
    }

    pub(super) fn look_up(&self, key: &Key) -> Result<Lookup> {
        let pack = match self.at_or_after(key.as_bytes())? {
            Some(pack) if pack.first <= *key => pack,
            next => return Ok(Lookup::Absent { next: next.map(|pack| pack.first) }),
        };
        let cells = self.cells(&pack)?;
        Ok(match cells.binary_search_by(|(other, _)| other.cmp(key)) {
            Ok(place) => Lookup::Found(cells[place].1.clone()),
            Err(place) => Lookup::Absent { next: Some(cells[place].0.clone()) },
        })
    }

    /// The first cells in the range that `keep` accepts, up to its limit.
    pub(super) fn scan(
        &self,
        range: &Range,
        keep: impl Fn(&Key, &Cell) -> bool,
    ) -> Result<Vec<(Key, Cell)>> {
        let (start, end) = range.half_open();
        let packs: Box<dyn Iterator<Item = _>> = if range.reverse {
            // A pack that reaches into the range may have its key beyond it.
            let beyond = self.db.range(&*end..END).take(1);
            Box::new(beyond.chain(self.db.range(&*start..&*end).rev()))
        } else {
            Box::new(self.db.range(&*start..END))
        };
        let mut found = Vec::new();
        for entry in packs {
            let pack = Pack::open(entry.map_err(failure)?)?;
            if pack.first.as_bytes() < &*end {
                let cells = self.cells(&pack)?;
                let from = |bound: &[u8]| cells.partition_point(|(key, _)| key.as_bytes() < bound);
                let within = cells.get(from(&start)..from(&end)).unwrap_or_default();
                let wanted = range.in_order(within.iter()).filter(|(key, cell)| keep(key, cell));
                found.extend(wanted.take(range.limit - found.len()).cloned());
            }
            if found.len() == range.limit || (!range.reverse && pack.last.as_bytes() >= &*end) {
                break;
            }
        }
        Ok(found)
    }

    /// Works out the packs that `changes` make, of which `None` deletes.
    pub(super) fn prepare(&self, mut changes: CellChanges) -> Result<Batch> {
        let mut batch = Batch::default();
        while let Some((key, _)) = changes.first_key_value() {
            let next = self.at_or_after(key.as_bytes())?;
            let end = next.as_ref().map_or(Unbounded, |pack| Excluded(&pack.first));
            let new = batch.merge(Vec::new(), take_until(&mut changes, end));
            let new_size = pack::sizes(&new).sum::<usize>();
            let Some(pack) = next else { return batch.put(&new, LARGE).map(|()| batch) };

            let within = take_until(&mut changes, Included(&pack.last));
            // A few cells join the pack after them, or else ever more would lie alone.
            let joins = !new.is_empty() && new_size <= SMALL && !pack.is_compressed();
            let (mut cells, apart) = if joins { (new, Vec::new()) } else { (Vec::new(), new) };
            batch.put(&apart, LARGE)?;
            if joins || !within.is_empty() {
                let written = within.iter().flat_map(|(_, cell)| cell).map(|cell| cell.value.len());
                let size = written.sum::<usize>().max(pack.size() / 2).clamp(SMALL, LARGE);
                cells.extend(batch.merge(self.cells(&pack)?.to_vec(), within));
                self.remove(&pack, &mut batch)?;
                batch.put(&cells, size)?;
            }
        }
        Ok(batch)
    }

    /// Atomically, and not yet durably. No other batch may have come since this was prepared.
    pub(super) fn apply(&self, mut batch: Batch) -> Result<()> {
        if batch.packs >= MIN_PACKS_SWEPT {
            self.sweep(&mut batch);
        }
        self.db.apply_batch(batch.entries).map_err(write_failure)
    }

    /// sled moves one page out of a dying segment for every ten writes, which under bulk writes is
    /// too few to free any. Writes of one byte make it keep up, and halve the folder.
    fn sweep(&self, batch: &mut Batch) {
        // sled skips a write that changes nothing.
        let turn = self.sweeps.fetch_add(1, Ordering::Relaxed);
        for number in (0..=u16::MAX).take(batch.packs * SWEEPS_PER_PACK) {
            let [high, low] = number.to_be_bytes();
            batch.entries.insert(&[SWEEP, high, low], &[turn]);
        }
    }

    /// The pack whose range holds `key`, or else the next.
    fn at_or_after(&self, key: &[u8]) -> Result<Option<Pack>> {
        let entry = self.db.range(key..END).next().transpose().map_err(failure)?;
        entry.map(Pack::open).transpose()
    }

    /// The entries that a pack has besides its own.
    fn further_pieces(&self, pack: &Pack) -> Result<Vec<(sled::IVec, sled::IVec)>> {
        if !pieces::is_cut(pack.last.as_bytes(), &pack.stored) {
            return Ok(Vec::new());
        }
        let pieces = self.db.scan_prefix(pieces::prefix(pack.last.as_bytes()));
        pieces.collect::<sled::Result<_>>().map_err(failure)
    }

    fn remove(&self, pack: &Pack, batch: &mut Batch) -> Result<()> {
        self.unpacked.remove(&pack.last);
        let own = (pack.last.as_bytes().into(), pack.stored.clone());
        for (key, stored) in self.further_pieces(pack)?.into_iter().chain([own]) {
            batch.growth -= (key.len() + stored.len()) as i64;
            batch.entries.remove(key);
        }
        Ok(())
    }

    fn cells(&self, pack: &Pack) -> Result<Cells> {
        let rest = self.further_pieces(pack)?;
        if rest.is_empty() {
            return self.cells_of_whole(pack);
        }
        let whole = pieces::join(&pack.stored, rest.iter().map(|(_, piece)| &piece[..]));
        let entry = (pack.last.as_bytes().into(), whole.ok_or_else(unreadable)?.into());
        self.cells_of_whole(&Pack::open(entry)?)
    }

    fn cells_of_whole(&self, pack: &Pack) -> Result<Cells> {
        if !pack.is_compressed() {
            return Ok(pack.cells()?.into());
        }
        if let Some(kept) = self.unpacked.get(&pack.last).filter(|it| it.stored == pack.stored) {
            return Ok(kept.cells);
        }
        let cells = Cells::from(pack.cells()?);
        let unpacked = Unpacked { stored: pack.stored.clone(), cells: cells.clone() };
        self.unpacked.insert(pack.last.clone(), unpacked);
        Ok(cells)
    }
}

impl Batch {
    pub(super) fn put_state(&mut self, state: &State) {
        self.entries.insert(STATE, state.encode());
    }

    /// `cells` with `changes` made to them. Both are in order.
    fn merge(
        &mut self,
        cells: Vec<(Key, Cell)>,
        changes: Vec<(Key, Option<Cell>)>,
    ) -> Vec<(Key, Cell)> {
        let mut merged = Vec::with_capacity(cells.len() + changes.len());
        let mut cells = cells.into_iter().peekable();
        for (key, cell) in changes {
            merged.extend(std::iter::from_fn(|| cells.next_if(|(other, _)| *other < key)));
            let old = cells.next_if(|(other, _)| *other == key).map(|(_, old)| old);
            merged.extend(cell.map(|cell| (key.clone(), cell)));
            self.replaced.insert(key, old);
        }
        merged.extend(cells);
        merged
    }

    /// Stores `cells` in even packs of about `size` bytes.
    fn put(&mut self, cells: &[(Key, Cell)], size: usize) -> Result<()> {
        let total: usize = pack::sizes(cells).sum();
        let share = total.div_ceil(((total + size / 2) / size).max(1));
        let (mut start, mut filled) = (0, 0);
        for (place, bytes) in pack::sizes(cells).enumerate() {
            if place > start && filled + bytes / 2 > share {
                self.put_one(&cells[start..place])?;
                (start, filled) = (place, 0);
            }
            filled += bytes;
        }
        self.put_one(&cells[start..])
    }

    /// Stores `cells` in one pack, or in more if they do not compress well.
    fn put_one(&mut self, cells: &[(Key, Cell)]) -> Result<()> {
        let Some((last, _)) = cells.last() else { return Ok(()) };
        let stored = pack::encode(cells).map_err(Error::internal)?;
        if pieces::is_cut(last.as_bytes(), &stored) && cells.len() > 1 {
            let count = cells.len().div_ceil(stored.len().div_ceil(MAX_STORED).max(2));
            return cells.chunks(count).try_for_each(|cells| self.put_one(cells));
        }
        for (key, stored) in pieces::cut(last.as_bytes(), stored) {
            self.growth += (key.len() + stored.len()) as i64;
            self.entries.insert(key, stored);
            self.packs += 1;
        }
        Ok(())
    }
}

fn take_until<V>(map: &mut BTreeMap<Key, V>, end: Bound<&Key>) -> Vec<(Key, V)> {
    map.extract_if((Unbounded, end.cloned()), |_, _| true).collect()
}
