//! The JSON Schemas of settings and attributes. Each check compiles its schema anew, so none stays
//! in memory, and one that was stored before there were limits meets them too.

use ebl_api::json_schema::{Budget, Schema, Violation};
use ebl_bus::{Error, Result};
use serde_json::Value;

/// Fails, naming `field`, unless `schema` is a usable JSON Schema.
pub(crate) fn compile(field: &str, schema: &Value) -> Result<Schema> {
    Schema::compile(schema, &mut Budget::default())
        .map_err(|error| explained(format!("`{field}` is not a usable JSON Schema"), &error))
}

/// Fails, naming `field` and never quoting the value, unless it satisfies `schema`.
///
/// It can take a second, so a server calls it [in turn](ebl_api::json_schema::in_turn).
pub fn check(field: &str, value: &Value, schema: &Value) -> Result<()> {
    let violation = compile("schema", schema)?.check(value).map_err(|error| {
        explained(format!("`{field}` cannot be checked against its schema"), &error)
    })?;
    violation.map_or(Ok(()), |Violation { path, message }| {
        Err(Error::invalid(format!("`{field}{path}` breaks its schema: {message}"))
            .with_code("schema_violation"))
    })
}

pub(crate) fn explained(what: String, why: &Error) -> Error {
    Error::invalid(format!("{what}: {why}")).with_code(why.code().to_owned())
}
