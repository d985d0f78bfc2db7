//! The OpenID Connect edge: one issuer for each client, at `/oidc/{client}`.
//!
//! It turns parameters, cookies and forms into messages. What they lead to is decided by the services.

mod endpoints;
mod pages;
mod parameters;

use axum::Router;
use axum::http::request::Parts;
use axum::middleware::from_fn_with_state;
use ebl_bus::{Context, Result};
use url::Url;

pub use self::pages::Visitor;
pub(super) use self::pages::error_page;
use super::admission::{Rated, admit};
use super::request::{context_of, in_named_client};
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
    Ok(in_named_client(&context_of(parts)?, parts).await?.as_service())
}
