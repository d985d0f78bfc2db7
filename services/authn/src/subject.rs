//! What the client and user services say, at this moment, about those who sign in.

use ebl_api::client::LocateApp;
use ebl_api::user::{Account, FindAccount, UserStatus};
use ebl_bus::{CallerKind, Context, Error, Result};

pub(crate) async fn find_user(id: &str, cx: &Context) -> Result<Option<Account>> {
    cx.as_service().call(FindAccount::new(id)).await
}

/// A user of this client, or `not_found`.
pub(crate) async fn user(id: &str, cx: &Context) -> Result<Account> {
    find_user(id, cx).await?.ok_or_else(|| Error::not_found("there is no such user"))
}

pub(crate) fn is_active(account: &Account) -> bool {
    account.user.fields.status == UserStatus::Active
}

/// Whether this client has such an app.
pub(crate) async fn has_app(id: &str, cx: &Context) -> Result<bool> {
    let home = cx.as_service().call(LocateApp::new(id)).await?;
    Ok(home.as_ref() == Some(cx.client().uid()))
}

/// The caller's id, for what only a person can do.
pub(crate) fn calling_user(cx: &Context) -> Result<&str> {
    match cx.caller().kind() {
        CallerKind::User => Ok(cx.caller().id()),
        _ => Err(Error::forbidden("only a user can do this; an app has no such thing")),
    }
}

/// What was typed as a login, cut where it is longer than any can be.
pub(crate) fn clipped(login: &str) -> &str {
    let login = login.trim();
    &login[..login.floor_char_boundary(2048)]
}
