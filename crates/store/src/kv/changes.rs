//! Tells, without a read, whether anything under a prefix may have been written since some moment.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use crate::keys::{self, Key};

const SLOTS: usize = 1 << 17;
/// The leading parts of a key that name its area: a kind of server-wide record, or a service's
/// records in one client.
const AREA_PARTS: usize = 3;

/// A count of writes for each row of leading parts. Rows share counts by their hash, so a write
/// may be reported that did not happen, and none is ever missed.
pub(crate) struct Changes {
    counts: Box<[AtomicU32]>,
    /// Rises after any of the counts has.
    version: AtomicU64,
    observers: RwLock<Vec<Weak<dyn Observer>>>,
}

/// Is told of each write before readers see it. They wait meanwhile.
pub(crate) trait Observer: Send + Sync + 'static {
    fn written(&self, key: &Key);
}

/// One count, as it stood.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    slot: u32,
    count: u32,
}

impl Default for Changes {
    fn default() -> Self {
        let counts = (0..SLOTS).map(|_| AtomicU32::new(0)).collect();
        Self { counts, version: AtomicU64::new(0), observers: RwLock::default() }
    }
}

impl Changes {
    /// Tells `observer` of writes for as long as it lives.
    pub(crate) fn observe(&self, observer: &Arc<impl Observer>) {
        let mut observers = self.observers.write();
        observers.retain(|observer| observer.strong_count() > 0);
        observers.push(Arc::downgrade(observer) as _);
    }

    /// The writer calls this before readers see the write.
    pub(crate) fn note<'a>(&self, written: impl IntoIterator<Item = &'a Key>) {
        let observers = Vec::from_iter(self.observers.read().iter().filter_map(Weak::upgrade));
        let tell = |key: &&Key| observers.iter().for_each(|observer| observer.written(key));
        self.note_hashes(Self::hashes_of(written.into_iter().inspect(tell)));
    }

    /// All that is needed to note these keys. Nodes send it to each other.
    pub(crate) fn hashes_of<'a>(written: impl IntoIterator<Item = &'a Key>) -> Vec<u32> {
        // Neighbours share their leading parts, whose counts need to change only once.
        let (mut all, mut last_row) = (Vec::new(), Vec::new());
        for (depth, hash) in written.into_iter().flat_map(|key| hashes(key).enumerate()) {
            if last_row.get(depth) != Some(&hash) {
                last_row.truncate(depth);
                last_row.push(hash);
                all.push(hash);
            }
        }
        all
    }

    /// Observers are not told.
    pub(crate) fn note_hashes(&self, hashes: impl IntoIterator<Item = u32>) {
        for hash in hashes {
            self.counts[hash as usize % SLOTS].fetch_add(1, Ordering::SeqCst);
        }
        self.version.fetch_add(1, Ordering::SeqCst);
    }

    /// Stamps that were current after this was read still are, for as long as it stays the same.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::SeqCst)
    }

    /// For writes of which nothing more is known.
    pub(crate) fn note_everything(&self) {
        self.note_hashes(0..SLOTS as u32);
    }

    /// Take it before reading the keys that start with `prefix`.
    pub(crate) fn stamp(&self, prefix: &Key) -> Stamp {
        self.stamp_of(hashes(prefix))
    }

    /// The stamp of the whole area that `prefix` lies in.
    pub(crate) fn area_stamp(&self, prefix: &Key) -> Stamp {
        self.stamp_of(hashes(prefix).take(1 + AREA_PARTS))
    }

    fn stamp_of(&self, row: impl Iterator<Item = u32>) -> Stamp {
        let slot = row.last().unwrap_or_default() % SLOTS as u32;
        Stamp { slot, count: self.counts[slot as usize].load(Ordering::SeqCst) }
    }

    pub(crate) fn is_current(&self, stamp: Stamp) -> bool {
        self.counts[stamp.slot as usize].load(Ordering::SeqCst) == stamp.count
    }
}

/// The hash of the empty row, and of each longer one that `key` holds whole, by FNV-1a. The nodes
/// of a shared store must agree on it.
fn hashes(key: &Key) -> impl Iterator<Item = u32> {
    let parts = key.as_bytes().split_inclusive(|&byte| byte == 0).filter(|it| it.ends_with(&[0]));
    let hashes = parts.take(keys::watched_parts(key)).scan(0x811c_9dc5_u32, |hash, part| {
        *hash = part.iter().fold(*hash, |h, &byte| (h ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        Some(*hash ^ (*hash >> 15))
    });
    std::iter::once(0).chain(hashes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_outdates_every_prefix_of_its_key_and_not_its_neighbours() {
        let (changes, key) = (Changes::default(), Key::of(["c", "acme", "user", "ada"]));
        let prefix = |length| Key::from_bytes(&key.as_bytes()[..length]).unwrap();
        let covering =
            Vec::from_iter((0..=key.as_bytes().len()).map(|n| changes.stamp(&prefix(n))));
        let neighbour = changes.stamp(&Key::of(["c", "acme", "user", "bob"]));
        changes.note([&key]);
        assert!(!covering.into_iter().any(|stamp| changes.is_current(stamp)));
        assert!(changes.is_current(neighbour));
    }
}
