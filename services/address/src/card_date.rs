//! A card's birthday and anniversary, and the marks by which a contact remembers their import.

use std::borrow::Cow;

use crate::date::{self, Date, DateOrder, Spelling};
use crate::reading::Reading;
use crate::stored::Imported;
use crate::vcard::{Card, OMIT_YEAR, Property};

const NAMES: [&str; 2] = ["BDAY", "ANNIVERSARY"];

pub(crate) struct CardDate<'a> {
    pub(crate) name: &'static str,
    pub(crate) property: &'a Property,
    pub(crate) read: Option<Date>,
    /// The text of one that can be read two ways, or not at all.
    pub(crate) text: Option<&'a str>,
}

/// How a date compares with one that was imported. The closest is the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Agreement {
    SameDay,
    SameSpelling,
    /// The imported one is still text, and this is one of the ways to read it.
    Settles,
    /// It may be the same day or another.
    Unclear,
    OtherDay,
}

/// `None` is a date that could not be read.
pub(crate) fn mark_as_read(name: &str, date: Option<Date>) -> String {
    date.map_or_else(|| name.into(), |date| format!("{name} {date}"))
}

fn mark_as_spelled(name: &str, spelling: &Spelling) -> String {
    format!("{name} spelled {spelling}")
}

/// The card from which a UID is derived, so that this is the same however the dates are spelled or
/// read, and differs by all else.
pub(crate) fn canonical(card: &Card) -> Cow<'_, Card> {
    let mut canonical = Cow::Borrowed(card);
    for unread in CardDate::all(card).filter(|date| date.read.is_none()) {
        let read = |order| date::read(&unread.property.value, Some(order)).ok().flatten();
        if let Some(date) = read(DateOrder::Dmy).or_else(|| read(DateOrder::Mdy))
            && let Some(property) = canonical.to_mut().first_mut(unread.name)
        {
            property.value = date.to_string();
        }
    }
    for line in beyond_dates(card) {
        canonical.to_mut().properties.push(Property::of_text("X-BEYOND-DATE", &line));
    }
    canonical
}

/// What [`Card::derived_uid`] leaves out and no [`CardDate`] compares: the parameters of a date,
/// and further dates of its kind.
fn beyond_dates(card: &Card) -> impl Iterator<Item = String> {
    CardDate::all(card).flat_map(|date| {
        let mut bare = Property { value: String::new(), ..date.property.clone() };
        bare.set_param("VALUE", None);
        bare.set_param(OMIT_YEAR, None);
        let params = (!bare.params.is_empty()).then(|| bare.to_string());
        params.into_iter().chain(card.all(date.name).skip(1).map(Property::to_string))
    })
}

/// The derived UID of a card to which an import has given another UID than that.
pub(crate) fn other_derived_uid(card: &Card) -> Option<String> {
    CardDate::all(card).next().filter(|_| card.has_digest_for_uid())?;
    Some(canonical(card).derived_uid()).filter(|derived| Some(&**derived) != card.uid())
}

impl<'a> CardDate<'a> {
    pub(crate) fn all(card: &'a Card) -> impl Iterator<Item = Self> {
        NAMES.into_iter().filter_map(|name| {
            let property = card.first(name)?;
            let read = Date::of(property);
            Some(Self { name, property, read, text: read.is_none().then_some(&property.value) })
        })
    }

    pub(crate) fn all_read(reading: &'a Reading) -> impl Iterator<Item = Self> {
        let dates = reading.card.iter().flat_map(Self::all);
        dates.map(|date| Self { text: reading.ambiguous_date(date.name).or(date.text), ..date })
    }

    /// The same for each spelling of it, as far as that can be known.
    pub(crate) fn key(&self) -> String {
        let spelled = self.spelled_mark().filter(|_| self.read.is_none());
        spelled.unwrap_or_else(|| mark_as_read(self.name, self.read))
    }

    pub(crate) fn marks(self) -> impl Iterator<Item = String> {
        self.spelled_mark().into_iter().chain([mark_as_read(self.name, self.read)])
    }

    fn spelled_mark(&self) -> Option<String> {
        self.text.map(|text| mark_as_spelled(self.name, &Spelling::of(text)))
    }

    pub(crate) fn agreement(&self, imported: &Imported) -> Agreement {
        let was_read = |date| imported.has(&mark_as_read(self.name, Some(date)));
        let swapped = self.read.and_then(Date::swapped).filter(|date| Some(*date) != self.read);
        let was_mirror = |it: Spelling| imported.has(&mark_as_spelled(self.name, &it));
        match (self.read, self.was_text(imported)) {
            (Some(date), _) if was_read(date) => Agreement::SameDay,
            _ if swapped.is_some_and(was_read) => Agreement::OtherDay,
            _ if self.was_spelled(imported) => Agreement::SameSpelling,
            _ if self.mirror().is_some_and(was_mirror) => Agreement::OtherDay,
            (None, true) => Agreement::OtherDay,
            (Some(_), true) => Agreement::Settles,
            // No namesake can have its numbers, so the other date is an edit.
            (Some(_), false) if swapped.is_none() => Agreement::SameDay,
            (_, false) => Agreement::Unclear,
        }
    }

    /// How the day with its two numbers swapped would be spelled.
    pub(crate) fn mirror(&self) -> Option<Spelling> {
        Spelling::of(self.text?).mirrored()
    }

    pub(crate) fn was_spelled(&self, imported: &Imported) -> bool {
        self.spelled_mark().is_some_and(|mark| imported.has(&mark))
    }

    pub(crate) fn was_text(&self, imported: &Imported) -> bool {
        imported.has(&mark_as_read(self.name, None))
    }
}
