//! What a program must know to call an operation that it has never heard of.

use ebl_bus::{
    Access, Address, Context, Entry, FieldType, Handle, Page, Pattern, Result, Schemas, model,
    operation,
};
use serde_json::{Map, Value};

use super::Introspection;

/// Describe operations and their fields, by address.
///
/// It tells no more than this document. The list is never split.
#[operation(
    "bus/describe/operation" -> Page<OperationDescription>,
    public, get = "/v1/bus/operations",
)]
pub struct DescribeOperations {
    /// Only those that match it, such as `user/*/*`.
    pub pattern: Option<Pattern>,
}

/// How to call one operation.
#[model]
#[expect(missing_docs, reason = "the names are those of `Entry` and of JSON Schema")]
pub struct OperationDescription {
    pub address: Address,
    pub summary: String,
    pub description: String,
    pub access: Access,
    /// What a grant must match.
    pub permission: Pattern,
    /// Its method and path, with `~` for `/v1/clients/{client}`.
    pub route: Option<String>,
    pub fields: Vec<FieldDescription>,
    /// The media types of the file that it takes; empty if it takes none.
    pub upload: Vec<String>,
    /// Whether it answers with a file.
    pub download: bool,
    /// A whole input that works.
    #[schema(value_type = Option<Object>)]
    pub example: Option<Map<String, Value>>,
}

/// One field of an operation's input.
#[model]
#[expect(missing_docs, reason = "the names are those of `Entry` and of JSON Schema")]
pub struct FieldDescription {
    pub name: String,
    /// The type of its value or, for a list, of each item.
    pub kind: ValueKind,
    pub list: bool,
    pub required: bool,
    /// The values that it can have, where they are few.
    pub choices: Vec<String>,
    pub description: String,
    /// The header that carries it, where it is a secret beside an upload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
}

/// A JSON type.
#[model]
#[expect(missing_docs, reason = "the names are JSON Schema's")]
pub enum ValueKind {
    String,
    Integer,
    Number,
    Boolean,
    Object,
    #[serde(other)]
    Any,
}

impl Handle<DescribeOperations> for Introspection {
    async fn handle(
        &mut self,
        describe: DescribeOperations,
        cx: &Context,
    ) -> Result<Page<OperationDescription>> {
        let (catalogue, pattern) =
            (cx.bus().current_catalogue(), describe.pattern.unwrap_or(Pattern::ALL));
        let mut items: Vec<_> = (catalogue.exposed())
            .filter(|entry| pattern.matches(entry.address()))
            .map(|entry| OperationDescription::of(entry, catalogue.schemas()))
            .collect();
        items.sort_by(|a, b| a.address.as_str().cmp(b.address.as_str()));
        Ok(Page::new(items, None))
    }
}

impl OperationDescription {
    fn of(entry: &Entry, schemas: &Schemas) -> Self {
        // A patch has the fields of its record, and needs none of them.
        let patch = entry.route().filter(|route| route.method == ebl_bus::Method::Patch);
        let fields = entry.fields().iter().map(|(name, schema)| {
            let required = match patch {
                Some(route) => route.fields().any(|field| field == name),
                None => entry.requires(name),
            };
            let header = entry.header_of(name, schemas);
            FieldDescription { header, ..FieldDescription::of(name, required, schema, schemas) }
        });
        Self {
            address: entry.address().clone(),
            summary: entry.summary(),
            description: entry.description().into(),
            access: entry.access(),
            permission: entry.permission().clone(),
            route: super::route(entry),
            fields: fields.collect(),
            upload: entry.upload().iter().map(ToString::to_string).collect(),
            download: entry.reply().bytes,
            example: entry.example().cloned(),
        }
    }
}

impl FieldDescription {
    fn of(name: &str, required: bool, schema: &Value, schemas: &Schemas) -> Self {
        let list = schemas.type_of(schema) == FieldType::Array;
        let value = if list { &schemas.resolve(schema)["items"] } else { schema };
        let kind = match schemas.type_of(value) {
            FieldType::String => ValueKind::String,
            FieldType::Integer => ValueKind::Integer,
            FieldType::Number => ValueKind::Number,
            FieldType::Boolean => ValueKind::Boolean,
            FieldType::Object => ValueKind::Object,
            _ => ValueKind::Any,
        };
        let choices = items(&schemas.resolve(value)["enum"]).filter_map(Value::as_str);
        // An optional field's own words stand beside the reference to its type.
        let mut places = [schema].into_iter().chain(items(&schema["oneOf"]));
        let description = places.find_map(|schema| schema["description"].as_str());
        let description = description.or(schemas.resolve(value)["description"].as_str());
        Self {
            name: name.into(),
            kind,
            list,
            required,
            choices: choices.map(Into::into).collect(),
            description: description.unwrap_or_default().replace('\n', " "),
            header: None,
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
