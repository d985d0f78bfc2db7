//! Passwords.

use derive_new::new;
use ebl_bus::{Operation, Spec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Secret;

/// Set a user's password, and end their sessions.
///
/// This needs all the rights that the user holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct SetPassword {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The new password.
    #[new(into)]
    pub password: Secret,
    /// The present one, needed only where the user is the caller.
    #[new(default)]
    pub current_password: Option<Secret>,
}

impl Operation for SetPassword {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/set/password").put("~/users/{id}/password").resource("users/{id}");
}

/// Change one's own password, and end one's other sessions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"current_password": "…", "password": "…"})))]
#[non_exhaustive]
pub struct ChangePassword {
    /// The present password.
    #[new(into)]
    pub current_password: Secret,
    /// The new one.
    #[new(into)]
    pub password: Secret,
}

impl Operation for ChangePassword {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/change/password").own().put("/v1/me/password");
}

/// Let a locked-out user back in: give them a new password, end their sessions, remove their
/// second factor and enable them. For someone with access to the store.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RecoverAccount {
    /// Their username or e-mail address.
    #[new(into)]
    pub username: String,
}

impl Operation for RecoverAccount {
    type Reply = Recovered;
    const SPEC: Spec = Spec::new("authn/recover/account").internal();
}

/// An account that was recovered.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Recovered {
    /// The user's id.
    #[new(into)]
    pub user_id: String,
    /// Their new password.
    #[new(into)]
    pub password: Secret,
}

/// Store the password of a user who is about to be created.
///
/// If the user is never created, it is swept away later.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct PreparePassword {
    /// The id that the user will have.
    #[new(into)]
    pub user_id: String,
    /// Their username.
    #[new(into)]
    pub username: String,
    /// Their e-mail address, which signs in too.
    #[new(default)]
    pub email: Option<String>,
    /// The password.
    #[new(default)]
    pub password: Option<Secret>,
    /// Or else its hash from another system.
    #[new(default)]
    pub password_hash: Option<Secret>,
    /// Only check that it would be accepted.
    #[serde(default)]
    #[new(default)]
    pub dry_run: bool,
}

impl Operation for PreparePassword {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/prepare/password").internal();
}

/// Say whether a user of this client has a password.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct HasPassword {
    /// The user's id.
    #[new(into)]
    pub user_id: String,
}

impl Operation for HasPassword {
    type Reply = bool;
    const SPEC: Spec = Spec::new("authn/find/password").internal();
}

/// Tell how often a user's password was reset. What they set up before the last time may be a thief's.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct CountResets {
    /// The user's id.
    #[new(into)]
    pub user_id: String,
}

impl Operation for CountResets {
    type Reply = u64;
    const SPEC: Spec = Spec::new("authn/count/reset").internal();
}
