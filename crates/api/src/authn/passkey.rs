//! Passkeys (WebAuthn). They need a public URL with a host name, and work on pages at that origin.

use ebl_bus::{Page, model, operation};
use jiff::Timestamp;
use serde_json::Value;

use crate::{Name, Secret};

/// A passkey.
#[model]
#[non_exhaustive]
pub struct Passkey {
    /// Its id.
    pub id: String,
    /// What its user calls it.
    pub name: Name,
    /// The host name that it was made for. It works at no other.
    pub host: String,
    /// When it was added.
    pub created_at: Timestamp,
    /// When it last signed in.
    pub last_used_at: Option<Timestamp>,
}

/// What a browser needs to make or to use a passkey.
#[model]
#[non_exhaustive]
pub struct Ceremony {
    /// The `publicKey` options of `navigator.credentials`, with bytes in base64url.
    pub options: Value,
    /// To be sent back with the browser's answer, once and within half an hour.
    pub state: Secret,
}

/// A browser's answer to a ceremony.
#[model]
#[non_exhaustive]
pub struct PasskeyAnswer {
    /// That of the ceremony.
    pub state: Secret,
    /// The `PublicKeyCredential` as JSON, or that as a text.
    pub credential: Value,
}

/// Begin to add a passkey to one's own account.
#[operation("authn/begin/passkey" -> Ceremony, own, in_person, post = "/v1/me/passkey-options")]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct BeginPasskey {
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub password: Option<Secret>,
}

/// Add the passkey that a browser has made.
#[operation("authn/create/passkey" -> Passkey, own, in_person, post = "/v1/me/passkeys")]
#[schema(examples(json!({"state": "…", "credential": {}, "name": "Laptop"})))]
#[non_exhaustive]
pub struct CreatePasskey {
    /// What the browser has answered.
    #[serde(flatten)]
    pub answer: PasskeyAnswer,
    /// What to call it; by default `Passkey`.
    pub name: Option<Name>,
}

/// List one's own passkeys, oldest first.
#[operation("authn/list/passkey" -> Page<Passkey>, own, get = "/v1/me/passkeys")]
#[non_exhaustive]
pub struct ListPasskeys {}

/// Rename one of one's own passkeys.
#[operation("authn/rename/passkey" -> Passkey, own, in_person, put = "/v1/me/passkeys/{id}/name")]
#[schema(examples(json!({"name": "Phone"})))]
#[non_exhaustive]
pub struct RenamePasskey {
    /// The passkey's id.
    pub id: String,
    /// What to call it.
    pub name: Name,
}

/// Remove one of one's own passkeys, unless one could not sign in without it.
#[operation("authn/remove/passkey" -> (), own, in_person, post = "/v1/me/passkeys/{id}/remove")]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct RemovePasskey {
    /// The passkey's id.
    pub id: String,
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub password: Option<Secret>,
}

/// List a user's passkeys, oldest first.
#[operation("authn/list/user-passkey" -> Page<Passkey>, get = "~/users/{id}/passkeys", resource = "users/{id}")]
#[non_exhaustive]
pub struct ListUserPasskeys {
    /// The user's id.
    pub id: String,
}

/// Remove the passkey of a user who has lost it.
///
/// All their sessions and API keys end, as whoever has found it may have made them.
/// This needs all the rights that the user holds.
#[operation(
    "authn/delete/user-passkey" -> (),
    delete = "~/users/{id}/passkeys/{passkey}", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct DeleteUserPasskey {
    /// The user's id.
    pub id: String,
    /// The passkey's id.
    pub passkey: String,
}
