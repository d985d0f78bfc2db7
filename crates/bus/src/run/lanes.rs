//! A pool's queue, in which no client can crowd out another.
//!
//! Each client waits in a lane of its own, and the lanes take turns. There are twice as many places
//! as one lane may fill, and a lane grows only while it is shorter than the number that are free.

use std::collections::VecDeque;

pub(super) struct Lanes<T> {
    /// In the order of their turns. None is empty.
    lanes: VecDeque<(Box<str>, VecDeque<T>)>,
    len: usize,
}

impl<T> Default for Lanes<T> {
    fn default() -> Self {
        Self { lanes: VecDeque::new(), len: 0 }
    }
}

impl<T> Lanes<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Whether one more fits into `lane`, which alone could hold `capacity`.
    pub(super) fn has_room(&self, lane: &str, capacity: usize) -> bool {
        let own = self.lanes.iter().find(|(name, _)| **name == *lane);
        own.map_or(0, |(_, waiting)| waiting.len()) + self.len < capacity.saturating_mul(2)
    }

    pub(super) fn push_back(&mut self, lane: &str, item: T) {
        match self.lanes.iter_mut().find(|(name, _)| **name == *lane) {
            Some((_, waiting)) => waiting.push_back(item),
            None => self.lanes.push_back((lane.into(), [item].into())),
        }
        self.len += 1;
    }

    pub(super) fn pop_front(&mut self) -> Option<T> {
        let (name, mut waiting) = self.lanes.pop_front()?;
        let item = waiting.pop_front();
        if !waiting.is_empty() {
            self.lanes.push_back((name, waiting));
        }
        self.len -= 1;
        item
    }
}
