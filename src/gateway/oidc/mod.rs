//! The OpenID Connect edge: one issuer for each client, at `/oidc/{client}`.
//!
//! It turns parameters, cookies and forms into messages. What they lead to is decided by `authn`.

mod endpoints;
mod pages;
mod parameters;

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use ebl_api::client;
use ebl_bus::{Context, Error, Result};
use url::Url;

use super::admission::{Rated, admit};
use super::wrong_method;

const ISSUER: &str = "/oidc/{client}";

pub(super) fn router(public_url: &Url) -> Router {
    let pages = pages::router().method_not_allowed_fallback(wrong_method);
    let pages = pages.layer(from_fn_with_state(Rated::Yes, admit));
    Router::new().nest(ISSUER, pages).merge(endpoints::router(public_url))
}

/// The request's context, in the client that its path names. Its caller stays anonymous: each
/// message carries its own proof.
async fn at_issuer(parts: &mut Parts) -> Result<Context> {
    let id =
        Path::<String>::from_request_parts(parts, &()).await.map(|id| id.0).unwrap_or_default();
    let cx = parts.extensions.get::<Context>().ok_or_else(|| Error::internal("no context"))?;
    Ok(cx.in_client(client::resolve(&id, cx).await?).as_service())
}

/// The caller is told little about a fault of the server, so the log is told all.
fn log_if_internal(error: &Error, parts: &Parts) {
    if error.kind() == ebl_bus::ErrorKind::Internal {
        let request_id = parts.extensions.get().map(Context::request_id);
        tracing::error!(request_id, "a request failed: {error:#}");
    }
}
