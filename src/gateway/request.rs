//! What every edge needs to know about a request: its id, its source and its caller.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::middleware::Next;
use axum::response::Response;
use ebl_api::authn::VerifyToken;
use ebl_bus::{Bus, Caller, Client, Context, Error, Result};

use super::proxy::TrustedProxies;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// Gives the request an anonymous [`Context`], and the response that context's request id.
pub(super) async fn begin(
    State(bus): State<Bus>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let proxies = bus.shared::<TrustedProxies>();
    let source = proxies.map_or(peer.ip(), |proxies| proxies.source(peer.ip(), request.headers()));
    let mut cx = bus.context_of("gateway").as_caller(Caller::anonymous()).with_source(source);
    if let Some(id) = header(request.headers(), REQUEST_ID).filter(|id| is_fit_for_a_log(id)) {
        cx = cx.with_request_id(id);
    }
    let id = HeaderValue::from_str(cx.request_id());
    request.extensions_mut().insert(cx);
    let mut response = next.run(request).await;
    response.headers_mut().extend(id.map(|id| (REQUEST_ID, id)));
    response
}

fn is_fit_for_a_log(id: &str) -> bool {
    matches!(id.len(), 1..=64)
        && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
}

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
