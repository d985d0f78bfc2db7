//! Reading and writing each layer.

use derive_new::new;
use ebl_bus::{Operation, Page, Paging, Spec, Versioned};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Setting, SettingKey};

/// Set the default of a key, for every client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency", "value": "EUR"})))]
#[non_exhaustive]
pub struct SetDefault {
    /// The key.
    pub key: SettingKey,
    /// Any JSON value of up to 64 KiB.
    pub value: Value,
    /// Encrypt it, and show it only by `reveal`. Left out, this stays as it was.
    #[new(default)]
    pub secret: Option<bool>,
    /// Let only operators override it. Left out, this stays as it was.
    #[new(default)]
    pub locked: Option<bool>,
    /// Let users set their own. Left out, this stays as it was.
    #[new(default)]
    pub open_to_users: Option<bool>,
    /// A JSON Schema for the key's values in every layer. Left out, it stays as it was; `true` lifts it.
    #[new(default)]
    pub schema: Option<Value>,
}

impl Operation for SetDefault {
    type Reply = Versioned<Setting>;
    const SPEC: Spec = Spec::new("config/set/default").operator().put("/v1/config/{key}");
}

/// Get the default of a key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct GetDefault {
    /// The key.
    pub key: SettingKey,
}

impl Operation for GetDefault {
    type Reply = Versioned<Setting>;
    const SPEC: Spec = Spec::new("config/get/default").operator().get("/v1/config/{key}");
}

/// List the defaults, by key.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListDefaults {
    /// Only keys that start with this, such as `shop.`.
    #[serde(default)]
    #[new(default)]
    pub prefix: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListDefaults {
    type Reply = Page<Setting>;
    const SPEC: Spec = Spec::new("config/list/default").operator().get("/v1/config");
}

/// Delete the default of a key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct DeleteDefault {
    /// The key.
    pub key: SettingKey,
}

impl Operation for DeleteDefault {
    type Reply = ();
    const SPEC: Spec = Spec::new("config/delete/default").operator().delete("/v1/config/{key}");
}

/// Get a secret default in clear.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct RevealDefault {
    /// The key.
    pub key: SettingKey,
}

impl Operation for RevealDefault {
    type Reply = Setting;
    const SPEC: Spec =
        Spec::new("config/reveal/default").operator().post("/v1/config/{key}/reveal");
}

/// Set a key for this client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency", "value": "CHF"})))]
#[non_exhaustive]
pub struct SetSetting {
    /// The key.
    pub key: SettingKey,
    /// Any JSON value of up to 64 KiB.
    pub value: Value,
    /// Encrypt it, and show it only by `reveal`. Left out, this stays as it was.
    #[new(default)]
    pub secret: Option<bool>,
    /// Let the client's users set their own. Left out, this stays as it was.
    #[new(default)]
    pub open_to_users: Option<bool>,
    /// A JSON Schema for the key's values in this client. Left out, it stays as it was; `true` lifts it.
    #[new(default)]
    pub schema: Option<Value>,
}

impl Operation for SetSetting {
    type Reply = Versioned<Setting>;
    const SPEC: Spec =
        Spec::new("config/set/setting").put("~/config/{key}").resource("config/{key}");
}

/// Get the value that a key has in this client, and the layer that it comes from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct GetSetting {
    /// The key.
    pub key: SettingKey,
    /// The id of a user whose own value is to count.
    #[new(default)]
    pub user: Option<String>,
}

impl Operation for GetSetting {
    type Reply = Versioned<Setting>;
    const SPEC: Spec =
        Spec::new("config/get/setting").get("~/config/{key}").resource("config/{key}");
}

/// List the settings in effect in this client, by key.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListSettings {
    /// Only keys that start with this, such as `shop.`.
    #[serde(default)]
    #[new(default)]
    pub prefix: String,
    /// The id of a user whose own values are to count.
    #[new(default)]
    pub user: Option<String>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListSettings {
    type Reply = Page<Setting>;
    const SPEC: Spec = Spec::new("config/list/setting").get("~/config").filtered();
}

/// Delete this client's value of a key, so that the default holds again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct DeleteSetting {
    /// The key.
    pub key: SettingKey,
}

