//! The 207 reply, streamed one resource at a time.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use ebl_bus::Result;
use futures_util::{Stream, StreamExt, future, stream};

use super::xml;

/// `end` follows the responses, inside the root.
pub(super) fn reply(
    responses: impl Stream<Item = Result<String>> + Send + 'static,
    end: &str,
) -> Response {
    let start = stream::once(future::ok(xml::open("D:multistatus")));
    let end = stream::once(future::ok(format!("{end}</D:multistatus>")));
    let body = Body::from_stream(start.chain(responses).chain(end));
    (StatusCode::MULTI_STATUS, [(CONTENT_TYPE, xml::MEDIA_TYPE)], body).into_response()
}

pub(super) fn whole(responses: String) -> Response {
    reply(stream::empty(), &responses)
}

/// Some programs compare this line to the letter.
fn status(status: StatusCode) -> String {
    format!("<D:status>HTTP/1.1 {status}</D:status>")
}

/// Nothing, if there are no properties.
pub(super) fn propstat(code: StatusCode, properties: &str) -> String {
    if properties.is_empty() {
        return String::new();
    }
    format!("<D:propstat><D:prop>{properties}</D:prop>{}</D:propstat>", status(code))
}

pub(super) fn response(href: &str, propstats: &str) -> String {
    let content = if propstats.is_empty() { &status(StatusCode::OK) } else { propstats };
    format!("<D:response>{}{content}</D:response>\n", xml::href(href))
}

pub(super) fn failure(href: &str, code: StatusCode) -> String {
    response(href, &status(code))
}

/// Says that a limit cut the list short.
pub(super) fn truncated(href: &str) -> String {
    let why = "<D:error><D:number-of-matches-within-limits/></D:error>";
    response(href, &(status(StatusCode::INSUFFICIENT_STORAGE) + why))
}
