//! The OpenAPI document, and Swagger UI over it. All is built in and asks no other host.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use ebl_bus::{Context, Error};

use super::openapi;
use super::outside::FromCatalogue;
use super::problem::Problem;

const POLICY: &str = "default-src 'self'; img-src 'self' data: blob:; \
                      style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

pub(super) fn router() -> Router {
    // Made when it is first asked for, which keeps the start quick.
    let made = FromCatalogue::new();
    let document = async move |Extension(cx): Extension<Context>| {
        let json = made.get(cx.bus(), |it| Bytes::from(openapi::document(it).to_string()));
        ([(CONTENT_TYPE, "application/json")], json)
    };
    let page = async || ([(CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("index.html")));
    let script = async || ([(CONTENT_TYPE, "text/javascript")], include_str!("start.js"));
    Router::new()
        .route("/", get(async || Redirect::temporary("docs")))
        .route("/openapi.json", get(document))
        .route("/docs", get(page))
        .route("/docs/", get(async || Redirect::temporary("../docs")))
        .route("/docs/start.js", get(script))
        .route("/docs/{file}", get(asset))
}

async fn asset(
    Extension(cx): Extension<Context>,
    name: Result<Path<String>, axum::extract::rejection::PathRejection>,
) -> Response {
    let config = Arc::new(utoipa_swagger_ui::Config::from("../openapi.json").validator_url("none"));
    match name.ok().and_then(|name| utoipa_swagger_ui::serve(&name, config).ok().flatten()) {
        Some(file) => {
            let headers = [
                (CONTENT_TYPE, &*file.content_type),
                (CACHE_CONTROL, "max-age=3600"),
                (CONTENT_SECURITY_POLICY, POLICY),
            ];
            (headers, file.bytes.into_owned()).into_response()
        }
        None => Problem::new(&Error::not_found("there is no such file"), &cx).into_response(),
    }
}
