//! The paths that grants are narrowed to.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result};

const MAX_LENGTH: usize = 1024;

/// The path of a thing within its client, such as `books/42`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct Resource(String);

impl Resource {
    /// Joins segments into a path. A slash within one is escaped, so it stays one segment.
    pub fn new<'a>(segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self::of_segments(&mut segments.into_iter())
    }

    fn of_segments(segments: &mut dyn Iterator<Item = &str>) -> Self {
        let mut path = String::new();
        for (place, segment) in segments.enumerate() {
            path += if place > 0 { "/" } else { "" };
            match segment.bytes().any(|byte| matches!(byte, b'%' | b'/')) {
                true => path += &segment.replace('%', "%25").replace('/', "%2F"),
                false => path += segment,
            }
        }
        Self(path)
    }

    /// The path `below`, under this one.
    #[must_use]
    pub fn join(&self, below: &Self) -> Self {
        Self(format!("{self}/{below}"))
    }

    /// The whole path.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` is this resource or lies below it: `books/4` covers `books/4/contacts/1`,
    /// and not `books/42`.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Each path that covers it, down to itself.
    pub fn ancestors(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('/').map(|(end, _)| &self.0[..end]).chain([self.as_str()])
    }
}

impl Borrow<str> for Resource {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Reads a path that somebody typed, refusing forms that would not mean what they seem to.
impl FromStr for Resource {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        let is_misleading = |segment| matches!(segment, "" | "." | ".." | "*");
        if path.len() > MAX_LENGTH || path.split('/').any(is_misleading) {
            return Err(Error::invalid(format!(
                "`resource` must be a path such as books/42, of at most {MAX_LENGTH} bytes and \
                 with no empty, `.`, `..` or `*` part; it covers all that lies below it"
            )));
        }
        Ok(Self(path.into()))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_covers_whole_segments_only() {
        let book = Resource::new(["books", "4"]);
        assert!(book.covers(&book));
        assert!(book.covers(&Resource::new(["books", "4", "contacts", "1"])));
        assert!(!book.covers(&Resource::new(["books", "42"])));
        assert!(!book.covers(&Resource::new(["books", "4/../42"])));
    }

    #[test]
    fn misleading_paths_are_refused() {
        for path in ["", "/books", "books/", "books/*", "books/4/../5"] {
            assert!(path.parse::<Resource>().is_err(), "{path}");
        }
    }
}
