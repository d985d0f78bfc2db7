//! A pool's queue, in which no client can crowd out another.
//!
//! Each client waits in a lane of its own, and the lanes take turns. There are twice as many places
//! as one lane may fill, and a lane grows only while it is shorter than the number that are free.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use crate::Client;

/// A hash of a client's uid, which costs a call less to keep than the text.
pub(super) type Lane = u64;

/// Nobody chooses a uid, so a quick hash will do.
pub(super) fn lane_of(client: &Client) -> Lane {
    FixedState::default().hash_one(client.uid())
}

pub(super) struct Lanes<T> {
    /// In the order of their turns. None is empty.
    lanes: VecDeque<(Lane, VecDeque<T>)>,
    len: usize,
    /// The room of a lane that has emptied, for the next.
    spare: VecDeque<T>,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self { lanes: VecDeque::new(), len: 0, spare: VecDeque::new() }
    }
}

impl<T> Lanes<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn has(&self, lane: Lane) -> bool {
        self.lanes.iter().any(|(name, _)| *name == lane)
    }

    /// Whether one more fits into `lane`, which alone could hold `capacity`.
    pub(super) fn has_room(&self, lane: Lane, capacity: usize) -> bool {
        let own = self.lanes.iter().find(|(name, _)| *name == lane);
        own.map_or(0, |(_, waiting)| waiting.len()) + self.len < capacity.saturating_mul(2)
    }

    pub(super) fn push_back(&mut self, lane: Lane, item: T) {
        match self.lanes.iter_mut().find(|(name, _)| *name == lane) {
            Some((_, waiting)) => waiting.push_back(item),
            None => {
                self.spare.push_back(item);
                self.lanes.push_back((lane, std::mem::take(&mut self.spare)));
            }
        }
        self.len += 1;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.lanes.iter().flat_map(|(_, waiting)| waiting)
    }

    pub(super) fn remove_where(&mut self, is_gone: impl Fn(&T) -> bool) -> VecDeque<T> {
        let mut removed = VecDeque::new();
        self.lanes.retain_mut(|(_, waiting)| {
            let mut gone;
            (gone, *waiting) = waiting.drain(..).partition(&is_gone);
            removed.append(&mut gone);
            !waiting.is_empty()
        });
        self.len -= removed.len();
        removed
    }

    /// The first item of the first lane that is `wanted`, whose turn is then over.
    pub(super) fn pop(&mut self, wanted: impl Fn(Lane) -> bool) -> Option<(Lane, T)> {
        let place = self.lanes.iter().position(|(name, _)| wanted(*name))?;
        let (name, mut waiting) = self.lanes.remove(place)?;
        let item = waiting.pop_front()?;
        if waiting.is_empty() {
            self.spare = waiting;
        } else {
            self.lanes.push_back((name, waiting));
        }
        self.len -= 1;
        Some((name, item))
    }
}
