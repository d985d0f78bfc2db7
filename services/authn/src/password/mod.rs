//! Passwords. The commit that changes one also ends the user's other sessions.

mod hash;
mod hasher;
mod rules;

use ebl_api::Secret;
use ebl_api::authn::{ChangePassword, PreparePassword, RecoverAccount, Recovered, SetPassword};
use ebl_api::authz::require_control;
use ebl_api::user::{Account, FindLogin, UpdateUser};
use ebl_bus::{Context, Error, Handle, MergePatch, Result};
use ebl_store::{Index, Kind, Record, Records, Stored, Tx, random_secret};
pub(crate) use hasher::Hasher;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::hash::Hash;
use crate::accounts::Accounts;
use crate::attempts::Attempt;
use crate::credential::current_session;
use crate::expiry::{Expiring, due, from_now};
use crate::session::Session;
use crate::totp::Totp;
use crate::{audit, policy, subject};

/// How long the user service has to create the user of a prepared password.
const PREPARED_FOR: u32 = 2 * 3600;

/// A user's password, if they have one.
#[derive(Serialize, Deserialize)]
pub(crate) struct Login {
    user_id: String,
    client_uid: String,
    pub(crate) hash: Option<String>,
    /// Sessions and links from an earlier generation have ended.
    pub(crate) generation: u64,
    /// Set until the user is known to have been created.
    prepared_until: Option<Timestamp>,
}

impl Record for Login {
    const KIND: Kind = Kind::new("login").silent();

    fn id(&self) -> String {
        self.user_id.clone()
    }

    fn index(&self, index: &mut Index) {
        if self.prepared_until.is_some() {
            self.index_end(index);
        }
    }
}

impl Expiring for Login {
    fn client_uid(&self) -> &str {
        &self.client_uid
    }

    fn ends_at(&self) -> Timestamp {
        self.prepared_until.unwrap_or(Timestamp::MAX)
    }
}

impl Login {
    fn blank(user_id: &str, cx: &Context) -> Self {
        let (user_id, client_uid) = (user_id.into(), cx.client().uid().into());
        Self { user_id, client_uid, hash: None, generation: 0, prepared_until: None }
    }

    pub(crate) async fn read(user_id: &str, from: Records<Self>, cx: &Context) -> Result<Self> {
        Ok(from.find(user_id).await?.map_or_else(|| Self::blank(user_id, cx), |found| found.value))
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

    /// Brings an imported or weaker hash up to date, now that its `password` is at hand.
    pub(crate) async fn rehash_if_outdated(
        &self,
        password: &Secret,
        hasher: &Hasher,
        cx: &Context,
    ) -> Result<()> {
        let Some(old) = self.hash() else { return Ok(()) };
        if Hash::parse(old)?.is_current(&hasher::current_cost(cx).await?) {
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

/// Deletes the passwords of users who were never created.
pub(crate) async fn settle_prepared(now: Timestamp, cx: &Context) -> Result<()> {
    due(now, cx, |prepared: Login| async move {
        let (cx, id) = (prepared.at_home(cx), prepared.user_id);
        let exists = subject::find_user(&id, &cx).await?.is_some();
        let settled = cx.transact(async |tx| match tx.find::<Login>(&id).await? {
            Some(login) if exists => tx.put(&Login { prepared_until: None, ..login }).await,
            Some(login) => tx.delete(&login).await,
            None => Ok(()),
        });
        settled.await.map(drop)
    })
    .await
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

    /// The caller's account, if this is their password. A stolen token must not be enough to take
    /// the account over, nor to guess at the password freely.
    pub(crate) async fn confirm_caller(&self, password: &Secret, cx: &Context) -> Result<Account> {
        let id = subject::calling_user(cx)?;
        let login = Login::read(id, cx.records(), cx).await?;
        let attempt = Attempt::begin(id, login.generation, cx).await?;
        if self.verify(password, login.hash(), cx).await? {
            attempt.succeed(cx).await?;
            return subject::user(id, cx).await;
        }
        let event = audit::event("authn/refused/password", audit::user_path(id), id, cx);
        attempt.fail(Some(event), cx).await?;
        Err(Error::forbidden("that is not your current password").with_code("wrong_password"))
    }
}

async fn store(user_id: &str, hash: &str, keep: Option<&str>, cx: &Context) -> Result<()> {
    let stored = cx.transact(async |tx| {
        Login::read(user_id, tx.records(), cx).await?.replace(hash, keep, &tx).await
    });
    stored.await.map(drop)
}

impl Handle<ChangePassword> for Accounts {
    async fn handle(&mut self, input: ChangePassword, cx: &Context) -> Result<()> {
        let account = self.hasher.confirm_caller(&input.current_password, cx).await?;
        let hash = self.hasher.accept(&input.password, &account, cx).await?;
        store(&account.user.id, &hash, current_session(cx).as_deref(), cx).await
    }
}

impl Handle<SetPassword> for Accounts {
    async fn handle(&mut self, input: SetPassword, cx: &Context) -> Result<()> {
        let account = subject::user(&input.id, cx).await?;
        if cx.caller().id() == input.id {
            let current = input.current_password.ok_or_else(|| {
                Error::forbidden("to change your own password, send `current_password` too")
            })?;
            return self.handle(ChangePassword::new(current, input.password), cx).await;
        }
        require_control::<SetPassword>(&input.id, cx).await?;
        let hash = self.hasher.accept(&input.password, &account, cx).await?;
        store(&input.id, &hash, None, cx).await
    }
}

impl Handle<PreparePassword> for Accounts {
    async fn handle(&mut self, input: PreparePassword, cx: &Context) -> Result<()> {
        let hash = match (&input.password, &input.password_hash) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("give `password` or `password_hash`, not both"));
            }
            (None, None) => return Ok(()),
            (Some(password), None) => {
                check_new(password, &[&input.username], cx).await?;
                if input.dry_run {
                    return Ok(());
                }
                self.hasher.hash(password, cx).await?
            }
            (None, Some(imported)) => {
                let imported = imported.expose().trim();
                Hash::parse(imported)?;
                if input.dry_run {
                    return Ok(());
                }
                imported.into()
            }
        };
        let (hash, prepared_until) = (Some(hash), Some(from_now(PREPARED_FOR)));
        let login = Login { hash, prepared_until, ..Login::blank(&input.user_id, cx) };
        cx.transact(async |tx| tx.put(&login).await).await.map(drop)
    }
}

impl Handle<RecoverAccount> for Accounts {
    async fn handle(&mut self, input: RecoverAccount, cx: &Context) -> Result<Recovered> {
        let account = cx.call(FindLogin::new(&input.username)).await?.ok_or_else(|| {
            Error::not_found(format!("`{}` has no user `{}`", cx.client().id(), input.username))
        })?;
        let id = &account.user.id;
        let password = Secret::from(random_secret()?);
        let hash = self.hasher.hash(&password, cx).await?;
        cx.transact(async |tx| {
            Login::read(id, tx.records(), cx).await?.replace(&hash, None, &tx).await?;
            tx.remove::<Totp>(id).await?;
            audit::of_user("authn/recovered/account", id, &tx)
        })
        .await?;
        cx.call(UpdateUser::new(id, MergePatch::default().set("status", "active"))).await?;
        Ok(Recovered::new(id, password))
    }
}
