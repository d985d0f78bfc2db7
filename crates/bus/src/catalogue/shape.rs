//! Refuses unknown fields and values of the wrong type, at any depth, and names the field.
//!
//! Serde does neither for flattened fields, and the first only where a type remembers to ask.

use serde_json::Value;

use super::Schemas;
use super::schemas::list;
use crate::{Error, Result};

/// The JSON type that a schema asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are JSON Schema's")]
pub enum FieldType {
    String,
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    Any,
}

impl FieldType {
    fn admits(self, value: &Value) -> Result<(), &'static str> {
        let (fits, wanted) = match self {
            Self::String => (value.is_string(), "a string"),
            Self::Integer => (value.is_i64() || value.is_u64(), "a whole number"),
            Self::Number => (value.is_number(), "a number"),
            Self::Boolean => (value.is_boolean(), "true or false"),
            Self::Array => (value.is_array(), "a list"),
            Self::Object => (value.is_object(), "an object"),
            Self::Any => return Ok(()),
        };
        if fits { Ok(()) } else { Err(wanted) }
    }
}

impl Schemas {
    /// The JSON type that `schema` asks for, leaving null aside.
    pub fn type_of(&self, schema: &Value) -> FieldType {
        let schema = self.resolve(schema);
        let names = list(&schema["type"]).chain([&schema["type"]]).filter_map(Value::as_str);
        let mut names = names.filter(|name| *name != "null");
        match names.next().filter(|_| names.next().is_none()) {
            Some("string") => FieldType::String,
            Some("integer") => FieldType::Integer,
            Some("number") => FieldType::Number,
            Some("boolean") => FieldType::Boolean,
            Some("array") => FieldType::Array,
            Some("object") => FieldType::Object,
            _ if schema.get("allOf").is_some() => FieldType::Object,
            _ => FieldType::Any,
        }
    }

    /// Checks `value`, which stands at `path`. Whether null is allowed is left to serde.
    pub(super) fn check(&self, schema: &Value, value: &Value, path: &str) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        self.type_of(schema)
            .admits(value)
            .map_err(|wanted| Error::invalid(format!("`{path}` must be {wanted}")))?;
        match value {
            Value::Array(items) => match self.resolve(schema).get("items") {
                Some(schema) => (0..).zip(items).try_for_each(|(index, item): (u32, _)| {
                    self.check(schema, item, &format!("{path}[{index}]"))
                }),
                None => Ok(()),
            },
            Value::Object(members) => {
                let object = self.object(schema);
                let is_open = object.is_open || object.fields.is_empty();
                for (name, member) in members {
                    let path = format!("{path}.{name}");
                    match object.fields.iter().find(|(known, _)| known == name) {
                        Some((_, field)) => self.check(field, member, &path)?,
                        None if is_open => {}
                        None => return Err(unknown(&path, object.fields.iter().map(|f| f.0))),
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

pub(super) fn unknown<'a>(path: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let known = known.collect::<Vec<_>>().join(", ");
    let advice = if known.is_empty() { "there are none".into() } else { format!("use {known}") };
    Error::invalid(format!("`{path}` is not a field here; {advice}")).with_code("unknown_field")
}
