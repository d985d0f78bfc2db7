//! One unfolded line of a card. Text put in through these methods cannot leave its place.

use std::fmt;

use calcard::vcard::VCardValue;
use calcard::{Entry, Parser};

use super::Version;
use super::escape::{self, Syntax};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Property {
    pub(crate) group: Option<String>,
    /// In capitals, except that an `X-` name keeps its spelling.
    pub(crate) name: String,
    pub(crate) params: Vec<Param>,
    /// As written: escaped, and without a line break.
    pub(crate) value: String,
    /// A postal address's id. It is stored beside the text, since sync programs drop what they do not know.
    pub(crate) id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Param {
    pub(crate) name: String,
    /// As written, with its quotes and commas.
    pub(crate) value: String,
}

impl Property {
    /// Names the other properties of its group, as Apple and Google write it.
    pub(crate) const LABEL: &str = "X-ABLabel";

    /// `value` is already escaped.
    pub(crate) fn new(name: &str, value: String) -> Self {
        Self { group: None, name: name.to_owned(), params: Vec::new(), value, id: None }
    }

    pub(crate) fn of_text(name: &str, text: &str) -> Self {
        let mut property = Self::new(name, String::new());
        property.set_text(text);
        property
    }

    pub(crate) fn set_text(&mut self, text: &str) {
        self.value = match Syntax::of(self) {
            Syntax::Uri => {
                escape::mend(&text.replace(|c| !escape::is_allowed(c), ""), Syntax::Uri, false)
            }
            _ => escape::text(text),
        };
    }

    /// The value that holds `texts` as the parts of a list (`,`) or of a structure (`;`).
    pub(crate) fn join<'a>(texts: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
        texts.into_iter().map(escape::text).collect::<Vec<_>>().join(separator)
    }

    /// Reads what stands before a line's colon. A bare parameter of 2.1 gets the name that it implies.
    pub(crate) fn of_head(head: &str) -> Self {
        let quotes_pair_up = head.matches('"').count().is_multiple_of(2);
        let head = if quotes_pair_up { head.to_owned() } else { head.replace('"', "") };
        let mut pieces = split_unquoted(&head, ';').map(str::trim);
        let path = pieces.next().unwrap_or_default();
        let (group, name) = path.rsplit_once('.').unwrap_or(("", path));
        let is_extension = name.starts_with("X-") || name.starts_with("x-");
        Self {
            group: (!group.is_empty()).then(|| group.replace('.', "-")),
            name: if is_extension { name.to_owned() } else { name.to_ascii_uppercase() },
            params: pieces.filter(|piece| !piece.is_empty()).map(Param::parse).collect(),
            value: String::new(),
            id: None,
        }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// The length of its line in bytes, or slightly more.
    pub(crate) fn size(&self) -> usize {
        let params: usize =
            self.params.iter().map(|param| param.name.len() + param.value.len() + 2).sum();
        self.group.as_ref().map_or(0, String::len) + self.name.len() + params + self.value.len() + 2
    }

    /// The number of its parameters' values, and of the separators in its list or structure.
    pub(crate) fn components(&self) -> usize {
        let in_params = self.params.iter().map(|param| param.value.split(',').count());
        let is_split =
            matches!(Syntax::of(self), Syntax::List | Syntax::Parts | Syntax::PartsOfLists);
        in_params.sum::<usize>() + if is_split { escape::separators(&self.value) } else { 0 }
    }

    /// Its name, cut to fit into a message.
    pub(crate) fn short_name(&self) -> &str {
        &self.name[..self.name.floor_char_boundary(80)]
    }

    /// Whether it only says something about the other properties of its group.
    pub(crate) fn is_annotation(&self) -> bool {
        self.group.is_some() && (self.is(Self::LABEL) || self.is("X-ABADR"))
    }

    pub(crate) fn group_key(&self) -> Option<String> {
        self.group.as_deref().map(str::to_ascii_lowercase)
    }

    /// The text of the first parameter of that name.
    pub(crate) fn param(&self, name: &str) -> Option<String> {
        let param = self.params.iter().find(|param| param.is(name))?;
        Some(escape::from_carets(&param.value.replace('"', "")))
    }

    pub(crate) fn has_param(&self, name: &str, value: &str) -> bool {
        self.param(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    pub(crate) fn add_param(&mut self, name: &str, text: &str) {
        self.params.push(Param { name: name.to_owned(), value: quoted(&escape::carets(text)) });
    }

    pub(crate) fn remove_param(&mut self, name: &str) {
        self.params.retain(|param| !param.is(name));
    }

    pub(crate) fn set_param(&mut self, name: &str, text: Option<&str>) {
        if self.param(name).as_deref() != text {
            self.remove_param(name);
            text.into_iter().for_each(|text| self.add_param(name, text));
        }
    }

    /// Every `TYPE`, in lower case.
    pub(crate) fn types(&self) -> impl Iterator<Item = String> {
        let values = self
            .params
            .iter()
            .filter(|param| param.is("TYPE"))
            .flat_map(|param| param.value.split(','));
        values.map(type_key).filter(|kind| !kind.is_empty())
    }

    /// Drops the types that `unwanted` picks, and leaves the rest as they were written.
    pub(crate) fn remove_types(&mut self, unwanted: impl Fn(&str) -> bool) {
        self.params.retain_mut(|param| {
            let is_unwanted = |kind: &str| unwanted(&type_key(kind));
            if !param.is("TYPE") || !param.value.split(',').any(is_unwanted) {
                return true;
            }
            let kept = param.value.split(',').filter(|kind| !is_unwanted(kind));
            param.value =
                kept.map(|kind| quoted(&kind.replace('"', ""))).collect::<Vec<_>>().join(",");
            !param.value.is_empty()
        });
    }

    pub(crate) fn is_preferred(&self) -> bool {
        self.has_param("PREF", "1") || self.types().any(|kind| kind == "pref")
    }

    /// Says so in the way of `version`. A rank below the first stays as it is.
    pub(crate) fn set_preferred(&mut self, preferred: bool, version: Version) {
        self.remove_types(|kind| kind == "pref");
        if preferred || self.has_param("PREF", "1") {
            self.remove_param("PREF");
        }
        match (preferred, version) {
            (true, Version::V3) => self.add_param("TYPE", "pref"),
            (true, Version::V4) => self.add_param("PREF", "1"),
            (false, _) => {}
        }
    }

    /// The value as one text.
    pub(crate) fn text(&self) -> String {
        match Syntax::of(self) {
            Syntax::Uri => self.value.clone(),
            _ => texts(read_as("NOTE", &self.value)).concat(),
        }
    }

    /// The value as the parts between its semicolons.
    pub(crate) fn parts(&self) -> Vec<String> {
        texts(read_as("ORG", &self.value))
    }

    /// The value as the items between its commas.
    pub(crate) fn items(&self) -> Vec<String> {
        // As CATEGORIES, calcard would squeeze runs of spaces.
        texts(read_as("N", &escape::bare(&self.value, ';')))
    }
}

/// calcard's reading of `value`, by the rules of the property `name`.
pub(super) fn read_as(name: &str, value: &str) -> Vec<VCardValue> {
    match Parser::new(&format!("{name}:{value}\n")).vcard() {
        Entry::VCard(card) => card.entries.into_iter().flat_map(|entry| entry.values).collect(),
        _ => Vec::new(),
    }
}

fn texts(values: Vec<VCardValue>) -> Vec<String> {
    let texts = values.into_iter().flat_map(|value| match value {
        VCardValue::Text(text) => vec![text],
        VCardValue::Component(texts) => texts,
        _ => Vec::new(),
    });
    texts.collect()
}

fn type_key(kind: &str) -> String {
    escape::from_carets(&kind.replace('"', "")).trim().to_lowercase()
}

fn quoted(value: &str) -> String {
    let needs_quotes = value.contains([',', ';', ':']) || value.trim() != value;
    if needs_quotes { format!("\"{value}\"") } else { value.to_owned() }
}

fn split_unquoted(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut in_quotes = false;
    text.split(move |c| {
        in_quotes ^= c == '"';
        c == separator && !in_quotes
    })
}

pub(crate) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

impl Param {
    fn parse(written: &str) -> Self {
        let named = written.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
        let (name, value) = match named {
            Some((name, value)) if !name.is_empty() && name.bytes().all(is_name_byte) => {
                (name, value)
            }
            _ => match written.to_ascii_uppercase().as_str() {
                "QUOTED-PRINTABLE" | "BASE64" | "7BIT" | "8BIT" => ("ENCODING", written),
                "URL" | "INLINE" => ("VALUE", written),
                _ => ("TYPE", written),
            },
        };
        // A quote may only stand around a whole value.
        let values = split_unquoted(value, ',').map(|value| {
            let inner = value.strip_prefix('"').and_then(|value| value.strip_suffix('"'));
            match inner {
                Some(inner) if !inner.contains('"') => value.to_owned(),
                _ => quoted(&value.replace('"', "^'")),
            }
        });
        Self { name: name.to_owned(), value: values.collect::<Vec<_>>().join(",") }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
}

impl fmt::Display for Property {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(group) = &self.group {
            write!(f, "{group}.")?;
        }
        f.write_str(&self.name)?;
        self.params.iter().try_for_each(|param| write!(f, ";{}={}", param.name, param.value))?;
        write!(f, ":{}", self.value)
    }
}
