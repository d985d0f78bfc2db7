//! The rules for changing a value, which are the same in each layer and by every operation.

use std::collections::HashSet;
use std::marker::PhantomData;

use ebl_api::config::{SetDefault, SetSetting, Setting, SettingKey, Source, WrittenSettings};
use ebl_api::json_schema::in_turn;
use ebl_bus::{Context, Error, Operation, Pattern, Precondition, Result, Versioned};
use ebl_store::{Stored, Tx};
use serde_json::Value;

use crate::effective::{self, Layers, Viewpoint};
use crate::entry::{self, Content, Entry, Layer};
use crate::{guard, history, quota, schema, secrecy};

const MAX_VALUE_BYTES: usize = 64 << 10;
const MAX_KEYS_AT_ONCE: usize = 100;
/// Keys under this belong to EBL's own policies.
const RESERVED: &str = "ebl.";

/// What somebody wants a key to be.
#[derive(Clone)]
pub(crate) struct Wish {
    pub(crate) key: SettingKey,
    pub(crate) value: Value,
    /// `None` keeps what there was, here and below, so that a new value bares no secret and lifts no rule.
    pub(crate) secret: Option<bool>,
    pub(crate) schema: Option<Value>,
    pub(crate) locked: Option<bool>,
    pub(crate) open_to_users: Option<bool>,
}

impl From<SetDefault> for Wish {
    fn from(
        SetDefault { key, value, secret, schema, locked, open_to_users, .. }: SetDefault,
    ) -> Self {
        Self { key, value, secret, schema, locked, open_to_users }
    }
}

impl From<SetSetting> for Wish {
    fn from(SetSetting { key, value, secret, schema, open_to_users, .. }: SetSetting) -> Self {
        Self { key, value, secret, schema, locked: None, open_to_users }
    }
}

/// In the users' layer, a caller writes their own values alone.
fn viewpoint<L: Layer>(cx: &Context) -> Viewpoint<'_> {
    match L::SOURCE {
        Source::Default => Viewpoint::Server,
        Source::User => Viewpoint::User(cx.caller().id()),
        _ => Viewpoint::Client,
    }
}

pub(crate) async fn set<L: Layer>(wish: Wish, cx: &Context) -> Result<Versioned<Setting>> {
    let written =
        cx.transact(async |tx| put::<L>(wish.clone(), cx.precondition(), &tx).await).await?;
    let (revision, mut reply) = (written.value.revision, written.map(|setting| setting.value));
    // Where nothing was written, the layers' revision is the one that a read would give.
    if revision != ebl_store::Deferred::PENDING {
        reply.revision = revision;
    }
    Ok(reply)
}

pub(crate) async fn delete<L: Layer>(key: &SettingKey, cx: &Context) -> Result<()> {
    let removed = cx.transact(async |tx| {
        // The history gains a version.
        tx.exempt_from_quota();
        remove::<L>(key, cx.precondition(), &tx).await
    });
    if *removed.await? { Ok(()) } else { Err(effective::not_set()) }
}

/// Leaves the layer without a value, and returns the setting that holds then.
pub(crate) async fn unset<L: Layer, Delete: Operation>(
    key: &SettingKey,
    cx: &Context,
) -> Result<Versioned<Setting>> {
    require::<Delete>(vec![key], cx).await?;
    let inherited = cx.transact(async |tx| {
        tx.exempt_from_quota();
        remove::<L>(key, cx.precondition(), &tx).await?;
        let layers = Layers::read(key, viewpoint::<L>(cx), cx, Some(&tx)).await?;
        let nothing = || Setting::new(key.clone(), Value::Null, Source::Default);
        Ok(Versioned::new(layers.setting()?.unwrap_or_else(nothing), layers.revision()))
    });
    Ok(inherited.await?.value)
}

