//! Merges a request's path, query, headers and body into an operation's input.

use axum::body::Body;
use axum::http::header::{ACCEPT, CONTENT_TYPE, IF_MATCH, IF_NONE_MATCH};
use axum::http::request::Parts;
use ebl_bus::json::{self, Members};
use ebl_bus::{
    ByteStream, Context, Entry, Error, FairPermit, FieldType, Operation, Precondition, Result,
    Revision, Schemas,
};
use serde_json::{Map, Value};

use super::admission::Admission;
use super::body;
use super::request::header;
use crate::limits::LimitSettings;

pub(super) const EVENT_STREAM: &str = "text/event-stream";

/// A body may have one value for this many bytes of its limit.
const BYTES_PER_VALUE: usize = 16;
/// A query waits for no room, so it must stay small as a tree.
const MAX_PARAMETERS: usize = 256;
const MAX_PARAMETER_VALUES: usize = 256;

pub(super) struct Read {
    pub(super) fields: Map<String, Value>,
    /// The stream, if the operation takes one. It is not yet read.
    pub(super) upload: Option<ByteStream>,
    /// Of a large body: to be held until its call has ended.
    pub(super) room: Option<FairPermit>,
}

pub(super) async fn read(
    entry: &Entry,
    path: &[(&str, &str)],
    head: &Parts,
    body: Body,
    cx: &Context,
) -> Result<Read> {
    let (schemas, limits) = (cx.bus().catalogue().schemas(), &Admission::of(cx)?.limits);
    let mut input = Input { entry, schemas, fields: Map::new() };
    for (name, text) in path {
        input.add_text(name, text)?;
    }
    let query = head.uri.query().unwrap_or_default().as_bytes();
    if form_urlencoded::parse(query).nth(MAX_PARAMETERS).is_some() {
        return Err(Error::invalid(format!(
            "the query may have {MAX_PARAMETERS} parameters at most"
        )));
    }
    for (name, text) in form_urlencoded::parse(query) {
        if let Some(header) = entry.header_of(&name, schemas) {
            return Err(Error::invalid(format!(
                "a URL is no place for `{name}`; send it as the header `{header}`"
            )));
        }
        input.add_text(&name, &text)?;
    }
    for name in entry.fields().keys() {
        if let Some(value) = entry.header_of(name, schemas).and_then(|it| head.headers.get(it)) {
            let text = str::from_utf8(value.as_bytes());
            input.add_text(
                name,
                text.map_err(|_| Error::unreadable(format!("`{name}` is not UTF-8")))?,
            )?;
        }
    }
    let media_type = header(&head.headers, CONTENT_TYPE);
    let (upload, room) = if entry.upload().is_empty() {
        let (text, room) = body::json(body, cx).await?;
        for (name, value) in json_members(media_type, &text, limits.max_json_size)? {
            input.add(name, value)?;
        }
        (None, room)
    } else {
        (Some(upload(entry, media_type, body, limits.max_import_size)?), None)
    };
    input.add_stream_headers(head);
    for (name, value) in &input.fields {
        check_size(name, value, limits.max_json_depth, limits)?;
    }
    Ok(Read { fields: input.fields, upload, room })
}

/// The input of `O` from a form's fields. Those that it does not have are left out.
pub(super) fn of_form<'a, O: Operation>(
    form: impl Iterator<Item = (&'a str, &'a str)>,
    cx: &Context,
) -> Result<O> {
    let address = O::SPEC.address();
    let entry = cx.bus().entry(address.as_str());
    let entry = entry.ok_or_else(|| Error::internal(format!("nothing handles {address}")))?;
    let mut input =
        Input { entry: &entry, schemas: cx.bus().catalogue().schemas(), fields: Map::new() };
    for (name, text) in form.filter(|(name, _)| entry.fields().contains_key(*name)) {
        let is_ticked = text == "on" && entry.type_of(name) == FieldType::Boolean;
        input.add_text(name, if is_ticked { "true" } else { text })?;
    }
    serde_json::from_value(input.fields.into()).map_err(|error| Error::invalid(error.to_string()))
}

fn check_size(field: &str, value: &Value, depth_left: u8, limits: &LimitSettings) -> Result<()> {
    let inner = |value| check_size(field, value, depth_left - 1, limits);
    match value {
        Value::String(text) if text.len() > limits.max_field_size => Err(Error::too_large(
            format!("`{field}`: a text may have {} bytes at most", limits.max_field_size),
        )),
        Value::Array(_) | Value::Object(_) if depth_left == 0 => Err(Error::invalid(format!(
            "`{field}` may nest {} levels deep at most",
            limits.max_json_depth
        ))),
        Value::Array(items) => items.iter().try_for_each(inner),
        Value::Object(members) => members.values().try_for_each(inner),
        _ => Ok(()),
    }
}

