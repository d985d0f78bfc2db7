//! Settings over time: history, rollback and watching.

use derive_new::new;
use ebl_bus::{ItemStream, Operation, Page, Paging, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{SetDefault, SetSetting, Setting, SettingKey};

/// One state that a key has had in a layer.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SettingVersion {
    /// Its number, from 1.
    pub version: u64,
    /// The setting; null where it was deleted.
    #[new(default)]
    pub setting: Option<Setting>,
    /// Who made it so.
    pub actor: ebl_bus::Actor,
    /// When.
    pub time: Timestamp,
}

/// List the last 100 versions of this client's value of a key, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct ListSettingHistory {
    /// The key.
    pub key: SettingKey,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListSettingHistory {
    type Reply = Page<SettingVersion>;
    const SPEC: Spec =
        Spec::new("config/list/version").get("~/config/{key}/history").resource("config/{key}");
}

/// Put an earlier version of this client's value back, as a new version.
///
/// Going back to no value needs `config/delete/setting` as well. The reply is then the inherited
/// setting, whose value is null if there is none.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency", "version": 1})))]
#[non_exhaustive]
pub struct RestoreSetting {
    /// The key.
    pub key: SettingKey,
    /// The version's number, or 0 for the time before the first.
    pub version: u64,
}

impl Operation for RestoreSetting {
    type Reply = Versioned<Setting>;
    const SPEC: Spec = Spec::new("config/restore/setting")
        .granted_as(SetSetting::SPEC)
        .post("~/config/{key}/rollback")
        .resource("config/{key}");
}

/// List the last 100 versions of a default, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct ListDefaultHistory {
    /// The key.
    pub key: SettingKey,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListDefaultHistory {
    type Reply = Page<SettingVersion>;
    const SPEC: Spec =
        Spec::new("config/list/default-version").operator().get("/v1/config/{key}/history");
}

/// Put an earlier version of a default back, as a new version.
///
/// Going back to no value needs `config/delete/default` as well. The reply's value is then null,
/// unless a service declares the key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency", "version": 1})))]
#[non_exhaustive]
pub struct RestoreDefault {
    /// The key.
    pub key: SettingKey,
    /// The version's number, or 0 for the time before the first.
    pub version: u64,
}

impl Operation for RestoreDefault {
    type Reply = Versioned<Setting>;
    const SPEC: Spec = Spec::new("config/restore/default")
        .granted_as(SetDefault::SPEC)
        .operator()
        .post("/v1/config/{key}/rollback");
}

/// Watch the settings in effect in this client, as server-sent events.
///
/// A changed default is reported to the clients that inherit it. Each item has the key's value at
/// the time that it is sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct WatchSettings {
    /// Only keys that start with this, such as `shop.`.
    #[serde(default)]
    #[new(default)]
    pub prefix: String,
    /// Resume after the item with this id. The header `Last-Event-ID` does the same.
    #[new(default)]
    pub last_event_id: Option<String>,
}

impl Operation for WatchSettings {
    type Reply = ItemStream<SettingChange>;
    const SPEC: Spec = Spec::new("config/watch/setting").get("~/config-changes").filtered();
}

/// A key whose value has changed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SettingChange {
    /// Where to resume after it.
    #[new(into)]
    pub id: String,
    /// The key.
    pub key: SettingKey,
    /// The setting now in effect; null if there is none.
    #[new(default)]
    pub setting: Option<Setting>,
}