/// Changes several keys in one commit. The caller needs, for each, what it would need singly.
pub(crate) async fn several<L: Layer, Set: Operation, Delete: Operation>(
    wishes: Vec<Wish>,
    deletions: Vec<SettingKey>,
    cx: &Context,
) -> Result<WrittenSettings> {
    if wishes.len() + deletions.len() > MAX_KEYS_AT_ONCE {
        return Err(Error::invalid(format!(
            "`set` and `delete` may have {MAX_KEYS_AT_ONCE} keys together"
        )));
    }
    let mut seen = HashSet::new();
    if let Some(key) =
        wishes.iter().map(|wish| &wish.key).chain(&deletions).find(|key| !seen.insert(*key))
    {
        return Err(Error::invalid(format!("`{key}` is named twice")));
    }
    require::<Set>(wishes.iter().map(|wish| &wish.key).collect(), cx).await?;
    require::<Delete>(deletions.iter().collect(), cx).await?;
    let written = cx.transact(async |tx| {
        if wishes.is_empty() {
            tx.exempt_from_quota();
        }
        let mut settings = Vec::new();
        for wish in &wishes {
            settings.push(put::<L>(wish.clone(), &Precondition::None, &tx).await?.value);
        }
        for key in &deletions {
            remove::<L>(key, &Precondition::None, &tx).await?;
        }
        Ok(settings)
    });
    Ok(WrittenSettings::new(written.await?.value))
}

/// Fails unless the caller may do `O` on each of these keys.
async fn require<O: Operation>(keys: Vec<&SettingKey>, cx: &Context) -> Result<()> {
    let permission = O::SPEC.address().into();
    let allowed = cx.allowed_for(&permission).await?;
    match keys.iter().find(|key| !allowed.covers(&entry::resource(key))) {
        Some(key) => Err(Error::forbidden(format!("`{key}` needs a grant of {permission}"))),
        None => Ok(()),
    }
}

async fn put<L: Layer>(
    wish: Wish,
    precondition: &Precondition,
    tx: &Tx,
) -> Result<Versioned<Setting>> {
    let (cx, from) = (tx.context(), viewpoint::<L>(tx.context()));
    let Wish { key, value, secret, schema, locked, open_to_users } = wish;
    let layers = Layers::read(&key, from, cx, Some(tx)).await?;
    if L::SOURCE == Source::User && !layers.is_open_to_users() {
        return Err(Error::forbidden(format!("`{key}` is not open to users")).with_code("not_open"));
    }
    if key.starts_with(RESERVED) && layers.declared.is_none() {
        return Err(Error::invalid(format!(
            "`{key}` is none of EBL's settings; list the prefix `{RESERVED}` to see them"
        )));
    }
    if (locked, open_to_users) == (Some(true), Some(true)) {
        return Err(Error::invalid("`locked` and `open_to_users` exclude each other"));
    }
    let old = admit::<L>(&key, &layers, precondition, tx).await?;
    layers.require_here(Error::invalid)?;
    let was_locked = L::SOURCE == Source::Default && layers.is_locked();
    let locked = locked.unwrap_or(was_locked && open_to_users != Some(true));
    let was_open = old.as_ref().is_some_and(|old| old.open_to_users);
    let open_to_users = open_to_users.unwrap_or(was_open && !locked);
    let schema = schema.or_else(|| old.as_ref()?.schema.clone()).filter(|schema| *schema != true);
    // A value in place of an inherited secret is most likely one too.
    let was_secret = match &old {
        Some(old) => old.is_secret(),
        None => layers.setting()?.is_some_and(|setting| setting.secret),
    };
    let is_secret = secret.unwrap_or(was_secret) || layers.declared.is_some_and(|it| it.is_secret);
    // Somebody has read the setting and sent it back, which would destroy the secret.
    if (was_secret || is_secret) && value == entry::MASK {
        return Err(Error::invalid(
            "`value` is the mask that stands for a secret; send the secret itself",
        ));
    }
    check_value::<L>(&key, &value, schema.as_ref(), &layers, cx).await?;

    let mut entry = Entry::<L> {
        key: key.clone(),
        user: from.user().map(Into::into),
        content: Content::Plain(value),
        schema,
        open_to_users,
        locked: locked || (L::SOURCE == Source::Client && layers.is_locked()),
        version: None,
        layer: PhantomData,
    };
    if is_secret {
        entry.seal(cx)?;
    }
    let number = history::next_number(&key, old.as_ref(), Some(&entry), tx).await?;
    entry.version = number.or_else(|| old.as_ref()?.version);
    secrecy::put(old.as_ref(), &entry, tx).await?;
    history::record(&key, number, Some(entry), tx).await?;
    guard::consult::<L>(&key, &layers, tx).await?;
    quota::pass_on(&key, tx).await?;
    Layers::read(&key, from, cx, Some(tx)).await?.versioned()
}

