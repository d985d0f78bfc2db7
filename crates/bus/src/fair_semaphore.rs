//! A semaphore of which one party can hold only a part.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result};

/// A party waits for its own share before it queues with the others, so however much it asks for,
/// they wait behind one share at most.
pub struct FairSemaphore {
    all: Arc<Semaphore>,
    share: u32,
    parties: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// What was acquired is given back when this is dropped.
#[must_use]
pub struct FairPermit {
    _permits: [OwnedSemaphorePermit; 2],
}

impl FairSemaphore {
    /// Has `total` permits, of which each party may hold `share`.
    pub fn new(total: u32, share: u32) -> Self {
        Self { all: Arc::new(Semaphore::new(total as usize)), share, parties: Mutex::default() }
    }

    /// Waits for `count` permits, or for the party's whole share if that is less.
    pub async fn acquire(&self, party: &str, count: usize) -> Result<FairPermit> {
        let count = count.try_into().unwrap_or(u32::MAX).min(self.share);
        let own = self.share_of(party).acquire_many_owned(count).await.map_err(Error::internal)?;
        let common = self.all.clone().acquire_many_owned(count).await.map_err(Error::internal)?;
        Ok(FairPermit { _permits: [common, own] })
    }

    /// [`acquire`](Self::acquire), if that would not have to wait.
    pub fn try_acquire(&self, party: &str, count: usize) -> Option<FairPermit> {
        let count = count.try_into().unwrap_or(u32::MAX).min(self.share);
        let own = self.share_of(party).try_acquire_many_owned(count).ok()?;
        Some(FairPermit { _permits: [self.all.clone().try_acquire_many_owned(count).ok()?, own] })
    }

    fn share_of(&self, party: &str) -> Arc<Semaphore> {
        let mut parties = self.parties.lock();
        if let Some(share) = parties.get(party).and_then(Weak::upgrade) {
            return share;
        }
        parties.retain(|_, share| share.strong_count() > 0);
        let share = Arc::new(Semaphore::new(self.share as usize));
        parties.insert(party.into(), Arc::downgrade(&share));
        share
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_party_that_waits_for_its_share_holds_up_no_other() {
        let semaphore = FairSemaphore::new(4, 2);
        let whole_share = semaphore.acquire("a", 100).await.unwrap();
        let mut more = Box::pin(semaphore.acquire("a", 1));
        assert!((&mut more).now_or_never().is_none());
        let _others = semaphore.acquire("b", 2).now_or_never().unwrap();
        assert!(semaphore.acquire("c", 1).now_or_never().is_none());
        drop(whole_share);
        assert!(more.await.is_ok());
    }
}
