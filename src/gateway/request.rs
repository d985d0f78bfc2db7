//! What every edge reads from a request: its headers and its caller.

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use ebl_api::authn::VerifyToken;
use ebl_bus::{Client, Context, Error, Result};

/// A header that is there and is ASCII.
pub(super) fn header(
    headers: &HeaderMap,
    name: impl axum::http::header::AsHeaderName,
) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The context of whoever holds the request's bearer token; without one it stays anonymous.
pub(super) async fn authenticate(cx: &Context, headers: &HeaderMap) -> Result<Context> {
    if !headers.contains_key(AUTHORIZATION) {
        return Ok(cx.clone());
    }
    match header(headers, AUTHORIZATION).and_then(|value| value.split_once(' ')) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            with_token(cx, token.trim()).await
        }
        _ => Err(Error::unauthenticated("send the token as `Authorization: Bearer TOKEN`")),
    }
}

/// The context of whoever holds `token`.
pub(super) async fn with_token(cx: &Context, token: &str) -> Result<Context> {
    let verified =
        cx.as_service().in_client(Client::system()).call(VerifyToken::new(token)).await?;
    Ok(cx.as_caller(verified.into()))
}
