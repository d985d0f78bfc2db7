//! Sessions. One lasts while its time has not run out and its client, its user and their password
//! are in the state in which it began, so raising one number ends all of them in one commit.

mod handlers;
mod internal;

use ebl_api::Secret;
use ebl_api::authn::{self, ActiveSession, SessionKind, SignInMethod, Verified};
use ebl_api::client::ClientState;
use ebl_api::client::enter_active;
use ebl_api::config::lifetime::after;
use ebl_api::user::Account;
use ebl_bus::{Caller, CallerKind, ClientUid, Context, Resource, Result};
use ebl_migrations::rewrite_each;
use ebl_store::{Index, Kind, Query, Record, Stored, Tx, new_id};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::internal::Sessions;
use crate::credential::{Credential, current_session};
use crate::impersonation::Helper;
use crate::password::PasswordRecord;
use crate::requirement::Requirements;
use crate::usage::{NOTE_USE_EVERY, Used, note_use};
use crate::{audit, policy, subject, token};

/// A user, with all that their sessions depend on.
pub(crate) struct Holder {
    pub(crate) client: ClientState,
    pub(crate) account: Account,
    pub(crate) password: PasswordRecord,
}

/// The numbers that end sessions when they rise.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Epochs {
    client: u64,
    user: u64,
    pub(crate) login: u64,
}

impl Holder {
    /// `None` unless the client and the user are both active.
    pub(crate) async fn find(
        client_uid: &ClientUid,
        user_id: &str,
        cx: &Context,
    ) -> Result<Option<Self>> {
        let Some((client, cx)) = enter_active(client_uid, cx).await? else {
            return Ok(None);
        };
        let Some(account) = subject::find_user(user_id, &cx).await?.filter(subject::is_active)
        else {
            return Ok(None);
        };
        Self::of(client, account, &cx).await.map(Some)
    }

    /// `cx` is in the user's client.
    pub(crate) async fn of(client: ClientState, account: Account, cx: &Context) -> Result<Self> {
        let password = PasswordRecord::read(&account.user.id, cx.records()).await?;
        Ok(Self { client, account, password })
    }

    pub(crate) fn user_id(&self) -> &str {
        &self.account.user.id
    }

    pub(crate) fn epochs(&self) -> Epochs {
        Epochs {
            client: self.client.epoch,
            user: self.account.epoch,
            login: self.password.generation,
        }
    }

    /// A context whose events name this user as the actor.
    pub(crate) fn acting(&self, cx: &Context) -> Context {
        cx.as_caller(Caller::new(CallerKind::User, self.user_id(), (&self.client).into()))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) id: String,
    pub(crate) kind: SessionKind,
    pub(crate) client_uid: ClientUid,
    pub(crate) user_id: String,
    pub(crate) app_id: Option<String>,
    pub(crate) digest: String,
    pub(crate) epochs: Epochs,
    /// How the user has shown who they are, at the sign-in or since.
    pub(crate) methods: Vec<SignInMethod>,
    pub(crate) source: Option<String>,
    pub(crate) created_at: Timestamp,
    pub(crate) signed_in_at: Timestamp,
    pub(crate) last_used_at: Timestamp,
    pub(crate) idle_seconds: u32,
    pub(crate) expires_at: Timestamp,
    /// Who acts as the user, if somebody does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) helper: Option<Helper>,
}

impl Record for Session {
    const KIND: Kind = Kind::new("session").silent().exempt_from_quota();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("user", [&self.user_id]);
        token::index(&self.digest, index);
    }

    fn resource(&self) -> Resource {
        audit::user_path(&self.user_id)
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.ends_at())
    }
}

impl Session {
    /// A session with the lifetimes that the client has set.
    pub(crate) async fn new(
        holder: &Holder,
        methods: Vec<SignInMethod>,
        kind: SessionKind,
        digest: String,
        cx: &Context,
    ) -> Result<Self> {
        let now = Timestamp::now();
        Ok(Self {
            id: new_id("ses"),
            kind,
            client_uid: holder.client.uid.clone(),
            user_id: holder.user_id().into(),
            app_id: None,
            digest,
            epochs: holder.epochs(),
            methods,
            source: cx.source().map(|address| address.to_string()),
            created_at: now,
            signed_in_at: now,
            last_used_at: now,
            idle_seconds: policy::SESSION_IDLE.read(cx).await?,
            expires_at: after(now, policy::SESSION_LIFETIME.read(cx).await?),
            helper: None,
        })
    }

