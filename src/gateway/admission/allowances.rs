//! How often each caller may ask: a token bucket, kept as the time at which it is full again.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::limits::Rate;

pub(super) struct Allowances {
    rate: Rate,
    hasher: RandomState,
    full_at: Mutex<HashMap<u64, Instant>>,
}

impl Allowances {
    pub(super) fn new(rate: Rate) -> Self {
        Self { rate, hasher: RandomState::new(), full_at: Mutex::default() }
    }

    /// Spends one request, or says how long until there is one to spend.
    pub(super) fn spend(
        &self,
        caller: impl Hash,
        clock: impl FnOnce() -> Instant,
    ) -> Result<(), Duration> {
        let Rate::Limited { count, period } = self.rate else { return Ok(()) };
        let (caller, now) = (self.hasher.hash_one(caller), clock());
        let mut all = self.full_at.lock();
        // A full bucket is as good as none, so the map holds only those who asked lately.
        if all.len() == all.capacity() {
            all.retain(|_, full_at| *full_at > now);
            let room = all.len();
            all.reserve(room);
        }
        let full_at = all.entry(caller).or_insert(now);
        let debt = full_at.saturating_duration_since(now) + period / count.get();
        if debt > period {
            return Err(debt - period);
        }
        *full_at = now + debt;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allowance_is_spent_at_once_and_grows_back_evenly() {
        let (allowances, start) = (Allowances::new("3/min".parse().unwrap()), Instant::now());
        let spend = |caller, at| allowances.spend(caller, || start + Duration::from_secs(at));
        let wait = |seconds| Err(Duration::from_secs(seconds));
        assert_eq!([0; 4].map(|at| spend("ada", at)), [Ok(()), Ok(()), Ok(()), wait(20)]);
        assert_eq!(spend("bob", 0), Ok(()));
        assert_eq!([19, 20, 20].map(|at| spend("ada", at)), [wait(1), Ok(()), wait(20)]);
    }

    #[test]
    fn callers_who_have_gone_are_forgotten() {
        let (allowances, start) = (Allowances::new("1/s".parse().unwrap()), Instant::now());
        for caller in 0..10_000 {
            allowances.spend(caller, || start + Duration::from_millis(100 * caller)).unwrap();
        }
        assert!(allowances.full_at.lock().capacity() < 100);
    }
}
