//! Basic authentication with `client/username` and an API key, or a bearer token as elsewhere.
//!
//! A password is never taken: it would pass by the second factor and the limits on guessing.

use axum::http::HeaderMap;
use ebl_api::user::GetUser;
use ebl_bus::{CallerKind, Context, Error, ErrorKind, Result};
use ebl_store::caseless;

use crate::gateway::request::{self, Authorization};

fn refused() -> Error {
    Error::unauthenticated("sign in as client/username, with an API key as the password")
}

/// The context of the caller, in its own client.
pub(super) async fn sign_in(cx: &Context, headers: &HeaderMap) -> Result<Context> {
    let (login, token) = credentials(headers).ok_or_else(refused)?;
    let cx = match request::with_token(cx, &token).await {
        Err(error) if error.kind() == ErrorKind::Unauthenticated => return Err(refused()),
        cx => cx?,
    };
    let cx = cx.in_client(cx.caller().client().clone());
    match login {
        Some(login) if !is_caller(&login, &cx).await? => Err(refused()),
        _ => Ok(cx),
    }
}

fn credentials(headers: &HeaderMap) -> Option<(Option<String>, String)> {
    match Authorization::of(headers) {
        Authorization::Bearer(token) => Some((None, token.into())),
        Authorization::Basic(pair) => {
            // A username may hold a colon, and a token never does.
            let (login, token) = pair.rsplit_once(':')?;
            Some((Some(login.into()), token.into()))
        }
        _ => None,
    }
}

/// A key that is pasted into another person's account must not sync its owner's books there.
async fn is_caller(login: &str, cx: &Context) -> Result<bool> {
    let caller = cx.caller();
    let in_own_client = login
        .split_once('/')
        .filter(|(client, _)| client.eq_ignore_ascii_case(caller.client().id()));
    let Some((_, name)) = in_own_client else { return Ok(false) };
    if caller.kind() != CallerKind::User {
        return Ok(name == caller.id());
    }
    let user = cx.as_service().call(GetUser::new(caller.id())).await?.value.fields;
    Ok(user
        .email
        .as_deref()
        .into_iter()
        .chain([&*user.username])
        .any(|known| caseless(known) == caseless(name)))
}
