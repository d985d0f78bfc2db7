//! The named JSON Schemas of all inputs and replies.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::{Value, json};
use utoipa::ToSchema;
use utoipa::openapi::{RefOr, Schema};

use crate::StartError;

const REFERENCE: &str = "#/components/schemas/";

/// JSON Schemas by name. They refer to each other as an OpenAPI document's components do.
#[derive(Debug, Default)]
pub struct Schemas {
    /// Each with the address of the first operation that used it.
    named: BTreeMap<String, (Value, &'static str)>,
    /// The operation whose types are being added.
    user: &'static str,
    clash: Option<StartError>,
}

impl Clone for Schemas {
    fn clone(&self) -> Self {
        Self { named: self.named.clone(), ..Self::default() }
    }
}

/// An object's fields, with those that it takes from flattened parts.
#[derive(Debug, Default)]
pub(super) struct Object<'a> {
    pub(super) fields: Vec<(&'a str, &'a Value)>,
    pub(super) required: Vec<&'a str>,
    /// Whether it takes fields that it does not list.
    pub(super) is_open: bool,
}

impl Schemas {
    /// Every schema with its name, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.named.iter().map(|(name, (schema, _))| (name.as_str(), schema))
    }

    /// The schema itself: behind a reference, and without the choice of being null.
    pub fn resolve<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let referred = schema["$ref"].as_str().and_then(|path| path.strip_prefix(REFERENCE));
        if let Some((schema, _)) = referred.and_then(|name| self.named.get(name)) {
            return self.resolve(schema);
        }
        let choices = list(&schema["oneOf"]).chain(list(&schema["anyOf"]));
        let mut choices = choices.filter(|choice| choice["type"] != "null");
        match (choices.next(), choices.next()) {
            (Some(only), None) => self.resolve(only),
            _ => schema,
        }
    }

    pub(super) fn object<'a>(&'a self, schema: &'a Value) -> Object<'a> {
        let schema = self.resolve(schema);
        let fields = schema["properties"].as_object().into_iter().flatten();
        let mut object = Object {
            fields: fields.map(|(name, field)| (name.as_str(), field)).collect(),
            required: list(&schema["required"]).filter_map(Value::as_str).collect(),
            is_open: schema.get("oneOf").is_some()
                || schema.get("additionalProperties").is_some_and(|extra| extra != false),
        };
        for part in list(&schema["allOf"]).map(|part| self.object(part)) {
            object.fields.extend(part.fields);
            object.required.extend(part.required);
            object.is_open |= part.is_open;
        }
        object
    }

    /// Adds the types of the operation at `address`, failing if a name is taken by another schema.
    pub(super) fn adding_for<T>(
        &mut self,
        address: &'static str,
        add: impl FnOnce(&mut Self) -> T,
    ) -> Result<T, StartError> {
        self.user = address;
        let added = add(self);
        self.clash.take().map_or(Ok(added), Err)
    }

    /// Adds `T` and returns what stands for it in another schema.
    pub(crate) fn add<T: ToSchema>(&mut self) -> Value {
        let schema = self.add_parts::<T>();
        // utoipa leaves type arguments out of a name, so `Vec<A>` and `Vec<B>` would clash.
        let is_generic = std::any::type_name::<T>().contains('<');
        let is_record = schema.get("properties").or(schema.get("allOf")).is_some();
        if is_record && !is_generic { self.add_named(T::name().into(), schema) } else { schema }
    }

    /// Adds what `T` refers to, and returns the schema of `T` itself.
    pub(super) fn add_parts<T: ToSchema>(&mut self) -> Value {
        let mut parts = Vec::new();
        T::schemas(&mut parts);
        for (name, schema) in parts {
            self.add_named(name, to_json(&schema));
        }
        to_json(&T::schema())
    }

    pub(crate) fn add_named(&mut self, name: String, schema: Value) -> Value {
        let reference = json!({ "$ref": format!("{REFERENCE}{name}") });
        match self.named.entry(name) {
            Entry::Vacant(free) => drop(free.insert((schema, self.user))),
            Entry::Occupied(taken) if taken.get().0 != schema => {
                let (name, first) = (taken.key().clone(), taken.get().1);
                self.clash = Some(StartError::DuplicateSchema { name, first, second: self.user });
            }
            Entry::Occupied(_) => {}
        }
        reference
    }
}

fn to_json(schema: &RefOr<Schema>) -> Value {
    json!(schema)
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
