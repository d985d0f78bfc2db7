//! What tokens and userinfo say about a subject, by scope.

use std::collections::BTreeSet;

use ebl_api::authn::SignInMethod;
use ebl_api::authz::{ListGrants, ListGroups};
use ebl_api::client::{App, GetClient};
use ebl_api::user::User;
use ebl_bus::{Context, Page, Paging, Result};
use serde_json::{Map, Value, json};

use crate::access::AccessClaims;
use crate::refusal;
use crate::scope::Scope;

/// With more, a token would not fit into the head of a request. It is refused and not cut short,
/// as an app may deny something to a group.
const MAX_RIGHTS_BYTES: usize = 64 << 10;

const MAX_CHOSEN_BYTES: usize = 16 << 10;

pub(crate) const SUPPORTED: [&str; 19] = [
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
    "given_name",
    "family_name",
    "preferred_username",
    "locale",
    "email",
    "email_verified",
    "groups",
    "roles",
];

pub(crate) type Claims = Map<String, Value>;

/// The fields of a JSON object, without those that are null.
pub(crate) fn of(object: Value) -> Claims {
    let Value::Object(mut claims) = object else { return Claims::new() };
    claims.retain(|_, value| !value.is_null());
    claims
}

pub(crate) fn of_user(user: &User, access: &AccessClaims, cx: &Context) -> Claims {
    let (fields, client, scope) = (&user.fields, cx.client(), &access.scope);
    let mut claims = of(
        json!({"sub": access.sub, "user_id": access.user_id, "client": client.id(), "client_uid": client.uid()}),
    );
    if scope.has("profile") {
        claims.extend(of(json!({
            "preferred_username": fields.username,
            // Most apps show `name` and read none of its parts.
            "name": fields.profile.full_name(),
            "given_name": fields.profile.given_name,
            "family_name": fields.profile.family_name,
            "locale": fields.profile.locale,
        })));
    }
    if scope.has("email") && fields.email.is_some() {
        claims.extend(of(json!({"email": fields.email, "email_verified": user.email_verified})));
    }
    claims
}

/// Those that `app` has chosen. One whose source is empty is left out.
pub(crate) async fn of_app(app: &App, user: Option<&User>, cx: &Context) -> Result<Claims> {
    if app.fields.claims.is_empty() {
        return Ok(Claims::new());
    }
    let sources =
        json!({"user": user, "client": cx.as_service().call(GetClient::new()).await?.value});
    let (mut claims, mut bytes) = (Claims::new(), 0);
    for (name, source) in &app.fields.claims {
        let value = at(&sources, source);
        bytes += value.to_string().len();
        if bytes > MAX_CHOSEN_BYTES {
            return Err(refusal(
                "invalid_scope",
                format!("the app's claims may have {MAX_CHOSEN_BYTES} bytes together"),
            ));
        }
        claims.extend((!value.is_null()).then(|| (name.clone(), value.clone())));
    }
    Ok(claims)
}

/// The name of an attribute may itself have a dot.
fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    match path.split_once('.') {
        Some((first, rest)) if value[path].is_null() => at(&value[first], rest),
        _ => &value[path],
    }
}

/// The names that RFC 8176 has for these methods.
pub(crate) fn amr(methods: &[SignInMethod]) -> Vec<&'static str> {
    let names = methods.iter().filter_map(|method| match method {
        SignInMethod::Password => Some("pwd"),
        SignInMethod::Totp => Some("otp"),
        SignInMethod::Passkey => Some("pop"),
        _ => None,
    });
    let has_second_factor = methods.iter().any(|method| method.is_second_factor());
    names.chain(has_second_factor.then_some("mfa")).collect()
}

/// `groups` and `roles`, by name. A role counts if it is held, directly or through a group, in the
/// whole of this client: an app would take a narrowed one for more than it is.
pub(crate) async fn of_rights(subject: &str, scope: &Scope, cx: &Context) -> Result<Claims> {
    let mut claims = Claims::new();
    if !scope.has("groups") && !scope.has("roles") {
        return Ok(claims);
    }
    let mut list = ListGroups::new();
    (list.member, list.paging) = (Some(subject.into()), Paging::after(None));
    let Page { items: groups, next_cursor, .. } = cx.as_service().call(list).await?;
    if next_cursor.is_some() {
        let detail = format!("groups and roles are given for up to {} groups", groups.len());
        return Err(refusal("invalid_scope", detail));
    }
    if scope.has("groups") {
        let names = BTreeSet::from_iter(groups.iter().map(|group| &group.fields.name));
        claims.insert("groups".into(), json!(names));
    }
    if scope.has("roles") {
        let mut roles = roles_of(subject, cx).await?;
        for group in &groups {
            roles.extend(roles_of(&group.id, cx).await?);
        }
        claims.insert("roles".into(), json!(roles));
    }
    if json!(claims).to_string().len() > MAX_RIGHTS_BYTES {
        let detail = format!("groups and roles may have {MAX_RIGHTS_BYTES} bytes together");
        return Err(refusal("invalid_scope", detail));
    }
    Ok(claims)
}

/// Those that were granted to `holder` itself.
async fn roles_of(holder: &str, cx: &Context) -> Result<BTreeSet<String>> {
    let (mut roles, mut cursor) = (BTreeSet::new(), None);
    loop {
        let mut list = ListGrants::new();
        (list.subject, list.paging) = (Some(holder.into()), Paging::after(cursor));
        let page = cx.as_service().call(list).await?;
        roles.extend(page.items.into_iter().filter(|it| !it.is_narrowed()).map(|it| it.role));
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(roles);
        }
    }
}
