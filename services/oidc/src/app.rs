//! The apps that an issuer knows: its client's own, those of `system` that are open to all, and
//! EBL's own: the console, the API's page and the command line.

use ebl_api::Secret;
use ebl_api::client::{App, AppFields, AppState, FindApp};
use ebl_api::oidc::{AppCredentials, CLI_APP, CONSOLE_APP, is_built_in};
use ebl_api::user::User;
use ebl_bus::{Client, Context, Error, Pattern, Result};
use jiff::Timestamp;

use crate::public_url;

/// The names by which a browser reaches a server on its own machine.
const LOOPBACK: [&str; 5] = ["//127.0.0.1:", "//localhost:", "//[::1]:", "//0.0.0.0:", "//[::]:"];

/// By its id, or by the `client_id` that it has brought.
pub(crate) async fn find(id: &str, cx: &Context) -> Result<Option<AppState>> {
    find_with(id, None, cx).await
}

/// The `sub` of a user. One from another provider is for the apps of their own client alone, as
/// it is unique only there.
pub(crate) fn subject<'a>(user: &'a User, app: &AppState, cx: &Context) -> &'a str {
    let is_own = app.client_uid == cx.client().uid() && !is_built_in(&app.app.id);
    user.subject.as_deref().filter(|_| is_own).unwrap_or(&user.id)
}

async fn find_with(id: &str, secret: Option<Secret>, cx: &Context) -> Result<Option<AppState>> {
    if is_built_in(id) {
        return built_in(id, cx).map(Some);
    }
    let mut find = FindApp::new(id);
    find.secret = secret;
    Ok(cx.as_service().call(find).await?.filter(|found| {
        let is_open = found.client_uid == Client::SYSTEM && found.app.fields.all_clients;
        is_open || found.client_uid == cx.client().uid()
    }))
}

/// The app that has shown its secret, or a public one that has shown none.
pub(crate) async fn authenticate(shown: &AppCredentials, cx: &Context) -> Result<AppState> {
    let id = shown.client_id.as_deref().unwrap_or_default();
    let found = find_with(id, shown.client_secret.clone(), cx).await?.filter(|found| {
        if found.app.public { shown.client_secret.is_none() } else { found.secret_matches }
    });
    found.filter(|_| cx.client().is_active()).ok_or_else(unknown)
}

pub(crate) fn unknown() -> Error {
    Error::unauthenticated("this issuer has no such app, or its secret is wrong")
        .with_code("invalid_client")
}

fn built_in(id: &str, cx: &Context) -> Result<AppState> {
    let (name, paths): (_, &[_]) = match id {
        CLI_APP => ("ebl login", &[]),
        CONSOLE_APP => ("the console", &["console", "account"]),
        _ => ("the API documentation", &["docs/oauth2-redirect.html"]),
    };
    let mut fields = AppFields::new(name.parse()?);
    for path in paths {
        let page = format!("{}/{path}", public_url(cx)?);
        match LOOPBACK.iter().find(|host| page.contains(*host)) {
            Some(host) => {
                fields.redirect_uris.extend(LOOPBACK.map(|alias| page.replacen(host, alias, 1)))
            }
            None => fields.redirect_uris.push(page),
        }
    }
    fields.permissions = vec![Pattern::ALL];
    Ok(AppState::new(App::new(id, fields, true, Timestamp::UNIX_EPOCH), Client::SYSTEM, false))
}