    /// The session that a browser has in the context's client, unless it has ended.
    pub(crate) async fn of_browser(
        cookie: Option<&Secret>,
        cx: &Context,
    ) -> Result<Option<(Self, Holder)>> {
        let Some(cookie) = cookie else { return Ok(None) };
        match token::find::<Self>(cookie, cx).await? {
            Some(it) if it.kind == SessionKind::Browser && it.client_uid == *cx.client().uid() => {
                Ok(it.resume(cx).await?.map(|holder| (it, holder)))
            }
            _ => Ok(None),
        }
    }

    /// A migration. It also gives each session the entry by which the store expires it.
    pub(crate) async fn list_methods(cx: Context) -> Result<()> {
        let list = |session: &mut Value, _: &Context| {
            SignInMethod::list_in(session);
            Ok(())
        };
        rewrite_each::<Self>(cx, list).await
    }

    pub(crate) fn ends_at(&self) -> Timestamp {
        self.expires_at.min(after(self.last_used_at, self.idle_seconds))
    }

    pub(crate) fn of(user_id: &str, cx: &Context) -> Query<Self> {
        cx.records().by("user").is(user_id)
    }

    pub(crate) async fn begin(&self, tx: &Tx) -> Result<()> {
        tx.count_as_sign_in(&self.user_id);
        tx.put(self).await?;
        let event = audit::event("authn/created/session", self.resource(), &self.id, tx.context());
        tx.log(audit::from_source(event, &self.user_id, self.source.clone()))
    }

    /// The session that sets a factor up has shown it, so it lasts when one is required.
    pub(crate) async fn note_in_current(method: SignInMethod, tx: &Tx) -> Result<()> {
        let Some(id) = current_session(tx.context()) else { return Ok(()) };
        match tx.find::<Self>(&id).await? {
            Some(mut session) if !session.methods.contains(&method) => {
                session.methods.push(method);
                tx.put(&session).await
            }
            _ => Ok(()),
        }
    }

    pub(crate) async fn end(&self, tx: &Tx) -> Result<()> {
        tx.delete(self).await?;
        tx.log(audit::event("authn/deleted/session", self.resource(), &self.id, tx.context()))
    }

    /// Its holder, unless it has ended.
    pub(crate) async fn holder(&self, cx: &Context) -> Result<Option<Holder>> {
        let holder = Holder::find(&self.client_uid, &self.user_id, cx).await?;
        let Some(holder) =
            holder.filter(|it| it.epochs() == self.epochs && !cx.is_past(self.ends_at()))
        else {
            return Ok(None);
        };
        let home = cx.in_client((&holder.client).into());
        Ok(Requirements::read(&home).await?.are_met_by(self).then_some(holder))
    }

    /// [`holder`](Self::holder), which also counts as a use.
    pub(crate) async fn resume(&self, cx: &Context) -> Result<Option<Holder>> {
        let holder = self.holder(cx).await?;
        if holder.is_some() {
            note_use(self, cx).await;
        }
        Ok(holder)
    }

    pub(crate) fn verified(self, client: ClientState) -> Verified {
        let credential = Credential::Session { client_uid: self.client_uid, id: self.id };
        let mut verified =
            Verified::new(self.user_id, CallerKind::User, client, credential.handle());
        verified.acted_by = self.helper.map(|helper| helper.actor);
        verified
    }

    pub(crate) fn active(self, holder: Holder) -> ActiveSession {
        let (ends_at, verified) = (self.ends_at(), self.clone().verified(holder.client));
        let Self { id, methods, signed_in_at, expires_at, .. } = self;
        let user = holder.account.user;
        ActiveSession::new(id, user, verified, methods, signed_in_at, ends_at, expires_at)
    }

    pub(crate) fn view(self, current: Option<&str>) -> authn::Session {
        let Self { id, kind, created_at, last_used_at, expires_at, .. } = self;
        let mut view = authn::Session::new(id, kind, created_at, last_used_at, expires_at);
        view.current = current == Some(&view.id);
        (view.source, view.app_id) = (self.source, self.app_id);
        view.acted_by = self.helper.map(|helper| helper.actor);
        view
    }
}

impl Used for Session {
    fn client_uid(&self) -> &ClientUid {
        &self.client_uid
    }

    fn next_note_at(&self) -> Timestamp {
        let a_tenth_of_idle = SignedDuration::from_secs(self.idle_seconds.into()) / 10;
        self.last_used_at.checked_add(NOTE_USE_EVERY.min(a_tenth_of_idle)).unwrap_or(Timestamp::MAX)
    }

    fn set_last_use(&mut self, now: Timestamp) {
        self.last_used_at = now;
    }
}
