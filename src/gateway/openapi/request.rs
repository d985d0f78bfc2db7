//! Where each field of an input goes in a request, and an example that can be sent as it stands.

use ebl_bus::{Access, Entry, Method, Schemas};
use serde_json::{Map, Value, json};
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::openapi::request_body::{RequestBody, RequestBodyBuilder};
use utoipa::openapi::{ContentBuilder, Required};

use super::Splices;
use crate::gateway::idempotency;
use crate::gateway::routes::CLIENT_ROOT;

/// The upload types that browsers and curl send for want of a better one, which nobody should choose.
const TOLERATED: [&str; 3] =
    ["application/x-www-form-urlencoded", "application/vnd.ms-excel", "application/json"];

pub(super) struct RequestForm<'a> {
    pub(super) entry: &'a Entry,
    pub(super) schemas: &'a Schemas,
    pub(super) path: &'a str,
    pub(super) method: Method,
}

impl RequestForm<'_> {
    fn place(&self, field: &str) -> Option<ParameterIn> {
        if self.entry.route().is_some_and(|route| route.fields().any(|name| name == field)) {
            return Some(ParameterIn::Path);
        }
        let has_no_json =
            matches!(self.method, Method::Get | Method::Delete) || !self.entry.upload().is_empty();
        has_no_json.then_some(ParameterIn::Query)
    }

    pub(super) fn parameters(&self, splices: &mut Splices) -> Vec<Parameter> {
        let mut parameter = |name: &str, place, is_required, mut schema: Value| {
            let of_input = self.entry.example().and_then(|input| input.get(name)).cloned();
            let example = of_input.or_else(|| example(&schema)).filter(|_| is_required);
            let description = description(&schema).map(str::to_owned);
            strip_null(&mut schema);
            ParameterBuilder::new()
                .name(name)
                .parameter_in(place)
                .required(if is_required { Required::True } else { Required::False })
                .description(description)
                .example(example)
                .schema(Some(splices.placeholder(schema)))
                .build()
        };
        let text = |description| json!({ "type": "string", "description": description });
        let mut parameters = Vec::new();
        if self.path.starts_with(CLIENT_ROOT) {
            // No example: one that is sent unnoticed would do the work in the wrong client.
            parameters.push(parameter("client", ParameterIn::Path, true, text("The client's id.")));
        }
        for (name, schema) in self.entry.fields() {
            if let Some(header) = self.entry.header_of(name, self.schemas) {
                let is_required = self.entry.requires(name);
                parameters.push(parameter(
                    &header,
                    ParameterIn::Header,
                    is_required,
                    schema.clone(),
                ));
            } else if let Some(place) = self.place(name) {
                let is_required = place == ParameterIn::Path || self.entry.requires(name);
                parameters.push(parameter(name, place, is_required, schema.clone()));
            }
        }
        if super::responses::takes_precondition(self.entry, self.method) {
            let schema = text("Only if the record still has this `ETag`.");
            parameters.push(parameter("If-Match", ParameterIn::Header, false, schema));
        }
        if self.method == Method::Post
            && self.entry.access() != Access::Public
            && idempotency::applies_to(self.entry)
        {
            let schema = text(
                "Makes the call safe to repeat: for a day, the same key gets the first answer.",
            );
            parameters.push(parameter("Idempotency-Key", ParameterIn::Header, false, schema));
        }
        parameters
    }

    pub(super) fn body(&self, splices: &mut Splices) -> Option<RequestBody> {
        let body = RequestBodyBuilder::new().required(Some(Required::True));
        if !self.entry.upload().is_empty() {
            let media_types =
                self.entry.upload().iter().filter(|media_type| !TOLERATED.contains(media_type));
            let body = media_types.fold(body, |body, media_type| {
                let file = splices.placeholder(json!({ "type": "string", "format": "binary" }));
                body.content(*media_type, ContentBuilder::new().schema(Some(file)).build())
            });
            return Some(body.build());
        }
        let mut fields = self.entry.fields().clone();
        fields.retain(|name, _| self.place(name).is_none());
        if fields.is_empty() {
            return None;
        }
        let is_required =
            |name: &&String| self.method != Method::Patch && self.entry.requires(name);
        let schema = json!({
            "type": "object",
            "properties": fields,
            "required": fields.keys().filter(is_required).collect::<Vec<_>>(),
            "additionalProperties": false,
        });
        let content = ContentBuilder::new()
            .schema(Some(splices.placeholder(schema)))
            .example(Some(self.example(&fields)));
        Some(body.content("application/json", content.build()).build())
    }

    /// The body's part of the input's example, or else the fields that have one of their own.
    fn example(&self, fields: &Map<String, Value>) -> Value {
        let mut shown = self.entry.example().cloned().unwrap_or_else(|| {
            let examples =
                fields.iter().map(|(name, schema)| Some((name.clone(), example(schema)?)));
            examples.flatten().collect()
        });
        shown.retain(|name, _| fields.contains_key(name));
        shown.into()
    }
}

/// A keyword of a field's schema, also where the field is a choice between that and null.
fn keyword<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    let choices = schema["oneOf"].as_array().into_iter().flatten();
    [schema].into_iter().chain(choices).find_map(|schema| schema.get(name))
}

fn example(schema: &Value) -> Option<Value> {
    keyword(schema, "examples")?.get(0).cloned()
}

fn description(schema: &Value) -> Option<&str> {
    keyword(schema, "description")?.as_str()
}

/// A parameter is left out; it is never null.
fn strip_null(schema: &mut Value) {
    if let Some(Value::Array(choices)) = schema.get("oneOf")
        && let [only] =
            choices.iter().filter(|choice| choice["type"] != "null").collect::<Vec<_>>()[..]
    {
        *schema = only.clone();
    }
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types.iter().find(|name| *name != "null").cloned().unwrap_or_default();
    }
    // Swagger UI would send an example of a filter that nobody asked for.
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|name, _| name != "examples" && name != "description");
    }
}
