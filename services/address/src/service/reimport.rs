//! How a card of a file finds the contact that it was imported as, and what it does to that one.

use ebl_bus::{Result, Versioned};
use ebl_store::Tx;

use crate::date::{self, Date};
use crate::file::{Found, Identity};
use crate::reading::Reading;
use crate::stored::{Absorbed, BookRecord, ContactRecord, Imported};
use crate::vcard::{Card, Property};
use crate::{form, merge};

const DATES: [&str; 2] = ["BDAY", "ANNIVERSARY"];

pub(super) async fn with_uid(
    uid: &str,
    book: &BookRecord,
    tx: &Tx,
) -> Result<Option<Versioned<ContactRecord>>> {
    tx.records::<ContactRecord>().find_by("uid", [&book.id, uid]).await
}

/// Of the cards that share a UID, the file's first keeps it, and the others get their fingerprints.
/// So a file in another order gives a stored card another UID, which may be somebody else's.
pub(super) async fn has_changed_places(
    found: &Found,
    known: Option<&ContactRecord>,
    book: &BookRecord,
    tx: &Tx,
) -> Result<bool> {
    let fingerprint = &found.fingerprint;
    match (&found.taken_uid, known) {
        (None, known) if !known.is_some_and(|known| known.imported.has(fingerprint)) => {
            Ok(with_uid(fingerprint, book, tx).await?.is_some())
        }
        (Some(uid), None) => {
            let Some(first) = with_uid(uid, book, tx).await? else { return Ok(false) };
            Ok(first.imported.has(fingerprint)
                || first.absorbed.iter().any(|it| it.fingerprint == *fingerprint)
                || first.with_card(tx.context(), |card| card.fingerprint()).await? == *fingerprint)
        }
        _ => Ok(false),
    }
}

/// What the contact that is stored for `found` is to remember of it.
pub(super) fn imported(Found { reading, fingerprint, .. }: &Found) -> Imported {
    let properties = reading.card.iter().flat_map(|card| &card.properties);
    let dates = properties.filter(|it| reading.ambiguous_dates.contains(&it.name)).map(date_line);
    Imported::new(dates.chain([fingerprint.clone()]))
}

fn date_line(date: &Property) -> String {
    format!("{}:{}", date.name, date::basic(&date.value))
}

/// What is known of a stored contact's past.
#[derive(Default)]
pub(super) struct History {
    absorbed: Vec<Absorbed>,
    imported: Imported,
    is_as_created: bool,
}

impl History {
    pub(super) fn of(contact: &ContactRecord) -> Self {
        Self {
            absorbed: contact.absorbed.clone(),
            imported: contact.imported.clone(),
            is_as_created: contact.is_as_created(),
        }
    }

    /// What the stored card `old` becomes, unless it stays as it is.
    pub(super) fn updated(&self, old: &Card, new: &Card, found: &Found) -> Option<Card> {
        let has_absorbed = !self.absorbed.is_empty();
        let fingerprint = has_absorbed.then(|| new.fingerprint());
        if self.absorbed.iter().any(|it| Some(&it.fingerprint) == fingerprint.as_ref()) {
            return None;
        }
        let (mut card, was_merged_away) = (old.clone(), has_absorbed && old.uid() != new.uid());
        match (found.identity, &found.reading.covers) {
            // Whatever differs was edited since this very card was imported, and stays. But its
            // dates may be readable, or read the other way round, now that `date_order` is given.
            (Identity::Derived, _) => {
                for name in DATES {
                    if let Some((stored, read)) = card.first_mut(name).zip(new.first(name))
                        && self.was_misread(stored, read, &found.reading)
                    {
                        stored.clone_from(read);
                    }
                }
            }
            (_, Some(covers)) if !was_merged_away => covers.update(&mut card, new),
            // It may be one half of what was merged, and must not take the other's values away.
            _ if has_absorbed => merge::merge(&mut card, new.clone()),
            _ => {
                card.clone_from(new);
                form::inherit_address_ids(&mut card, old);
            }
        }
        let text = |of: &Card| of.in_version(card.version).to_string();
        (text(old) != text(&card)).then_some(card)
    }

    fn was_misread(&self, stored: &Property, read: &Property, reading: &Reading) -> bool {
        let Some(date) = Date::of(read) else { return false };
        let Some(stored_date) = Date::of(stored) else {
            return date::sorted_numbers(&stored.value) == date::sorted_numbers(&read.value);
        };
        let is_unedited = match self.imported.is_empty() {
            // It was stored before imports were noted, or not by an import.
            true => self.is_as_created,
            false => self.imported.has(&date_line(stored)),
        };
        let is_by_order = reading.has_date_order && reading.ambiguous_dates.contains(&read.name);
        is_unedited && is_by_order && stored_date.swapped() == Some(date)
    }
}
