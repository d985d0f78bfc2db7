//! What a card of a file does to the contact that it stands for.

use super::namesakes::is_namesake;
use crate::card_date::{CardDate, mark_as_read};
use crate::date::{self, Date, Spelling};
use crate::identity::Found;
use crate::stored::ContactRecord;
use crate::vcard::{Card, Property};
use crate::{form, merge};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// The card has a UID of the contact's, and speaks for it.
    Update,
    /// The contact was made from this card, and what differs was edited since. But the dates may
    /// be readable, or read the other way round, now that `date_order` is given.
    MendDates,
    /// The contact has a date as text, which this card spells clearly. It is the contact's from now on.
    SettleDates,
}

impl Change {
    /// `card` is the contact's.
    pub(super) fn apply(self, contact: &mut ContactRecord, card: &mut Card, found: &Found) {
        match (self, &found.reading.card) {
            (Self::Update, Some(new)) => update(contact, card, new, found),
            _ => mend_dates(contact, card, found, self == Self::SettleDates),
        }
    }
}

fn update(contact: &mut ContactRecord, card: &mut Card, new: &Card, found: &Found) {
    let (is_merged, is_own) = (!contact.absorbed.is_empty(), card.uid() == new.uid());
    match &found.reading.covers {
        Some(covers) if is_own || !is_merged => covers.update(card, new),
        // It may be one half of what was merged, and must not take the other's values away.
        _ if is_merged => merge::merge(card, new.clone()),
        _ => {
            let old = std::mem::replace(card, new.clone());
            form::inherit_address_ids(card, &old);
        }
    }
    // A card with such a UID is an export, and the contact goes on knowing its original row.
    if !new.has_digest_for_uid() {
        let own = contact.imports_mut().filter(|(uid, _)| Some(uid.as_str()) == new.uid());
        own.for_each(|(uid, imported)| *imported = found.imported(uid));
    }
}

fn mend_dates(contact: &mut ContactRecord, card: &mut Card, found: &Found, is_settled: bool) {
    let mut is_mended = false;
    for date in CardDate::all_read(&found.reading) {
        if let Some(stored) = card.first_mut(date.name)
            && was_misread(contact, stored, &date, found.reading.has_date_order)
        {
            let [old, new] = [Date::of(stored), date.read].map(|it| mark_as_read(date.name, it));
            let own = contact.imports_mut().filter(|(_, imported)| date.was_spelled(imported));
            own.for_each(|(_, imported)| imported.replace(&old, &new));
            stored.clone_from(date.property);
            is_mended = true;
        }
    }
    for (uid, imported) in contact.imports_mut() {
        if is_mended && (is_settled || !imported.has_marks()) && is_namesake(found, uid, imported) {
            *imported = found.imported(uid);
        }
    }
}

/// If a contact is two namesakes merged, `stored` may be the other one's date.
fn was_misread(
    contact: &ContactRecord,
    stored: &Property,
    date: &CardDate,
    has_date_order: bool,
) -> bool {
    if date.read.is_none() {
        return false;
    }
    let Some(stored) = Date::of(stored) else {
        let spelling = Spelling::of(&stored.value);
        return date::sorted_numbers(&spelling.to_string())
            == date::sorted_numbers(&date.property.value)
            && date.mirror() != Some(spelling);
    };
    let as_stored = mark_as_read(date.name, Some(stored));
    let is_unedited = contact.imports().any(|(_, it)| date.was_spelled(it) && it.has(&as_stored));
    is_unedited && has_date_order && stored.swapped() == date.read
}
