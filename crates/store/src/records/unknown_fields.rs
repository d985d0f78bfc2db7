//! A write in a migration keeps the fields that today's type lacks, as a later step may need them.

use ebl_bus::{Error, Result};
use serde_json::Value;

use super::{AnyRecord, RecordType, table};

/// The JSON of `record` with the unknown fields of the `stored` value that it replaces, unless
/// there is no telling where they belong.
pub(super) fn keep(
    of: RecordType,
    stored: &[u8],
    record: &dyn AnyRecord,
) -> Result<Option<Vec<u8>>> {
    let Ok(read) = (of.decode)(stored) else { return Ok(None) };
    let mut new = to_value(record)?;
    let is_placed = carry(&table::decode(stored)?, &to_value(&*read)?, &mut new);
    let text = format!("\n{new}");
    // A field that is read under an alias is there twice now.
    Ok((is_placed && (of.decode)(text.as_bytes()).is_ok()).then(|| text[1..].into()))
}

fn to_value(record: &dyn AnyRecord) -> Result<Value> {
    record.to_json().and_then(|json| serde_json::from_slice(&json)).map_err(Error::internal)
}

/// Gives `new` what `stored` has and `read` lacks, and says whether all of it found its place.
fn carry(stored: &Value, read: &Value, new: &mut Value) -> bool {
    match (stored, read, new) {
        (Value::Object(stored), Value::Object(read), Value::Object(new)) => {
            stored.iter().all(|(name, value)| match (read.get(name), new.get_mut(name)) {
                (Some(read), Some(new)) => carry(value, read, new),
                (None, None) => new.insert(name.clone(), value.clone()).is_none(),
                // The write itself has set it, or removed it.
                _ => true,
            })
        }
        (Value::Array(stored), Value::Array(read), Value::Array(new)) => {
            let mut whole = read.clone();
            let mut items = stored.iter().zip(read).zip(&mut whole);
            let is_placed = items.all(|((stored, read), item)| carry(stored, read, item));
            if new == read {
                *new = whole;
                is_placed
            } else {
                // In a list that has changed, nothing says which item was which.
                whole == *read
            }
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_are_kept_at_any_depth_but_not_in_a_changed_list() {
        let stored = json!({"a": 1, "b": 1, "x": 1, "in": {"y": 2}, "list": [{"a": 1, "z": 3}]});
        let read = json!({"a": 1, "b": 1, "in": {}, "list": [{"a": 1}]});
        let mut new = json!({"a": 2, "in": {}, "list": [{"a": 1}]});
        assert!(carry(&stored, &read, &mut new));
        assert_eq!(new, json!({"a": 2, "x": 1, "in": {"y": 2}, "list": [{"a": 1, "z": 3}]}));

        let mut longer = json!({"list": [{"a": 0}, {"a": 1}]});
        assert!(!carry(&stored, &read, &mut longer));
        assert!(carry(&read, &read, &mut longer));
    }
}
