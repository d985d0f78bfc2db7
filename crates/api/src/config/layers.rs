//! Reading and writing each layer.

use ebl_bus::{Page, Paging, Versioned, model, operation};
use serde_json::Value;

use super::{Setting, SettingKey};

/// Set the default of a key, for every client.
#[operation("config/set/default" -> Versioned<Setting>, operator, put = "/v1/config/{key}")]
#[schema(examples(json!({"key": "shop.currency", "value": "EUR"})))]
#[non_exhaustive]
pub struct SetDefault {
    /// The key.
    pub key: SettingKey,
    /// Any JSON value of up to 64 KiB.
    pub value: Value,
    /// Encrypt it, and show it only by `reveal`. Left out, this stays as it was.
    pub secret: Option<bool>,
    /// Let only operators override it. Left out, this stays as it was.
    pub locked: Option<bool>,
    /// Let users set their own. Left out, this stays as it was.
    pub open_to_users: Option<bool>,
    /// A JSON Schema for the key's values in every layer. Left out, it stays as it was; `true` lifts it.
    pub schema: Option<Value>,
}

/// Get the default of a key.
#[operation("config/get/default" -> Versioned<Setting>, operator, get = "/v1/config/{key}")]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct GetDefault {
    /// The key.
    pub key: SettingKey,
}

/// List the defaults, by key.
#[operation("config/list/default" -> Page<Setting>, operator, get = "/v1/config")]
#[non_exhaustive]
pub struct ListDefaults {
    /// Only keys that start with this, such as `shop.`.
    #[serde(default)]
    pub prefix: String,
    /// Which page.
    pub paging: Paging,
}

/// Delete the default of a key.
#[operation("config/delete/default" -> (), operator, delete = "/v1/config/{key}")]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct DeleteDefault {
    /// The key.
    pub key: SettingKey,
}

/// Get a secret default in clear.
#[operation("config/reveal/default" -> Setting, operator, post = "/v1/config/{key}/reveal")]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct RevealDefault {
    /// The key.
    pub key: SettingKey,
}

/// Set a key for this client.
#[operation(
    "config/set/setting" -> Versioned<Setting>,
    put = "~/config/{key}", resource = "config/{key}",
)]
#[schema(examples(json!({"key": "shop.currency", "value": "CHF"})))]
#[non_exhaustive]
pub struct SetSetting {
    /// The key.
    pub key: SettingKey,
    /// Any JSON value of up to 64 KiB.
    pub value: Value,
    /// Encrypt it, and show it only by `reveal`. Left out, this stays as it was.
    pub secret: Option<bool>,
    /// Let the client's users set their own. Left out, this stays as it was.
    pub open_to_users: Option<bool>,
    /// A JSON Schema for the key's values in this client. Left out, it stays as it was; `true` lifts it.
    pub schema: Option<Value>,
}

/// Get the value that a key has in this client, and the layer that it comes from.
#[operation(
    "config/get/setting" -> Versioned<Setting>,
    get = "~/config/{key}", resource = "config/{key}",
)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct GetSetting {
    /// The key.
    pub key: SettingKey,
    /// The id of a user whose own value is to count.
    pub user: Option<String>,
}

/// List the settings in effect in this client, by key.
#[operation("config/list/setting" -> Page<Setting>, get = "~/config", filtered)]
#[non_exhaustive]
pub struct ListSettings {
    /// Only keys that start with this, such as `shop.`.
    #[serde(default)]
    pub prefix: String,
    /// The id of a user whose own values are to count.
    pub user: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Delete this client's value of a key, so that the default holds again.
#[operation("config/delete/setting" -> (), delete = "~/config/{key}", resource = "config/{key}")]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct DeleteSetting {
    /// The key.
    pub key: SettingKey,
}

/// Get a secret of this client's own in clear.
#[operation(
    "config/reveal/setting" -> Setting,
    post = "~/config/{key}/reveal", resource = "config/{key}",
)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct RevealSetting {
    /// The key.
    pub key: SettingKey,
}

/// Set and delete up to 100 keys of this client, all or none.
///
/// A key that is deleted needs `config/delete/setting` as well.
#[operation(
    "config/write/setting" -> WrittenSettings,
    post = "~/config", filtered, granted_as = SetSetting::SPEC,
)]
#[schema(examples(json!({"set": [{"key": "shop.currency", "value": "CHF"}, {"key": "shop.vat", "value": 8.1}]})))]
#[non_exhaustive]
pub struct WriteSettings {
    /// The keys to set.
    #[serde(default)]
    pub set: Vec<SetSetting>,
    /// The keys to delete.
    #[serde(default)]
    pub delete: Vec<SettingKey>,
}

/// Set and delete up to 100 defaults, all or none.
///
/// A key that is deleted needs `config/delete/default` as well.
#[operation(
    "config/write/default" -> WrittenSettings,
    operator, post = "/v1/config", granted_as = SetDefault::SPEC,
)]
#[schema(examples(json!({"set": [{"key": "shop.currency", "value": "EUR"}, {"key": "shop.vat", "value": 19}]})))]
#[non_exhaustive]
pub struct WriteDefaults {
    /// The keys to set.
    #[serde(default)]
    pub set: Vec<SetDefault>,
    /// The keys to delete.
    #[serde(default)]
    pub delete: Vec<SettingKey>,
}

/// What a write of several keys has set.
#[model]
#[non_exhaustive]
pub struct WrittenSettings {
    /// Each key that was set, in the order given.
    pub settings: Vec<Setting>,
}

/// Set one's own value of a key that is open to users.
#[operation("config/set/preference" -> Versioned<Setting>, own, put = "/v1/me/config/{key}")]
#[schema(examples(json!({"key": "ui.theme", "value": "dark"})))]
#[non_exhaustive]
pub struct SetPreference {
    /// The key.
    pub key: SettingKey,
    /// Any JSON value of up to 64 KiB.
    pub value: Value,
    /// Encrypt it, and show it only by `reveal`. Left out, this stays as it was.
    pub secret: Option<bool>,
}

/// Get the value that a key which is open to users has for oneself.
#[operation("config/get/preference" -> Versioned<Setting>, own, get = "/v1/me/config/{key}")]
#[schema(examples(json!({"key": "ui.theme"})))]
#[non_exhaustive]
pub struct GetPreference {
    /// The key.
    pub key: SettingKey,
}

/// List the keys that are open to users, with the values that they have for oneself.
#[operation("config/list/preference" -> Page<Setting>, own, get = "/v1/me/config")]
#[non_exhaustive]
pub struct ListPreferences {
    /// Only keys that start with this, such as `ui.`.
    #[serde(default)]
    pub prefix: String,
    /// Which page.
    pub paging: Paging,
}

/// Delete one's own value of a key.
#[operation("config/delete/preference" -> (), own, delete = "/v1/me/config/{key}")]
#[schema(examples(json!({"key": "ui.theme"})))]
#[non_exhaustive]
pub struct DeletePreference {
    /// The key.
    pub key: SettingKey,
}

/// Get a secret of one's own in clear.
#[operation(
    "config/reveal/preference" -> Setting,
    own, in_person, post = "/v1/me/config/{key}/reveal",
)]
#[schema(examples(json!({"key": "ui.theme"})))]
#[non_exhaustive]
pub struct RevealPreference {
    /// The key.
    pub key: SettingKey,
}
