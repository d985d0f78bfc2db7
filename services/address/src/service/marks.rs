//! What a contact remembers of the card that it was imported from: its fingerprint and its dates.
//!
//! A derived UID is the same for 12/04 and 04/12, so only these tell two namesakes apart.

use crate::date::{Date, Spelling};
use crate::file::Found;
use crate::reading::Reading;
use crate::stored::Imported;
use crate::vcard::{Card, Property};

pub(super) const DATES: [&str; 2] = ["BDAY", "ANNIVERSARY"];

/// What the contact that is stored for `found` is to remember of it.
pub(super) fn of(Found { reading, fingerprint, .. }: &Found) -> Imported {
    let dates = CardDate::all_read(reading).flat_map(|date| date.marks());
    Imported::new(dates.chain([fingerprint.clone()]))
}

/// What a contact would remember of its dates, had it been imported as `card`.
pub(super) fn of_stored(card: &Card) -> Imported {
    Imported::new(CardDate::all(card).flat_map(|date| date.marks()))
}

/// `None` is a date that could not be read.
pub(super) fn as_read(name: &str, date: Option<Date>) -> String {
    date.map_or_else(|| name.into(), |date| format!("{name} {date}"))
}

fn as_spelled(name: &str, spelling: &Spelling) -> String {
    format!("{name} spelled {spelling}")
}

/// A card's birthday or anniversary.
pub(super) struct CardDate<'a> {
    pub(super) name: &'static str,
    pub(super) property: &'a Property,
    pub(super) read: Option<Date>,
    /// The text of one that can be read two ways, or not at all.
    pub(super) text: Option<&'a str>,
}

impl<'a> CardDate<'a> {
    fn all(card: &'a Card) -> impl Iterator<Item = Self> {
        DATES.into_iter().filter_map(|name| {
            let property = card.first(name)?;
            let read = Date::of(property);
            Some(Self { name, property, read, text: read.is_none().then_some(&property.value) })
        })
    }

    pub(super) fn all_read(reading: &'a Reading) -> impl Iterator<Item = Self> {
        let dates = reading.card.iter().flat_map(Self::all);
        dates.map(|date| Self { text: reading.ambiguous_date(date.name).or(date.text), ..date })
    }

    fn marks(&self) -> Vec<String> {
        let spelled = self.text.map(|text| as_spelled(self.name, &Spelling::of(text)));
        Vec::from_iter(spelled.into_iter().chain([as_read(self.name, self.read)]))
    }

    /// Whether it is another day than the one that was imported.
    pub(super) fn differs_from(&self, imported: &Imported) -> bool {
        let (name, spelling) = (self.name, self.text.map(Spelling::of));
        let was_spelled = |spelling: &Spelling| imported.has(&as_spelled(name, spelling));
        if spelling.as_ref().is_some_and(was_spelled) {
            return false;
        }
        match (self.read, imported.has(&as_read(name, None))) {
            (Some(date), false) => !imported.has(&as_read(name, Some(date))),
            (None, true) => true,
            // One of the two is unread, and may be the other, unless it is spelled as its mirror.
            _ => spelling.and_then(Spelling::mirrored).as_ref().is_some_and(was_spelled),
        }
    }
}
