//! The second factor. A code is used up, or a wrong one counted, in the commit that judges it.

mod code;
mod handlers;

use std::ops::RangeInclusive;

use data_encoding::BASE32_NOPAD;
use ebl_api::Secret;
use ebl_api::authn::{CredentialOutcome, SignInMethod, TotpSecret, TotpStatus};
use ebl_bus::{Context, Error, Result};
use ebl_store::{Arrival, Kind, Record, Records, SecretHash, Stored, Tx, Vault};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::attempts::{FREE_TRIES, Tally};
use crate::audit;
use crate::link::templates::{RECOVERY_CODE_USED, SECOND_FACTOR_CHANGED, notify};
use crate::session::{Holder, Session};

const RECOVERY_CODES: usize = 10;
/// Of a key from another system.
const KEY_BYTES: RangeInclusive<usize> = 10..=128;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Totp {
    user_id: String,
    /// The key in use, sealed.
    key: Option<String>,
    /// A key that no code has confirmed yet, sealed.
    proposed_key: Option<String>,
    /// A digest of the browser that it was shown in, if it was in one.
    proposed_to: Option<String>,
    confirmed_at: Option<Timestamp>,
    /// Codes of this time step and earlier ones are used up.
    last_step: i64,
    /// The unused ones.
    recovery_codes: Vec<SecretHash>,
}

impl Record for Totp {
    const KIND: Kind = Kind::new("totp").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.user_id.clone()
    }
}

/// A code that was right.
pub(crate) struct Passed {
    /// New ones, if the code confirmed a key.
    pub(crate) recovery_codes: Option<Vec<Secret>>,
}

/// Which key a code is held against.
#[derive(Clone, Copy)]
enum Against {
    Proposed,
    /// The proposed one only where none is in use.
    InUse,
}

impl Totp {
    pub(crate) async fn read(user_id: &str, from: Records<Self>) -> Result<Self> {
        let blank = || Self { user_id: user_id.into(), ..Self::default() };
        Ok(from.find(user_id).await?.map_or_else(blank, |found| found.value))
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.key.is_some()
    }

    pub(crate) fn status(&self) -> TotpStatus {
        let mut status = TotpStatus::new(self.is_enabled(), self.recovery_codes.len());
        status.confirmed_at = self.confirmed_at;
        status
    }

    fn purpose(&self) -> String {
        format!("authn totp {}", self.user_id)
    }

    /// Puts its keys and codes under the current data key.
    pub(crate) fn reseal(&mut self, cx: &Context) -> Result<()> {
        let (vault, purpose) = (cx.storage()?.vault(), self.purpose());
        let mut keys = self.key.iter_mut().chain(&mut self.proposed_key);
        keys.try_for_each(|key| vault.reseal(&purpose, key))?;
        self.recovery_codes.iter_mut().try_for_each(|code| code.reseal(&purpose, vault))
    }

    /// The check of a client's backup.
    pub(crate) async fn arrive(mut self, arrival: Arrival) -> Result<Option<Self>> {
        if !arrival.has_our_digests() && !self.recovery_codes.iter().all(SecretHash::is_portable) {
            arrival.report("its recovery codes, which are from release 0.1.0, work on their own server alone; have the user renew them");
            self.recovery_codes.clear();
        }
        self.recovery_codes.truncate(RECOVERY_CODES);
        Ok(Some(self))
    }

