//! The 207 reply, streamed one resource at a time.

use std::iter;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use ebl_bus::{FairPermit, Result};
use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};

use super::xml;

/// Stands where an [`Entry`]'s card goes. No XML can hold it.
pub(super) const CARD: &str = "\0";
/// A card is escaped this much at a time, as that can make it six times as long.
const PIECE: usize = 64 << 10;

/// One `response` element.
pub(super) struct Entry {
    pub(super) xml: String,
    pub(super) card: String,
    /// For a large card, until it is sent.
    pub(super) room: Option<FairPermit>,
}

impl From<String> for Entry {
    fn from(xml: String) -> Self {
        Self { xml, card: String::new(), room: None }
    }
}

impl Entry {
    fn pieces(self) -> impl Iterator<Item = String> {
        let Self { xml: mut piece, card, room } = self;
        let after = piece.find(CARD).map(|at| piece.split_off(at)[CARD.len()..].to_owned());
        let (mut start, mut is_done) = (if after.is_some() { 0 } else { card.len() }, false);
        iter::from_fn(move || {
            let _kept = &room;
            if is_done {
                return None;
            }
            let end = card.floor_char_boundary(start + PIECE);
            piece += &xml::escape(&card[start..end]);
            (start, is_done) = (end, end == card.len());
            piece.extend(after.as_deref().filter(|_| is_done));
            Some(std::mem::take(&mut piece))
        })
    }
}

/// `end` follows the responses, inside the root.
pub(super) fn reply(
    responses: impl Stream<Item = Result<Entry>> + Send + 'static,
    end: &str,
) -> Response {
    let start = stream::once(future::ok(xml::open("D:multistatus")));
    let pieces = responses.map_ok(|entry| stream::iter(entry.pieces()).map(Result::<_>::Ok));
    let end = stream::once(future::ok(format!("{end}</D:multistatus>")));
    let body = Body::from_stream(start.chain(pieces.try_flatten()).chain(end));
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
