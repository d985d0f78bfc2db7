//! Tells, without a read, whether anything under a prefix may have been written since some moment.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use crate::keys::Key;

const SLOTS: usize = 1 << 17;

/// A count of writes for each row of leading parts. Rows share counts by their hash, so a write
/// may be reported that did not happen, and none is ever missed.
pub(crate) struct Changes(Box<[AtomicU32]>, RwLock<Vec<Weak<dyn Observer>>>);

/// Is told of each write before readers see it. They wait meanwhile.
pub(crate) trait Observer: Send + Sync + 'static {
    fn written(&self, key: &Key);
}

/// One count, as it stood.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    slot: u32,
    count: u32,
}

impl Default for Changes {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| AtomicU32::new(0)).collect(), RwLock::default())
    }
}

impl Changes {
    /// Tells `observer` of writes for as long as it lives.
    pub(crate) fn observe(&self, observer: &Arc<impl Observer>) {
        let mut observers = self.1.write();
        observers.retain(|observer| observer.strong_count() > 0);
        observers.push(Arc::downgrade(observer) as _);
    }

    /// The writer calls this before readers see the write.
    pub(crate) fn note<'a>(&self, written: impl IntoIterator<Item = &'a Key>) {
        let observers = Vec::from_iter(self.1.read().iter().filter_map(Weak::upgrade));
        // Neighbours share their leading parts, whose counts need to change only once.
        let mut noted = Vec::new();
        for key in written {
            observers.iter().for_each(|observer| observer.written(key));
            for (depth, slot) in slots(key).enumerate() {
                if noted.get(depth) != Some(&slot) {
                    noted.truncate(depth);
                    noted.push(slot);
                    self.0[slot as usize].fetch_add(1, Ordering::SeqCst);
                }
            }
        }
    }

    /// Take it before reading the keys that start with `prefix`.
    pub(crate) fn stamp(&self, prefix: &Key) -> Stamp {
        let slot = slots(prefix).last().unwrap_or_default();
        Stamp { slot, count: self.0[slot as usize].load(Ordering::SeqCst) }
    }

    pub(crate) fn is_current(&self, stamp: Stamp) -> bool {
        self.0[stamp.slot as usize].load(Ordering::SeqCst) == stamp.count
    }
}

/// The slot of the empty row, and of each longer one that `key` holds whole, by FNV-1a.
fn slots(key: &Key) -> impl Iterator<Item = u32> {
    let parts = key.as_bytes().split_inclusive(|&byte| byte == 0).filter(|it| it.ends_with(&[0]));
    let hashes = parts.scan(0x811c_9dc5_u32, |hash, part| {
        *hash = part.iter().fold(*hash, |h, &byte| (h ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        Some(*hash ^ (*hash >> 15))
    });
    std::iter::once(0).chain(hashes).map(|hash| hash % SLOTS as u32)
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
