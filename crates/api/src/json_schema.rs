//! JSON Schemas that people write. They fetch nothing, and their patterns run in linear time.

pub use jsonschema::Validator;
use jsonschema::{PatternOptions, ValidationError};
use serde_json::Value;

/// What checks values against `schema`, formats included.
pub fn validator(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    jsonschema::options()
        .with_pattern_options(PatternOptions::regex())
        .should_validate_formats(true)
        .build(schema)
}

/// Where a value breaks its schema, as in `.address.city`. It is empty for the value as a whole.
pub fn path_of(error: &ValidationError<'_>) -> String {
    error.instance_path().to_string().replace('/', ".")
}
