//! API keys. One works while it has not expired and its owner and client are active, and never has
//! more permissions or a longer life than the key that made it.

use ebl_api::authn::{
    ApiKey, CreateAppKey, CreateKey, CreateUserKey, DeleteAppKey, DeleteKey, DeleteUserKey,
    KeyFields, ListAppKeys, ListKeys, ListUserKeys, NewKey, Verified,
};
use ebl_api::authz::require_control;
use ebl_bus::{
    CallerKind, Client, Context, Error, Handle, Page, Paging, Pattern, Resource, Result, Versioned,
};
use ebl_store::{Index, Kind, Query, Record, Stored, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::accounts::Accounts;
use crate::credential::Credential;
use crate::expiry::{Expiring, after, from_now};
use crate::usage::{NOTE_USE_EVERY, Used, note_use};
use crate::{audit, policy, subject, token};

const MAX_PERMISSIONS: usize = 100;
/// An expired key is still listed for this long, so that its owner can see why it stopped.
const LISTED_AFTER_EXPIRY: u32 = 30 * 24 * 3600;

#[derive(Serialize, Deserialize)]
pub(crate) struct Key {
    #[serde(flatten)]
    pub(crate) shown: ApiKey,
    owner_kind: CallerKind,
    client_uid: String,
    digest: String,
}

impl Record for Key {
    const KIND: Kind = Kind::new("key").silent();

    fn id(&self) -> String {
        self.shown.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.add("owner", [&self.shown.owner]);
        token::index(&self.digest, index);
        self.index_end(index);
    }

    fn resource(&self) -> Resource {
        match self.owner_kind {
            CallerKind::App => Resource::new(["apps", &self.shown.owner]),
            _ => audit::user_path(&self.shown.owner),
        }
    }
}

impl Expiring for Key {
    fn client_uid(&self) -> &str {
        &self.client_uid
    }

    fn ends_at(&self) -> Timestamp {
        after(self.shown.expires_at, LISTED_AFTER_EXPIRY)
    }
}

impl Used for Key {
    fn is_use_worth_noting(&self, now: Timestamp) -> bool {
        self.shown.last_used_at.is_none_or(|last| now.duration_since(last) >= NOTE_USE_EVERY)
    }

    fn set_last_use(&mut self, now: Timestamp) {
        self.shown.last_used_at = Some(now);
    }
}

impl Key {
    pub(crate) fn of(owner: &str, cx: &Context) -> Query<Self> {
        cx.records().by("owner").is(owner)
    }

    /// Its owner as a caller, if it works.
    pub(crate) async fn verify(self, cx: &Context) -> Result<Option<Verified>> {
        let Some((client, cx)) = subject::active_client(&self.client_uid, cx).await? else {
            return Ok(None);
        };
        let owner = &self.shown.owner;
        let has_owner = match self.owner_kind {
            CallerKind::App => subject::has_app(owner, &cx).await?,
            _ => subject::find_user(owner, &cx).await?.as_ref().is_some_and(subject::is_active),
        };
        if !has_owner || cx.is_past(self.shown.expires_at) {
            return Ok(None);
        }
        note_use(&self, &cx).await;
        let credential = Credential::Key { client_uid: self.client_uid, id: self.shown.id };
        let mut verified = Verified::new(owner, self.owner_kind, client, credential.handle());
        verified.limits = self.shown.permissions;
        Ok(Some(verified))
    }
}

async fn create(
    (owner_kind, owner): (CallerKind, &str),
    fields: KeyFields,
    cx: &Context,
) -> Result<Versioned<NewKey>> {
    check_permissions(fields.permissions.as_deref(), cx)?;
    let expires_at = expiry(fields.expires_at, cx).await?;
    let (token, digest) = token::mint(token::KEY, cx)?;
    let hint = &token.expose()[..token::KEY.len() + 4];
    let mut shown =
        ApiKey::new(new_id("key"), owner, fields.name, hint, Timestamp::now(), expires_at);
    shown.permissions = fields.permissions;
    let key = Key { shown, owner_kind, client_uid: cx.client().uid().into(), digest };
    let stored = cx.transact(async |tx| {
        tx.insert(&key).await?;
        tx.log(audit::event("authn/created/key", key.resource(), &key.shown.id, cx))
    });
    Ok(stored.await?.map(|()| NewKey::new(key.shown, token)))
}

fn check_permissions(wanted: Option<&[Pattern]>, cx: &Context) -> Result<()> {
    const EVERYTHING: &[Pattern] = &[Pattern::new("*/*/*")];
    let wanted = wanted.unwrap_or(EVERYTHING);
    if wanted.len() > MAX_PERMISSIONS {
        return Err(Error::invalid(format!("`permissions` takes {MAX_PERMISSIONS} at most")));
    }
    match wanted.iter().find(|permission| !cx.caller().limits_allow(permission)) {
        Some(permission) => Err(Error::forbidden(format!(
            "this token's permissions lack {permission}; list only `permissions` that it has"
        ))),
        None => Ok(()),
    }
}

async fn expiry(wanted: Option<Timestamp>, cx: &Context) -> Result<Timestamp> {
    let latest = match Credential::of_caller(cx) {
        Some(Credential::Key { client_uid, id }) => {
            let keys = cx.in_client(Client::new(&*client_uid, &*client_uid)).records::<Key>();
            keys.find(&id).await?.ok_or_else(token::refused)?.shown.expires_at
        }
        _ => Timestamp::MAX,
    };
    match wanted {
        None => Ok(from_now(policy::KEY_LIFETIME.read(cx).await?).min(latest)),
        Some(time) if time <= Timestamp::now() => {
            Err(Error::invalid("`expires_at` must be in the future"))
        }
        Some(time) if time > latest => Err(Error::forbidden(format!(
            "`expires_at` cannot be after {latest}, when the key that you use ends"
        ))),
        Some(time) => Ok(time),
    }
}

async fn list(owner: &str, paging: &Paging, cx: &Context) -> Result<Page<ApiKey>> {
    Ok(Key::of(owner, cx).page(paging).await?.map(|key| key.shown))
}

async fn delete(owner: (CallerKind, &str), id: &str, cx: &Context) -> Result<()> {
    let deleted = cx.transact(async |tx| match tx.find::<Key>(id).await? {
        Some(key) if (key.owner_kind, &*key.shown.owner) == owner => {
            tx.delete(&tx.edit::<Key>(id).await?).await?;
            tx.log(audit::event("authn/deleted/key", key.resource(), id, cx))
        }
        _ => Err(Error::not_found("there is no such key")),
    });
    deleted.await.map(drop)
}

async fn require_app(id: &str, cx: &Context) -> Result<()> {
    let exists = subject::has_app(id, cx).await?;
    if exists { Ok(()) } else { Err(Error::not_found("there is no such app")) }
}

fn oneself(cx: &Context) -> (CallerKind, &str) {
    (cx.caller().kind(), cx.caller().id())
}

impl Handle<CreateKey> for Accounts {
    async fn handle(&mut self, input: CreateKey, cx: &Context) -> Result<Versioned<NewKey>> {
        create(oneself(cx), input.fields, cx).await
    }
}

impl Handle<CreateUserKey> for Accounts {
    async fn handle(&mut self, input: CreateUserKey, cx: &Context) -> Result<Versioned<NewKey>> {
        subject::user(&input.id, cx).await?;
        require_control::<CreateUserKey>(&input.id, cx).await?;
        create((CallerKind::User, &input.id), input.fields, cx).await
    }
}

impl Handle<CreateAppKey> for Accounts {
    async fn handle(&mut self, input: CreateAppKey, cx: &Context) -> Result<Versioned<NewKey>> {
        require_app(&input.id, cx).await?;
        require_control::<CreateAppKey>(&input.id, cx).await?;
        create((CallerKind::App, &input.id), input.fields, cx).await
    }
}

impl Handle<ListKeys> for Accounts {
    async fn handle(&mut self, input: ListKeys, cx: &Context) -> Result<Page<ApiKey>> {
        list(cx.caller().id(), &input.paging, cx).await
    }
}

impl Handle<ListUserKeys> for Accounts {
    async fn handle(&mut self, input: ListUserKeys, cx: &Context) -> Result<Page<ApiKey>> {
        subject::user(&input.id, cx).await?;
        list(&input.id, &input.paging, cx).await
    }
}

impl Handle<ListAppKeys> for Accounts {
    async fn handle(&mut self, input: ListAppKeys, cx: &Context) -> Result<Page<ApiKey>> {
        require_app(&input.id, cx).await?;
        list(&input.id, &input.paging, cx).await
    }
}

impl Handle<DeleteKey> for Accounts {
    async fn handle(&mut self, input: DeleteKey, cx: &Context) -> Result<()> {
        delete(oneself(cx), &input.id, cx).await
    }
}

impl Handle<DeleteUserKey> for Accounts {
    async fn handle(&mut self, input: DeleteUserKey, cx: &Context) -> Result<()> {
        delete((CallerKind::User, &input.id), &input.key, cx).await
    }
}

impl Handle<DeleteAppKey> for Accounts {
    async fn handle(&mut self, input: DeleteAppKey, cx: &Context) -> Result<()> {
        delete((CallerKind::App, &input.id), &input.key, cx).await
    }
}
