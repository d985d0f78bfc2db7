//! What every edge reads from a request: its headers, its caller and its client.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use data_encoding::BASE64;
use ebl_api::client;
use ebl_bus::{Context, Error, Result};

use crate::rights::Bearers;

/// A header that is there and is ASCII.
pub(super) fn header(
    headers: &HeaderMap,
    name: impl axum::http::header::AsHeaderName,
) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// What the header of this name holds.
pub(super) enum Authorization<'a> {
    Absent,
    Bearer(&'a str),
    /// The user and the password, joined by a colon. Empty if it was not Base64.
    Basic(String),
    Unknown,
}

impl<'a> Authorization<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Self {
        let Some(value) = headers.get(AUTHORIZATION) else { return Self::Absent };
        match value.to_str().unwrap_or_default().split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
                Self::Bearer(token.trim())
            }
            Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
                let pair = BASE64.decode(encoded.trim().as_bytes()).unwrap_or_default();
                Self::Basic(String::from_utf8_lossy(&pair).into())
            }
            _ => Self::Unknown,
        }
    }
}

/// The context that the edge gave the request, still anonymous.
pub(super) fn context_of(parts: &Parts) -> Result<Context> {
    parts.extensions.get().cloned().ok_or_else(|| Error::internal("a request has no context"))
}

/// The context of whoever holds the request's bearer token; without one it stays anonymous.
pub(super) async fn authenticate(cx: &Context, headers: &HeaderMap) -> Result<Context> {
    match Authorization::of(headers) {
        Authorization::Absent => Ok(cx.clone()),
        Authorization::Bearer(token) => with_token(cx, token).await,
        _ => Err(not_signed_in()),
    }
}

pub(super) fn not_signed_in() -> Error {
    Error::unauthenticated("send the token as `Authorization: Bearer TOKEN`")
}

/// The context of whoever holds `token`.
pub(super) async fn with_token(cx: &Context, token: &str) -> Result<Context> {
    Ok(cx.as_caller(Bearers::find(token, cx).await?))
}

/// The same context in the client that `{client}` in the route names, if the route has that.
pub(super) async fn in_named_client(cx: &Context, parts: &mut Parts) -> Result<Context> {
    let fields = RawPathParams::from_request_parts(parts, &()).await;
    let fields = fields.map_err(|_| Error::unreadable("the path is not UTF-8"))?;
    match fields.iter().find(|(name, _)| *name == "client") {
        Some((_, id)) => Ok(cx.in_client(client::resolve(id, cx).await?)),
        None => Ok(cx.clone()),
    }
}
