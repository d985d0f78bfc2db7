//! The HTTP edge. It turns requests into messages and replies into responses, and decides nothing:
//! its routes come from the catalogue, and access is checked on the bus.

mod dav;
mod docs;
mod idempotency;
mod input;
mod oidc;
pub(crate) mod openapi;
mod problem;
pub(crate) mod proxy;
mod request;
mod response;
mod rest;
mod routes;

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, StatusCode};
use axum::routing::get;
use axum::{Extension, Json, Router, middleware};
use ebl_bus::{Bus, Context, Error, Workers};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::set_header::SetResponseHeaderLayer;

use self::problem::Problem;

pub(crate) fn services() -> Vec<Workers> {
    vec![Workers::single(|| idempotency::Sweeper)]
}

/// All routes. A handler finds its request's [`Context`], still anonymous, as an [`Extension`].
/// Live streams end when `stopping` is cancelled.
pub(crate) fn router(
    bus: &Bus,
    public_url: &url::Url,
    stopping: CancellationToken,
) -> anyhow::Result<Router> {
    let router = Router::new()
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .route("/readyz", get(async || Json(json!({ "status": "ready" }))))
        .merge(docs::router())
        .merge(dav::router(public_url))
        .merge(oidc::router())
        .merge(routes::router(bus.catalogue(), stopping)?)
        .method_not_allowed_fallback(async |Extension(cx): Extension<Context>| {
            let detail =
                "this path does not take this method; the Allow header lists those that it does";
            Problem::plain(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", detail).of(&cx)
        })
        .fallback(async |Extension(cx): Extension<Context>| {
            Problem::new(&Error::not_found("there is no such route; /docs lists them"), &cx)
        })
        .layer(CatchPanicLayer::custom(problem::after_panic))
        .layer(middleware::from_fn_with_state(bus.clone(), request::begin));
    let defaults = [
        (CACHE_CONTROL, "no-store"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok(defaults.into_iter().fold(router, |router, (name, value)| {
        router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)))
    }))
}