    fn place_of(&self, code: &str, vault: &Vault) -> Result<Option<usize>> {
        for (place, hash) in self.recovery_codes.iter().enumerate() {
            if hash.matches(&self.purpose(), code, vault)? {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }

    fn step_of(&self, code: &str, key: Option<&str>, vault: &Vault) -> Result<Option<i64>> {
        let key = key.map(|sealed| vault.open(&self.purpose(), sealed)).transpose()?;
        Ok(key.and_then(|key| code::step_of(code, &key, Timestamp::now())))
    }

    /// Uses up a code of the key in use, or a recovery code.
    fn spend(&mut self, code: &str, tx: &Tx) -> Result<Option<Passed>> {
        let vault = tx.context().storage()?.vault();
        let step = self.step_of(code, self.key.as_deref(), vault)?;
        if let Some(step) = step.filter(|step| *step > self.last_step) {
            self.last_step = step;
        } else if let Some(place) = self.place_of(code, vault)? {
            self.recovery_codes.swap_remove(place);
            audit::of_user("authn/used/recovery-code", &self.user_id, tx)?;
        } else {
            return Ok(None);
        }
        Ok(Some(Passed { recovery_codes: None }))
    }

    /// Stores a new key that waits for its first code, and returns it.
    async fn propose(mut self, to: Option<String>, tx: &Tx) -> Result<Vec<u8>> {
        let key = random::<20>()?;
        self.proposed_key = Some(tx.context().storage()?.vault().seal(&self.purpose(), &key)?);
        self.proposed_to = to;
        tx.put(&self).await?;
        Ok(key.into())
    }

    /// Puts the proposed key into use, if `code` is from it.
    fn confirm(&mut self, code: &str, tx: &Tx) -> Result<Option<Passed>> {
        let vault = tx.context().storage()?.vault();
        let Some(step) = self.step_of(code, self.proposed_key.as_deref(), vault)? else {
            return Ok(None);
        };
        (self.key, self.last_step) = (self.proposed_key.take(), step);
        self.confirmed_at = Some(Timestamp::now());
        audit::of_user("authn/enabled/totp", &self.user_id, tx)?;
        Ok(Some(Passed { recovery_codes: Some(self.renew_codes(vault)?) }))
    }

    /// Puts a key from another system into use, unless one is.
    pub(crate) async fn adopt(
        mut self,
        secret: &Secret,
        is_dry_run: bool,
        tx: &Tx,
    ) -> Result<CredentialOutcome> {
        let digits = secret.expose().replace([' ', '-', '='], "").to_uppercase();
        let key = BASE32_NOPAD
            .decode(digits.as_bytes())
            .ok()
            .filter(|key| KEY_BYTES.contains(&key.len()));
        let key = key.ok_or_else(|| {
            Error::invalid("`totp_secret` must be a key of 10 to 128 bytes, in base32")
        })?;
        let vault = tx.context().storage()?.vault();
        match &self.key {
            Some(own) if vault.open(&self.purpose(), own)? == key => {
                return Ok(CredentialOutcome::Unchanged);
            }
            Some(_) => return Ok(CredentialOutcome::Kept),
            None if is_dry_run => {}
            None => {
                (self.key, self.proposed_key) = (Some(vault.seal(&self.purpose(), &key)?), None);
                self.confirmed_at = Some(Timestamp::now());
                audit::of_user("authn/enabled/totp", &self.user_id, tx)?;
                tx.put(&self).await?;
            }
        }
        Ok(CredentialOutcome::Set)
    }

    /// Each is 80 random bits, as `abcd-efgh-ijkl-mnop`.
    fn renew_codes(&mut self, vault: &Vault) -> Result<Vec<Secret>> {
        self.recovery_codes.clear();
        let one = |_| {
            let code = BASE32_NOPAD.encode(&random::<10>()?).to_lowercase();
            self.recovery_codes.push(SecretHash::new(&self.purpose(), &code, vault)?);
            Ok([&code[..4], &code[4..8], &code[8..12], &code[12..]].join("-").into())
        };
        (0..RECOVERY_CODES).map(one).collect()
    }
}

fn random<const N: usize>() -> Result<[u8; N]> {
    Ok(aws_lc_rs::rand::generate(&aws_lc_rs::rand::SystemRandom::new())
        .map_err(Error::internal)?
        .expose())
}

/// Judges the code of a sign-in. `None` if it is empty, or the user has no key that it could be from.
pub(crate) async fn check(user_id: &str, code: &Secret, cx: &Context) -> Result<Option<Passed>> {
    let totp = Totp::read(user_id, cx.records()).await?;
    if (!totp.is_enabled() && totp.proposed_key.is_none()) || code.expose().is_empty() {
        return Ok(None);
    }
    let wrong = || {
        Error::unauthenticated("`code` is wrong or was used before; wait for the next")
            .with_code("invalid_code")
    };
    judge(user_id, code, Against::InUse, cx).await?.ok_or_else(wrong).map(Some)
}

/// Failures count for the user from any address, as only someone with the password gets this far.
async fn judge(
    user_id: &str,
    code: &Secret,
    against: Against,
    cx: &Context,
) -> Result<Option<Passed>> {
    let code = code.expose().replace([' ', '-'], "").to_lowercase();
    let judged = cx.transact(async |tx| {
        let mut totp = Totp::read(user_id, tx.records()).await?;
        let tally = Tally::read(&["totp", user_id, totp.key.as_deref().unwrap_or("")], &tx).await?;
        tally.admit(FREE_TRIES)?;
        let unused_codes = totp.recovery_codes.len();
        let (passed, notice) = match against {
            Against::InUse if totp.is_enabled() => {
                let passed = totp.spend(&code, &tx)?;
                (passed, (totp.recovery_codes.len() < unused_codes).then_some(RECOVERY_CODE_USED))
            }
            _ => (totp.confirm(&code, &tx)?, Some(SECOND_FACTOR_CHANGED)),
        };
        if passed.is_some() {
            tx.count_as_sign_in(user_id);
            tx.put(&totp).await?;
            tally.forget(&tx).await?;
            if matches!(against, Against::Proposed) {
                Session::note_in_current(SignInMethod::Totp, &tx).await?;
            }
        } else {
            tally.fail(&tx).await?;
            tx.log(audit::attempt("authn/refused/totp", user_id, cx))?;
        }
        Ok((passed, notice))
    });
    let (passed, notice) = judged.await?.value;
    if let Some(notice) = notice.filter(|_| passed.is_some()) {
        notify(notice, user_id, cx).await;
    }
    Ok(passed)
}

/// Makes a key that waits for its first code.
pub(crate) async fn propose(holder: &Holder, cx: &Context) -> Result<TotpSecret> {
    let proposed = cx.transact(async |tx| {
        Totp::read(holder.user_id(), tx.records()).await?.propose(None, &tx).await
    });
    Ok(describe(&proposed.await?, holder))
}

/// The key that a user without a second factor is to set up, and whether it is new.
///
/// A browser is shown the same key again, as it may have been scanned already. No other is, so that
/// whoever else has had the password does not come to share the key.
pub(crate) async fn enrollment(
    holder: &Holder,
    browser: &Secret,
    cx: &Context,
) -> Result<Option<(TotpSecret, bool)>> {
    let vault = cx.storage()?.vault();
    let viewer = json!([browser, holder.epochs()]).to_string();
    let viewer = Some(vault.digest("authn totp viewer", viewer));
    let proposed = cx.transact(async |tx| {
        let totp = Totp::read(holder.user_id(), tx.records()).await?;
        Ok(match &totp.proposed_key {
            _ if totp.is_enabled() => None,
            Some(sealed) if totp.proposed_to == viewer => {
                Some((vault.open(&totp.purpose(), sealed)?, false))
            }
            _ => Some((totp.propose(viewer.clone(), &tx).await?, true)),
        })
    });
    Ok(proposed.await?.value.map(|(key, is_new)| (describe(&key, holder), is_new)))
}

fn describe(key: &[u8], holder: &Holder) -> TotpSecret {
    let secret = BASE32_NOPAD.encode(key);
    let [issuer, name] = [&*holder.client.name, &holder.account.user.fields.username]
        .map(|it| utf8_percent_encode(it, NON_ALPHANUMERIC));
    let uri = format!("otpauth://totp/{issuer}:{name}?secret={secret}&issuer={issuer}");
    TotpSecret::new(secret, uri)
}
