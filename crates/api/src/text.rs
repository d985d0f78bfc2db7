//! Kinds of text that are checked where they are read, so that a handler never sees a bad one.

use std::fmt;

use email_address::{EmailAddress, Options};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Declares a string that has passed `$is_valid`, and fails with `$advice` where it would not.
macro_rules! checked_text {
    ($(#[$meta:meta])* $name:ident, $is_valid:expr, $advice:literal) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        #[serde(try_from = "String")]
        $(#[$meta])*
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = ebl_bus::Error;

            fn try_from(text: String) -> ebl_bus::Result<Self> {
                let is_valid: fn(&str) -> bool = $is_valid;
                if is_valid(&text) { Ok(Self(text)) } else { Err(ebl_bus::Error::invalid($advice)) }
            }
        }

        impl std::str::FromStr for $name {
            type Err = ebl_bus::Error;

            fn from_str(text: &str) -> ebl_bus::Result<Self> {
                text.to_owned().try_into()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}
pub(crate) use checked_text;

/// Whether `text` is one line that is not blank and has at most `max` characters.
pub(crate) fn is_line(text: &str, max: usize) -> bool {
    let breaks_line = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    !text.trim().is_empty() && text.chars().count() <= max && !text.contains(breaks_line)
}

checked_text!(
    /// One line of 1 to 200 characters.
    Name,
    |text| is_line(text, 200),
    "a name or an external id is one line of 1 to 200 characters"
);

checked_text!(
    /// 1 to 63 lower-case letters, digits, `-` or `_`, starting with a letter or a digit.
    #[schema(pattern = "^[a-z0-9][a-z0-9_-]{0,62}$")]
    Slug,
    |text| {
        matches!(text.as_bytes(), [b'a'..=b'z' | b'0'..=b'9', rest @ ..] if rest.len() < 63)
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'))
    },
    "use 1 to 63 lower-case letters, digits, - or _, starting with a letter or a digit"
);

checked_text!(
    /// An e-mail address, without a display name.
    Email,
    |text| {
        let bare = Options::default().without_display_text();
        is_line(text, 254)
            && !text.contains(char::is_whitespace)
            && EmailAddress::parse_with_options(text, bare).is_ok()
    },
    "`email` must be one address such as ada@example.com"
);

/// A password or a token. It does not show in debug output.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(format = Password)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}
