//! Makes every refusal in a client take as long, whichever hash it was held against.
//!
//! An imported hash takes another time than the stand-in for an unknown user does, which would show
//! that its user exists. So while a client has such hashes, a refusal waits for longer than the
//! dearest of them takes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use argon2::Params;
use ebl_bus::{Context, Result};
use ebl_store::{Index, Stored};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::hash::{Cost, Hash, MAX_REREAD_BYTES};
use super::{Hasher, PasswordRecord};

const BY_COST: &str = "cost";
/// Room for a machine that is busier than when the hash was timed.
const MARGIN: u32 = 2;
const TIMED_ANEW_AFTER: Duration = Duration::from_secs(600);

/// Nearly all hashes have the default cost, and get no entry.
pub(super) fn index(hash: Option<&str>, index: &mut Index) {
    let hash = hash.and_then(|text| Hash::parse(text).ok());
    if let Some(Cost { family, work }) =
        hash.filter(|hash| !hash.is_current(&Params::DEFAULT)).map(|hash| hash.cost())
    {
        index.add(BY_COST, [family, &format!("{work:012}")]);
    }
}

/// How long one hash of a cost took on this machine, and when that was.
#[derive(Clone, Default)]
pub(super) struct Timings(Arc<Mutex<HashMap<Cost, (Duration, Instant)>>>);

impl Timings {
    fn get(&self, cost: Cost) -> Option<Duration> {
        let mut timings = self.0.lock();
        timings.retain(|_, (_, timed_at)| timed_at.elapsed() < TIMED_ANEW_AFTER);
        timings.get(&cost).map(|(time, _)| *time)
    }
}

impl Hasher {
    /// How long a refusal in this client must take for each form of the password that was tried.
    pub(super) async fn time_of_refusal(&self, current: &Params, cx: &Context) -> Result<Duration> {
        let unusual = || cx.records::<PasswordRecord>().by(BY_COST);
        if *current == Params::DEFAULT && unusual().first().await?.is_none() {
            return Ok(Duration::ZERO);
        }
        let mut longest = self.time_of(None, current).await?;
        for family in Cost::FAMILIES {
            let dearest = unusual().is(family).reversed().first().await?;
            if let Some(hash) = dearest.and_then(|login| login.value.hash) {
                longest = longest.max(self.time_of(Some(Hash::parse(&hash)?), current).await?);
            }
        }
        Ok(longest * MARGIN)
    }

    async fn time_of(&self, hash: Option<Hash>, current: &Params) -> Result<Duration> {
        let cost = hash.as_ref().map_or_else(|| Cost::of_argon2(current), Hash::cost);
        if let Some(time) = self.timings.get(cost) {
            return Ok(time);
        }
        let time = self.check(vec!["x".repeat(MAX_REREAD_BYTES)], hash, current).await?.time;
        self.timings.0.lock().insert(cost, (time, Instant::now()));
        Ok(time)
    }
}

#[cfg(test)]
mod tests {
    use ebl_bus::Bus;
    use ebl_store::{SledOptions, Storage, Vault};

    use super::*;

    #[tokio::test]
    async fn a_refusal_waits_for_the_dearest_hash_of_its_client_and_of_no_other() -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let vault = Vault::new(&Vault::generate_key()?)?;
        let storage = Storage::open(folder.path(), vault, &SledOptions::default()).unwrap();
        let bus = storage.attach(Bus::builder()).start().unwrap();
        let (cx, hasher) = (&bus.context_of(crate::CONTEXT), Hasher::new(1));
        let store = async |user: &str, hash: String| {
            let login = PasswordRecord { hash: Some(hash), ..PasswordRecord::blank(user) };
            let (cost, timed) = (Hash::parse(login.hash().unwrap())?.cost(), Instant::now());
            // A microsecond for each unit of work stands in for the clock.
            hasher.timings.0.lock().insert(cost, (Duration::from_micros(cost.work), timed));
            cx.transact(async |tx| tx.put(&login).await).await
        };
        let pbkdf2 = |rounds| format!("pbkdf2_sha1${rounds}$salt$SwB5AbdlSJq+rUnZJvch0GWkKcE=");
        let wait = async |cx| hasher.time_of_refusal(&Params::DEFAULT, cx).await;

        store("ada", Hash::make("plum", &Params::DEFAULT, &mut Vec::new())?).await?;
        assert_eq!(wait(cx).await?, Duration::ZERO);
        store("cheap", pbkdf2(1000)).await?;
        assert_eq!(wait(cx).await?, Duration::from_micros(2 * 19456 * 2));
        store("dear", pbkdf2(1_000_000)).await?;
        store("middling", pbkdf2(900_000)).await?;
        assert_eq!(wait(cx).await?, Duration::from_secs(2));
        let elsewhere = cx.in_client(ebl_bus::Client::new("acme", "acme"));
        assert_eq!(wait(&elsewhere).await?, Duration::ZERO);
        Ok(())
    }
}
