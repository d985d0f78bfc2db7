//! Which layer answers for a key.

use std::collections::BTreeSet;

use ebl_api::config::{Declaration, Setting, SettingKey, Source};
use ebl_bus::{Context, Error, Page, Paging, Result, Revision, Versioned, json};
use ebl_store::{Record, Records, Stored, Tx};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::Value;

use crate::entry::{self, Entry, Layer, OfClient, OfServer, OfUser};

/// Whose view of the settings is wanted.
#[derive(Clone, Copy)]
pub(crate) enum Viewpoint<'a> {
    Server,
    Client,
    User(&'a str),
}

impl<'a> Viewpoint<'a> {
    pub(crate) fn of(user: Option<&'a str>) -> Self {
        user.map_or(Self::Client, Self::User)
    }

    pub(crate) fn user(self) -> Option<&'a str> {
        if let Self::User(user) = self { Some(user) } else { None }
    }
}

/// What each layer, down to a viewpoint, holds for one key.
pub(crate) struct Layers {
    key: SettingKey,
    pub(crate) declared: Option<Declaration>,
    /// Whether it is locked by its declaration, for this client.
    pub(crate) is_for_operators: bool,
    /// Whether it holds for the whole server, and the viewpoint is neither that nor `system`.
    is_elsewhere: bool,
    pub(crate) default: Option<Versioned<Entry<OfServer>>>,
    pub(crate) client: Option<Versioned<Entry<OfClient>>>,
    pub(crate) user: Option<Versioned<Entry<OfUser>>>,
}

fn declarations(cx: &Context) -> impl Iterator<Item = Declaration> {
    cx.bus().annexes::<Declaration>().map(|(_, declared)| *declared)
}

impl Layers {
    /// Reads within `tx` if there is one.
    pub(crate) async fn read(
        key: &SettingKey,
        from: Viewpoint<'_>,
        cx: &Context,
        tx: Option<&Tx>,
    ) -> Result<Self> {
        fn records<T: Record>(cx: &Context, tx: Option<&Tx>) -> Records<T> {
            tx.map_or_else(|| cx.records(), Tx::records)
        }
        let declared = declarations(cx).find(|declared| declared.key == &**key);
        let default = records(cx, tx).find(key).await?;
        let is_for_operators =
            declared.is_some_and(|declared| declared.for_operators) && !cx.client().is_system();
        let is_elsewhere = declared.is_some_and(|declared| declared.is_server_wide)
            && !matches!(from, Viewpoint::Server)
            && !cx.client().is_system();
        let mut layers = Self {
            key: key.clone(),
            declared,
            is_for_operators,
            is_elsewhere,
            default,
            client: None,
            user: None,
        };
        if !matches!(from, Viewpoint::Server) {
            layers.client = records(cx, tx).find(key).await?;
        }
        if let Some(user) = from.user() {
            layers.user = records(cx, tx).find(&entry::id(Some(user), key)).await?;
        }
        Ok(layers)
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.is_for_operators || self.default.as_ref().is_some_and(|default| default.locked)
    }

    pub(crate) fn is_open_to_users(&self) -> bool {
        let by_default = self.default.as_ref().is_some_and(|default| default.open_to_users);
        !self.is_locked()
            && (by_default || self.client.as_ref().is_some_and(|own| own.open_to_users))
    }

    /// The client's value, unless a lock has come over it.
    pub(crate) fn client_in_effect(&self) -> Option<&Versioned<Entry<OfClient>>> {
        self.client.as_ref().filter(|own| own.locked || !self.is_locked())
    }

    fn user_in_effect(&self) -> Option<&Versioned<Entry<OfUser>>> {
        self.user.as_ref().filter(|_| self.is_open_to_users())
    }

    /// That of the layer that answers. The newest of all would outlast the deletion of an older one.
    pub(crate) fn revision(&self) -> Revision {
        (self.user_in_effect().map(|entry| entry.revision))
            .or(self.client_in_effect().map(|entry| entry.revision))
            .or(self.default.as_ref().map(|entry| entry.revision))
            .unwrap_or_default()
    }

