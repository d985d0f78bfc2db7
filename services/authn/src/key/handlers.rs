//! Making, listing and revoking keys, one's own and those of other users and of apps.

use ebl_api::authn::{
    ApiKey, CreateAppKey, CreateKey, CreateUserKey, DeleteAppKey, DeleteKey, DeleteUserKey,
    KeyFields, ListAppKeys, ListKeys, ListUserKeys, NewKey, VerifyCredential,
};
use ebl_api::authz::take_control;
use ebl_api::config::lifetime::from_now;
use ebl_bus::{CallerKind, Context, Error, Handle, Page, Paging, Pattern, Result, Versioned};
use ebl_store::{Record, Stored, new_id};
use jiff::Timestamp;

use super::origin::{Origin, made_by, recipient};
use super::{Key, KeyRef, Standing};
use crate::accounts::Accounts;
use crate::password::PasswordRecord;
use crate::{audit, policy, subject, token};

const MAX_PERMISSIONS: usize = 100;

async fn create(
    (owner_kind, owner): (CallerKind, &str),
    fields: KeyFields,
    cx: &Context,
) -> Result<Versioned<NewKey>> {
    check_permissions(fields.permissions.as_deref(), cx)?;
    let callers_key = match KeyRef::of_caller(cx) {
        Some(key) => Some(key.find(cx).await?.ok_or_else(token::refused)?),
        None => None,
    };
    let latest = callers_key.as_ref().map_or(Timestamp::MAX, |key| key.shown.expires_at);
    let expires_at = expiry(fields.expires_at, latest, cx).await?;
    let generation = PasswordRecord::read(owner, cx.records()).await?.key_generation;
    let recipient = recipient(owner, cx).await?;
    // An app's key is for a program, which must not stop when the person who set it up leaves.
    let origin = match owner_kind {
        CallerKind::App => Origin::default(),
        _ => Origin::of_new_key(owner, &recipient, callers_key.as_ref(), cx).await?,
    };
    // A reset that came before those reads has ended the caller. One after them ends the key.
    if let Some(credential) = cx.caller().credential() {
        cx.as_service().call(VerifyCredential::new(credential)).await?;
    }
    let (token, digest) = token::mint(token::KEY, cx)?;
    let hint = &token.expose()[..token::KEY.len() + 4];
    let mut shown =
        ApiKey::new(new_id("key"), owner, fields.name, hint, Timestamp::now(), expires_at);
    (shown.permissions, shown.made_by) = (fields.permissions, made_by(owner, recipient.actor()));
    let client_uid = cx.client().uid().into();
    let key =
        Key { shown, owner_kind, client_uid, digest, generation, origin, unknown_parent: None };
    let stored = cx.transact(async |tx| {
        tx.insert(&key).await?;
        tx.log(audit::event("authn/created/key", key.resource(), &key.shown.id, cx))
    });
    Ok(stored.await?.map(|()| NewKey::new(key.shown, token)))
}

fn check_permissions(wanted: Option<&[Pattern]>, cx: &Context) -> Result<()> {
    let wanted = wanted.unwrap_or(const { &[Pattern::ALL] });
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

async fn expiry(wanted: Option<Timestamp>, latest: Timestamp, cx: &Context) -> Result<Timestamp> {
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
    let page = Key::of(owner, cx).page(paging).await?;
    let mut keys = Vec::new();
    for key in page.items {
        // One that has just ended is deleted in a moment.
        if key.standing(cx).await? != Standing::Ended {
            keys.push(key.shown);
        }
    }
    Ok(Page::new(keys, page.next_cursor))
}

async fn delete(owner: (CallerKind, &str), id: &str, cx: &Context) -> Result<()> {
    let deleted = cx.transact(async |tx| match tx.find::<Key>(id).await? {
        Some(key) if (key.owner_kind, &*key.shown.owner) == owner => {
            tx.edit::<Key>(id).await?.end(&tx).await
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
        take_control::<CreateUserKey>(&input.id, cx).await?;
        create((CallerKind::User, &input.id), input.fields, cx).await
    }
}

impl Handle<CreateAppKey> for Accounts {
    async fn handle(&mut self, input: CreateAppKey, cx: &Context) -> Result<Versioned<NewKey>> {
        require_app(&input.id, cx).await?;
        take_control::<CreateAppKey>(&input.id, cx).await?;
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
