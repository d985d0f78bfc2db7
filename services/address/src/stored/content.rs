//! What is worked out from a card in order to store it, and the limits of a card.

use std::collections::BTreeSet;
use std::io;

use bytesize::ByteSize;
use ebl_api::address::ContactFields;
use ebl_bus::{Error, Result};
use ebl_store::new_id;
use serde::Serialize;
use serde_json::{Value, json};

use super::groups;
use crate::vcard::{Card, MAX_COMPONENTS, MAX_PROPERTIES, ORIGINAL_UID, Version};
use crate::{form, likeness};

pub(super) const MAX_INLINE_TEXT: usize = 4 << 10;
const MAX_INLINE_FIELDS: usize = 64 << 10;
const MAX_INLINE_ENTRIES: usize = 2_000;
const MAX_ADDRESSES: usize = 1000;
pub(super) const MAX_UID: usize = 512;

/// A card that is ready to be [saved](super::ContactRecord::save).
pub(crate) struct Content {
    pub(crate) uid: Option<String>,
    pub(super) original_uid: Option<String>,
    pub(crate) text: String,
    pub(super) fields: ContactFields,
    pub(super) is_abridged: bool,
    pub(super) further_words: Vec<String>,
    pub(super) address_ids: Vec<String>,
    pub(super) has_photo: bool,
    pub(super) member_hashes: Option<BTreeSet<u8>>,
    pub(super) exported_as: Option<Version>,
}

impl Content {
    /// `verbatim` is a text that reads as `card`, to keep in place of EBL's own.
    pub(crate) fn of(card: Card, verbatim: Option<String>, max_bytes: usize) -> Result<Self> {
        check_limits(&card, max_bytes)?;
        Self::unchecked(card, verbatim)
    }

    /// For a stored card, which may be past today's limits.
    pub(super) fn unchecked(mut card: Card, verbatim: Option<String>) -> Result<Self> {
        let addresses = card.properties.iter_mut().filter(|property| property.is("ADR"));
        let address_ids = addresses
            .map(|address| address.id.get_or_insert_with(|| new_id("adr")).clone())
            .collect();
        let (fields, is_abridged) = within_bounds(form::read(&card))?;
        let text = verbatim.unwrap_or_else(|| card.to_string());
        let is_exportable =
            text.len() <= MAX_INLINE_TEXT && card.in_version(card.version).to_string() == text;
        Ok(Self {
            uid: card.uid().map(str::to_owned),
            original_uid: original_uid(&card),
            text,
            fields,
            is_abridged,
            further_words: likeness::further_words(&card),
            address_ids,
            has_photo: card.has_photo(),
            member_hashes: groups::member_hashes(&card),
            exported_as: is_exportable.then_some(card.version),
        })
    }
}

/// The UID that the card came with, if another card had that too.
pub(super) fn original_uid(card: &Card) -> Option<String> {
    card.first(ORIGINAL_UID).filter(|uid| uid.value.len() <= MAX_UID).map(|uid| uid.value.clone())
}

/// Refuses a card that could be stored but not read again, or not indexed.
pub(crate) fn check_limits(card: &Card, max_bytes: usize) -> Result<()> {
    // Folding adds three bytes to every 74.
    let size = card.size() * 77 / 74 + 2 * card.properties.len();
    let limit = if card.has_too_many_components() {
        format!("{MAX_COMPONENTS} components (parameters, and pieces between commas or semicolons)")
    } else if size + 64 > max_bytes || card.properties.len() + 2 > MAX_PROPERTIES {
        format!("{} and {MAX_PROPERTIES} properties", ByteSize(max_bytes as u64))
    } else if card.all("ADR").count() > MAX_ADDRESSES {
        format!("{MAX_ADDRESSES} postal addresses")
    } else if card.uid().is_some_and(|uid| uid.len() > MAX_UID) {
        format!("a UID of {MAX_UID} bytes")
    } else {
        return Ok(());
    };
    Err(Error::too_large(format!("a card may have {limit} at most")))
}

/// The length of `value` as JSON.
pub(crate) fn json_size(value: &impl Serialize) -> usize {
    struct Counter(usize);

    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut counter = Counter(0);
    serde_json::to_writer(&mut counter, value).map_or(usize::MAX, |()| counter.0)
}

/// The number of entries in all its lists. Each takes far more memory than its text.
pub(super) fn entries(fields: &ContactFields) -> usize {
    let points = fields.emails.iter().chain(&fields.phones).chain(&fields.urls);
    let types = points.map(|it| &it.types).chain(fields.addresses.iter().map(|it| &it.types));
    fields.nicknames.len()
        + fields.categories.len()
        + types.map(|types| 1 + types.len()).sum::<usize>()
}

/// The fields, or where they would make the record large, the start of each text and list.
pub(super) fn within_bounds(fields: ContactFields) -> Result<(ContactFields, bool)> {
    fn abridge(value: &mut Value, entries: usize) {
        match value {
            Value::String(text) => text.truncate(text.floor_char_boundary(100)),
            Value::Array(items) => {
                items.truncate(entries);
                items.iter_mut().for_each(|item| abridge(item, 4));
            }
            Value::Object(members) => {
                members.values_mut().for_each(|member| abridge(member, entries))
            }
            _ => {}
        }
    }

    if entries(&fields) <= MAX_INLINE_ENTRIES && json_size(&fields) <= MAX_INLINE_FIELDS {
        return Ok((fields, false));
    }
    let mut json = json!(fields);
    abridge(&mut json, 20);
    // Read from a reference, so that the cut texts give their memory back.
    Ok((serde::Deserialize::deserialize(&json).map_err(Error::internal)?, true))
}
