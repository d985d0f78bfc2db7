//! Attributes as directories send them, brought into the one shape that the schema has.

use ebl_api::scim::ResourceType;
use ebl_bus::{Error, Result, json};
use serde_json::{Map, Value, json};

use crate::refusal;
use crate::schema::{Attribute, Schema};

/// Of one resource, apart from a group's members.
const MAX_VALUES: usize = 1000;
const MAX_BYTES: usize = 64 << 10;

pub(crate) type Object = Map<String, Value>;

/// The member with this name, in any letter case. Null if there is none.
pub(crate) fn member<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut members = object.as_object().into_iter().flatten();
    members.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

/// [`member`] to be written. What is no object becomes one.
pub(crate) fn member_mut<'a>(object: &'a mut Value, name: &str) -> &'a mut Value {
    if !object.is_object() {
        *object = json!({});
    }
    let known = object
        .as_object()
        .into_iter()
        .flat_map(Map::keys)
        .find(|key| key.eq_ignore_ascii_case(name));
    let key = known.map_or(name, String::as_str).to_owned();
    &mut object[key]
}

/// The values of an attribute, whether it has none, one or many.
pub(crate) fn each(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// Entra ID writes `"False"`.
pub(crate) fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.to_ascii_lowercase().parse().ok())
}

/// `value` with the names and types of `attribute`, and without what a directory cannot set. What
/// the schema does not know stays as it is, and so does a null, which takes a value away.
pub(crate) fn conform(value: Value, attribute: Option<&Attribute>) -> Result<Value> {
    let Some(attribute) = attribute.filter(|_| !value.is_null()) else { return Ok(value) };
    match (value, attribute.multi_valued) {
        (Value::Array(items), true) => {
            items.into_iter().map(|item| conform_one(item, attribute)).collect()
        }
        (one, true) => Ok(json!([conform_one(one, attribute)?])),
        (Value::Array(mut items), false) if items.len() <= 1 => {
            conform_one(items.pop().into(), attribute)
        }
        (one, false) => conform_one(one, attribute),
    }
}

/// [`conform`] for one of an attribute's values.
pub(crate) fn conform_one(value: Value, attribute: &Attribute) -> Result<Value> {
    let wrong = |what| refusal("invalid_value", format!("`{}` must be {what}", attribute.name));
    match (attribute.r#type, value) {
        (_, Value::Null) => Ok(Value::Null),
        ("boolean", value) => {
            boolean(&value).map(Value::Bool).ok_or_else(|| wrong("true or false"))
        }
        ("complex", Value::Object(members)) => {
            let conformed =
                members.into_iter().filter_map(|(name, value)| match attribute.sub(&name) {
                    Some(sub) if !sub.is_stored() => None,
                    Some(sub) => {
                        Some(conform(value, Some(sub)).map(|value| (sub.name.to_owned(), value)))
                    }
                    None => Some(Ok((name, value))),
                });
            conformed.collect()
        }
        // Entra ID sends a manager as the id alone.
        ("complex", Value::String(id)) if attribute.sub("value").is_some() => {
            Ok(if id.is_empty() { Value::Null } else { json!({"value": id}) })
        }
        ("complex", _) => Err(wrong("an object")),
        (_, Value::Number(number)) => Ok(number.to_string().into()),
        (_, text @ Value::String(_)) => Ok(text),
        _ => Err(wrong("a string")),
    }
}

/// What is kept of a POST or a PUT. Memberships, of which there may be many, are not kept here.
pub(crate) fn accepted(sent: &Value, of: ResourceType) -> Result<Value> {
    let (core, mut kept) = (Schema::of(of).id, json!({}));
    let members = [sent, member(sent, core)].into_iter().filter_map(Value::as_object).flatten();
    for (name, value) in members {
        // An attribute may have its schema's URN before it.
        let (urn, short) = name.rsplit_once(':').unwrap_or(("", name));
        let name = if urn.eq_ignore_ascii_case(core) { short } else { name };
        if !["groups", "members", core].iter().any(|it| it.eq_ignore_ascii_case(name)) {
            kept[name] = value.clone();
        }
    }
    check_size(&kept)?;
    let mut attributes = conform_one(kept, Attribute::root(of))?;
    prune(&mut attributes);
    Ok(attributes)
}

/// Drops what has no value: nulls, and the lists and objects that are empty without them.
pub(crate) fn prune(value: &mut Value) {
    let keep = |value: &mut Value| {
        prune(value);
        !value.is_null() && *value != json!([]) && *value != json!({})
    };
    match value {
        Value::Array(items) => items.retain_mut(keep),
        Value::Object(members) => members.retain(|_, value| keep(value)),
        _ => {}
    }
}

pub(crate) fn check_size(value: &Value) -> Result<()> {
    if json::count(value) > MAX_VALUES || value.to_string().len() > MAX_BYTES {
        let detail = format!(
            "a resource may have {MAX_VALUES} values and {MAX_BYTES} bytes at most, apart from members"
        );
        return Err(Error::too_large(detail));
    }
    Ok(())
}

/// A text as the user or the group has it, which is none if it is blank.
pub(crate) fn parsed<T: std::str::FromStr<Err = Error>>(
    value: &Value,
    name: &str,
) -> Result<Option<T>> {
    let text = value.as_str().map(str::trim).filter(|text| !text.is_empty());
    text.map(str::parse)
        .transpose()
        .map_err(|error: Error| refusal("invalid_value", format!("`{name}`: {}", error.detail())))
}

pub(crate) fn missing(name: &str) -> Error {
    refusal("invalid_value", format!("`{name}` is required"))
}
