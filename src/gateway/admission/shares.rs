//! A fixed number of places, of which nobody can take all.
//!
//! A party gets a place only while it holds fewer than are free. Alone it gets half, each of two
//! busy parties a third, and so on: some always stay free for whoever holds few.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) struct Shares {
    /// Parties are known by a keyed hash, so that taking a place allocates nothing.
    hasher: RandomState,
    state: Mutex<(Usage, HashMap<u64, u32>)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) capacity: u32,
    pub(crate) taken: u32,
    pub(crate) refused: u64,
}

/// It is free again when this is dropped.
#[must_use]
pub(crate) struct Place {
    shares: Arc<Shares>,
    party: Option<u64>,
}

impl Shares {
    pub(super) fn new(capacity: u32) -> Arc<Self> {
        let usage = Usage { capacity, taken: 0, refused: 0 };
        Arc::new(Self { hasher: RandomState::new(), state: Mutex::new((usage, HashMap::new())) })
    }

    /// Without a party, any free place is taken.
    pub(super) fn take(self: &Arc<Self>, party: Option<impl Hash>) -> Option<Place> {
        let party = party.map(|party| self.hasher.hash_one(party));
        let (usage, held) = &mut *self.state.lock();
        let own = party.and_then(|party| held.get(&party).copied()).unwrap_or(0);
        if own >= usage.capacity - usage.taken {
            usage.refused += 1;
            return None;
        }
        usage.taken += 1;
        held.extend(party.map(|party| (party, own + 1)));
        Some(Place { shares: self.clone(), party })
    }

    pub(super) fn usage(&self) -> Usage {
        self.state.lock().0
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let (usage, held) = &mut *self.shares.state.lock();
        usage.taken -= 1;
        if let Some(Entry::Occupied(mut own)) = self.party.map(|party| held.entry(party)) {
            *own.get_mut() -= 1;
            if *own.get() == 0 {
                own.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_parties_leave_room_for_the_next() {
        let shares = Shares::new(64);
        let grab = |party| std::iter::from_fn(|| shares.take(party)).collect::<Vec<_>>();
        let held = [Some("a"), Some("b"), Some("c"), None].map(grab);
        assert_eq!(held.each_ref().map(Vec::len), [32, 16, 8, 8]);
        drop(held);
        assert!(shares.state.lock().1.is_empty());
        assert_eq!(grab(Some("c")).len(), 32);
    }
}
