//! Settings over time: history, rollback and watching.

use ebl_bus::{ItemStream, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;

use super::{SetDefault, SetSetting, Setting, SettingKey};

/// One state that a key has had in a layer.
#[model]
#[non_exhaustive]
pub struct SettingVersion {
    /// Its number, from 1.
    pub version: u64,
    /// The setting; null where it was deleted.
    pub setting: Option<Setting>,
    /// Who made it so.
    pub actor: ebl_bus::Actor,
    /// When.
    pub time: Timestamp,
}

/// List the last 100 versions of this client's value of a key, newest first.
#[operation(
    "config/list/version" -> Page<SettingVersion>,
    get = "~/config/{key}/history", resource = "config/{key}",
)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct ListSettingHistory {
    /// The key.
    pub key: SettingKey,
    /// Which page.
    pub paging: Paging,
}

/// Put an earlier version of this client's value back, as a new version.
///
/// Going back to no value needs `config/delete/setting` as well. The reply is then the inherited
/// setting, whose value is null if there is none.
#[operation(
    "config/restore/setting" -> Versioned<Setting>,
    post = "~/config/{key}/rollback", resource = "config/{key}", granted_as = SetSetting::SPEC,
)]
#[schema(examples(json!({"key": "shop.currency", "version": 1})))]
#[non_exhaustive]
pub struct RestoreSetting {
    /// The key.
    pub key: SettingKey,
    /// The version's number, or 0 for the time before the first.
    pub version: u64,
}

/// List the last 100 versions of a default, newest first.
#[operation(
    "config/list/default-version" -> Page<SettingVersion>,
    operator, get = "/v1/config/{key}/history",
)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct ListDefaultHistory {
    /// The key.
    pub key: SettingKey,
    /// Which page.
    pub paging: Paging,
}

/// Put an earlier version of a default back, as a new version.
///
/// Going back to no value needs `config/delete/default` as well. The reply's value is then null,
/// unless a service declares the key.
#[operation(
    "config/restore/default" -> Versioned<Setting>,
    operator, post = "/v1/config/{key}/rollback", granted_as = SetDefault::SPEC,
)]
#[schema(examples(json!({"key": "shop.currency", "version": 1})))]
#[non_exhaustive]
pub struct RestoreDefault {
    /// The key.
    pub key: SettingKey,
    /// The version's number, or 0 for the time before the first.
    pub version: u64,
}

/// Watch the settings in effect in this client, as server-sent events.
///
/// A changed default is reported to the clients that inherit it. Each item has the key's value at
/// the time that it is sent.
#[operation(
    "config/watch/setting" -> ItemStream<SettingChange>,
    get = "~/config-changes", filtered,
)]
#[non_exhaustive]
pub struct WatchSettings {
    /// Only keys that start with this, such as `shop.`.
    #[serde(default)]
    pub prefix: String,
    /// Resume after the item with this id. The header `Last-Event-ID` does the same.
    pub last_event_id: Option<String>,
}

/// A key whose value has changed.
#[model]
#[non_exhaustive]
pub struct SettingChange {
    /// Where to resume after it.
    pub id: String,
    /// The key.
    pub key: SettingKey,
    /// The setting now in effect; null if there is none.
    pub setting: Option<Setting>,
}
