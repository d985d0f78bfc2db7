//! An operation's input, from the words of a command line.
//!
//! No message quotes a value, which may be a password.

use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use ebl_bus::json;
use ebl_introspection::{FieldDescription, ValueKind};
use serde_json::{Map, Value};

pub(super) fn read(words: &[String], fields: &[FieldDescription]) -> Result<Map<String, Value>> {
    let mut input = Map::new();
    for (place, word) in (1..).zip(words) {
        for (name, value) in members(word, place, fields)? {
            match (input.get_mut(&name), value) {
                (None, value) => drop(input.insert(name, value)),
                (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
                _ => bail!("`{name}` is given twice"),
            }
        }
    }
    Ok(input)
}

/// The fields that one word gives.
fn members(word: &str, place: u32, fields: &[FieldDescription]) -> Result<Map<String, Value>> {
    if word == "-" {
        return object(&io::read_to_string(io::stdin())?)
            .context("stdin is not a usable JSON object");
    }
    if let Some(path) = word.strip_prefix('@') {
        let json = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
        return object(&json).with_context(|| format!("{path} is not a usable JSON object"));
    }
    if word.trim_start().starts_with('{') {
        return object(word).with_context(|| format!("input {place} is not a usable JSON object"));
    }
    let (name, text) = (word.split_once('='))
        .with_context(|| format!("input {place} is neither FIELD=VALUE nor a JSON object"))?;
    let (name, value) = match name.strip_suffix(':') {
        Some(name) => (name, parse(text).with_context(|| format!("`{name}` is not usable JSON"))?),
        None => (name, typed(text, fields.iter().find(|field| field.name == name))?),
    };
    Ok(Map::from_iter([(name.into(), value)]))
}

/// Refuses a number that would be rounded on its way to the server.
fn parse(text: &str) -> ebl_bus::Result<Value> {
    json::parse(text.as_bytes(), usize::MAX)
}

fn object(json: &str) -> Result<Map<String, Value>> {
    match parse(json.trim_start_matches('\u{feff}'))? {
        Value::Object(members) => Ok(members),
        _ => bail!("it must start with {{"),
    }
}

/// An unknown field and text of the wrong type go as they are, for the server to report.
fn typed(text: &str, field: Option<&FieldDescription>) -> Result<Value> {
    let Some(field) = field else { return Ok(text.into()) };
    let json = parse(text);
    if field.list && text.starts_with('[') {
        let advice = || format!("`{}` starts as a JSON list, but is none", field.name);
        return json.with_context(advice);
    }
    let value = match (field.kind, json) {
        (ValueKind::String, _) => text.into(),
        // A number would lose what sets 1.10 apart from 1.1.
        (ValueKind::Any, Ok(Value::Number(number))) if number.to_string() != text => text.into(),
        (_, Ok(value)) => value,
        (_, Err(error)) => {
            let is_meant_as_json = text.starts_with(['{', '[']);
            ensure!(!is_meant_as_json, "`{}` starts as JSON, but is none: {error}", field.name);
            text.into()
        }
    };
    Ok(if field.list { vec![value].into() } else { value })
}

/// The input of an operation whose body is a file. A list repeats its name.
pub(super) fn as_query(input: &Map<String, Value>) -> Vec<(&str, String)> {
    let mut pairs = Vec::new();
    for (name, value) in input {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            pairs.push((&**name, value.as_str().map_or_else(|| value.to_string(), Into::into)));
        }
    }
    pairs
}
