//! One layer's value of one key, as it is stored.

use std::marker::PhantomData;

use ebl_api::config::{Setting, SettingKey, Source};
use ebl_bus::{Context, Error, Event, Resource, Result};
use ebl_store::{Kind, Record, Stored};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const MASK: &str = "********";

/// One of the three layers.
pub(crate) trait Layer: Clone + Send + Sync + 'static {
    const SOURCE: Source;
    const KIND: Kind;
    /// Where its earlier versions are kept, if they are.
    const HISTORY: Option<Kind>;
}

#[derive(Clone)]
pub(crate) enum OfServer {}

#[derive(Clone)]
pub(crate) enum OfClient {}

#[derive(Clone)]
pub(crate) enum OfUser {}

impl Layer for OfServer {
    const SOURCE: Source = Source::Default;
    const KIND: Kind = Kind::new("default").server_wide();
    const HISTORY: Option<Kind> = Some(Kind::new("default-version").server_wide().silent());
}

impl Layer for OfClient {
    const SOURCE: Source = Source::Client;
    const KIND: Kind = Kind::new("setting");
    const HISTORY: Option<Kind> = Some(Kind::new("version").silent());
}

impl Layer for OfUser {
    const SOURCE: Source = Source::User;
    const KIND: Kind = Kind::new("preference");
    const HISTORY: Option<Kind> = None;
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Content {
    Plain(Value),
    Sealed(String),
    /// In the history alone: it was in clear, and the key has been made secret since.
    Erased,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Entry<L> {
    pub(crate) key: SettingKey,
    /// Whose it is, in the users' layer.
    pub(crate) user: Option<String>,
    pub(crate) content: Content,
    pub(crate) schema: Option<Value>,
    pub(crate) open_to_users: bool,
    /// A default: it is locked. A client's value: an operator set it in spite of the lock.
    pub(crate) locked: bool,
    /// The number of its version in the history, which spares the next write a search for that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<u64>,
    #[serde(skip)]
    pub(crate) layer: PhantomData<L>,
}

/// What an entry is stored under.
pub(crate) fn id(user: Option<&str>, key: &str) -> String {
    user.map_or_else(|| key.into(), |user| format!("{user}/{key}"))
}

/// The path that grants on a key are narrowed to.
pub(crate) fn resource(key: &str) -> Resource {
    Resource::new(["config", key])
}

impl<L: Layer> Record for Entry<L> {
    const KIND: Kind = L::KIND;

    fn id(&self) -> String {
        id(self.user.as_deref(), &self.key)
    }

    fn resource(&self) -> Resource {
        let own = resource(&self.key);
        self.user
            .as_ref()
            .map_or_else(|| own.clone(), |user| Resource::new(["users", user]).join(&own))
    }

    fn audited(&self) -> Value {
        let Setting { value, secret, locked, open_to_users, schema, .. } = self.masked();
        let flags = [("secret", secret), ("locked", locked), ("open_to_users", open_to_users)];
        let flags =
            flags.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| (name, true.into()));
        [("value", value)].into_iter().chain(flags).chain(schema.map(|it| ("schema", it))).collect()
    }

    fn person(&self) -> Option<String> {
        self.user.clone()
    }
}

impl<L: Layer> Entry<L> {
    pub(crate) fn is_secret(&self) -> bool {
        !matches!(self.content, Content::Plain(_))
    }

    /// Whether it says the same as `other`, which has its key.
    pub(crate) fn is_as(&self, other: &Self) -> bool {
        (&self.content, &self.schema, self.open_to_users, self.locked)
            == (&other.content, &other.schema, other.open_to_users, other.locked)
    }

    pub(crate) fn masked(&self) -> Setting {
        let value = match &self.content {
            Content::Plain(value) => value.clone(),
            Content::Sealed(_) | Content::Erased => MASK.into(),
        };
        let mut setting = Setting::new(self.key.clone(), value, L::SOURCE);
        (setting.secret, setting.schema) = (self.is_secret(), self.schema.clone());
        (setting.locked, setting.open_to_users) = (self.locked, self.open_to_users);
        setting
    }

    /// The value in clear.
    pub(crate) fn value(&self, cx: &Context) -> Result<Value> {
        match &self.content {
            Content::Plain(value) => Ok(value.clone()),
            Content::Sealed(sealed) => {
                let json = cx.storage()?.vault().open(&self.purpose(cx), sealed)?;
                serde_json::from_slice(&json).map_err(Error::internal)
            }
            Content::Erased => Err(Error::invalid(
                "the value of this `version` was erased when the key was made secret",
            )),
        }
    }

    pub(crate) fn seal(&mut self, cx: &Context) -> Result<()> {
        let json = self.value(cx)?;
        self.content = Content::Sealed(
            cx.storage()?.vault().seal(&self.purpose(cx), json.to_string().as_bytes())?,
        );
        Ok(())
    }

    /// Puts a secret under the current data key.
    pub(crate) fn reseal(&mut self, cx: &Context) -> Result<()> {
        let purpose = self.purpose(cx);
        match &mut self.content {
            Content::Sealed(sealed) => cx.storage()?.vault().reseal(&purpose, sealed),
            Content::Plain(_) | Content::Erased => Ok(()),
        }
    }

    /// The entry with its value in clear, from the one layer that holds it. The audit trail
    /// shows who has seen a secret.
    pub(crate) async fn reveal(id: &str, cx: &Context) -> Result<Setting> {
        let entry = cx.records::<Self>().get(id).await?;
        if entry.is_secret() {
            let address = format!("config/revealed/{}", L::KIND.noun()).parse()?;
            let mut event = Event::new(address, cx).about(entry.resource());
            event.record_id = Some(id.into());
            cx.transact(async |tx| tx.log(event.clone())).await?;
        }
        let mut setting = entry.masked();
        setting.value = entry.value(cx)?;
        Ok(setting)
    }

    fn purpose(&self, cx: &Context) -> String {
        let client = if L::KIND.is_server_wide() { "" } else { cx.client().uid() };
        format!("config/{}/{client}/{}", L::KIND.noun(), self.id())
    }
}
