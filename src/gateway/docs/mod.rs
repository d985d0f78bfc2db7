//! The OpenAPI document, and Swagger UI over it. All is built in and asks no other host.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, LazyLock};

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use ebl_bus::{Context, Error};
use flate2::read::GzDecoder;

use super::openapi;
use super::outside::FromCatalogue;
use super::problem::Problem;

const POLICY: &str = "default-src 'self'; img-src 'self' data: blob:; \
                      style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/// Each with its name and media type.
const OWN_FILES: [(&str, &str, &str); 4] = [
    ("page.css", "text/css", include_str!("page.css")),
    ("start.js", "text/javascript", include_str!("start.js")),
    ("session.js", "text/javascript", include_str!("session.js")),
    ("filter.js", "text/javascript", include_str!("filter.js")),
];

/// Each with its media type. All responses share one copy, however slowly they are read.
static SWAGGER_FILES: LazyLock<HashMap<&str, (String, Bytes)>> = LazyLock::new(|| {
    let config = Arc::new(utoipa_swagger_ui::Config::from("../openapi.json"));
    let load = |name| {
        let file = utoipa_swagger_ui::serve(name, config.clone()).ok()??;
        // The program holds them compressed.
        let mut bytes = Vec::new();
        GzDecoder::new(&*file.bytes).read_to_end(&mut bytes).ok()?;
        Some((name, (file.content_type, bytes.into())))
    };
    let names = [
        "swagger-ui-bundle.js",
        "swagger-ui.css",
        "oauth2-redirect.html",
        "oauth2-redirect.js",
        "favicon-32x32.png",
    ];
    names.into_iter().filter_map(load).collect()
});

pub(super) fn router() -> Router {
    // Made when it is first asked for, which keeps the start quick.
    let made = FromCatalogue::new();
    let document = async move |Extension(cx): Extension<Context>| {
        let json = made.get(cx.bus(), |it| Bytes::from(openapi::document(it).to_string()));
        ([(CONTENT_TYPE, "application/json")], json)
    };
    let page = async || ([(CONTENT_SECURITY_POLICY, POLICY)], Html(include_str!("index.html")));
    Router::new()
        .route("/openapi.json", get(document))
        .route("/docs", get(page))
        .route("/docs/", get(async |uri: Uri| Redirect::temporary(&with_query("../docs", &uri))))
        .route("/docs/{file}", get(asset))
}

/// The query names the client.
pub(super) fn with_query(path: &str, uri: &Uri) -> String {
    uri.query().map_or_else(|| path.into(), |query| format!("{path}?{query}"))
}

async fn asset(
    Extension(cx): Extension<Context>,
    name: Result<Path<String>, PathRejection>,
) -> Response {
    let name = name.map(|name| name.0).unwrap_or_default();
    let own = OWN_FILES.iter().find(|(it, ..)| *it == name);
    let own = own.map(|(_, media_type, text)| (*media_type, "no-cache", Bytes::from(*text)));
    let of_swagger = || {
        let (media_type, bytes) = SWAGGER_FILES.get(&*name)?;
        Some((&**media_type, "max-age=3600", bytes.clone()))
    };
    let Some((media_type, caching, bytes)) = own.or_else(of_swagger) else {
        return Problem::new(&Error::not_found("there is no such file"), &cx).into_response();
    };
    let headers =
        [(CONTENT_TYPE, media_type), (CACHE_CONTROL, caching), (CONTENT_SECURITY_POLICY, POLICY)];
    (headers, bytes).into_response()
}
