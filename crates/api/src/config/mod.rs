//! Configuration: JSON values in three layers. A user's holds over their client's, and that over
//! the server's default.

mod history;
mod layers;
mod policy;

use derive_new::new;
use ebl_bus::{Operation, Spec};
pub use history::*;
pub use layers::*;
pub use policy::{Declaration, Guard, Policy, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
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
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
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
    #[new(default)]
    pub secret: bool,
    /// Whether only an operator can override the default.
    #[serde(default)]
    #[new(default)]
    pub locked: bool,
    /// Whether users can set their own.
    #[serde(default)]
    #[new(default)]
    pub open_to_users: bool,
    /// The JSON Schema that this layer sets for the key's values.
    #[new(default)]
    pub schema: Option<Value>,
    /// What the key means, if a service has declared it.
    #[new(default)]
    pub description: Option<String>,
}

/// Find the value that is set for a key in this client or as its default, with a secret in clear.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ResolveSetting {
    /// The key.
    #[new(into)]
    pub key: String,
}

impl Operation for ResolveSetting {
    type Reply = Resolved;
    const SPEC: Spec = Spec::new("config/resolve/setting").internal();
}

/// What is set for a key.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Resolved {
    /// The value, if there is one.
    pub value: Option<Value>,
}

/// Fail unless a value satisfies the JSON Schema that a setting holds in this client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct CheckAgainstPolicy {
    /// The key of the setting that holds the schema.
    #[new(into)]
    pub key: String,
    /// What an error is to call the value.
    #[new(into)]
    pub field: String,
    /// The value.
    pub value: Value,
}

impl Operation for CheckAgainstPolicy {
    type Reply = ();
    const SPEC: Spec = Spec::new("config/check/value").internal();
}
