//! What tokens and userinfo say about a subject, by scope.

use std::collections::BTreeSet;

use ebl_api::authz::{Group, ListGrants, ListGroups};
use ebl_api::user::User;
use ebl_bus::{Context, Operation, Page, Paging, Result};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::scope::Scope;

pub(super) const SUPPORTED: [&str; 17] = [
    "iss",
    "sub",
    "aud",
    "exp",
    "iat",
    "auth_time",
    "amr",
    "sid",
    "client",
    "client_uid",
    "name",
    "preferred_username",
    "locale",
    "email",
    "email_verified",
    "groups",
    "roles",
];

pub(super) type Claims = Map<String, Value>;

/// The fields of a JSON object, without those that are null.
pub(super) fn of(object: Value) -> Claims {
    let Value::Object(mut claims) = object else { return Claims::new() };
    claims.retain(|_, value| !value.is_null());
    claims
}

pub(super) fn of_user(user: &User, scope: &Scope, cx: &Context) -> Claims {
    let (fields, client) = (&user.fields, cx.client());
    let mut claims = of(json!({"sub": user.id, "client": client.id(), "client_uid": client.uid()}));
    if scope.has("profile") {
        claims.extend(of(json!({
            "preferred_username": fields.username,
            "name": fields.profile.display_name,
            "locale": fields.profile.locale,
        })));
    }
    if scope.has("email") && fields.email.is_some() {
        claims.extend(of(json!({"email": fields.email, "email_verified": user.email_verified})));
    }
    claims
}

/// `groups` and `roles`, by name. A role counts if it is held, directly or through a group, in the
/// whole of this client: an app would take a narrowed one for more than it is.
pub(super) async fn of_rights(subject: &str, scope: &Scope, cx: &Context) -> Result<Claims> {
    let mut claims = Claims::new();
    if !scope.has("groups") && !scope.has("roles") {
        return Ok(claims);
    }
    let groups: Vec<Group> = all(cx, |paging| {
        let mut list = ListGroups::new();
        (list.member, list.paging) = (Some(subject.into()), paging);
        list
    })
    .await?;
    if scope.has("groups") {
        let names = BTreeSet::from_iter(groups.iter().map(|group| &group.fields.name));
        claims.insert("groups".into(), json!(names));
    }
    if scope.has("roles") {
        let mut holders = vec![subject];
        holders.extend(groups.iter().map(|group| &*group.id));
        let mut roles = BTreeSet::new();
        for holder in holders {
            let grants = all(cx, |paging| {
                let mut list = ListGrants::new();
                (list.subject, list.paging) = (Some(holder.into()), paging);
                list
            });
            for grant in grants.await? {
                let lasts = grant.expires_at.is_none_or(|end| end > Timestamp::now());
                roles.extend((lasts && grant.resource.is_none()).then_some(grant.role));
            }
        }
        claims.insert("roles".into(), json!(roles));
    }
    Ok(claims)
}

async fn all<T, O>(cx: &Context, list: impl Fn(Paging) -> O) -> Result<Vec<T>>
where
    O: Operation<Reply = Page<T>>,
    Page<T>: ebl_bus::Receivable,
{
    let (mut items, mut cursor) = (Vec::new(), None);
    loop {
        let page = cx.as_service().call(list(Paging::after(cursor))).await?;
        items.extend(page.items);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(items);
        }
    }
}
