//! Configuration: JSON values in three layers. A user's holds over their client's, and that over
//! the server's default.

mod history;
mod layers;
pub mod lifetime;
mod policy;
mod typed;

use ebl_bus::{model, operation};
pub use history::*;
pub use layers::*;
pub use policy::{Check, Declaration, Guard, Policy, Verdict};
use serde_json::Value;
pub use typed::TypedSetting;

use crate::text::checked_text;

checked_text!(
    /// Names of letters, digits, `-` and `_` joined by dots, of 200 characters at most.
    #[schema(pattern = r"^[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$")]
    SettingKey,
    |text| {
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        text.len() <= 200 && text.split('.').all(is_name)
    },
    "a key is names of letters, digits, - and _ joined by dots, such as shop.currency, of 200 characters at most"
);

/// The layer that a value comes from.
#[model]
#[non_exhaustive]
pub enum Source {
    /// The server's default, for every client.
    Default,
    /// The client's own.
    Client,
    /// The user's own.
    User,
}

/// The value of a key.
#[model]
#[non_exhaustive]
pub struct Setting {
    /// The key.
    pub key: SettingKey,
    /// The value; `"********"` in place of a secret.
    pub value: Value,
    /// The layer that it comes from.
    pub source: Source,
    /// Whether it is encrypted, and shown only by `reveal`.
    #[serde(default)]
    pub secret: bool,
    /// Whether only an operator can override the default.
    #[serde(default)]
    pub locked: bool,
    /// Whether users can set their own.
    #[serde(default)]
    pub open_to_users: bool,
    /// Whether it holds for the whole server, so that no client but `system` has it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub server_wide: bool,
    /// The JSON Schema that this layer sets for the key's values.
    pub schema: Option<Value>,
    /// If it sets none, that of the nearest layer above, which its values must satisfy too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inherited_schema: Option<Value>,
    /// What the key means, if a service has declared it.
    pub description: Option<String>,
}

/// Find the value that is set for a key in this client or as its default, with a secret in clear.
#[operation("config/resolve/setting" -> Resolved, internal)]
#[non_exhaustive]
pub struct ResolveSetting {
    /// The key.
    pub key: String,
}

/// What is set for a key.
#[model]
#[derive(Default)]
#[non_exhaustive]
pub struct Resolved {
    /// The value, if there is one.
    #[new(required)]
    pub value: Option<Value>,
}

/// Fail unless a value satisfies the JSON Schema that a setting holds in this client.
#[operation("config/check/value" -> (), internal)]
#[non_exhaustive]
pub struct CheckAgainstPolicy {
    /// The key of the setting that holds the schema.
    pub key: String,
    /// What an error is to call the value.
    pub field: String,
    /// The value.
    pub value: Value,
}
