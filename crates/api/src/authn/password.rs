//! Passwords.

use ebl_bus::{model, operation};

use crate::Secret;

/// Set a user's password, and end their sessions.
///
/// This needs all the rights that the user holds.
#[operation(
    "authn/set/password" -> (),
    in_person, put = "~/users/{id}/password", resource = "users/{id}",
)]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct SetPassword {
    /// The user's id.
    pub id: String,
    /// The new password.
    pub password: Secret,
    /// The present one, needed only where the user is the caller.
    pub current_password: Option<Secret>,
}

/// Change one's own password, and end one's other sessions.
#[operation("authn/change/password" -> (), own, in_person, put = "/v1/me/password")]
#[schema(examples(json!({"current_password": "…", "password": "…"})))]
#[non_exhaustive]
pub struct ChangePassword {
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub current_password: Option<Secret>,
    /// The new one.
    pub password: Secret,
}

/// Let a locked-out user back in: give them a new password, end their sessions, remove their
/// second factors and enable them. For someone with access to the store.
#[operation("authn/recover/account" -> Recovered, internal)]
#[non_exhaustive]
pub struct RecoverAccount {
    /// Their username or e-mail address.
    pub username: String,
}

/// An account that was recovered.
#[model]
#[non_exhaustive]
pub struct Recovered {
    /// The user's id.
    pub user_id: String,
    /// Their new password.
    pub password: Secret,
}

/// Store the password of a user who is about to be created.
///
/// If the user is never created, it is swept away later.
#[operation("authn/prepare/password" -> (), internal)]
#[non_exhaustive]
pub struct PreparePassword {
    /// The id that the user will have.
    pub user_id: String,
    /// Their username.
    pub username: String,
    /// Their e-mail address, which signs in too.
    pub email: Option<String>,
    /// The password.
    pub password: Option<Secret>,
    /// Or else its hash from another system.
    pub password_hash: Option<Secret>,
    /// Only check that it would be accepted.
    #[serde(default)]
    pub dry_run: bool,
}

/// Give a user of this client the credentials that they had in another system, where they have none.
#[operation("authn/import/credential" -> ImportedCredentials, internal)]
#[non_exhaustive]
pub struct ImportCredentials {
    /// The user's id.
    pub user_id: String,
    /// The hash of their password.
    pub password_hash: Option<Secret>,
    /// The key of their authenticator, in base32.
    pub totp_secret: Option<Secret>,
    /// Only say what would happen.
    #[serde(default)]
    pub dry_run: bool,
}

/// What became of each credential that was given.
#[model]
#[non_exhaustive]
pub struct ImportedCredentials {
    /// Of the password.
    pub password: Option<CredentialOutcome>,
    /// Of the authenticator's key.
    pub totp: Option<CredentialOutcome>,
}

/// What became of a credential from another system.
#[model]
pub enum CredentialOutcome {
    /// The user has it now.
    Set,
    /// They had it already.
    Unchanged,
    /// They have another, which stays.
    Kept,
}

/// Say whether a user of this client has a password.
#[operation("authn/find/password" -> bool, internal)]
#[non_exhaustive]
pub struct HasPassword {
    /// The user's id.
    pub user_id: String,
}

/// Tell how often a user's password was reset. What they set up before the last time may be a thief's.
#[operation("authn/count/reset" -> u64, internal)]
#[non_exhaustive]
pub struct CountResets {
    /// The user's id.
    pub user_id: String,
}
