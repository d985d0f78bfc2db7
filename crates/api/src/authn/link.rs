//! What is done by a link in a mail. A link works once and expires, and no answer to a stranger
//! tells whether an account exists.
//!
//! A link leads to a page of the server's. A portal with pages of its own puts the token into its
//! own link, by the mail's template, and calls these operations.

use ebl_bus::{Versioned, model, operation};

use super::{Ceremony, PasskeyAnswer};
use crate::authz::Placement;
use crate::user::{Locale, User, Username};
use crate::{Email, Name, Secret};

/// Ask for a mail with a link that resets a password.
///
/// The answer is the same whether or not there is such a user. One who is invited gets the
/// invitation again.
#[operation("authn/request/reset" -> (), public, post = "~/password-resets")]
#[schema(examples(json!({"username": "ada@example.com"})))]
#[non_exhaustive]
pub struct RequestReset {
    /// A username or an e-mail address.
    pub username: String,
    /// The language of the mail, for a user who has chosen none.
    pub locale: Option<Locale>,
}

/// Choose a new password with the token of a reset link.
///
/// This ends all of the user's sessions. Their second factor stays.
#[operation("authn/reset/password" -> (), public, post = "~/password-resets/confirm")]
#[schema(examples(json!({"token": "ebl_lnk_…", "password": "…"})))]
#[non_exhaustive]
pub struct ResetPassword {
    /// The token from the link.
    pub token: Secret,
    /// The new password.
    pub password: Secret,
}

/// Create a user who is invited, and mail them a link to choose their password.
///
/// This needs `user/create/user` as well. Under a grant for the members of a group, `groups` must
/// name that one.
#[operation("authn/create/invitation" -> Versioned<User>, post = "~/invitations", filtered)]
#[schema(examples(json!({"email": "grace@example.com", "display_name": "Grace Hopper"})))]
#[non_exhaustive]
pub struct CreateInvitation {
    /// Where the invitation goes.
    pub email: Email,
    /// By default the e-mail address.
    pub username: Option<Username>,
    /// What people call them.
    pub display_name: Option<Name>,
    /// Their first name.
    pub given_name: Option<Name>,
    /// Their last name.
    pub family_name: Option<Name>,
    /// The language that they prefer, which picks the mail's translation.
    pub locale: Option<Locale>,
    /// Their groups and roles.
    #[serde(flatten)]
    #[new(default)]
    pub placement: Placement,
}

/// Mail an invitation to a user who is invited or has no password. It replaces any earlier one.
#[operation(
    "authn/send/invitation" -> (),
    post = "~/users/{id}/invitation", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct SendInvitation {
    /// The user's id.
    pub id: String,
}

/// Accept an invitation with the token of its link.
#[operation("authn/accept/invitation" -> (), public, post = "~/invitations/accept")]
#[schema(examples(json!({"token": "ebl_lnk_…", "password": "…"})))]
#[non_exhaustive]
pub struct AcceptInvitation {
    /// The token from the link.
    pub token: Secret,
    /// The password that the user chooses.
    pub password: Secret,
}

/// Accept an invitation with a new passkey, and no password.
#[operation("authn/accept/passkey-invitation" -> (), internal)]
#[non_exhaustive]
pub struct AcceptWithPasskey {
    /// The token from the link.
    pub token: Secret,
    /// To the ceremony in its [`LinkDetails`].
    pub answer: PasskeyAnswer,
}

/// Ask for a mail with a link that verifies one's e-mail address.
#[operation("authn/request/verification" -> (), own, post = "/v1/me/email/verification")]
#[non_exhaustive]
pub struct RequestVerification {}

/// Mail a user a link that verifies their e-mail address.
#[operation(
    "authn/send/verification" -> (),
    post = "~/users/{id}/verification", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct SendVerification {
    /// The user's id.
    pub id: String,
}

/// Change one's own e-mail address.
///
/// The new address gets a link, and the change holds when it is used. The old one gets a notice.
#[operation("authn/change/email" -> (), own, in_person, put = "/v1/me/email")]
#[schema(examples(json!({"email": "ada@example.org", "password": "…"})))]
#[non_exhaustive]
pub struct ChangeEmail {
    /// The new address.
    pub email: Email,
    /// One's password. After a sign-in by passkey or provider in the last five minutes it is not needed.
    pub password: Option<Secret>,
}

/// Verify an e-mail address with the token of the link that it got.
#[operation("authn/verify/email" -> (), public, post = "~/verifications/confirm")]
#[schema(examples(json!({"token": "ebl_lnk_…"})))]
#[non_exhaustive]
pub struct VerifyEmail {
    /// The token from the link.
    pub token: Secret,
}

/// Ask for a mail with a link that creates an account.
///
/// The client must have set `ebl.authn.self_registration`. The answer is the same whether or not
/// the address has an account, and nothing is created until the link is used.
#[operation("authn/request/registration" -> (), public, post = "~/registrations")]
#[schema(examples(json!({"email": "grace@example.com"})))]
#[non_exhaustive]
pub struct RequestRegistration {
    /// The address of the new user.
    pub email: Email,
    /// The language of the mail.
    pub locale: Option<Locale>,
}

/// Create one's account with the token of a registration link.
#[operation("authn/create/account" -> Versioned<User>, public, post = "~/registrations/confirm")]
#[schema(examples(json!({"token": "ebl_lnk_…", "password": "…"})))]
#[non_exhaustive]
pub struct CompleteRegistration {
    /// The token from the link.
    pub token: Secret,
    /// The password that the user chooses.
    pub password: Secret,
    /// By default the e-mail address.
    pub username: Option<Username>,
    /// What people call them.
    pub display_name: Option<Name>,
}

/// What a link is for.
#[model]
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
#[operation("authn/inspect/link" -> LinkDetails, internal)]
#[non_exhaustive]
pub struct InspectLink {
    /// What it must be for.
    pub purpose: LinkPurpose,
    /// Its token.
    pub token: Secret,
}

/// A link that works.
#[model]
#[non_exhaustive]
pub struct LinkDetails {
    /// What its user signs in with.
    pub username: String,
    /// The address that it was sent to.
    pub email: Email,
    /// The fewest characters that a password may have.
    pub password_min_length: usize,
    /// The language that its user prefers.
    pub locale: Option<Locale>,
    /// For an invitation that can be accepted with a passkey.
    pub new_passkey: Option<Ceremony>,
}
