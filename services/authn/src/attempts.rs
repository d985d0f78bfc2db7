//! Slows down guessing, without letting a stranger lock the owner out.
//!
//! What makes someone wait is always failures from their own address. Failures elsewhere only
//! leave them fewer free tries. An attempt is checked before the hash, to save the work, and again
//! before its outcome is told, so parallel guesses learn no more than serial ones.

use std::time::Duration;

use ebl_api::config::lifetime::{after, from_now};
use ebl_bus::{Client, Context, Error, Result};
use ebl_store::{Kind, LogEntry, Record, Stored, Tx, caseless};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::session::Holder;

const HOUR: u32 = 3600;
const DAY: u32 = 24 * HOUR;

/// Free tries at one account from one address, and at one second factor.
pub(crate) const FREE_TRIES: u32 = 5;
/// Free tries in an hour from one address, at any accounts.
const FREE_TRIES_OF_A_SOURCE: u32 = 100;
/// After this many failures in an hour, an account leaves each unfamiliar address one free try.
const UNDER_ATTACK: u32 = 20;
const FIRST_WAIT: u32 = 5;
const LONGEST_WAIT: u32 = 15 * 60;
/// How long an address stays familiar after a sign-in from it.
const FAMILIAR_FOR: u32 = 30 * DAY;

/// A count of recent failures. Its id is a digest, so it names neither a person nor an address.
/// All are kept in `system`, as a client that does not exist must count like one that does.
#[derive(Serialize, Deserialize)]
pub(crate) struct Tally {
    id: String,
    failures: u32,
    last_failure: Timestamp,
    counted_until: Timestamp,
    familiar_until: Timestamp,
}

impl Record for Tally {
    const KIND: Kind = Kind::new("tally").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.counted_until.max(self.familiar_until))
    }
}

impl Tally {
    /// The tally of whatever `parts` name.
    pub(crate) async fn read(parts: &[&str], tx: &Tx) -> Result<Self> {
        let id = tx.context().storage()?.vault().digest("authn tally", json!(parts).to_string());
        Self::with_id(id, tx).await
    }

    async fn with_id(id: String, tx: &Tx) -> Result<Self> {
        let never = Timestamp::UNIX_EPOCH;
        let mut tally = tx.in_client(Client::system()).find(&id).await?.unwrap_or(Self {
            id,
            failures: 0,
            last_failure: never,
            counted_until: never,
            familiar_until: never,
        });
        if tally.counted_until <= Timestamp::now() {
            tally.failures = 0;
        }
        Ok(tally)
    }

    /// Fails during the wait that follows the last free try, and doubles with each failure after it.
    pub(crate) fn admit(&self, free_tries: u32) -> Result<()> {
        let Some(excess) = self.failures.checked_sub(free_tries) else { return Ok(()) };
        let wait = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(excess)).min(LONGEST_WAIT);
        let left = after(self.last_failure, wait).duration_since(Timestamp::now());
        if !left.is_positive() {
            return Ok(());
        }
        let seconds = left.as_secs().unsigned_abs() + 1;
        Err(Error::rate_limited(format!("too many attempts; try again in {seconds} seconds"))
            .with_retry_after(Duration::from_secs(seconds)))
    }

    /// Counts a failure. The count is kept until a day has passed without one.
    pub(crate) async fn fail(mut self, tx: &Tx) -> Result<()> {
        self.counted_until = from_now(DAY);
        self.count(tx).await
    }

    /// Counts one more. The count starts again an hour after its first.
    pub(crate) async fn count(mut self, tx: &Tx) -> Result<()> {
        if self.failures == 0 {
            self.counted_until = self.counted_until.max(from_now(HOUR));
        }
        self.failures = self.failures.saturating_add(1);
        self.last_failure = Timestamp::now();
        // A guess that could not be counted would be a free one.
        tx.exempt_from_shares();
        tx.in_client(Client::system()).put(&self).await
    }

    pub(crate) async fn forget(self, tx: &Tx) -> Result<()> {
        tx.in_client(Client::system()).delete(&self).await
    }
}

