//! The pages that people see. They load nothing from elsewhere, and only passkeys need a script.
//!
//! Every page lies directly below the issuer and links to the others relatively. The request that
//! led to a page travels on in its query, so the server keeps nothing for one who only looks.

mod device;
mod find;
mod links;
mod look;
mod page;
mod passkeys;
mod provider;
mod repeat;
mod sign_in;
mod sign_out;
mod visit;
mod visitor;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use ebl_api::authn::LinkPurpose;
use ebl_bus::Result;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use self::look::Look;
use self::page::Page;
use self::visit::Visit;
pub use self::visitor::Visitor;
pub(in crate::gateway) use self::visitor::error_page;
use crate::gateway::problem::log_if_internal;

pub(super) fn router() -> Router {
    let (read, write) = (MethodFilter::GET, MethodFilter::POST);
    let either = read.or(write);
    let style = async || {
        let headers = [(CONTENT_TYPE, "text/css; charset=utf-8"), (CACHE_CONTROL, "max-age=3600")];
        (headers, include_str!("../templates/style.css"))
    };
    let router = Router::new()
        .route("/style.css", get(style))
        .route("/logo", page(read, look::logo))
        .route("/authorize", page(either, sign_in::authorize))
        .route("/find", page(either, find::find))
        .route("/sign-in", page(either, sign_in::sign_in))
        .route("/callback", page(read, provider::callback))
        .route("/signed-in", page(read, sign_in::signed_in))
        .route("/account", page(read, sign_in::account))
        .route("/passkeys", page(either, passkeys::passkeys))
        .route("/device", page(either, device::device))
        .route("/logout", page(either, sign_out::logout))
        .route("/sign-out", page(write, sign_out::sign_out))
        .route("/forgot", page(either, links::forgot))
        .route("/register", page(either, links::register));
    let purposes = [
        LinkPurpose::Reset,
        LinkPurpose::Invitation,
        LinkPurpose::Registration,
        LinkPurpose::Verification,
    ];
    purposes.into_iter().fold(router, |router, purpose| {
        let handler = page(either, move |visit| links::follow(purpose, visit));
        router.route(&format!("/{}", purpose.page()), handler)
    })
}

/// Serves a page, and its errors as pages too.
fn page<F>(
    methods: MethodFilter,
    handler: impl Fn(Visit) -> F + Send + Sync + 'static,
) -> MethodRouter
where
    F: Future<Output = Result<Response>> + Send + 'static,
{
    serve(methods, Arc::new(move |visit| handler(visit).boxed()))
}

type Handler = Arc<dyn Fn(Visit) -> BoxFuture<'static, Result<Response>> + Send + Sync>;

fn serve(methods: MethodFilter, handler: Handler) -> MethodRouter {
    on(methods, move |request: Request| async move {
        let (mut parts, body) = request.into_parts();
        let (look, outcome) = match Visit::new(&mut parts, body).await {
            Ok(visit) => (visit.look.clone(), handler(visit).await),
            Err(error) => (Look::plain(&parts.headers), Err(error)),
        };
        outcome.unwrap_or_else(|error| {
            log_if_internal(&error, parts.extensions.get());
            Page::failure(&error).render(&look, json!({})).unwrap_or_else(|error| {
                log_if_internal(&error, parts.extensions.get());
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            })
        })
    })
}

/// What follows `/oidc/{client}/` in a path.
fn below_issuer(path: &str) -> Option<&str> {
    Some(path.strip_prefix("/oidc/")?.split_once('/')?.1)
}

/// The relative link from a page below the issuer up to it.
fn root_of(page: &str) -> String {
    "../".repeat(page.matches('/').count())
}
