//! Cards as their own text: a list of properties, each kept as it was written.
//!
//! calcard reads the values. Nothing is rebuilt from what was read, so a property or parameter that
//! EBL does not understand comes back as it came.

mod convert;
mod dates;
pub(crate) mod escape;
mod group;
pub(crate) mod media;
mod property;
mod shape;

use std::collections::{HashMap, HashSet};
use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};
use ebl_api::address::VcardVersion;

pub(crate) use convert::postal_kind;
pub(crate) use dates::OMIT_YEAR;
pub(crate) use escape::is_allowed;
pub(crate) use group::member_key;
pub(crate) use property::{Property, is_name_byte};
pub(crate) use shape::misshapen;

pub(crate) const MAX_PROPERTIES: usize = 10_000;
/// Keeps the UID of a card that was given another, as two had the same.
pub(crate) const ORIGINAL_UID: &str = "X-ORIGINAL-UID";
/// A label is read this far.
pub(crate) const MAX_LABEL: usize = 2_000;
/// And one that many properties share only this far, as each of them gets a copy.
const MAX_SHARED_LABEL: usize = 100;
/// The parameters of a card, and the pieces of its lists and structures. Each takes a byte to
/// write and a hundred to hold.
pub(crate) const MAX_COMPONENTS: usize = 100_000;

/// The versions that EBL keeps and writes. A 2.1 card is kept as 3.0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Version {
    V3,
    V4,
}

