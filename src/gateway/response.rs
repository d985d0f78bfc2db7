//! Turns an operation's reply into a response.

use std::convert::Infallible;

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, ETAG, IF_NONE_MATCH};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use ebl_bus::{ByteStream, Context, Entry, Error, Item, Output, Result, Revision};
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::admission::{Place, counted, counted_stream};
use super::input::revisions;
use super::problem::Problem;
use super::request::header;

pub(super) struct Responder<'a> {
    pub(super) entry: &'a Entry,
    pub(super) head: &'a Parts,
    /// The generic route answers every success with 200 and a body.
    pub(super) is_generic: bool,
    pub(super) cx: &'a Context,
    pub(super) stopping: &'a CancellationToken,
}

/// Whether the operation's own route always answers 201.
pub(super) fn creates(entry: &Entry) -> bool {
    entry.address().verb() == "create"
}

impl Responder<'_> {
    /// A stream keeps its `place` until it ends or its reader goes.
    pub(super) fn respond(&self, output: Output, place: Option<Place>) -> Result<Response> {
        Ok(match output {
            Output::Empty if self.is_generic => self.json(b"null".into(), None, false)?,
            Output::Empty => StatusCode::NO_CONTENT.into_response(),
            Output::Json { body, revision, created, .. } => self.json(body, revision, created)?,
            Output::Bytes(bytes) => file(bytes, place, self.cx.clone()),
            Output::Items(items) => self.events(holding(items, place).boxed()),
            _ => return Err(Error::internal("the gateway cannot send this kind of reply")),
        })
    }

    fn json(
        &self,
        mut body: Vec<u8>,
        revision: Option<Revision>,
        created: bool,
    ) -> Result<Response> {
        let known = header(&self.head.headers, IF_NONE_MATCH).map(revisions);
        let is_known = known.into_iter().flatten().any(|known| Some(known) == revision);
        let is_new = creates(self.entry) || (created && self.head.method == Method::PUT);
        let mut response = Response::default();
        // With room for those that the edge adds.
        *response.headers_mut() = HeaderMap::with_capacity(12);
        if let Some(revision) = revision {
            let etag = format!("\"{revision}\"").try_into().map_err(Error::internal)?;
            response.headers_mut().insert(ETAG, etag);
        }
        if is_known && self.head.method == Method::GET {
            *response.status_mut() = StatusCode::NOT_MODIFIED;
            return Ok(response);
        }
        if is_new && !self.is_generic {
            *response.status_mut() = StatusCode::CREATED;
        }
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        // Only its length is counted.
        body.shrink_to_fit();
        *response.body_mut() = counted(body, self.cx)?.into();
        Ok(response)
    }

    /// An error is sent as an event of the type `error`, and ends the stream.
    fn events(&self, items: BoxStream<'static, Result<Item>>) -> Response {
        let open = Some((items, self.cx.clone(), self.stopping.clone()));
        let events = stream::unfold(open, async |open| {
            let (mut items, cx, stopping) = open?;
            let next = stopping.run_until_cancelled(items.next()).await;
            Some(match next.unwrap_or_else(|| Some(Err(ebl_bus::remote::stopping())))? {
                Ok(item) => (event(item), Some((items, cx, stopping))),
                Err(error) => {
                    let problem = json!(Problem::new(&error, &cx)).to_string();
                    (Event::default().event("error").data(problem), None)
                }
            })
        });
        let events = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
        let events = events.into_response().map(|body| counted_stream(body, self.cx.clone()));
        // Or else nginx holds events back until its buffer is full.
        ([("x-accel-buffering", "no")], events).into_response()
    }
}

fn holding<S: Stream>(items: S, place: Option<Place>) -> impl Stream<Item = S::Item> {
    items.inspect(move |_| _ = place.as_ref())
}

fn event(item: Item) -> Event {
    let event = match item.id.filter(|id| !id.contains(char::is_control)) {
        Some(id) => Event::default().id(id),
        None => Event::default(),
    };
    event.data(item.json)
}

/// An error breaks the connection off, so that half a file cannot pass for a whole one.
fn file(bytes: ByteStream, place: Option<Place>, cx: Context) -> Response {
    let media_type = [(CONTENT_TYPE, bytes.media_type().to_owned())];
    let disposition = bytes.file_name().map(|name| [(CONTENT_DISPOSITION, attachment(name))]);
    let chunks = holding(bytes, place).map(move |chunk| counted(chunk?, &cx));
    (media_type, disposition, Body::from_stream(chunks)).into_response()
}

/// The name in ASCII, and as it is for those who read RFC 6266. Neither is a path.
fn attachment(name: &str) -> String {
    let name = name.replace(|c: char| c.is_control() || r#"/\:*?"<>|"#.contains(c), "_");
    let ascii = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_. ".contains(c), "_");
    if ascii == name {
        return format!("attachment; filename=\"{name}\"");
    }
    let encoded = utf8_percent_encode(&name, const { &NON_ALPHANUMERIC.remove(b'.').remove(b'-') });
    format!("attachment; filename=\"{ascii}\"; filename*=UTF-8''{encoded}")
}
