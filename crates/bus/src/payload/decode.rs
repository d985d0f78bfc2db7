//! Turns JSON into a typed input, and names the field at fault when it cannot.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::{Error, Result};

type Fault = serde_path_to_error::Error<serde_json::Error>;

/// It is compiled for each operation, so it has one decoder and leaves all else to [`explain`].
pub(crate) fn from_json<T: DeserializeOwned>(json: Value) -> Result<T> {
    let decode: fn(&Value) -> Result<T, Fault> = |json| serde_path_to_error::deserialize(json);
    decode(&json).map_err(|error| explain(&error, &json, &|json| decode(json).err()))
}

fn explain(error: &Fault, json: &Value, try_again: &dyn Fn(&Value) -> Option<Fault>) -> Error {
    let fault = error.inner().to_string();
    let mut path = Vec::from_iter(error.path().iter().cloned());
    let fault_of = |json: &Value| Some(try_again(json)?.inner().to_string());
    while let Some(key) = culprit(json, &path, &fault, fault_of) {
        path.push(Segment::Map { key });
    }
    let field = String::from_iter(path.iter().map(|segment| match segment {
        Segment::Seq { .. } => segment.to_string(),
        _ => format!(".{segment}"),
    }));
    match field.strip_prefix('.').filter(|field| !fault.starts_with(&format!("`{field}`"))) {
        Some(field) => Error::invalid(format!("`{field}`: {fault}")),
        None => Error::invalid(fault),
    }
}

/// The member of the object at `path` that causes `fault`.
///
/// Serde loses the path within a flattened part. So the object is built up again, first with the
/// members that serde asks for and then with the others, until the fault is back.
fn culprit(
    json: &Value,
    path: &[Segment],
    fault: &str,
    fault_of: impl Fn(&Value) -> Option<String>,
) -> Option<String> {
    if missing_field(fault).is_some() {
        return None;
    }
    let mut trial = json.clone();
    let members: Map<_, _> = std::mem::take(at(&mut trial, path)?.as_object_mut()?);
    let mut fault_with = |names: &[&str]| {
        let names: HashSet<_> = names.iter().collect();
        let kept = members.iter().filter(|(name, _)| names.contains(&name.as_str()));
        *at(&mut trial, path)? = kept.map(|(name, value)| (name, value.clone())).collect();
        fault_of(&trial)
    };
    let mut names = Vec::new();
    while let Some(found) = fault_with(&names) {
        if found == fault {
            return names.pop().map(Into::into);
        }
        match missing_field(&found).and_then(|name| members.get_key_value(name)) {
            Some((name, _)) if !names.contains(&name.as_str()) => names.push(name),
            _ => break,
        }
    }
    let required = names.len();
    let others = members.keys().map(String::as_str).filter(|name| !names.contains(name));
    names.extend(Vec::from_iter(others));
    let places = Vec::from_iter(required..names.len());
    let first =
        places.partition_point(|&last| fault_with(&names[..=last]).as_deref() != Some(fault));
    places.get(first).map(|&place| names[place].into())
}

fn missing_field(fault: &str) -> Option<&str> {
    fault.strip_prefix("missing field `")?.strip_suffix('`')
}

fn at<'a>(json: &'a mut Value, path: &[Segment]) -> Option<&'a mut Value> {
    path.iter().try_fold(json, |json, segment| match segment {
        Segment::Seq { index } => json.get_mut(index),
        Segment::Map { key } | Segment::Enum { variant: key } => json.get_mut(key),
        Segment::Unknown => None,
    })
}

#[cfg(test)]
#[expect(dead_code, reason = "the types are only decoded")]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[derive(Debug, Deserialize)]
    struct Order {
        #[serde(flatten)]
        line: Line,
        shop: u8,
        #[serde(default)]
        parts: Vec<Order>,
    }

    #[derive(Debug, Deserialize)]
    struct Line {
        article: u8,
        count: u8,
        discount: Option<u8>,
        size: Option<Size>,
    }

    #[derive(Debug, Deserialize)]
    struct Size {
        width: u8,
        height: u8,
    }

    fn blamed(json: Value) -> String {
        let error = from_json::<Order>(json).unwrap_err();
        error.detail().split(':').next().unwrap().into()
    }

    #[test]
    fn the_wrong_field_is_named_wherever_it_stands() {
        let mut names = ["article", "count", "discount", "shop"];
        for _ in 0..names.len() {
            names.rotate_left(1);
            for wrong in names {
                let order = names.map(|name| (name, if name == wrong { 300 } else { 1 }));
                assert_eq!(blamed(Value::from_iter(order)), format!("`{wrong}`"));
            }
        }
    }

    #[test]
    fn the_path_leads_into_and_through_flattened_parts() {
        let size = json!({"width": 300, "height": 1});
        let part = json!({"article": 1, "size": size, "count": 1, "shop": 1});
        assert_eq!(blamed(part.clone()), "`size.width`");
        let order = json!({"article": 1, "count": 1, "parts": [part], "shop": 1});
        assert_eq!(blamed(order), "`parts[0].size.width`");
    }

    #[test]
    fn of_two_wrong_fields_the_one_that_the_message_is_about_is_named() {
        assert_eq!(blamed(json!({"count": 300, "article": 400, "shop": 1})), "`count`");
        assert_eq!(blamed(json!({"count": 1, "shop": 1})), "missing field `article`");
    }
}
