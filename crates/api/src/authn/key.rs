//! API keys: long-lived tokens for programs.

use derive_new::new;
use ebl_bus::{Actor, Address, Operation, Page, Paging, Pattern, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Name, Secret};

/// The event of a key that was revoked, or that ended with its owner, its maker or a password.
pub const KEY_DELETED: Address = Address::new("authn/deleted/key");

/// What a new key is to be.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct KeyFields {
    /// What it is for.
    pub name: Name,
    /// Limits it to up to 100 patterns. It never has more than its owner holds at the time.
    #[new(default)]
    pub permissions: Option<Vec<Pattern>>,
    /// When it ends; by default as the setting `ebl.authn.key_lifetime_seconds` says.
    #[new(default)]
    pub expires_at: Option<Timestamp>,
}

/// An API key, without its token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ApiKey {
    /// Its id.
    #[new(into)]
    pub id: String,
    /// The id of the user or app that it acts as.
    #[new(into)]
    pub owner: String,
    /// What it is for.
    pub name: Name,
    /// How its token starts.
    #[new(into)]
    pub hint: String,
    /// When it was made.
    pub created_at: Timestamp,
    /// When it ends.
    pub expires_at: Timestamp,
    /// What it is limited to, if it is.
    #[new(default)]
    pub permissions: Option<Vec<Pattern>>,
    /// When it was last used, to within a minute.
    #[new(default)]
    pub last_used_at: Option<Timestamp>,
    /// Who made it and saw its token, unless that was its owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[new(default)]
    pub made_by: Option<Actor>,
}

/// An API key that has just been made.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct NewKey {
    /// The key.
    #[serde(flatten)]
    pub key: ApiKey,
    /// Send it as `Authorization: Bearer TOKEN`. It is shown only now.
    #[new(into)]
    pub token: Secret,
}

/// Make an API key that acts as oneself.
///
/// A token that is limited can only make a key within the same limits.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Phone", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct CreateKey {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: KeyFields,
}

impl Operation for CreateKey {
    type Reply = Versioned<NewKey>;
    const SPEC: Spec = Spec::new("authn/create/key").own().post("/v1/me/keys");
}

/// List one's own API keys, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListKeys {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListKeys {
    type Reply = Page<ApiKey>;
    const SPEC: Spec = Spec::new("authn/list/key").own().get("/v1/me/keys");
}

/// Revoke one of one's own API keys.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteKey {
    /// The key's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteKey {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/delete/key").own().delete("/v1/me/keys/{id}");
}

/// Make an API key that acts as a user.
///
/// This needs all the rights that the user holds. The key ends when its maker is disabled or deleted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Phone", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct CreateUserKey {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: KeyFields,
}

impl Operation for CreateUserKey {
    type Reply = Versioned<NewKey>;
    const SPEC: Spec =
        Spec::new("authn/create/user-key").post("~/users/{id}/keys").resource("users/{id}");
}

/// List a user's API keys, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListUserKeys {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListUserKeys {
    type Reply = Page<ApiKey>;
    const SPEC: Spec =
        Spec::new("authn/list/user-key").get("~/users/{id}/keys").resource("users/{id}");
}

/// Revoke an API key of a user.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteUserKey {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The key's id.
    #[new(into)]
    pub key: String,
}

impl Operation for DeleteUserKey {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/delete/user-key").delete("~/users/{id}/keys/{key}").resource("users/{id}");
}

/// Make an API key that acts as an app.
///
/// This needs all the rights that the app holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Phone", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct CreateAppKey {
    /// The app's id.
    #[new(into)]
    pub id: String,
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: KeyFields,
}

impl Operation for CreateAppKey {
    type Reply = Versioned<NewKey>;
    const SPEC: Spec =
        Spec::new("authn/create/app-key").post("~/apps/{id}/keys").resource("apps/{id}");
}

/// List an app's API keys, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListAppKeys {
    /// The app's id.
    #[new(into)]
    pub id: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListAppKeys {
    type Reply = Page<ApiKey>;
    const SPEC: Spec =
        Spec::new("authn/list/app-key").get("~/apps/{id}/keys").resource("apps/{id}");
}

/// Revoke an API key of an app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteAppKey {
    /// The app's id.
    #[new(into)]
    pub id: String,
    /// The key's id.
    #[new(into)]
    pub key: String,
}

impl Operation for DeleteAppKey {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/delete/app-key").delete("~/apps/{id}/keys/{key}").resource("apps/{id}");
}

/// Say whether a key of this client would be accepted now. This is no use of it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct IsKeyWorking {
    /// The key's id.
    #[new(into)]
    pub id: String,
}

impl Operation for IsKeyWorking {
    type Reply = bool;
    const SPEC: Spec = Spec::new("authn/check/key").internal();
}
