//! The routes that a program mounts itself. Each request to them is admitted as one to the REST API
//! is, whichever extractors its handler takes.

mod extract;
mod failure;
mod webhook;

use axum::extract::{DefaultBodyLimit, Request};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use ebl_bus::Context;

use self::extract::TokenHolder;
pub use self::extract::{Anonymous, SignedIn};
pub use self::failure::Failure;
pub use self::webhook::Webhook;
use super::admission::{self, counted_stream};
use super::problem::Problem;
use super::request::authenticate;
use super::{oidc, wrong_method};

/// What axum's extractors read, unless a route has a `DefaultBodyLimit` of its own.
const MAX_BODY_BYTES: usize = 64 << 10;

pub(super) fn router(routes: Router) -> Router {
    routes
        .method_not_allowed_fallback(wrong_method)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(serve))
}

async fn serve(Extension(cx): Extension<Context>, mut request: Request, next: Next) -> Response {
    let signed_in = authenticate(&cx, request.headers()).await;
    let _in_hand = match admission::place_for(&signed_in, &cx) {
        Ok(place) => place,
        Err(refusal) => return Problem::new(&refusal, &cx).into_response(),
    };
    let reader = signed_in.as_ref().unwrap_or(&cx).clone();
    let uri = request.uri().clone();
    request.extensions_mut().insert(TokenHolder(signed_in.map_err(Failure::from)));

    let response = next.run(request).await;
    match response.extensions().get::<Failure>() {
        Some(failure) => oidc::error_page(failure.error(), uri.path(), &cx)
            .unwrap_or_else(|| Problem::new(failure.error(), &cx).into_response()),
        None => response.map(|body| counted_stream(body, reader)),
    }
}
