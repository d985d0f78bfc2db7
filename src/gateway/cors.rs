//! Which other sites' scripts may call the REST API.

use std::time::Duration;

use axum::http::header::{CONTENT_DISPOSITION, ETAG, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method};
use tower_http::cors::{AllowHeaders, CorsLayer};
use url::Url;

use super::edge::REQUEST_ID;

/// Cookies are not allowed, since the API takes none.
pub(super) fn layer(origins: &[HeaderValue]) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(origins.to_vec())
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([CONTENT_DISPOSITION, ETAG, REQUEST_ID, RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_hours(1))
}

/// An origin as browsers send it, whichever way it was typed.
pub(crate) fn origin(text: &str) -> Result<HeaderValue, &'static str> {
    let is_origin = |url: &Url| url.origin().is_tuple() && url.path() == "/";
    let url = Url::parse(text).ok().filter(|url| is_origin(url) && !text.contains('*'));
    url.and_then(|url| url.origin().ascii_serialization().try_into().ok())
        .ok_or("give an origin without a path or a wildcard, such as https://portal.example.com")
}