struct Input<'a> {
    entry: &'a Entry,
    schemas: &'a Schemas,
    fields: Map<String, Value>,
}

impl Input<'_> {
    fn add(&mut self, name: String, value: Value) -> Result<()> {
        if self.fields.contains_key(&name) {
            let detail = format!(
                "`{name}` is given twice; give it once, in the path, the query or the body"
            );
            return Err(Error::invalid(detail).with_code("repeated_field"));
        }
        self.fields.insert(name, value);
        Ok(())
    }

    /// A list is given by repeating its name.
    fn add_text(&mut self, name: &str, text: &str) -> Result<()> {
        let field_type = self.entry.type_of(name);
        if field_type != FieldType::Array {
            return self.add(name.into(), typed(field_type, text));
        }
        let items = &self.schemas.resolve(&self.entry.fields()[name])["items"];
        let item = typed(self.schemas.type_of(items), text);
        match self.fields.get_mut(name) {
            Some(Value::Array(items)) => items.push(item),
            _ => self.add(name.into(), vec![item].into())?,
        }
        Ok(())
    }

    /// A browser that reconnects repeats the URL and adds the header, so the header wins.
    fn add_stream_headers(&mut self, head: &Parts) {
        if self.entry.reply().item.is_none() {
            return;
        }
        let wants_events =
            header(&head.headers, ACCEPT).is_some_and(|types| types.contains(EVENT_STREAM));
        let last_event_id = header(&head.headers, "last-event-id").map(Value::from);
        if wants_events && let Some(live) = self.entry.live_field() {
            self.fields.insert(live.into(), true.into());
        }
        if self.entry.fields().contains_key("last_event_id") {
            self.fields.extend(last_event_id.map(|id| ("last_event_id".into(), id)));
        }
    }
}

/// Text that is not of the field's type stays text, for the decoder to report.
fn typed(field_type: FieldType, text: &str) -> Value {
    match field_type {
        FieldType::String | FieldType::Any => text.into(),
        _ => json::parse(text.as_bytes(), MAX_PARAMETER_VALUES)
            .ok()
            .filter(|v: &Value| !v.is_null())
            .unwrap_or_else(|| text.into()),
    }
}

/// A media type in lower case, without its parameters.
fn essence(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn upload(entry: &Entry, media_type: Option<&str>, body: Body, limit: usize) -> Result<ByteStream> {
    let media_type = media_type.unwrap_or("application/octet-stream");
    if !entry.upload().contains(&&*essence(media_type)) {
        let wanted = entry.upload().join(", ");
        return Err(Error::unsupported_media(format!(
            "send the file itself as the body, as one of {wanted}"
        )));
    }
    body::stream(media_type, body, limit)
}

fn json_members(
    media_type: Option<&str>,
    text: &[u8],
    limit: usize,
) -> Result<Vec<(String, Value)>> {
    if text.is_empty() {
        return Ok(Vec::new());
    }
    if !matches!(
        media_type.map(essence).as_deref(),
        Some("application/json" | "application/merge-patch+json")
    ) {
        return Err(Error::unsupported_media("send JSON, with `Content-Type: application/json`"));
    }
    members(text, limit)
}

/// Those of a JSON object that may have `limit` bytes.
pub(super) fn members(text: &[u8], limit: usize) -> Result<Vec<(String, Value)>> {
    json::parse(text, limit / BYTES_PER_VALUE).map(|Members(members)| members)
}

/// The revisions in a list of entity tags. A weak or foreign tag stands for none.
pub(super) fn revisions(tags: &str) -> impl Iterator<Item = Revision> {
    let revision = |tag: &str| tag.trim().strip_prefix('"')?.strip_suffix('"')?.parse().ok();
    tags.split(',').filter_map(revision).map(Revision)
}

/// What a write's conditional headers ask.
pub(super) fn precondition(head: &Parts) -> Precondition {
    let if_match: Vec<&str> = head
        .headers
        .get_all(IF_MATCH)
        .iter()
        .map(|tags| tags.to_str().unwrap_or_default())
        .collect();
    match if_match[..] {
        [] if header(&head.headers, IF_NONE_MATCH) == Some("*") => Precondition::Absent,
        [] => Precondition::None,
        ["*"] => Precondition::Exists,
        _ => Precondition::OneOf(if_match.into_iter().flat_map(revisions).collect()),
    }
}
