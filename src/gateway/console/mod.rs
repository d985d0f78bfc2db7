//! `/console` and `/account`: one program for the browser, which calls the public API alone.
//!
//! Its source is in `console/`, and `built/` is made from that.

use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA256, digest};
use axum::Router;
use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, Redirect};
use axum::routing::get;
use data_encoding::HEXLOWER;

use super::docs::with_query;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data: blob:; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";
const SCRIPT: &str = include_str!("built/main.js");
const STYLE: &str = include_str!("built/main.css");

/// It names the files with their digest, so browsers can keep them.
static PAGE: LazyLock<String> = LazyLock::new(|| {
    let digest = digest(&SHA256, [SCRIPT, STYLE].concat().as_bytes());
    include_str!("index.html").replace("DIGEST", &HEXLOWER.encode(&digest.as_ref()[..8]))
});

pub(super) fn router() -> Router {
    let page = async || ([(CONTENT_SECURITY_POLICY, POLICY)], Html(PAGE.as_str()));
    let file = |media_type: &'static str, text: &'static str| {
        get(async move || {
            ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=31536000, immutable")], text)
        })
    };
    let leads_to = |path: &'static str| {
        get(async move |uri: Uri| Redirect::temporary(&with_query(path, &uri)))
    };
    Router::new()
        .route("/", leads_to("console"))
        .route("/console", get(page))
        .route("/console/", leads_to("../console"))
        .route("/account", get(page))
        .route("/account/", leads_to("../account"))
        .route("/console/main.js", file("text/javascript; charset=utf-8", SCRIPT))
        .route("/console/main.css", file("text/css; charset=utf-8", STYLE))
}
