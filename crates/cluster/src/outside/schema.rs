//! The JSON Schemas that outside services announce.

use ebl_api::json_schema::{self, Schema, Violation};
use ebl_bus::{Error, Result};
use serde_json::{Map, Value};

const ANNOTATIONS: [&str; 5] = ["title", "description", "default", "examples", "deprecated"];
const MAX_DEPTH: u8 = 48;
/// For all schemas of a service, once their references are filled in.
const MAX_BYTES: usize = 2 << 20;

/// What is left for the schemas of one service.
pub(super) struct Budget {
    filled: usize,
    compiled: json_schema::Budget,
}

impl Budget {
    pub(super) fn new() -> Self {
        Self { filled: MAX_BYTES, compiled: json_schema::Budget::default() }
    }
}

/// The schema with each reference filled in, since it is spliced into another document, and what
/// checks values against it. Its size is taken from `budget`.
pub(super) fn compile(root: &Value, budget: &mut Budget) -> Result<(Value, Schema)> {
    let mut bare = root.clone();
    if let Some(keywords) = bare.as_object_mut() {
        keywords.retain(|name, _| name != "$defs" && name != "definitions");
    }
    let schema = inline(&bare, root, 0, &mut budget.filled)?;
    let validator = Schema::compile(&schema, &mut budget.compiled);
    Ok((
        schema,
        validator.map_err(|error| Error::invalid(format!("not a usable JSON Schema: {error}")))?,
    ))
}

fn inline(value: &Value, root: &Value, depth: u8, budget: &mut usize) -> Result<Value> {
    let names = value.as_object().into_iter().flat_map(Map::keys).map(String::len).sum::<usize>();
    let size = size_of::<Value>() + names + value.as_str().map_or(0, str::len);
    *budget = budget.checked_sub(size).filter(|_| depth <= MAX_DEPTH).ok_or_else(|| {
        Error::invalid("the schema is too large or too deep, or refers to itself")
    })?;
    let mut inner = |value| inline(value, root, depth + 1, budget);
    match value {
        Value::Array(items) => items.iter().map(inner).collect(),
        Value::Object(members) => {
            let reference = value["$ref"].as_str();
            let referred = reference.map(|path| inner(target(path, root)?)).transpose()?;
            let own = members.iter().filter(|(name, _)| *name != "$ref" || reference.is_none());
            let own = own.map(|(name, member)| Ok((name.clone(), inner(member)?)));
            let own = own.collect::<Result<_>>()?;
            Ok(match referred {
                Some(Value::Object(referred)) => both(referred, own),
                _ => own,
            }
            .into())
        }
        _ => Ok(value.clone()),
    }
}

/// The keywords beside a reference hold as well as those behind it.
fn both(mut referred: Map<String, Value>, mut own: Map<String, Value>) -> Map<String, Value> {
    if own.keys().all(|name| ANNOTATIONS.contains(&name.as_str())) {
        referred.append(&mut own);
        return referred;
    }
    let kind = own.get("type").or(referred.get("type")).map(|kind| ("type".into(), kind.clone()));
    kind.into_iter().chain([("allOf".into(), vec![referred, own].into())]).collect()
}

fn target<'a>(reference: &str, root: &'a Value) -> Result<&'a Value> {
    let found = reference.strip_prefix('#').and_then(|pointer| root.pointer(pointer));
    found.filter(|target| target.is_object()).ok_or_else(|| {
        Error::invalid(format!("`{reference}` must point to an object within its own schema"))
    })
}

/// Fails, naming the field and never quoting its value, unless `input` satisfies the schema.
pub(super) fn check(schema: &Schema, input: &Value) -> Result<()> {
    let violation = schema.check(input).map_err(|error| {
        Error::invalid(format!("the input cannot be checked against its schema: {error}"))
    })?;
    violation.map_or(Ok(()), |Violation { path, message }| {
        let field = path.strip_prefix('.').map(|field| format!("`{field}`: ")).unwrap_or_default();
        Err(Error::invalid(format!("{field}{message}")))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn references_are_filled_in_and_still_checked() {
        let schema = json!({
            "$defs": { "Name": { "type": "string", "maxLength": 3 } },
            "properties": { "name": { "$ref": "#/$defs/Name", "title": "Who" } },
        });
        let (filled, validator) = compile(&schema, &mut Budget::new()).unwrap();
        let name = json!({ "type": "string", "maxLength": 3, "title": "Who" });
        assert_eq!(filled, json!({ "properties": { "name": name } }));
        let refusal = check(&validator, &json!({ "name": "hunter2" })).unwrap_err();
        assert!(refusal.detail().starts_with("`name`: ") && !refusal.detail().contains("hunter2"));
    }

    #[test]
    fn keywords_beside_a_reference_add_to_those_behind_it() {
        let schema = json!({ "$defs": { "A": { "required": ["a"] } }, "$ref": "#/$defs/A", "required": ["b"] });
        let (_, validator) = compile(&schema, &mut Budget::new()).unwrap();
        let inputs = [json!({ "a": 1 }), json!({ "b": 1 }), json!({ "a": 1, "b": 1 })];
        assert_eq!(inputs.map(|input| check(&validator, &input).is_ok()), [false, false, true]);
    }

    #[test]
    fn references_that_lead_away_or_never_end_are_refused() {
        for reference in ["#", "#/items", "#/missing", "other.json", "#/components/schemas/User"] {
            let schema = json!({ "items": { "$ref": reference }, "not": { "$ref": reference } });
            assert!(compile(&schema, &mut Budget::new()).is_err(), "{reference}");
        }
    }
}
