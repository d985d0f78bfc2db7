//! What lookups in the packs have found lately.
//!
//! The writer asks again for each key that a transaction has read. And a new record mostly follows
//! the one before it, so the gap that one lookup has found answers the next.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use ebl_bus::Result;
use parking_lot::RwLock;
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::packs::{Lookup, Packs};
use crate::keys::{self, Key};
use crate::kv::Cell;

/// For the cells, and as much for the gaps.
const MAX_BYTES: usize = 1 << 20;
/// What each takes besides its keys and value, roughly.
const OVERHEAD: usize = 96;

pub(super) struct Lookups {
    cells: Cache<Key, Cell, ByBytes>,
    gaps: RwLock<Gaps>,
}

/// Stretches of keys that have no cells.
#[derive(Default)]
struct Gaps {
    /// The first key of each, by the first beyond it. They do not overlap.
    starts: BTreeMap<Key, Key>,
    /// Of all that were added.
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Cell> for ByBytes {
    fn weight(&self, key: &Key, cell: &Cell) -> u64 {
        (OVERHEAD + key.as_bytes().len() + cell.value.len()) as u64
    }
}

impl Lookups {
    pub(super) fn new() -> Self {
        let cells = Cache::with_weighter(4096, MAX_BYTES as u64, ByBytes);
        Self { cells, gaps: RwLock::default() }
    }

    pub(super) fn get(&self, key: &Key, packs: &Packs) -> Result<Option<Cell>> {
        if let Some(cell) = self.cells.get(key) {
            return Ok(Some(cell));
        }
        if self.gaps.read().cover(key) {
            return Ok(None);
        }
        Ok(match packs.look_up(key)? {
            Lookup::Found(cell) => {
                self.cells.insert(key.clone(), cell.clone());
                Some(cell)
            }
            Lookup::Absent { next } => {
                self.gaps.write().add(key.clone(), next.unwrap_or_else(keys::journal));
                None
            }
        })
    }

    /// The packs have been given `key`.
    pub(super) fn forget(&mut self, key: &Key) {
        self.cells.remove(key);
        let mut later = self.gaps.get_mut().starts.range_mut::<Key, _>((Excluded(key), Unbounded));
        if let Some((_, start)) = later.next().filter(|(_, start)| **start <= *key) {
            *start = key.joined("\0");
        }
    }
}

impl Gaps {
    fn cover(&self, key: &Key) -> bool {
        let mut later = self.starts.range::<Key, _>((Excluded(key), Unbounded));
        later.next().is_some_and(|(_, start)| start <= key)
    }

    fn add(&mut self, start: Key, end: Key) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        if start < end {
            self.starts.extract_if(&start..&end, |_, _| true).for_each(drop);
            let bytes = OVERHEAD + start.as_bytes().len() + end.as_bytes().len();
            self.bytes += self.starts.insert(end, start).map_or(bytes, |_| 0);
        }
    }
}