/// The address that a request is counted under.
pub(crate) fn source_of(cx: &Context) -> String {
    cx.source().map(|address| ebl_bus::network_of(address).to_string()).unwrap_or_default()
}

/// One try at a password.
pub(crate) struct Attempt {
    /// The name as it was typed. Counting by user would show which names belong together.
    account: String,
    /// The user that it names, to whom an address is familiar under any of their names.
    user_id: String,
    source: String,
}

impl Attempt {
    /// `login` is what was typed, whether or not it names a user. A new generation of the
    /// account starts with a clean slate, so that a reset lets its owner in at once.
    pub(crate) async fn begin(login: &str, holder: Option<&Holder>, cx: &Context) -> Result<Self> {
        let generation = holder.map_or(0, |holder| holder.password.generation);
        let account = json!([cx.client().id(), caseless(login), generation]).to_string();
        let user_id = holder.map_or("", Holder::user_id).into();
        let attempt = Self { account, user_id, source: source_of(cx) };
        cx.transact(async |tx| attempt.admit(&tx).await).await?;
        Ok(attempt)
    }

    /// Fails if others have used up the tries meanwhile. It writes nothing.
    pub(crate) async fn succeed(&self, cx: &Context) -> Result<Success> {
        let [pair, .., place] = cx.transact(async |tx| self.admit(&tx).await).await?.value;
        Ok(Success { pair_id: pair.id, place_id: place.id })
    }

    /// Fails just as [`succeed`](Self::succeed) would.
    pub(crate) async fn fail(&self, event: Option<LogEntry>, cx: &Context) -> Result<()> {
        let outcome = cx.transact(async |tx| {
            let [pair, account, source, _] = self.admit(&tx).await?;
            pair.fail(&tx).await?;
            account.count(&tx).await?;
            source.count(&tx).await?;
            event.iter().try_for_each(|event| tx.log(event.clone()))
        });
        outcome.await.map(drop)
    }

    async fn admit(&self, tx: &Tx) -> Result<[Tally; 4]> {
        let pair = Tally::read(&["pair", &self.account, &self.source], tx).await?;
        let account = Tally::read(&["account", &self.account], tx).await?;
        let source = Tally::read(&["source", &self.source], tx).await?;
        let place = Tally::read(&["place", &self.user_id, &self.source], tx).await?;
        if place.familiar_until > Timestamp::now() {
            pair.admit(FREE_TRIES)?;
        } else {
            pair.admit(if account.failures < UNDER_ATTACK { FREE_TRIES } else { 1 })?;
            source.admit(FREE_TRIES_OF_A_SOURCE)?;
        }
        Ok([pair, account, source, place])
    }
}

/// A try that was right. It is noted in the commit that it leads to, and so needs none of its own.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Success {
    pair_id: String,
    place_id: String,
}

impl Success {
    /// Clears the count and makes the address familiar. Most sign-ins find it so already.
    pub(crate) async fn note(&self, tx: &Tx) -> Result<()> {
        let pair = Tally::with_id(self.pair_id.clone(), tx).await?;
        if pair.failures > 0 {
            pair.forget(tx).await?;
        }
        let mut place = Tally::with_id(self.place_id.clone(), tx).await?;
        if place.familiar_until > from_now(FAMILIAR_FOR - DAY) {
            return Ok(());
        }
        place.familiar_until = from_now(FAMILIAR_FOR);
        tx.in_client(Client::system()).put(&place).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_up_to_a_quarter_of_an_hour() {
        let wait = |failures| {
            let now = Timestamp::now();
            let (last_failure, counted_until, familiar_until) = (now, now, now);
            let tally =
                Tally { id: String::new(), failures, last_failure, counted_until, familiar_until };
            tally.admit(FREE_TRIES).err().and_then(|error| error.retry_after())
        };
        assert_eq!(wait(4), None);
        for (failures, seconds) in [(5, 5), (6, 10), (9, 80), (u32::MAX, 900)] {
            assert!(wait(failures).unwrap().as_secs().abs_diff(seconds) <= 1, "{failures}");
        }
    }
}
