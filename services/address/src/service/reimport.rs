//! What a card of a file does to the contact that it stands for.

use super::marks::{self, CardDate};
use crate::date::{self, Date};
use crate::file::Found;
use crate::stored::ContactRecord;
use crate::vcard::{Card, Property};
use crate::{form, merge};

/// Has `new`, which has a UID of the contact's, speak for the contact's `card`.
pub(super) fn update(contact: &mut ContactRecord, card: &mut Card, new: &Card, found: &Found) {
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
    if is_own {
        contact.imported = marks::of(found);
    }
    for absorbed in contact.absorbed.iter_mut().filter(|it| Some(&*it.uid) == new.uid()) {
        absorbed.imported = marks::of(found);
    }
}

/// The dates of a card that was imported before may be readable, or read the other way round,
/// now that `date_order` is given.
pub(super) fn mend_dates(contact: &mut ContactRecord, card: &mut Card, found: &Found) {
    let mut is_mended = false;
    for date in CardDate::all_read(&found.reading) {
        if let Some(stored) = card.first_mut(date.name)
            && was_misread(contact, stored, &date, found.reading.has_date_order)
        {
            let [old, new] = [Date::of(stored), date.read].map(|it| marks::as_read(date.name, it));
            let absorbed = contact.absorbed.iter_mut().map(|it| &mut it.imported);
            absorbed.chain([&mut contact.imported]).for_each(|it| it.replace(&old, &new));
            stored.clone_from(date.property);
            is_mended = true;
        }
    }
    if is_mended && contact.imported.is_empty() && contact.absorbed.is_empty() {
        contact.imported = marks::of(found);
    }
}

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
        let numbers = date::sorted_numbers(&stored.value);
        let mut spellings = date.text.into_iter().chain([&*date.property.value]);
        return spellings.any(|it| date::sorted_numbers(it) == numbers);
    };
    // Of a contact that remembers no import, any edit may have been to this date.
    let is_unedited = contact.imports().any(|it| it.has(&marks::as_read(date.name, Some(stored))))
        || (contact.imported.is_empty() && contact.is_as_created());
    is_unedited && has_date_order && date.text.is_some() && stored.swapped() == date.read
}