impl From<VcardVersion> for Version {
    fn from(version: VcardVersion) -> Self {
        if version == VcardVersion::Vcard3 { Self::V3 } else { Self::V4 }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Card {
    pub(crate) version: Version,
    /// All but `BEGIN`, `VERSION` and `END`.
    pub(crate) properties: Vec<Property>,
    /// The lines that would pass [`MAX_COMPONENTS`]. They are never taken apart, and are written
    /// back as they came. A new card that has any is refused; a stored one stays whole.
    pub(crate) unparsed: Vec<String>,
}

impl Card {
    pub(crate) fn new(version: Version) -> Self {
        Self { version, properties: Vec::new(), unparsed: Vec::new() }
    }

    /// Whether `text`, which this card was read from, needed no repair that another reader would miss.
    ///
    /// Programs differ harmlessly in folding, letter case and needless escapes. Anything else, such as
    /// a decoded value, an added `FN` or a removed character, shows as a difference here.
    pub(crate) fn is_spelled_by(&self, text: &str) -> bool {
        fn sorted(lines: &str) -> Vec<&str> {
            let mut lines = Vec::from_iter(lines.trim_end().split('\n'));
            lines.sort_unstable();
            lines
        }
        let essence = |text: &str| {
            let mut essence = text.to_ascii_uppercase();
            for (written, meant) in [("\r\n", "\n"), ("\n ", ""), ("\n\t", ""), ("\\", "")] {
                essence = essence.replace(written, meant);
            }
            essence
        };
        let sent = essence(text);
        text.chars().all(|c| is_allowed(c) || c == '\r')
            && sent.trim_end().lines().count() == self.properties.len() + 3
            && sorted(&sent) == sorted(&essence(&self.to_string()))
    }

    /// The length of its unfolded text in bytes, or slightly more.
    pub(crate) fn size(&self) -> usize {
        let unparsed = self.unparsed.iter().map(String::len);
        self.properties.iter().map(Property::size).chain(unparsed).sum()
    }

    pub(crate) fn has_too_many_components(&self) -> bool {
        !self.unparsed.is_empty()
            || self.properties.iter().map(Property::components).sum::<usize>() > MAX_COMPONENTS
    }

    pub(crate) fn all(&self, name: &'static str) -> impl Iterator<Item = &Property> {
        self.properties.iter().filter(move |property| property.is(name))
    }

    pub(crate) fn first(&self, name: &'static str) -> Option<&Property> {
        self.all(name).next()
    }

    pub(crate) fn first_mut(&mut self, name: &str) -> Option<&mut Property> {
        self.properties.iter_mut().find(|property| property.is(name))
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.properties.retain(|property| !property.is(name));
    }

    /// Gives the first property of that name this value, which is already escaped.
    pub(crate) fn set(&mut self, name: &str, value: String) {
        match self.first_mut(name) {
            Some(property) => property.value = value,
            None => self.properties.push(Property::new(name, value)),
        }
    }

    pub(crate) fn uid(&self) -> Option<&str> {
        self.first("UID").map(|uid| uid.value.as_str()).filter(|uid| !uid.is_empty())
    }

    /// The label of each group that has one, by the group's name in lower case.
    pub(crate) fn labels(&self) -> HashMap<String, String> {
        let mut members: HashMap<_, usize> = HashMap::new();
        let labelled = self.properties.iter().filter(|property| !property.is_annotation());
        labelled.filter_map(Property::group_key).for_each(|group| {
            *members.entry(group).or_default() += 1;
        });
        let entry = |label: &Property| {
            let group = label.group_key()?;
            let length = (MAX_LABEL / members.get(&group).unwrap_or(&1)).max(MAX_SHARED_LABEL);
            Some((group, label.text().chars().take(length).collect()))
        };
        self.all(Property::LABEL).filter_map(entry).collect()
    }

    /// Group names that no property of this card uses yet.
    pub(crate) fn unused_groups(&self) -> impl Iterator<Item = String> + use<> {
        let used: HashSet<_> = self.properties.iter().filter_map(Property::group_key).collect();
        (1_u32..).map(|number| format!("item{number}")).filter(move |group| !used.contains(group))
    }

    /// A UID that the same card always gets, whatever its version and the order of its lines.
    ///
    /// A date counts by its numbers in any order, so that saying later which of them is the day
    /// does not make another contact. Stored contacts carry these UIDs: never change the recipe.
    pub(crate) fn derived_uid(&self) -> String {
        self.digest(|property| match property.name.as_str() {
            "UID" | "REV" | "PRODID" => None,
            "BDAY" => Some(format!("{:?}", crate::date::sorted_numbers(&property.value))),
            "ANNIVERSARY" => Some(format!("A{:?}", crate::date::sorted_numbers(&property.value))),
            _ => Some(property.to_string()),
        })
    }

    /// Differs between any two cards that hold different lines, in the form of a UID.
    pub(crate) fn fingerprint(&self) -> String {
        self.digest(|property| Some(property.to_string()))
    }

    /// Whether its UID has the form of a derived one or of a fingerprint.
    pub(crate) fn has_digest_for_uid(&self) -> bool {
        let uuid = self.uid().and_then(|uid| uuid::Uuid::try_parse(uid).ok());
        uuid.is_some_and(|uuid| uuid.get_version() == Some(uuid::Version::Custom))
    }

    fn digest(&self, line: impl Fn(&Property) -> Option<String>) -> String {
        let mut hash = Context::new(&SHA256);
        let mut lines: Vec<_> =
            self.with_values_in(Version::V4).properties.iter().filter_map(line).collect();
        lines.sort_unstable();
        for line in lines {
            hash.update(line.as_bytes());
            hash.update(b"\n");
        }
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&hash.finish().as_ref()[..16]);
        uuid::Builder::from_custom_bytes(bytes).into_uuid().urn().to_string()
    }
}

/// The card's text, with CRLF and folded at 75 bytes.
impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = if self.version == Version::V3 { "3.0" } else { "4.0" };
        write!(f, "BEGIN:VCARD\r\nVERSION:{version}\r\n")?;
        self.properties.iter().try_for_each(|property| fold(&property.to_string(), f))?;
        self.unparsed.iter().try_for_each(|line| fold(line, f))?;
        f.write_str("END:VCARD\r\n")
    }
}

fn fold(line: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (first, mut rest) = line.split_at(line.floor_char_boundary(75));
    write!(f, "{first}\r\n")?;
    while !rest.is_empty() {
        let piece;
        (piece, rest) = rest.split_at(rest.floor_char_boundary(74));
        write!(f, " {piece}\r\n")?;
    }
    Ok(())
}

#[cfg(test)]
pub(crate) mod tests;
