//! What is done by a link in a mail. A link works once and expires, and no answer to a stranger
//! tells whether an account exists.
//!
//! A link leads to a page of the server's. A portal with pages of its own puts the token into its
//! own link, by the mail's template, and calls these operations.

use derive_new::new;
use ebl_bus::{Operation, Spec, Versioned};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::user::{Locale, User, Username};
use crate::{Email, Name, Secret};

/// Ask for a mail with a link that resets a password.
///
/// The answer is the same whether or not there is such a user. One who is invited gets the
/// invitation again.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"username": "ada@example.com"})))]
#[non_exhaustive]
pub struct RequestReset {
    /// A username or an e-mail address.
    #[new(into)]
    pub username: String,
}

impl Operation for RequestReset {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/request/reset").public().post("~/password-resets");
}

/// Choose a new password with the token of a reset link.
///
/// This ends all of the user's sessions. Their second factor stays.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"token": "ebl_lnk_…", "password": "…"})))]
#[non_exhaustive]
pub struct ResetPassword {
    /// The token from the link.
    #[new(into)]
    pub token: Secret,
    /// The new password.
    #[new(into)]
    pub password: Secret,
}

impl Operation for ResetPassword {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/reset/password").public().post("~/password-resets/confirm");
}

/// Create a user who is invited, and mail them a link to choose their password.
///
/// This needs `user/create/user` as well.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"email": "grace@example.com", "display_name": "Grace Hopper"})))]
#[non_exhaustive]
pub struct CreateInvitation {
    /// Where the invitation goes.
    pub email: Email,
    /// By default the e-mail address.
    #[new(default)]
    pub username: Option<Username>,
    /// What people call them.
    #[new(default)]
    pub display_name: Option<Name>,
    /// Their first name.
    #[new(default)]
    pub given_name: Option<Name>,
    /// Their last name.
    #[new(default)]
    pub family_name: Option<Name>,
    /// The language that they prefer, which picks the mail's translation.
    #[new(default)]
    pub locale: Option<Locale>,
}

impl Operation for CreateInvitation {
    type Reply = Versioned<User>;
    const SPEC: Spec = Spec::new("authn/create/invitation").post("~/invitations");
}

/// Mail an invitation to a user who is invited or has no password. It replaces any earlier one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SendInvitation {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for SendInvitation {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/send/invitation").post("~/users/{id}/invitation").resource("users/{id}");
}

/// Accept an invitation with the token of its link.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"token": "ebl_lnk_…", "password": "…"})))]
#[non_exhaustive]
pub struct AcceptInvitation {
    /// The token from the link.
    #[new(into)]
    pub token: Secret,
    /// The password that the user chooses.
    #[new(into)]
    pub password: Secret,
}

impl Operation for AcceptInvitation {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/accept/invitation").public().post("~/invitations/accept");
}

/// Ask for a mail with a link that verifies one's e-mail address.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RequestVerification {}

impl Operation for RequestVerification {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/request/verification").own().post("/v1/me/email/verification");
}

/// Mail a user a link that verifies their e-mail address.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SendVerification {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for SendVerification {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/send/verification")
        .post("~/users/{id}/verification")
        .resource("users/{id}");
}

/// Change one's own e-mail address.
///
/// The new address gets a link, and the change holds when it is used. The old one gets a notice.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"email": "ada@example.org", "password": "…"})))]
#[non_exhaustive]
pub struct ChangeEmail {
    /// The new address.
    pub email: Email,
    /// One's password.
    #[new(into)]
    pub password: Secret,
}

impl Operation for ChangeEmail {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/change/email").own().put("/v1/me/email");
}

/// Verify an e-mail address with the token of the link that it got.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"token": "ebl_lnk_…"})))]
#[non_exhaustive]
pub struct VerifyEmail {
    /// The token from the link.
    #[new(into)]
    pub token: Secret,
}

impl Operation for VerifyEmail {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/verify/email").public().post("~/verifications/confirm");
}

/// Ask for a mail with a link that creates an account.
///
/// The client must have set `ebl.authn.self_registration`. The answer is the same whether or not
/// the address has an account, and nothing is created until the link is used.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"email": "grace@example.com"})))]
#[non_exhaustive]
pub struct RequestRegistration {
    /// The address of the new user.
    pub email: Email,
}

impl Operation for RequestRegistration {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/request/registration").public().post("~/registrations");
}

/// Create one's account with the token of a registration link.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"token": "ebl_lnk_…", "password": "…"})))]
#[non_exhaustive]
pub struct CompleteRegistration {
    /// The token from the link.
    #[new(into)]
    pub token: Secret,
    /// The password that the user chooses.
    #[new(into)]
    pub password: Secret,
    /// By default the e-mail address.
    #[new(default)]
    pub username: Option<Username>,
    /// What people call them.
    #[new(default)]
    pub display_name: Option<Name>,
}

impl Operation for CompleteRegistration {
    type Reply = Versioned<User>;
    const SPEC: Spec = Spec::new("authn/create/account").public().post("~/registrations/confirm");
}

/// What a link is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LinkPurpose {
    /// [`ResetPassword`].
    Reset,
    /// [`AcceptInvitation`].
    Invitation,
    /// [`VerifyEmail`].
    Verification,
    /// [`CompleteRegistration`].
    Registration,
}

impl LinkPurpose {
    /// The name of its page under the client's issuer.
    pub const fn page(self) -> &'static str {
        match self {
            Self::Reset => "reset",
            Self::Invitation => "invitation",
            Self::Verification => "verification",
            Self::Registration => "registration",
        }
    }
}

/// Say what the page of a link is to show, without using the link up.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct InspectLink {
    /// What it must be for.
    pub purpose: LinkPurpose,
    /// Its token.
    #[new(into)]
    pub token: Secret,
}

impl Operation for InspectLink {
    type Reply = LinkDetails;
    const SPEC: Spec = Spec::new("authn/inspect/link").internal();
}

/// A link that works.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct LinkDetails {
    /// What its user signs in with.
    #[new(into)]
    pub username: String,
    /// The address that it was sent to.
    pub email: Email,
    /// The fewest characters that a password may have.
    pub password_min_length: usize,
}
