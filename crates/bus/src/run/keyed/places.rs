//! A limit on all clients together, which leaves room for others when one has reached it.

use std::collections::HashMap;

use parking_lot::Mutex;

use crate::Client;
use crate::run::lanes::{Lane, lane_of};

/// Beyond the limit there is a reserve of a quarter of it.
const RESERVE: usize = 4;
/// It is for clients that hold less than this part of the limit.
const SMALL_SHARE: usize = 64;

/// Counts processors, or messages that wait for them.
#[derive(Default)]
pub(super) struct Places(Mutex<Taken>);

#[derive(Default)]
struct Taken {
    in_all: usize,
    by_client: HashMap<Lane, usize, foldhash::fast::FixedState>,
}

impl Places {
    /// Tells whether there was one for `client`.
    pub(super) fn take(&self, client: &Client, limit: usize) -> bool {
        let (lane, mut taken) = (lane_of(client), self.0.lock());
        let has_few = || taken.by_client.get(&lane).unwrap_or(&0) < &(limit / SMALL_SHARE);
        let has_room =
            taken.in_all < limit || (taken.in_all - limit < limit / RESERVE && has_few());
        if has_room {
            taken.in_all += 1;
            *taken.by_client.entry(lane).or_default() += 1;
        }
        has_room
    }

    pub(super) fn free(&self, client: &Client) {
        let (lane, mut taken) = (lane_of(client), self.0.lock());
        taken.in_all -= 1;
        match taken.by_client.get_mut(&lane) {
            Some(own @ 2..) => *own -= 1,
            _ => _ = taken.by_client.remove(&lane),
        }
    }

    pub(super) fn taken(&self) -> usize {
        self.0.lock().in_all
    }
}
