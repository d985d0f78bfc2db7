//! Acting as a user, to see what they see.

use ebl_bus::{Actor, Page, Paging, model, operation};
use jiff::Timestamp;

use crate::Secret;
use crate::text::{checked_text, is_line};

checked_text!(
    /// One line of 1 to 500 characters.
    Reason,
    |text| is_line(text, 500),
    "`reason` must be one line of 1 to 500 characters"
);

/// Act as a user, for an hour at most.
///
/// It needs the rights that setting their password would. The token has the user's rights, but
/// cannot change credentials, make keys or read personal books. It ends with the caller's own access.
#[operation(
    "authn/impersonate/user" -> ImpersonationToken,
    in_person, post = "~/users/{id}/impersonation", resource = "users/{id}",
)]
#[schema(examples(json!({"reason": "Ticket 4711: an order does not show"})))]
#[non_exhaustive]
pub struct Impersonate {
    /// The user's id.
    pub id: String,
    /// Why. The user can read it.
    pub reason: Reason,
    /// How long the token lasts.
    #[schema(default = 3600, minimum = 1, maximum = 3600)]
    pub lifetime_seconds: Option<u32>,
    /// An app that is to accept the token too, as its audience.
    pub app_id: Option<String>,
}

/// What one acts as a user with.
#[model]
#[non_exhaustive]
pub struct ImpersonationToken {
    /// An access token whose claim `act` names the caller. It is shown only now.
    pub token: Secret,
    /// When it ends at the latest.
    pub expires_at: Timestamp,
}

/// A time when somebody acted as a user.
#[model]
#[non_exhaustive]
pub struct Impersonation {
    /// The id of its session.
    pub id: String,
    /// Who did.
    pub acted_by: Actor,
    /// Why.
    pub reason: Reason,
    /// When it began.
    pub created_at: Timestamp,
    /// When it ended at the latest.
    pub expires_at: Timestamp,
}

/// List who has acted as oneself in the last year, newest first.
#[operation("authn/list/impersonation" -> Page<Impersonation>, own, get = "/v1/me/impersonations")]
#[non_exhaustive]
pub struct ListImpersonations {
    /// Which page.
    pub paging: Paging,
}