impl Operation for DeleteSetting {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("config/delete/setting").delete("~/config/{key}").resource("config/{key}");
}

/// Get a secret of this client's own in clear.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "shop.currency"})))]
#[non_exhaustive]
pub struct RevealSetting {
    /// The key.
    pub key: SettingKey,
}

impl Operation for RevealSetting {
    type Reply = Setting;
    const SPEC: Spec =
        Spec::new("config/reveal/setting").post("~/config/{key}/reveal").resource("config/{key}");
}

/// Set and delete up to 100 keys of this client, all or none.
///
/// A key that is deleted needs `config/delete/setting` as well.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"set": [{"key": "shop.currency", "value": "CHF"}, {"key": "shop.vat", "value": 8.1}]})))]
#[non_exhaustive]
pub struct WriteSettings {
    /// The keys to set.
    #[serde(default)]
    #[new(default)]
    pub set: Vec<SetSetting>,
    /// The keys to delete.
    #[serde(default)]
    #[new(default)]
    pub delete: Vec<SettingKey>,
}

impl Operation for WriteSettings {
    type Reply = WrittenSettings;
    const SPEC: Spec =
        Spec::new("config/write/setting").granted_as(SetSetting::SPEC).post("~/config").filtered();
}

/// Set and delete up to 100 defaults, all or none.
///
/// A key that is deleted needs `config/delete/default` as well.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"set": [{"key": "shop.currency", "value": "EUR"}, {"key": "shop.vat", "value": 19}]})))]
#[non_exhaustive]
pub struct WriteDefaults {
    /// The keys to set.
    #[serde(default)]
    #[new(default)]
    pub set: Vec<SetDefault>,
    /// The keys to delete.
    #[serde(default)]
    #[new(default)]
    pub delete: Vec<SettingKey>,
}

impl Operation for WriteDefaults {
    type Reply = WrittenSettings;
    const SPEC: Spec = Spec::new("config/write/default")
        .granted_as(SetDefault::SPEC)
        .operator()
        .post("/v1/config");
}

/// What a write of several keys has set.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct WrittenSettings {
    /// Each key that was set, in the order given.
    pub settings: Vec<Setting>,
}

/// Set one's own value of a key that is open to users.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "ui.theme", "value": "dark"})))]
#[non_exhaustive]
pub struct SetPreference {
    /// The key.
    pub key: SettingKey,
    /// Any JSON value of up to 64 KiB.
    pub value: Value,
    /// Encrypt it, and show it only by `reveal`. Left out, this stays as it was.
    #[new(default)]
    pub secret: Option<bool>,
}

impl Operation for SetPreference {
    type Reply = Versioned<Setting>;
    const SPEC: Spec = Spec::new("config/set/preference").own().put("/v1/me/config/{key}");
}

/// Get the value that a key which is open to users has for oneself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "ui.theme"})))]
#[non_exhaustive]
pub struct GetPreference {
    /// The key.
    pub key: SettingKey,
}

impl Operation for GetPreference {
    type Reply = Versioned<Setting>;
    const SPEC: Spec = Spec::new("config/get/preference").own().get("/v1/me/config/{key}");
}

/// List the keys that are open to users, with the values that they have for oneself.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListPreferences {
    /// Only keys that start with this, such as `ui.`.
    #[serde(default)]
    #[new(default)]
    pub prefix: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListPreferences {
    type Reply = Page<Setting>;
    const SPEC: Spec = Spec::new("config/list/preference").own().get("/v1/me/config");
}

/// Delete one's own value of a key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "ui.theme"})))]
#[non_exhaustive]
pub struct DeletePreference {
    /// The key.
    pub key: SettingKey,
}

impl Operation for DeletePreference {
    type Reply = ();
    const SPEC: Spec = Spec::new("config/delete/preference").own().delete("/v1/me/config/{key}");
}

/// Get a secret of one's own in clear.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"key": "ui.theme"})))]
#[non_exhaustive]
pub struct RevealPreference {
    /// The key.
    pub key: SettingKey,
}

impl Operation for RevealPreference {
    type Reply = Setting;
    const SPEC: Spec =
        Spec::new("config/reveal/preference").own().post("/v1/me/config/{key}/reveal");
}