    /// The setting in effect, with a secret masked.
    pub(crate) fn setting(&self) -> Result<Option<Setting>> {
        if self.is_elsewhere {
            return Ok(None);
        }
        let set = (self.user_in_effect().map(|entry| entry.masked()))
            .or_else(|| self.client_in_effect().map(|entry| entry.masked()))
            .or_else(|| self.default.as_deref().map(Entry::masked));
        let mut setting = match (set, self.declared) {
            (Some(setting), _) => setting,
            (None, Some(declared)) => {
                let mut setting =
                    Setting::new(self.key.clone(), parse(declared.default)?, Source::Default);
                setting.schema = Some(parse(declared.schema)?);
                setting
            }
            (None, None) => return Ok(None),
        };
        if setting.schema.is_none() {
            let of_client = self.client_in_effect().and_then(|entry| entry.schema.clone());
            let declared = self.declared.map(|declared| parse(declared.schema)).transpose()?;
            setting.inherited_schema =
                of_client.or_else(|| self.default.as_ref()?.schema.clone()).or(declared);
        }
        (setting.locked, setting.open_to_users) = (self.is_locked(), self.is_open_to_users());
        setting.server_wide = self.declared.is_some_and(|declared| declared.is_server_wide);
        setting.description = self.declared.map(|declared| declared.about.into());
        Ok(Some(setting))
    }

    /// The setting in effect, or `not_found`.
    pub(crate) fn versioned(&self) -> Result<Versioned<Setting>> {
        self.require_here(Error::not_found)?;
        Ok(Versioned::new(self.setting()?.ok_or_else(not_set)?, self.revision()))
    }

    /// Fails with `refusal` if a value would have no effect here.
    pub(crate) fn require_here(&self, refusal: fn(String) -> Error) -> Result<()> {
        let detail =
            || format!("`{}` holds for the whole server; it is in the client `system`", self.key);
        if self.is_elsewhere { Err(refusal(detail())) } else { Ok(()) }
    }

    /// What is set for the client, in clear.
    pub(crate) fn value(&self, cx: &Context) -> Result<Option<Value>> {
        match self.client_in_effect() {
            Some(own) => own.value(cx).map(Some),
            None => self.default.as_ref().map(|default| default.value(cx)).transpose(),
        }
    }
}

pub(crate) fn not_set() -> Error {
    Error::not_found("there is no such setting")
}

pub(crate) fn parse(declared: &str) -> Result<Value> {
    serde_json::from_str(declared).map_err(Error::internal)
}

/// A page of the settings in effect under `prefix` that `keep` accepts. The cursor is the last key.
pub(crate) async fn list(
    prefix: &str,
    from: Viewpoint<'_>,
    paging: &Paging,
    keep: impl Fn(&Setting) -> bool,
    cx: &Context,
) -> Result<Page<Setting>> {
    let size = paging.size()?;
    let mut after = paging.cursor.clone().unwrap_or_default();
    if !after.is_empty() && (!after.starts_with(prefix) || after.parse::<SettingKey>().is_err()) {
        return Err(Paging::bad_cursor());
    }
    let (mut settings, mut weight) = (Vec::<Setting>::new(), 0);
    loop {
        let declared = declarations(cx).map(|declared| declared.key);
        let declared = declared.filter(|key| key.starts_with(prefix) && **key > *after);
        let mut keys = declared.map(str::parse).collect::<Result<BTreeSet<SettingKey>>>()?;
        keys.extend(keys_of::<OfServer>(prefix, &after, size + 1, cx).await?);
        if !matches!(from, Viewpoint::Server) {
            keys.extend(keys_of::<OfClient>(prefix, &after, size + 1, cx).await?);
        }
        if keys.is_empty() {
            return Ok(Page::new(settings, None));
        }
        for key in keys.into_iter().take(size + 1) {
            after = key.to_string();
            let layers = Layers::read(&key, from, cx, None).await?;
            let Some(setting) = layers.setting()?.filter(&keep) else { continue };
            if settings.len() == size || weight > Paging::MAX_WEIGHT {
                let next_cursor = settings.last().map(|setting| setting.key.to_string());
                return Ok(Page::new(settings, next_cursor));
            }
            let schemas = setting.schema.iter().chain(&setting.inherited_schema);
            weight += schemas.chain([&setting.value]).map(json::weight_of).sum::<usize>();
            settings.push(setting);
        }
    }
}

async fn keys_of<L: Layer>(
    prefix: &str,
    after: &str,
    count: usize,
    cx: &Context,
) -> Result<Vec<SettingKey>> {
    let entries = cx.records::<Entry<L>>().all().starting_with(prefix).beyond(after).stream();
    entries.take(count).map_ok(|entry| entry.value.key).try_collect().await
}
