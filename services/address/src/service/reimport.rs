//! What a card of a file does to the contact that it stands for, and what that remembers of it.

use crate::date::{self, Date};
use crate::file::Found;
use crate::reading::Reading;
use crate::stored::{Absorbed, ContactRecord, Imported};
use crate::vcard::{Card, Property};
use crate::{form, merge};

const DATES: [&str; 2] = ["BDAY", "ANNIVERSARY"];

/// What the contact that is stored for `found` is to remember of it.
pub(super) fn imported(Found { reading, fingerprint, .. }: &Found) -> Imported {
    let dates = dates(reading).flat_map(|(name, date)| marks_of(name, Date::of(date), reading));
    Imported::new(dates.chain([fingerprint.clone()]))
}

fn dates(reading: &Reading) -> impl Iterator<Item = (&'static str, &Property)> {
    DATES.into_iter().filter_map(|name| Some((name, reading.card.as_ref()?.first(name)?)))
}

/// `None` is a date that could not be read.
fn mark(name: &str, date: Option<Date>) -> String {
    date.map_or_else(|| name.into(), |date| format!("{name} {date}"))
}

/// A date as it was read, and as it was spelled if that can be read two ways.
fn marks_of(name: &str, date: Option<Date>, reading: &Reading) -> Vec<String> {
    let spelled = reading.ambiguous_date(name).map(|text| format!("{name} spelled {text}"));
    Vec::from_iter(spelled.into_iter().chain([mark(name, date)]))
}

/// A derived UID is the same for a date and for its mirror, which may be somebody else's.
pub(super) fn has_other_dates(contact: &ContactRecord, Found { reading, .. }: &Found) -> bool {
    let is_known = |mark: &String| contact.imports().any(|imported| imported.has(mark));
    let is_other = |(name, date): (&str, &Property)| {
        // A date that is unread on either side may be either.
        Date::of(date).is_some_and(|date| {
            !is_known(&mark(name, None))
                && !marks_of(name, Some(date), reading).iter().any(is_known)
        })
    };
    contact.imports().all(|imported| !imported.is_empty()) && dates(reading).any(is_other)
}

/// What a stored contact remembers of its imports and merges.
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

    pub(super) fn give_to(self, mut contact: ContactRecord) -> ContactRecord {
        (contact.absorbed, contact.imported) = (self.absorbed, self.imported);
        contact
    }

    /// Has `new`, which has a UID of the contact's, speak for `card`.
    pub(super) fn update(&mut self, card: &mut Card, new: &Card, found: &Found) {
        let is_merged = !self.absorbed.is_empty();
        let fingerprint = is_merged.then(|| new.fingerprint());
        let is_as_merged = |it: &Absorbed| {
            it.imported.has(&found.fingerprint) || Some(&it.fingerprint) == fingerprint.as_ref()
        };
        if self.absorbed.iter().any(is_as_merged) {
            return self.mend_dates(card, found);
        }
        let is_own = card.uid() == new.uid();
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
            self.imported = imported(found);
        }
        for absorbed in self.absorbed.iter_mut().filter(|it| Some(&*it.uid) == new.uid()) {
            absorbed.imported = imported(found);
        }
    }

    /// The dates of a card that was imported before may be readable, or read the other way round,
    /// now that `date_order` is given.
    pub(super) fn mend_dates(&mut self, card: &mut Card, found: &Found) {
        for (name, read) in dates(&found.reading) {
            if let Some(stored) = card.first_mut(name)
                && self.was_misread(name, stored, read, &found.reading)
            {
                let [old, new] = [&*stored, read].map(|date| mark(name, Date::of(date)));
                let absorbed = self.absorbed.iter_mut().map(|it| &mut it.imported);
                absorbed.chain([&mut self.imported]).for_each(|it| it.replace(&old, &new));
                stored.clone_from(read);
                if self.imported.is_empty() && self.absorbed.is_empty() {
                    self.imported = imported(found);
                }
            }
        }
    }

    fn was_misread(
        &self,
        name: &str,
        stored: &Property,
        read: &Property,
        reading: &Reading,
    ) -> bool {
        let Some(date) = Date::of(read) else { return false };
        let spelled = reading.ambiguous_date(name);
        let Some(stored) = Date::of(stored) else {
            let numbers = date::sorted_numbers(&stored.value);
            return spelled
                .into_iter()
                .chain([&*read.value])
                .any(|it| date::sorted_numbers(it) == numbers);
        };
        let mut imports = self.absorbed.iter().map(|it| &it.imported).chain([&self.imported]);
        // Of a contact that remembers no import, any edit may have been to this date.
        let is_unedited = imports.any(|it| it.has(&mark(name, Some(stored))))
            || (self.imported.is_empty() && self.is_as_created);
        is_unedited && reading.has_date_order && spelled.is_some() && stored.swapped() == Some(date)
    }
}
