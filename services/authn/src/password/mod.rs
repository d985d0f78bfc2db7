//! Passwords. The commit that changes one also ends the user's other sessions, and a reset
//! ends their keys too.

mod formats;
mod handlers;
mod hash;
mod hasher;
mod padding;
mod rules;

use ebl_api::Secret;
use ebl_api::authn::CredentialOutcome;
use ebl_api::user::Account;
use ebl_bus::{Context, Result};
use ebl_store::{Arrival, Index, Kind, Record, Records, Stored, Tx};
pub(crate) use hasher::Hasher;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::hash::Hash;
use crate::session::Session;
use crate::{audit, policy, subject};

/// A user's password, if they have one.
#[derive(Serialize, Deserialize)]
pub(crate) struct PasswordRecord {
    user_id: String,
    pub(crate) hash: Option<String>,
    /// Sessions and links from an earlier generation have ended.
    pub(crate) generation: u64,
    /// Keys from an earlier generation have ended: the user's own, and those that they made.
    #[serde(default)]
    pub(crate) key_generation: u64,
    /// Set until the user is known to have been created.
    prepared_until: Option<Timestamp>,
}

impl Record for PasswordRecord {
    const KIND: Kind = Kind::new("login").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.user_id.clone()
    }

    fn index(&self, index: &mut Index) {
        padding::index(self.hash(), index);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        self.prepared_until
    }
}

impl PasswordRecord {
    fn blank(user_id: &str) -> Self {
        let user_id = user_id.into();
        Self { user_id, hash: None, generation: 0, key_generation: 0, prepared_until: None }
    }

    pub(crate) async fn read(user_id: &str, from: Records<Self>) -> Result<Self> {
        Ok(from.find(user_id).await?.map_or_else(|| Self::blank(user_id), |found| found.value))
    }

    /// The check of a client's backup.
    pub(crate) async fn arrive(mut self, arrival: Arrival) -> Result<Option<Self>> {
        if self.hash.take_if(|hash| Hash::parse(hash).is_err()).is_some() {
            arrival.report("this server cannot check its hash; have the user reset their password");
        }
        Ok(Some(self))
    }

    pub(crate) fn hash(&self) -> Option<&str> {
        self.hash.as_deref()
    }

    /// Stores it, and ends every session but `keep`.
    pub(crate) async fn end_sessions(mut self, keep: Option<&str>, tx: &Tx) -> Result<()> {
        if let Some(id) = keep
            && let Some(mut session) = tx.find::<Session>(id).await?
            && session.epochs.login == self.generation
        {
            session.epochs.login += 1;
            tx.put(&session).await?;
        }
        self.generation += 1;
        tx.put(&self).await
    }

    /// Stores a new hash, and ends every session but `keep`.
    pub(crate) async fn replace(self, hash: &str, keep: Option<&str>, tx: &Tx) -> Result<()> {
        audit::of_user("authn/changed/password", &self.user_id, tx)?;
        Self { hash: Some(hash.into()), ..self }.end_sessions(keep, tx).await
    }

    /// Stores a new hash, and ends every session and key, as any of them may be a thief's.
    pub(crate) async fn reset(self, hash: &str, tx: &Tx) -> Result<()> {
        self.ending_keys().replace(hash, None, tx).await
    }

    /// Once this is stored, the user's keys have ended.
    pub(crate) fn ending_keys(self) -> Self {
        Self { key_generation: self.key_generation + 1, ..self }
    }

    /// Stores a hash from another system, unless there is a password. No session or link ends, as none
    /// was made with one.
    pub(crate) async fn adopt(
        self,
        hash: &str,
        is_dry_run: bool,
        tx: &Tx,
    ) -> Result<CredentialOutcome> {
        check_password_hash(hash)?;
        match self.hash() {
            Some(own) if own == hash => return Ok(CredentialOutcome::Unchanged),
            Some(_) => return Ok(CredentialOutcome::Kept),
            None if is_dry_run => {}
            None => {
                audit::of_user("authn/changed/password", &self.user_id, tx)?;
                tx.put(&Self { hash: Some(hash.into()), ..self }).await?;
            }
        }
        Ok(CredentialOutcome::Set)
    }

    /// Brings an imported or weaker hash up to date, now that its `password` is at hand.
    pub(crate) async fn rehash_if_outdated(
        &self,
        password: &Secret,
        hasher: &Hasher,
        cx: &Context,
    ) -> Result<()> {
        let Some(old) = self.hash().map(Hash::parse).transpose()? else { return Ok(()) };
        if old.is_current(&hasher::current_cost(cx).await?) || !old.reads_all_of(password.expose())
        {
            return Ok(());
        }
        let new = hasher.hash(password, cx).await?;
        let stored = cx.transact(async |tx| match tx.find::<Self>(&self.user_id).await? {
            Some(login) if login.hash == self.hash => {
                tx.put(&Self { hash: Some(new.clone()), ..login }).await?;
                audit::of_user("authn/rehashed/password", &self.user_id, &tx)
            }
            _ => Ok(()),
        });
        stored.await.map(drop)
    }
}

/// Fails with the reason unless a user could sign in with this hash from another system.
pub fn check_password_hash(hash: &str) -> Result<()> {
    Hash::parse(hash).map(drop)
}

/// Deletes the password of a user who was never created, and keeps any other for good.
pub(crate) async fn settle_prepared(login: PasswordRecord, tx: Tx) -> Result<()> {
    match subject::find_user(&login.user_id, tx.context()).await? {
        Some(_) => tx.put(&PasswordRecord { prepared_until: None, ..login }).await,
        None => tx.delete(&login).await,
    }
}

/// Fails with the reason unless the client's rules allow a user with these names this password.
pub(crate) async fn check_new(password: &Secret, names: &[&str], cx: &Context) -> Result<()> {
    rules::check(password.expose(), policy::PASSWORD_MIN_LENGTH.read(cx).await?, names)
}

impl Hasher {
    /// The hash of a new password, if the rules allow it.
    pub(crate) async fn accept(
        &self,
        password: &Secret,
        account: &Account,
        cx: &Context,
    ) -> Result<String> {
        let user = &account.user.fields;
        check_new(password, &[&user.username, user.email.as_deref().unwrap_or("")], cx).await?;
        self.hash(password, cx).await
    }
}
