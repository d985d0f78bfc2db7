//! Runs hashes off the async threads, a few at a time, so that their memory is bounded.
//! Imported hashes, which can take a second, have turns of their own and hold up no other.

use std::sync::Arc;
use std::time::{Duration, Instant};

use argon2::{Block, Params};
use ebl_api::Secret;
use ebl_bus::{Context, Error, Result};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use unicode_normalization::UnicodeNormalization;

use super::hash::{Hash, unexpected};
use super::padding::Timings;
use super::rules::MAX_LENGTH;
use crate::policy;

/// No password that can be set is longer than this, in any Unicode form.
const MAX_BYTES: usize = 16 * MAX_LENGTH;
const MEMORY_KEPT_FOR: Duration = Duration::from_secs(2);
/// glibc keeps a freed allocation of up to 32 MiB for itself. Pages that stay untouched cost nothing.
const RESERVED_BLOCKS: usize = (33 << 20) / Block::SIZE;
/// An imported hash that takes more memory than this runs alone.
const LARGE_KIB: u32 = 32 << 10;

#[derive(Clone)]
pub(crate) struct Hasher {
    at_once: u32,
    turns: Arc<Semaphore>,
    imported_turns: Arc<Semaphore>,
    pub(super) timings: Timings,
    /// Argon2's memory, kept from one hash to the next, as fresh pages are slow to touch.
    spare: Arc<Mutex<Vec<Vec<Block>>>>,
    /// Taken while a release of that memory is due.
    release_timer: Arc<Semaphore>,
}

pub(super) struct Checked {
    is_right: bool,
    /// Without the wait for a turn.
    pub(super) time: Duration,
}

pub(super) async fn current_cost(cx: &Context) -> Result<Params> {
    let memory = policy::HASH_MEMORY.read(cx).await?;
    Params::new(memory, policy::HASH_ITERATIONS.read(cx).await?, 1, None).map_err(unexpected)
}

impl Hasher {
    pub(crate) fn new(at_once: usize) -> Self {
        Self {
            at_once: u32::try_from(at_once).unwrap_or(1),
            turns: Arc::new(Semaphore::new(at_once)),
            imported_turns: Arc::new(Semaphore::new(at_once)),
            timings: Timings::default(),
            spare: Arc::default(),
            release_timer: Arc::new(Semaphore::new(1)),
        }
    }

    pub(crate) async fn hash(&self, password: &Secret, cx: &Context) -> Result<String> {
        let (password, cost) =
            (String::from_iter(password.expose().nfc()), current_cost(cx).await?);
        self.run(move |memory| Hash::make(&password, &cost, memory)).await
    }

    /// Whether `hash` was made from `password`. A no takes as long for any hash, and for none.
    pub(crate) async fn verify(
        &self,
        password: &Secret,
        hash: Option<&str>,
        cx: &Context,
    ) -> Result<bool> {
        let typed = password.expose();
        if typed.len() > MAX_BYTES {
            return Ok(false);
        }
        // Another system may have hashed it as it was typed.
        let mut forms = vec![String::from_iter(typed.nfc()), typed.into()];
        forms.dedup();
        let (hash, cost) = (hash.map(Hash::parse).transpose()?, current_cost(cx).await?);
        let tried = if forms.len() == 1 { 1 } else { 2 };
        let Checked { is_right, time } = self.check(forms, hash, &cost).await?;
        if !is_right {
            let wanted = self.time_of_refusal(&cost, cx).await? * tried;
            tokio::time::sleep(wanted.saturating_sub(time)).await;
        }
        Ok(is_right)
    }

    /// Without a hash it does the work of a `current` one.
    pub(super) async fn check(
        &self,
        forms: Vec<String>,
        hash: Option<Hash>,
        current: &Params,
    ) -> Result<Checked> {
        let imported_kib = hash.as_ref().filter(|hash| !hash.is_current(current)).map(Hash::kib);
        let current = current.clone();
        let work = move |memory: &mut Vec<Block>| {
            let started = Instant::now();
            let is_right = match hash {
                Some(hash) => forms.iter().any(|form| hash.matches(form, memory)),
                None => {
                    forms.iter().try_for_each(|it| Hash::make(it, &current, memory).map(drop))?;
                    false
                }
            };
            Ok(Checked { is_right, time: started.elapsed() })
        };
        match imported_kib {
            Some(kib) => self.run_imported(kib, work).await,
            None => self.run(work).await,
        }
    }

    async fn run_imported<T: Send + 'static>(
        &self,
        kib: u32,
        work: impl FnOnce(&mut Vec<Block>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let wanted = if kib > LARGE_KIB { self.at_once } else { 1 };
        let turns = self.imported_turns.clone().acquire_many_owned(wanted).await;
        let turns = turns.map_err(Error::internal)?;
        let done = tokio::task::spawn_blocking(move || {
            let outcome = work(&mut Vec::with_capacity(RESERVED_BLOCKS));
            drop(turns);
            outcome
        });
        done.await.map_err(Error::internal)?
    }

    /// Lets an idle node give the memory back.
    fn release_memory_later(&self) {
        if let Ok(timer) = self.release_timer.clone().try_acquire_owned() {
            let spare = self.spare.clone();
            tokio::spawn(async move {
                tokio::time::sleep(MEMORY_KEPT_FOR).await;
                drop(timer);
                spare.lock().clear();
            });
        }
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Vec<Block>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.turns.clone().acquire_owned().await.map_err(Error::internal)?;
        let spare = self.spare.clone();
        let done = tokio::task::spawn_blocking(move || {
            let mut memory =
                spare.lock().pop().unwrap_or_else(|| Vec::with_capacity(RESERVED_BLOCKS));
            let outcome = work(&mut memory);
            spare.lock().push(memory);
            drop(turn);
            outcome
        });
        let outcome = done.await.map_err(Error::internal)?;
        self.release_memory_later();
        outcome
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::try_join_all;

    use super::*;

    #[tokio::test]
    async fn a_flood_takes_no_more_memory_than_the_hashes_that_run_at_once() {
        let hasher = Hasher::new(2);
        let slow = |_: &mut Vec<Block>| {
            std::thread::sleep(Duration::from_millis(5));
            Ok(())
        };
        try_join_all((0..40).map(|_| hasher.run(slow))).await.unwrap();
        assert!(matches!(hasher.spare.lock().len(), 1..=2));
    }
}
