//! No path to more rights than one holds.
//!
//! An own-only grant opens other records for each holder. So it never stands for that of another
//! subject: to give that, or to take over its holder, one must hold the right on all records.
//! What a role [assigns](crate::delegation) counts among the rights that it gives.

use std::collections::HashMap;

use ebl_api::authz::{CheckControl, Grant};
use ebl_bus::{Client, Context, Error, Pattern, Result};
use jiff::Timestamp;

use crate::delegation;
use crate::held::{Held, HeldGrants, Target};
use crate::rights::View;

/// What the caller holds in one client.
struct Holdings<'a> {
    cx: &'a Context,
    held: HeldGrants,
}

impl<'a> Holdings<'a> {
    async fn in_client(client: &Client, cx: &'a Context) -> Result<Self> {
        let held = View::Now(cx).held_in(cx.caller().id(), client).await?;
        Ok(Self { cx, held: HeldGrants::new(held) })
    }

    /// One grant must cover the permission, the target and the time, within the token's limits.
    fn include(&self, permission: &Pattern, target: Target, until: Option<Timestamp>) -> bool {
        self.cx.caller().limits_allow(permission)
            && self.held.giving(permission, target).any(|held| held.lasts(until))
    }

    /// The first permission that a grant gives to `subject`, and that these do not include.
    fn lack(&self, Held { grant, role, .. }: &Held, subject: &str) -> Option<Pattern> {
        let target = target_of(grant, subject, self.cx);
        role.permissions.iter().find(|it| !self.include(it, target, grant.expires_at)).cloned()
    }
}

/// What `grant` opens to `subject`, as the caller sees it.
fn target_of<'a>(grant: &'a Grant, subject: &str, cx: &Context) -> Target<'a> {
    let is_own = grant.own_only && subject == cx.caller().id();
    Target { resource: grant.resource.as_ref(), is_own, groups: &[] }
}

/// A permission that these grants give to `subject` and that the caller does not hold, each in its
/// client. A service holds all.
pub(crate) async fn lacking(
    theirs: Vec<Held>,
    subject: &str,
    cx: &Context,
) -> Result<Option<Pattern>> {
    if cx.has_service_authority() {
        return Ok(None);
    }
    first_lacking(&delegation::with_assignable(theirs, cx).await?, subject, cx).await
}

async fn first_lacking(theirs: &[Held], subject: &str, cx: &Context) -> Result<Option<Pattern>> {
    let mut by_client = HashMap::new();
    for held @ Held { client, .. } in theirs {
        if !by_client.contains_key(client.uid()) {
            by_client.insert(client.uid(), Holdings::in_client(client, cx).await?);
        }
        if let Some(permission) = by_client[client.uid()].lack(held, subject) {
            return Ok(Some(permission));
        }
    }
    Ok(None)
}

pub(crate) fn cannot_pass_on(permission: &Pattern) -> Error {
    refusal(format!(
        "you cannot pass on {permission}, because you do not hold it as widely and for as long"
    ))
}

/// Fails unless the caller may take over the account of the subject.
pub(crate) async fn require_control(check: &CheckControl, cx: &Context) -> Result<()> {
    let CheckControl { subject, operation, open_groups, .. } = check;
    let mut theirs = View::Now(cx).held_anywhere(subject).await?;
    for group in open_groups {
        let around = View::Now(cx).with_groups(group).await?;
        theirs.retain(|held| !around.contains(&held.grant.subject));
    }
    let theirs = delegation::with_assignable(theirs, cx).await?;
    if is_support(&theirs, operation, cx).await?
        || first_lacking(&theirs, subject, cx).await?.is_none()
    {
        return Ok(());
    }
    Err(refusal("this would open an account that holds more rights than you do".into()))
}

/// Fails unless the caller may disable, enable or delete `subject`, by way of `operation`.
pub(crate) async fn require_rights_of(
    subject: &str,
    operation: &Pattern,
    cx: &Context,
) -> Result<()> {
    let theirs = View::Now(cx).held_anywhere(subject).await?;
    let mut theirs = delegation::with_assignable(theirs, cx).await?;
    theirs.retain(|held| {
        held.client.uid() == cx.client().uid()
            || (held.client.is_system() && !held.grant.is_narrowed())
    });
    let ours = Holdings::in_client(cx.client(), cx).await?;
    let lacking = Vec::from_iter(theirs.iter().filter(|held| ours.lack(held, subject).is_some()));
    if delegation::could_give_all(&lacking, cx).await? || is_support(&theirs, operation, cx).await?
    {
        return Ok(());
    }
    Err(refusal(format!(
        "{subject} holds rights in this client that you do not, so you cannot disable, enable or delete it"
    )))
}

/// Whether the caller does `operation` as the server's staff, on somebody who is not staff.
async fn is_support(theirs: &[Held], operation: &Pattern, cx: &Context) -> Result<bool> {
    Ok(cx.caller().client().is_system()
        && !theirs.iter().any(|held| held.client.is_system())
        // A narrowed token must not reach through an account what it may not do itself.
        && theirs.iter().flat_map(|held| &held.role.permissions).all(|it| cx.caller().limits_allow(it))
        && Holdings::in_client(&Client::system(), cx).await?.include(
            operation,
            Target::default(),
            Some(Timestamp::now()),
        ))
}

pub(crate) fn refusal(detail: String) -> Error {
    Error::forbidden(detail).with_code("not_held")
}
