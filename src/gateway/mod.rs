//! The HTTP edge. It turns requests into messages and replies into responses, and decides nothing:
//! its routes come from the catalogue, and access is checked on the bus.

mod admission;
mod body;
mod console;
pub(crate) mod cors;
mod dav;
mod docs;
mod edge;
mod health;
mod idempotency;
mod input;
mod metrics;
mod mounted;
mod oidc;
mod once;
pub(crate) mod openapi;
mod outside;
mod problem;
pub(crate) mod proxy;
mod request;
mod response;
mod rest;
mod routes;
mod scim;
pub(crate) mod transport;

use std::sync::Arc;

use axum::http::{HeaderValue, StatusCode};
use axum::{Extension, Router};
use ebl_bus::{Bus, Context, Error, Workers};
use tokio_util::sync::CancellationToken;

pub(crate) use self::admission::Admission;
pub(crate) use self::edge::{Edge, Statuses};
pub(crate) use self::health::Readiness;
pub(crate) use self::metrics::report_metrics;
pub use self::mounted::{Anonymous, Failure, SignedIn, Webhook};
pub use self::oidc::Visitor;
use self::problem::Problem;
use self::rest::Rest;

pub(crate) fn services() -> Vec<Workers> {
    vec![Workers::single(|| once::Sweeper)]
}

/// All routes. A handler finds its request's [`Context`], still anonymous, as an [`Extension`].
/// Live streams end when `stopping` is cancelled.
pub(crate) fn router(
    bus: &Bus,
    public_url: &url::Url,
    cors_origins: &[HeaderValue],
    mounted: Router,
    readiness: Readiness,
    stopping: CancellationToken,
) -> anyhow::Result<Router> {
    let rest = Arc::new(Rest::new(stopping.clone()));
    let mut api = routes::router(bus.catalogue(), &rest)?
        .merge(health::router(readiness, stopping))
        .merge(docs::router())
        .merge(console::router())
        .method_not_allowed_fallback(wrong_method)
        .merge(outside::router(rest));
    if !cors_origins.is_empty() {
        api = api.layer(cors::layer(cors_origins));
    }
    // CardDAV has its own use for OPTIONS, and OpenID Connect its own rule for origins.
    let dav = dav::router(public_url).method_not_allowed_fallback(wrong_method);
    Ok(api
        .merge(dav)
        .merge(scim::router())
        .merge(oidc::router(public_url))
        .merge(mounted::router(mounted)))
}

/// Set it before any layer, or it replaces that layer for the methods that it answers.
async fn wrong_method(Extension(cx): Extension<Context>) -> Problem {
    let detail = "this path does not take this method; the Allow header lists those that it does";
    Problem::plain(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail).of(&cx)
}

async fn no_route(Extension(cx): Extension<Context>) -> Problem {
    Problem::new(&Error::not_found("there is no such route; /docs lists them"), &cx)
}
