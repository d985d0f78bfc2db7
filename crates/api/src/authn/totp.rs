//! The second factor: time-based one-time passwords (RFC 6238), and recovery codes.

use derive_new::new;
use ebl_bus::{Operation, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Secret;

/// Begin to set up one's own second factor.
///
/// It counts, in place of any earlier one, when a code has confirmed it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct CreateTotp {
    /// One's password.
    #[new(into)]
    pub password: Secret,
}

impl Operation for CreateTotp {
    type Reply = TotpSecret;
    const SPEC: Spec = Spec::new("authn/create/totp").own().post("/v1/me/totp");
}

/// Begin to set up a second factor where one cannot sign in without.
///
/// This follows `mfa_enrollment_required`. Signing in with the first `code` confirms it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"username": "ada", "password": "…"})))]
#[non_exhaustive]
pub struct EnrollTotp {
    /// A username or an e-mail address.
    #[new(into)]
    pub username: String,
    /// The password.
    #[new(into)]
    pub password: Secret,
}

impl Operation for EnrollTotp {
    type Reply = TotpSecret;
    const SPEC: Spec = Spec::new("authn/enroll/totp").public().post("~/sessions/totp");
}

/// What an authenticator app needs. It is shown only now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct TotpSecret {
    /// The key in base32, for typing: SHA-1, six digits, 30 seconds.
    #[new(into)]
    pub secret: Secret,
    /// The same as an `otpauth:` URI, for a QR code.
    #[new(into)]
    pub uri: Secret,
}

/// Confirm one's new second factor with a code from it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"code": "123456"})))]
#[non_exhaustive]
pub struct ConfirmTotp {
    /// The six digits that the authenticator shows.
    #[new(into)]
    pub code: Secret,
}

impl Operation for ConfirmTotp {
    type Reply = RecoveryCodes;
    const SPEC: Spec = Spec::new("authn/confirm/totp").own().post("/v1/me/totp/confirm");
}

/// Replace one's own recovery codes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct RenewRecoveryCodes {
    /// One's password.
    #[new(into)]
    pub password: Secret,
}

impl Operation for RenewRecoveryCodes {
    type Reply = RecoveryCodes;
    const SPEC: Spec =
        Spec::new("authn/renew/recovery-code").own().post("/v1/me/totp/recovery-codes");
}

/// Codes that stand in for the authenticator.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RecoveryCodes {
    /// Each works once. They are shown only now.
    pub recovery_codes: Vec<Secret>,
}

/// Say whether one has a second factor.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetTotp {}

impl Operation for GetTotp {
    type Reply = TotpStatus;
    const SPEC: Spec = Spec::new("authn/get/totp").own().get("/v1/me/totp");
}

/// Say whether a user has a second factor.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetUserTotp {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetUserTotp {
    type Reply = TotpStatus;
    const SPEC: Spec =
        Spec::new("authn/get/user-totp").get("~/users/{id}/totp").resource("users/{id}");
}

/// The state of a user's second factor.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct TotpStatus {
    /// Whether signing in needs a code.
    pub enabled: bool,
    /// How many recovery codes are unused.
    pub recovery_codes_left: usize,
    /// When it was confirmed.
    #[new(default)]
    pub confirmed_at: Option<Timestamp>,
}

/// Remove one's own second factor.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"password": "…"})))]
#[non_exhaustive]
pub struct DisableTotp {
    /// One's password.
    #[new(into)]
    pub password: Secret,
}

impl Operation for DisableTotp {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/disable/totp").own().post("/v1/me/totp/disable");
}

/// Remove the second factor of a user who has lost it.
///
/// This needs all the rights that the user holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteUserTotp {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteUserTotp {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/delete/user-totp").delete("~/users/{id}/totp").resource("users/{id}");
}
