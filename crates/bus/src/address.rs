//! The one name of an operation or event, and patterns over such names.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result};

const MAX_PART: usize = 64;

/// `context/verb/noun`, such as `user/create/user`.
///
/// Each part is 1 to 64 lower-case letters, digits, `-` or `_`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, examples("user/create/user"))]
pub struct Address(Cow<'static, str>);

impl Address {
    /// An address written in the program. Parse one that comes from outside.
    ///
    /// # Panics
    /// If it is malformed, which in a constant is a compile error:
    /// ```compile_fail,E0080
    /// const BAD: ebl_bus::Address = ebl_bus::Address::new("user/create");
    /// # drop(BAD);
    /// ```
    pub const fn new(text: &'static str) -> Self {
        assert!(is_well_formed(text, false), "an address is context/verb/noun, in lower case");
        Self(Cow::Borrowed(text))
    }

    /// The whole address.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The service that it belongs to.
    pub fn context(&self) -> &str {
        self.part(0)
    }

    /// What is done.
    pub fn verb(&self) -> &str {
        self.part(1)
    }

    /// What it is done to.
    pub fn noun(&self) -> &str {
        self.part(2)
    }

    fn part(&self, index: usize) -> &str {
        // Not by a `char`, whose search is slow to set up.
        self.0.split(['/']).nth(index).unwrap_or_default()
    }
}

/// An address with `*` for any part, such as `address/*/contact`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, examples("address/*/*"))]
pub struct Pattern(Cow<'static, str>);

impl Pattern {
    /// Matches every address.
    pub const ALL: Self = Self::new("*/*/*");

    /// A pattern written in the program. Parse one that comes from outside.
    ///
    /// # Panics
    /// If it is malformed, which in a constant is a compile error.
    pub const fn new(text: &'static str) -> Self {
        assert!(is_well_formed(text, true), "a pattern is context/verb/noun, with * for any part");
        Self(Cow::Borrowed(text))
    }

    /// The whole pattern.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `address` is among those that this pattern stands for.
    pub fn matches(&self, address: &Address) -> bool {
        self.includes(&address.0)
    }

    /// Whether this pattern matches every address that `other` matches.
    pub fn covers(&self, other: &Self) -> bool {
        self.includes(&other.0)
    }

    /// The pattern that matches what both match, if they have any address in common.
    pub fn intersection(&self, other: &Self) -> Option<Self> {
        let narrower = |parts| match parts {
            ("*", part) | (part, "*") => Some(part),
            (ours, theirs) => (ours == theirs).then_some(ours),
        };
        let parts: Option<Vec<&str>> =
            self.0.split('/').zip(other.0.split('/')).map(narrower).collect();
        Some(Self(parts?.join("/").into()))
    }

    /// The patterns of each list that the other covers. Intersecting every pair would give as many
    /// patterns as the product of the lists, to be held for each request and each stream.
    pub fn common(one: &[Self], other: &[Self]) -> Vec<Self> {
        let is_within = |list: &[Self], it: &Self| list.iter().any(|wide| wide.covers(it));
        let of_one = one.iter().filter(|it| is_within(other, it));
        let of_other = other.iter().filter(|it| is_within(one, it) && !one.contains(it));
        of_one.chain(of_other).cloned().collect()
    }

    fn includes(&self, other: &str) -> bool {
        // As bytes, since a search for a `char` is slow to set up.
        let is_slash = |byte: &u8| *byte == b'/';
        let mut parts = self.0.as_bytes().split(is_slash).zip(other.as_bytes().split(is_slash));
        parts.all(|(ours, theirs)| ours == b"*" || ours == theirs)
    }
}

impl From<Address> for Pattern {
    fn from(address: Address) -> Self {
        Self(address.0)
    }
}

macro_rules! text_conversions {
    ($name:ident, wildcards: $wildcards:literal, $advice:literal) => {
        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                if is_well_formed(&text, $wildcards) {
                    Ok(Self(text.into()))
                } else {
                    Err(Error::invalid($advice))
                }
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

text_conversions!(Address, wildcards: false,
    "an address is context/verb/noun in lower case, such as user/create/user");
text_conversions!(Pattern, wildcards: true,
    "a pattern is context/verb/noun in lower case with * for any whole part, such as user/*/*");

pub(crate) const fn is_well_formed(text: &str, wildcards: bool) -> bool {
    let bytes = text.as_bytes();
    let (mut at, mut start, mut parts) = (0, 0, 0);
    while at <= bytes.len() {
        if at == bytes.len() || bytes[at] == b'/' {
            if at == start || at - start > MAX_PART {
                return false;
            }
            parts += 1;
            start = at + 1;
        } else if !matches!(bytes[at], b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_') {
            let fills_its_part = at == start && (at + 1 == bytes.len() || bytes[at + 1] == b'/');
            if !(wildcards && bytes[at] == b'*' && fills_its_part) {
                return false;
            }
        }
        at += 1;
    }
    parts == 3
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn malformed_names_are_refused() {
        for text in ["", "a/b", "a/b/c/d", "a//c", "A/b/c", "a/b/c/", "a*/b/c", "a/**/c", "a/b/é"]
        {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
        assert!("a/*/c".parse::<Address>().is_err());
    }

    #[test]
    fn a_wildcard_stands_for_one_whole_part() {
        let pattern = Pattern::new("address/*/contact");
        assert!(pattern.matches(&Address::new("address/get/contact")));
        assert!(!pattern.matches(&Address::new("address/get/contacts")));
        assert!(Pattern::ALL.covers(&pattern));
        assert!(!pattern.covers(&Pattern::new("address/*/*")));
    }

    #[test]
    fn an_intersection_keeps_the_narrower_parts() {
        let reads = Pattern::new("*/get/*");
        assert_eq!(reads.intersection(&Pattern::new("user/*/*")), Some(Pattern::new("user/get/*")));
        assert_eq!(reads.intersection(&Pattern::new("user/list/*")), None);
    }
}