/// Returns whether the layer had a value.
async fn remove<L: Layer>(key: &SettingKey, precondition: &Precondition, tx: &Tx) -> Result<bool> {
    let layers = Layers::read(key, viewpoint::<L>(tx.context()), tx.context(), Some(tx)).await?;
    let Some(old) = admit::<L>(key, &layers, precondition, tx).await? else { return Ok(false) };
    tx.delete(&old).await?;
    let number = history::next_number(key, Some(&old), None, tx).await?;
    history::record::<L>(key, number, None, tx).await?;
    guard::consult::<L>(key, &layers, tx).await?;
    quota::pass_on(key, tx).await?;
    Ok(true)
}

/// Checks that the caller may change the key now, and returns what the layer has for it.
async fn admit<L: Layer>(
    key: &SettingKey,
    layers: &Layers,
    precondition: &Precondition,
    tx: &Tx,
) -> Result<Option<Entry<L>>> {
    let cx = tx.context();
    if L::SOURCE != Source::User && layers.declared.is_some_and(|it| it.needs_all_rights) {
        cx.require(&Pattern::ALL).await?;
    }
    if L::SOURCE == Source::Client && layers.is_locked() {
        let in_system = cx.in_client(ebl_bus::Client::system());
        let needed =
            if layers.is_for_operators { Pattern::ALL } else { SetSetting::SPEC.address().into() };
        if !in_system.allowed_for(&needed).await?.is_all() {
            let detail =
                format!("the default of `{key}` is locked; only an operator can override it");
            return Err(Error::forbidden(detail).with_code("locked"));
        }
    }
    let old = tx.find::<Entry<L>>(&entry::id(viewpoint::<L>(cx).user(), key)).await?;
    // An ETag is that of the value in effect, which may be inherited.
    let is_there = old.is_some()
        || (matches!(precondition, Precondition::OneOf(_)) && layers.setting()?.is_some());
    precondition.check(is_there.then(|| layers.revision()))?;
    Ok(old)
}

/// The value must satisfy the schema of its own layer, and of each one above.
async fn check_value<L: Layer>(
    key: &str,
    value: &Value,
    own: Option<&Value>,
    layers: &Layers,
    cx: &Context,
) -> Result<()> {
    for (field, json) in [("value", Some(value)), ("schema", own)] {
        if json
            .is_some_and(|json| serde_json::to_vec(json).is_ok_and(|it| it.len() > MAX_VALUE_BYTES))
        {
            return Err(Error::too_large(format!(
                "`{field}` may have {MAX_VALUE_BYTES} bytes at most"
            )));
        }
    }
    let declared = layers.declared.map(|declared| effective::parse(declared.schema)).transpose()?;
    let default = layers.default.as_ref().filter(|_| L::SOURCE != Source::Default);
    let client = layers.client.as_ref().filter(|_| L::SOURCE == Source::User);
    let above = [
        default.and_then(|entry| entry.schema.as_ref()),
        client.and_then(|entry| entry.schema.as_ref()),
    ];
    let schemas =
        Vec::from_iter([declared.as_ref(), own].into_iter().chain(above).flatten().cloned());
    if schemas.is_empty() {
        return Ok(());
    }
    let holds_schema = layers.declared.is_some_and(|declared| declared.holds_schema);
    let check = layers.declared.and_then(|declared| declared.check);
    let (key, value) = (key.to_owned(), value.clone());
    in_turn(cx, move || {
        schemas.iter().try_for_each(|schema| schema::check(&key, &value, schema))?;
        let refused = |why| schema::explained(format!("`{key}` cannot have this value"), &why);
        check.map_or(Ok(()), |check| check(&value)).map_err(refused)?;
        if holds_schema { schema::compile("value", &value).map(drop) } else { Ok(()) }
    })
    .await
}
