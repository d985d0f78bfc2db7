//! The answers that an operation can give.

use ebl_bus::{Access, Entry, Method};
use serde_json::{Value, json};
use utoipa::openapi::{
    ContentBuilder, HeaderBuilder, Ref, ResponseBuilder, Responses, ResponsesBuilder,
};

use super::Splices;
use crate::gateway::input::EVENT_STREAM;
use crate::gateway::problem::MEDIA_TYPE;
use crate::gateway::response::creates;

pub(super) const PROBLEM: &str = "Problem";

pub(super) fn takes_precondition(entry: &Entry, method: Method) -> bool {
    method == Method::Delete
        || (matches!(method, Method::Put | Method::Patch) && entry.reply().versioned)
}

pub(super) fn responses(
    entry: &Entry,
    path: &str,
    method: Method,
    splices: &mut Splices,
) -> Responses {
    let reply = entry.reply();
    let is_empty = reply.json.is_none() && !reply.is_streamed();
    let successes: &[_] = match method {
        _ if entry.route().is_none() => &[("200", "Done.")],
        _ if is_empty => &[("204", "Done.")],
        _ if creates(entry) => &[("201", "Created.")],
        Method::Put if reply.versioned => &[("200", "Replaced."), ("201", "Created.")],
        _ => &[("200", "Done.")],
    };
    let mut responses = ResponsesBuilder::new();
    for (status, meaning) in successes {
        responses = responses.response(*status, success(entry, splices).description(*meaning));
    }
    let errors = [
        ("401", true, "Not signed in, or the credentials are wrong."),
        ("403", entry.access() != Access::Public, "Not allowed."),
        ("404", path.contains('{'), "There is no such thing."),
        ("409", method != Method::Get, "It conflicts with what is stored."),
        ("412", takes_precondition(entry, method), "The record has changed since it was read."),
        ("422", !entry.fields().is_empty(), "A field is unknown or not valid."),
        (
            "default",
            true,
            "Unreadable (400), too large (413), of the wrong type (415), too frequent (429), overloaded (503) or out of time (504).",
        ),
    ];
    for (status, _, meaning) in errors.into_iter().filter(|(_, applies, _)| *applies) {
        let problem = ContentBuilder::new().schema(Some(Ref::from_schema_name(PROBLEM))).build();
        responses = responses.response(
            status,
            ResponseBuilder::new().description(meaning).content(MEDIA_TYPE, problem),
        );
    }
    responses.build()
}

fn success(entry: &Entry, splices: &mut Splices) -> ResponseBuilder {
    let reply = entry.reply();
    let events = |item: &Value| json!({ "type": "string", "description": "Events, each with JSON as its `data`.", "x-item": item });
    let contents = [
        ("application/json", reply.json.clone()),
        (EVENT_STREAM, reply.item.as_ref().map(events)),
        ("*/*", reply.bytes.then(|| json!({ "type": "string", "format": "binary" }))),
    ];
    let mut response = ResponseBuilder::new();
    for (media_type, schema) in
        contents.into_iter().filter_map(|(name, schema)| Some((name, schema?)))
    {
        response = response.content(
            media_type,
            ContentBuilder::new().schema(Some(splices.placeholder(schema))).build(),
        );
    }
    if reply.versioned {
        response = response
            .header("ETag", HeaderBuilder::new().description(Some("For `If-Match`.")).build());
    }
    response
}
