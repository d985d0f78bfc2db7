//! Authorization: roles, grants, groups and checks.

mod check;
mod grant;
mod group;
mod role;

pub use check::*;
use ebl_bus::{AllowedResources, Context, Operation, Pattern, Result, operation};
pub use grant::*;
pub use group::*;
pub use role::*;

/// Find the resources of this client on which a subject's grants give a permission.
#[operation("authz/find/allowed-resources" -> AllowedResources, internal)]
#[non_exhaustive]
pub struct FindAllowed {
    /// The id of a user or an app.
    pub subject: String,
    /// The permission.
    pub permission: Pattern,
}

/// Fail unless the caller may take over a subject's account. See [`require_control`].
#[operation("authz/check/control" -> (), internal)]
#[non_exhaustive]
pub struct CheckControl {
    /// The id of a user or an app.
    pub subject: String,
    /// The operation that the caller is doing it by.
    pub operation: Pattern,
    /// Whether the caller may be able to sign in as the subject from now on.
    #[serde(default)]
    pub is_lasting: bool,
    /// Groups that the caller can put anybody into, so that what comes through them is no gain.
    #[serde(default)]
    pub open_groups: Vec<String>,
}

/// Fails unless the caller may open the account of `subject` by the operation `O`.
///
/// It may if it holds all that the subject holds, in every client; or if it belongs to `system` and
/// has a grant there for `O`, and the subject has no rights in `system`.
pub async fn require_control<O: Operation>(subject: &str, cx: &Context) -> Result<()> {
    check_control(CheckControl::new(subject, O::SPEC.address().into()), cx).await
}

/// [`require_control`] before one sets the password, e-mail, second factor, key or secret of
/// `subject`. From then on the caller cannot [assign](Assigns) anything to it.
pub async fn take_control<O: Operation>(subject: &str, cx: &Context) -> Result<()> {
    let mut check = CheckControl::new(subject, O::SPEC.address().into());
    check.is_lasting = is_control_noted(cx);
    check_control(check, cx).await
}

async fn check_control(check: CheckControl, cx: &Context) -> Result<()> {
    if cx.has_service_authority() {
        return Ok(());
    }
    cx.require_in_person()?;
    cx.as_service().call(check).await
}

/// Note that the caller can sign in as a subject of this client, whose credentials it has chosen.
#[operation("authz/note/control" -> (), internal)]
#[non_exhaustive]
pub struct NoteControl {
    /// The id of a user or an app.
    pub subject: String,
}

/// Whether [`NoteControl`] is due for the accounts that the caller makes. It is for an administrator
/// too, who may hold less one day.
pub fn is_control_noted(cx: &Context) -> bool {
    // A program's own `authz` may know nothing of this.
    !cx.has_service_authority() && cx.bus().entry(NoteControl::SPEC.address().as_str()).is_some()
}

/// Fail unless the caller may disable, enable or delete a subject. See [`require_rights_of`].
#[operation("authz/check/subject" -> (), internal)]
#[non_exhaustive]
pub struct CheckRightsOf {
    /// The id of a user, a group or an app.
    pub subject: String,
    /// The operation that the caller is doing it by.
    pub operation: Pattern,
}

/// Fails unless the caller may disable, enable or delete `subject` by the operation `O`.
///
/// This is [`require_control`] for the rights in this client alone, so that a grant elsewhere does
/// not keep a client from removing its own user.
pub async fn require_rights_of<O: Operation>(subject: &str, cx: &Context) -> Result<()> {
    if cx.has_service_authority() {
        return Ok(());
    }
    cx.as_service().call(CheckRightsOf::new(subject, O::SPEC.address().into())).await
}

/// Say whether a subject holds a right in any client but this one.
#[operation("authz/check/outside-right" -> bool, internal)]
#[non_exhaustive]
pub struct HasOutsideRights {
    /// The id of a user or a group.
    pub subject: String,
}

/// Fail unless a working operator would remain without this user of `system`.
///
/// The reply is the token of a guard, which the commit that removes the user must hold.
#[operation("authz/guard/operator" -> String, internal)]
#[non_exhaustive]
pub struct GuardOperators {
    /// The user's id.
    pub without: String,
}

/// Say whether a user or an app of this server has this id, or anything still grants it rights.
#[operation("authz/check/id" -> bool, internal)]
#[non_exhaustive]
pub struct IsSubjectKnown {
    /// The id.
    pub id: String,
}
