//! JSON Schemas that people write. They fetch nothing, and their patterns run in linear time.

use ebl_bus::{Error, Result};
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;

/// Fails, naming `field`, unless `schema` is a usable JSON Schema.
pub(crate) fn compile(field: &str, schema: &Value) -> Result<Validator> {
    let options = jsonschema::options()
        .with_pattern_options(PatternOptions::regex())
        .should_validate_formats(true);
    options
        .build(schema)
        .map_err(|error| Error::invalid(format!("`{field}` is not a usable JSON Schema: {error}")))
}

/// Fails, naming `field` and never quoting the value, unless it satisfies `schema`.
pub fn check(field: &str, value: &Value, schema: &Value) -> Result<()> {
    compile("schema", schema)?.validate(value).map_err(|error| {
        let path = error.instance_path().to_string().replace('/', ".");
        Error::invalid(format!("`{field}{path}` breaks its schema: {}", error.masked()))
            .with_code("schema_violation")
    })
}
