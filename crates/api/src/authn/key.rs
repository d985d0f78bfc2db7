//! API keys: long-lived tokens for programs.

use ebl_bus::{Actor, Address, Page, Paging, Pattern, Versioned, model, operation};
use jiff::Timestamp;

use crate::{Name, Secret};

/// The event of a key that was revoked, or that ended with its owner, its maker or a password.
pub const KEY_DELETED: Address = Address::new("authn/deleted/key");

/// What a new key is to be.
#[model]
#[non_exhaustive]
pub struct KeyFields {
    /// What it is for.
    pub name: Name,
    /// Limits it to up to 100 patterns. It never has more than its owner holds at the time.
    pub permissions: Option<Vec<Pattern>>,
    /// When it ends; by default as the setting `ebl.authn.key_lifetime_seconds` says.
    pub expires_at: Option<Timestamp>,
}

/// An API key, without its token.
#[model]
#[non_exhaustive]
pub struct ApiKey {
    /// Its id.
    pub id: String,
    /// The id of the user or app that it acts as.
    pub owner: String,
    /// What it is for.
    pub name: Name,
    /// How its token starts.
    pub hint: String,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it ends.
    pub expires_at: Timestamp,
    /// What it is limited to, if it is.
    pub permissions: Option<Vec<Pattern>>,
    /// When it was last used, to within a minute.
    pub last_used_at: Option<Timestamp>,
    /// Who made it and saw its token, unless that was its owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<Actor>,
}

/// An API key that has just been made.
#[model]
#[non_exhaustive]
pub struct NewKey {
    /// The key.
    #[serde(flatten)]
    pub key: ApiKey,
    /// Send it as `Authorization: Bearer TOKEN`. It is shown only now.
    pub token: Secret,
}

/// Make an API key that acts as oneself.
///
/// A token that is limited can only make a key within the same limits.
#[operation("authn/create/key" -> Versioned<NewKey>, own, in_person, post = "/v1/me/keys")]
#[schema(examples(json!({"name": "Phone", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct CreateKey {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: KeyFields,
}

/// List one's own API keys, oldest first.
#[operation("authn/list/key" -> Page<ApiKey>, own, get = "/v1/me/keys")]
#[non_exhaustive]
pub struct ListKeys {
    /// Which page.
    pub paging: Paging,
}

/// Revoke one of one's own API keys.
#[operation("authn/delete/key" -> (), own, in_person, delete = "/v1/me/keys/{id}")]
#[non_exhaustive]
pub struct DeleteKey {
    /// The key's id.
    pub id: String,
}

/// Make an API key that acts as a user.
///
/// This needs all the rights that the user holds. The key ends when its maker is disabled or deleted.
#[operation(
    "authn/create/user-key" -> Versioned<NewKey>,
    post = "~/users/{id}/keys", resource = "users/{id}",
)]
#[schema(examples(json!({"name": "Phone", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct CreateUserKey {
    /// The user's id.
    pub id: String,
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: KeyFields,
}

/// List a user's API keys, oldest first.
#[operation(
    "authn/list/user-key" -> Page<ApiKey>,
    get = "~/users/{id}/keys", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct ListUserKeys {
    /// The user's id.
    pub id: String,
    /// Which page.
    pub paging: Paging,
}

/// Revoke an API key of a user.
#[operation(
    "authn/delete/user-key" -> (),
    in_person, delete = "~/users/{id}/keys/{key}", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct DeleteUserKey {
    /// The user's id.
    pub id: String,
    /// The key's id.
    pub key: String,
}

/// Make an API key that acts as an app.
///
/// This needs all the rights that the app holds.
#[operation(
    "authn/create/app-key" -> Versioned<NewKey>,
    post = "~/apps/{id}/keys", resource = "apps/{id}",
)]
#[schema(examples(json!({"name": "Phone", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct CreateAppKey {
    /// The app's id.
    pub id: String,
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: KeyFields,
}

/// List an app's API keys, oldest first.
#[operation("authn/list/app-key" -> Page<ApiKey>, get = "~/apps/{id}/keys", resource = "apps/{id}")]
#[non_exhaustive]
pub struct ListAppKeys {
    /// The app's id.
    pub id: String,
    /// Which page.
    pub paging: Paging,
}

/// Revoke an API key of an app.
#[operation(
    "authn/delete/app-key" -> (),
    in_person, delete = "~/apps/{id}/keys/{key}", resource = "apps/{id}",
)]
#[non_exhaustive]
pub struct DeleteAppKey {
    /// The app's id.
    pub id: String,
    /// The key's id.
    pub key: String,
}

/// Say whether a key of this client would be accepted now. This is no use of it.
#[operation("authn/check/key" -> bool, internal)]
#[non_exhaustive]
pub struct IsKeyWorking {
    /// The key's id.
    pub id: String,
}
