//! Reading JSON that comes from outside, at a known cost and without rounding.
//!
//! A tree of values takes up to 200 times the memory of its text, and `serde_json` silently rounds
//! a number that has more digits than it can hold. So the text is looked over before it is parsed.

use std::fmt;

use serde::de::{Deserialize, DeserializeOwned, Deserializer, MapAccess, Visitor};
use serde_json::{Number, Value};

use crate::{Error, Result};

/// About how many bytes the tree of this JSON text takes at most.
pub fn weight(text: &[u8]) -> usize {
    let weight = |byte: &u8| match byte {
        b',' => 128,
        b'[' => 320,
        b'{' => 512,
        _ => 1,
    };
    text.iter().map(weight).sum()
}

/// The [`weight`] of a value that has been parsed.
pub fn weight_of(value: &Value) -> usize {
    weight(value.to_string().as_bytes())
}

/// How many values there are in `value`, itself included.
pub fn count(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(count).sum(),
        Value::Object(members) => members.values().map(count).sum(),
        _ => 0,
    }
}

/// Parses `text`, unless it has more than `max_values` values or a number that would be rounded.
///
/// The error is `unreadable` for text that is not JSON. No error quotes a value.
pub fn parse<T: DeserializeOwned>(text: &[u8], max_values: usize) -> Result<T> {
    let rounded = scan(text, max_values)?;
    let parsed = serde_json::from_slice(text).map_err(|error| match error.is_data() {
        true => Error::invalid("this must be a JSON object"),
        false => Error::unreadable(format!("this is not JSON: {error}")),
    })?;
    let Some(field) = rounded else { return Ok(parsed) };
    let field = if field.is_empty() { String::new() } else { format!("`{field}`: ") };
    Err(Error::invalid(format!(
        "{field}a number has more digits than can be kept exactly; send it as a string"
    ))
    .with_code("inexact_number"))
}

/// Counts the values. If a number would be rounded, returns the outermost field that holds it.
fn scan(text: &[u8], max_values: usize) -> Result<Option<String>> {
    let (mut at, mut values, mut depth) = (0, 0_usize, 0_isize);
    let (mut string, mut field, mut rounded) = (&text[..0], &text[..0], None);
    while let Some(&byte) = text.get(at) {
        let start = at;
        at += 1;
        match byte {
            b'"' => {
                while let Some(&byte) = text.get(at).filter(|byte| **byte != b'"') {
                    at += if byte == b'\\' { 2 } else { 1 };
                }
                string = text.get(start + 1..at).unwrap_or_default();
                (at, values) = (at + 1, values + 1);
            }
            // The string before it was a name.
            b':' => {
                values = values.saturating_sub(1);
                field = if depth == 1 { string } else { field };
            }
            b'[' | b'{' => (depth, values) = (depth + 1, values + 1),
            b']' | b'}' => depth -= 1,
            b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => {
                let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                at += text[at..].iter().take_while(is_part).count();
                values += 1;
                if !byte.is_ascii_alphabetic()
                    && !str::from_utf8(&text[start..at]).is_ok_and(is_exact)
                {
                    rounded.get_or_insert(field);
                }
            }
            _ => {}
        }
        // One more may turn out to be a name.
        if values > max_values.saturating_add(1) {
            break;
        }
    }
    if values > max_values {
        return Err(Error::too_large(format!("this JSON may have {max_values} values at most")));
    }
    Ok(rounded.map(|field| String::from_utf8_lossy(field).into()))
}

/// Whether the number that is written as `literal` is the same number after it has been stored.
pub fn is_exact(literal: &str) -> bool {
    if !literal.contains(['.', 'e', 'E']) {
        return literal.parse::<i64>().is_ok() || literal.parse::<u64>().is_ok();
    }
    let stored = literal.parse().ok().and_then(Number::from_f64);
    stored.is_some_and(|stored| decimal(&stored.to_string()) == decimal(literal))
}

/// The significant digits of a number, and the place of the first.
fn decimal(literal: &str) -> Option<(String, i64)> {
    let (digits, exponent) = literal.split_once(['e', 'E']).unwrap_or((literal, "0"));
    let digits = digits.trim_start_matches(['-', '+']);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = format!("{whole}{fraction}");
    let Some(first) = digits.find(|digit| digit != '0') else { return Some((String::new(), 0)) };
    let place = exponent.parse::<i64>().ok()?.checked_add(whole.len() as i64 - first as i64)?;
    Some((digits.trim_matches('0').into(), place))
}

/// An object's members with any repeats, which a map would drop unseen.
pub struct Members(pub Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_exact_if_it_comes_back_as_the_same_number() {
        for exact in [
            "0",
            "-0",
            "-0.0",
            "0e999",
            "1.10",
            "0.1",
            "1E2",
            "1.5e-7",
            "5e-324",
            "1e23",
            "0.30000000000000004",
            "18446744073709551615",
            "-9223372036854775808",
        ] {
            assert!(is_exact(exact), "{exact}");
        }
        for rounded in [
            "18446744073709551616",
            "-9223372036854775809",
            "123456789012345678901",
            "1e-400",
            "9007199254740993.0",
            "0.1234567890123456789",
            "1e400",
            "1e-99999999999999999999",
        ] {
            assert!(!is_exact(rounded), "{rounded}");
        }
    }

    #[test]
    fn any_float_is_exact_as_programs_print_it() {
        let mut random = fastrand::Rng::with_seed(1);
        let floats = std::iter::repeat_with(|| f64::from_bits(random.u64(..)));
        for number in floats.filter_map(Number::from_f64).take(10_000) {
            assert!(is_exact(&number.to_string()), "{number}");
        }
    }

    #[test]
    fn values_are_counted_and_strings_are_passed_over() {
        let text = br#"{"a": [1, true, null, {"b": "[1,2,\"3e999"}], "c": {}, "d\\": -2.5e3}"#;
        let values = count(&parse(text, usize::MAX).unwrap());
        assert_eq!(values, 9);
        assert!(parse::<Value>(text, values).is_ok());
        assert_eq!(parse::<Value>(text, values - 1).unwrap_err().code(), "too_large");
    }

    #[test]
    fn a_rounded_number_is_reported_by_its_field() {
        let error = parse::<Value>(br#"{"a": 1, "b": {"c": [1e-400]}, "d": 2}"#, 99).unwrap_err();
        assert!(error.detail().starts_with("`b`: "), "{error}");
        for broken in [&br#"{"a": 1x}"#[..], br#""\"#, b"]]-"] {
            assert_eq!(parse::<Value>(broken, 99).unwrap_err().code(), "unreadable");
        }
    }
}
