//! What a store knows about itself. It is written in each batch, and is stored format.

use ebl_bus::Revision;
use jiff::Timestamp;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::keys::Key;
use crate::kv::{Cell, Counters};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct State {
    pub(super) counters: Counters,
    pub(super) digest: Digest,
    /// The bytes of all packs.
    pub(super) packed_bytes: u64,
    /// When a cell of this generation may first have been replaced or deleted. sled's files still hold it.
    pub(super) has_dead_cells_since: Option<Timestamp>,
}

/// The sum of the hashes of all cells, which a write updates from the cells that it changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Digest(u128);

impl Digest {
    pub(super) fn add(&mut self, key: &Key, cell: &Cell) {
        self.0 = self.0.wrapping_add(hash(key, cell));
    }

    pub(super) fn remove(&mut self, key: &Key, cell: &Cell) {
        self.0 = self.0.wrapping_sub(hash(key, cell));
    }
}

fn hash(key: &Key, cell: &Cell) -> u128 {
    xxh3_128_with_seed(&cell.value, xxh3_64_with_seed(key.as_bytes(), cell.revision.0))
}

impl State {
    /// Six big-endian numbers of 8 bytes.
    pub(super) fn encode(&self) -> Vec<u8> {
        let Self { counters, digest: Digest(digest), packed_bytes, has_dead_cells_since } = *self;
        let since = has_dead_cells_since.map_or(0, |time| time.as_millisecond().unsigned_abs());
        let (high, low) = ((digest >> 64) as u64, digest as u64);
        let numbers = [counters.revision.0, counters.event, high, low, packed_bytes, since];
        numbers.map(u64::to_be_bytes).concat()
    }

    pub(super) fn decode(stored: &[u8]) -> Option<Self> {
        let numbers: [_; 6] = stored.as_chunks().0.try_into().ok()?;
        let [revision, event, high, low, packed_bytes, since] = numbers.map(u64::from_be_bytes);
        let since = Timestamp::from_millisecond(since.try_into().ok()?).ok()?;
        Some(Self {
            counters: Counters { revision: Revision(revision), event },
            digest: Digest(u128::from(high) << 64 | u128::from(low)),
            packed_bytes,
            has_dead_cells_since: Some(since).filter(|since| *since != Timestamp::UNIX_EPOCH),
        })
    }
}
