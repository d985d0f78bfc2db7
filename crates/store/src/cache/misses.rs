//! Has those who miss one key at the same time wait for the first of them.
//!
//! Or else a crowd would do one piece of work many times over, and all might give up before any is done.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// The first may stand still for long, as in a stream whose reader has stalled.
const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Misses {
    hasher: RandomState,
    /// By the key's hash. Two keys that share one only cost a wait.
    open: Mutex<HashMap<u64, CancellationToken>>,
}

/// Others wait until this is dropped, or `wait_is_over` is cancelled.
pub(super) struct Lead<'a> {
    misses: &'a Misses,
    hash: u64,
    pub(super) wait_is_over: CancellationToken,
}

impl Misses {
    /// `None` after a wait for another's lead.
    pub(super) fn lead_or_wait(&self, key: &impl Hash) -> BoxFuture<'_, Option<Lead<'_>>> {
        self.of_hash(self.hasher.hash_one(key))
    }

    fn of_hash(&self, hash: u64) -> BoxFuture<'_, Option<Lead<'_>>> {
        async move {
            let others = match self.open.lock().entry(hash) {
                Entry::Occupied(open) => open.get().clone(),
                Entry::Vacant(free) => {
                    let wait_is_over = free.insert(CancellationToken::new()).clone();
                    return Some(Lead { misses: self, hash, wait_is_over });
                }
            };
            let _ = timeout(MAX_WAIT, others.cancelled()).await;
            None
        }
        .boxed()
    }
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.misses.open.lock().remove(&self.hash);
        self.wait_is_over.cancel();
    }
}
