//! A semaphore of which one party can hold only a part, and a few cannot hold all.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{Error, Result};

/// A semaphore that is shared out between parties, such as clients by their uid.
///
/// A party waits for its own share before it queues with the others, so however much it asks for,
/// they wait behind one share at most.
pub struct FairSemaphore {
    common: Pool,
    reserves: Vec<Pool>,
}

struct Pool {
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
        Self { common: Pool::new(total, share), reserves: Vec::new() }
    }

    /// Adds `total` permits for when the others are taken, of which each party may hold a smaller
    /// `share`. It then takes `total / share` parties to leave nothing for the rest.
    #[must_use]
    pub fn with_reserve(mut self, total: u32, share: u32) -> Self {
        self.reserves.push(Pool::new(total, share));
        self
    }

    /// Waits for `count` permits, or for the party's whole share if that is less.
    pub async fn acquire(&self, party: &str, count: usize) -> Result<FairPermit> {
        let (count, pools) = self.pools_for(count);
        select_all(pools.map(|pool| Box::pin(pool.acquire(party, count)))).await.0
    }

    /// [`acquire`](Self::acquire), if that would not have to wait.
    pub fn try_acquire(&self, party: &str, count: usize) -> Option<FairPermit> {
        let (count, mut pools) = self.pools_for(count);
        pools.find_map(|pool| pool.try_acquire(party, count))
    }

    fn pools_for(&self, count: usize) -> (u32, impl Iterator<Item = &Pool>) {
        let count = count.try_into().unwrap_or(u32::MAX).min(self.common.share);
        let reserves = self.reserves.iter().filter(move |reserve| count <= reserve.share);
        (count, [&self.common].into_iter().chain(reserves))
    }
}

impl FairPermit {
    /// Runs `work` on a thread that may block. The permit is held until that ends, even if the
    /// caller goes away.
    pub async fn run_blocking<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let work = move || {
            let _held = self;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)
    }
}

impl Pool {
    fn new(total: u32, share: u32) -> Self {
        Self { all: Arc::new(Semaphore::new(total as usize)), share, parties: Mutex::default() }
    }

    async fn acquire(&self, party: &str, count: u32) -> Result<FairPermit> {
        let own = self.share_of(party).acquire_many_owned(count).await.map_err(Error::internal)?;
        let common = self.all.clone().acquire_many_owned(count).await.map_err(Error::internal)?;
        Ok(FairPermit { _permits: [common, own] })
    }

    fn try_acquire(&self, party: &str, count: u32) -> Option<FairPermit> {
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

    #[tokio::test]
    async fn a_few_greedy_parties_leave_the_reserve_to_the_rest() {
        let semaphore = FairSemaphore::new(8, 4).with_reserve(4, 1);
        let grab = |party| Vec::from_iter(std::iter::from_fn(|| semaphore.try_acquire(party, 1)));
        let held = ["a", "b", "c"].map(grab);
        assert_eq!(held.each_ref().map(Vec::len), [5, 5, 1]);
        assert!(semaphore.try_acquire("d", 2).is_none());
        let last = semaphore.acquire("d", 1).now_or_never().unwrap();
        let mut waiting = Box::pin(semaphore.acquire("e", 1));
        assert!((&mut waiting).now_or_never().is_none());
        drop(last);
        assert!(waiting.await.is_ok());
    }
}
