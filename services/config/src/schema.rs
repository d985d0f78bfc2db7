//! The JSON Schemas of settings and attributes.

use ebl_api::json_schema::{self, Validator};
use ebl_bus::{Error, Result};
use serde_json::Value;

/// Fails, naming `field`, unless `schema` is a usable JSON Schema.
pub(crate) fn compile(field: &str, schema: &Value) -> Result<Validator> {
    json_schema::validator(schema)
        .map_err(|error| Error::invalid(format!("`{field}` is not a usable JSON Schema: {error}")))
}

/// Fails, naming `field` and never quoting the value, unless it satisfies `schema`.
pub fn check(field: &str, value: &Value, schema: &Value) -> Result<()> {
    compile("schema", schema)?.validate(value).map_err(|error| {
        let path = json_schema::path_of(&error);
        Error::invalid(format!("`{field}{path}` breaks its schema: {}", error.masked()))
            .with_code("schema_violation")
    })
}
