//! The escapes of values (RFC 6350) and of parameters (RFC 6868), and the mending of wrong ones.
//!
//! A mended text has no escape but `\\`, `\n`, `\,` and `\;`, which every reader takes the same way.

use super::Property;

/// What a property's value is made of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    Text,
    /// Texts between commas.
    List,
    /// Texts between semicolons.
    Parts,
    /// Lists between semicolons.
    PartsOfLists,
    Uri,
    /// Not known, or not text, so that it is touched as little as can be.
    Other,
}

impl Syntax {
    pub(crate) fn of(property: &Property) -> Self {
        let is_text = property.has_param("VALUE", "text");
        match property.name.as_str() {
            "CATEGORIES" | "NICKNAME" => Self::List,
            "ORG" | "GENDER" => Self::Parts,
            "N" | "ADR" => Self::PartsOfLists,
            "FN" | "NOTE" | "TITLE" | "ROLE" | "EMAIL" | "LABEL" | "PRODID" | "SORT-STRING"
            | "MAILER" | "NAME" => Self::Text,
            "BDAY" | "ANNIVERSARY" => {
                if is_text {
                    Self::Text
                } else {
                    Self::Other
                }
            }
            _ if property.is(Property::LABEL) => Self::Text,
            _ if property.has_param("VALUE", "uri") => Self::Uri,
            "TEL" | "AGENT" => Self::Text,
            "URL" | "PHOTO" | "LOGO" | "SOUND" | "KEY" | "SOURCE" | "FBURL" | "CALURI"
            | "CALADRURI" | "IMPP" | "MEMBER" | "GEO"
                if !is_text =>
            {
                Self::Uri
            }
            _ => Self::Other,
        }
    }
}

/// Whether a character may stand in a card, and in the XML around one.
pub(crate) fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | '\n') || !(c.is_ascii_control() || matches!(c, '\u{fffe}' | '\u{ffff}'))
}

pub(super) fn text(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars().filter(|&c| is_allowed(c)) {
        match c {
            '\n' => escaped.push_str("\\n"),
            '\\' | ',' | ';' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Escapes `separator` wherever it is not yet escaped.
pub(crate) fn bare(value: &str, separator: char) -> String {
    let mut escaped = String::with_capacity(value.len());
    let mut after_backslash = false;
    for c in value.chars() {
        if c == separator && !after_backslash {
            escaped.push('\\');
        }
        after_backslash = c == '\\' && !after_backslash;
        escaped.push(c);
    }
    escaped
}

/// The number of commas and semicolons that are not escaped.
pub(super) fn separators(value: &str) -> usize {
    let mut after_backslash = false;
    let is_separator = |&byte: &u8| {
        let is_escaped = after_backslash;
        after_backslash = byte == b'\\' && !is_escaped;
        matches!(byte, b',' | b';') && !is_escaped
    };
    value.bytes().filter(is_separator).count()
}

/// Turns a decoded value into a well-formed one. In 2.1, which is `legacy`, most backslashes are themselves.
pub(crate) fn mend(value: &str, syntax: Syntax, legacy: bool) -> String {
    let mut mended = String::with_capacity(value.len());
    let mut chars = value.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, syntax) {
            ('\n', Syntax::Uri) => {}
            ('\n', _) => mended.push_str("\\n"),
            (':' | ',' | ';', Syntax::Uri) => {
                mended.truncate(mended.trim_end_matches('\\').len());
                mended.push(c);
            }
            (',', Syntax::Text | Syntax::Parts) => mended.push_str("\\,"),
            (',', Syntax::PartsOfLists) if legacy => mended.push_str("\\,"),
            ('\\', Syntax::Uri) => mended.push(c),
            ('\\', Syntax::Other) if !legacy || chars.peek() == Some(&';') => mended.push(c),
            ('\\', Syntax::Other | Syntax::Text) if legacy => mended.push_str("\\\\"),
            ('\\', _) => match chars
                .next_if(|&c| matches!(c, '\\' | ',' | ';' | ':') || !legacy && "nN\"".contains(c))
            {
                Some(needless @ (':' | '"')) => mended.push(needless),
                Some(escaped) => mended.extend(['\\', escaped.to_ascii_lowercase()]),
                None => mended.push_str("\\\\"),
            },
            _ => mended.push(c),
        }
    }
    mended
}

pub(super) fn carets(text: &str) -> String {
    let allowed: String = text.chars().filter(|&c| is_allowed(c)).collect();
    allowed.replace('^', "^^").replace('\n', "^n").replace('"', "^'")
}

pub(super) fn from_carets(value: &str) -> String {
    let mut text = String::with_capacity(value.len());
    let mut chars = value.chars().peekable();
    while let Some(c) = chars.next() {
        text.push(match chars.next_if(|next| c == '^' && matches!(next, '^' | 'n' | '\'')) {
            Some('n') => '\n',
            Some('\'') => '"',
            _ => c,
        });
    }
    text
}

/// Decodes quoted-printable whose soft line breaks are gone. An `=` that starts no byte is itself.
pub(crate) fn from_quoted_printable(mut encoded: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(encoded.len());
    while let Some((&first, rest)) = encoded.split_first() {
        let digits = rest.get(..2).filter(|_| first == b'=');
        let byte = digits.and_then(|digits| data_encoding::HEXUPPER_PERMISSIVE.decode(digits).ok());
        encoded = if byte.is_some() { &rest[2..] } else { rest };
        bytes.push(byte.map_or(first, |byte| byte[0]));
    }
    bytes
}
