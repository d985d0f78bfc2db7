//! The second factor: time-based one-time passwords (RFC 6238), and recovery codes.

use ebl_bus::{model, operation};
use jiff::Timestamp;

use crate::Secret;

/// Begin to set up one's own second factor.
///
/// It counts, in place of any earlier one, when a code has confirmed it.
#[operation("authn/create/totp" -> TotpSecret, own, in_person, post = "/v1/me/totp")]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct CreateTotp {
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub password: Option<Secret>,
}

/// Begin to set up a second factor where one cannot sign in without.
///
/// This follows `mfa_enrollment_required`. Signing in with the first `code` confirms it.
#[operation("authn/enroll/totp" -> TotpSecret, public, post = "~/sessions/totp")]
#[schema(examples(json!({"username": "ada", "password": "…"})))]
#[non_exhaustive]
pub struct EnrollTotp {
    /// A username or an e-mail address.
    pub username: String,
    /// The password.
    pub password: Secret,
}

/// What an authenticator app needs. It is shown only now.
#[model]
#[non_exhaustive]
pub struct TotpSecret {
    /// The key in base32, for typing: SHA-1, six digits, 30 seconds.
    pub secret: Secret,
    /// The same as an `otpauth:` URI, for a QR code.
    pub uri: Secret,
}

/// Confirm one's new second factor with a code from it.
#[operation("authn/confirm/totp" -> RecoveryCodes, own, in_person, post = "/v1/me/totp/confirm")]
#[schema(examples(json!({"code": "123456"})))]
#[non_exhaustive]
pub struct ConfirmTotp {
    /// The six digits that the authenticator shows.
    pub code: Secret,
}

/// Replace one's own recovery codes.
#[operation(
    "authn/renew/recovery-code" -> RecoveryCodes,
    own, in_person, post = "/v1/me/totp/recovery-codes",
)]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct RenewRecoveryCodes {
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub password: Option<Secret>,
}

/// Codes that stand in for the authenticator.
#[model]
#[non_exhaustive]
pub struct RecoveryCodes {
    /// Each works once. They are shown only now.
    pub recovery_codes: Vec<Secret>,
}

/// Say whether one has a second factor.
#[operation("authn/get/totp" -> TotpStatus, own, get = "/v1/me/totp")]
#[non_exhaustive]
pub struct GetTotp {}

/// Say whether a user has a second factor.
#[operation(
    "authn/get/user-totp" -> TotpStatus,
    get = "~/users/{id}/totp", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct GetUserTotp {
    /// The user's id.
    pub id: String,
}

/// The state of a user's second factor.
#[model]
#[non_exhaustive]
pub struct TotpStatus {
    /// Whether signing in needs a code.
    pub enabled: bool,
    /// How many recovery codes are unused.
    pub recovery_codes_left: usize,
    /// When it was confirmed.
    pub confirmed_at: Option<Timestamp>,
}

/// Remove one's own second factor.
#[operation("authn/disable/totp" -> (), own, in_person, post = "/v1/me/totp/disable")]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct DisableTotp {
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub password: Option<Secret>,
}

/// Remove the second factor of a user who has lost it.
///
/// This needs all the rights that the user holds.
#[operation("authn/delete/user-totp" -> (), delete = "~/users/{id}/totp", resource = "users/{id}")]
#[non_exhaustive]
pub struct DeleteUserTotp {
    /// The user's id.
    pub id: String,
}
