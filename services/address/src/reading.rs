//! What came of one card or row of a file, whichever format it had.

use ebl_api::address::ContactProblem as Problem;

use crate::columns::Covers;
use crate::date::{self, Date, DateOrder, Fault};
use crate::form;
use crate::vcard::{self, Card, Property};

#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub(crate) line: u64,
    /// It has a name. `None` when it was refused, and then `problems` says why.
    pub(crate) card: Option<Card>,
    /// The fields that a row has columns for. A card speaks for the whole contact.
    pub(crate) covers: Option<Covers>,
    /// Some of its text was not in its own charset, and is lost.
    pub(crate) is_damaged: bool,
    /// It was vCard 2.1.
    pub(crate) is_legacy: bool,
    /// The properties whose day and month could be read the other way round, with the file's spelling.
    pub(crate) ambiguous_dates: Vec<(String, String)>,
    /// `date_order` has decided those.
    pub(crate) has_date_order: bool,
    /// What could not be taken as it stood.
    pub(crate) problems: Vec<Problem>,
    /// What was taken, but looks wrong.
    pub(crate) warnings: Vec<Problem>,
}

impl Reading {
    pub(crate) fn new(line: u64) -> Self {
        Self { line, ..Self::default() }
    }

    pub(crate) fn refused(line: u64, message: impl Into<String>) -> Self {
        let mut reading = Self::new(line);
        reading.report(line, message);
        reading
    }

    pub(crate) fn with(self, mut card: Card) -> Self {
        form::ensure_name(&mut card);
        Self { card: Some(card), ..self }
    }

    pub(crate) fn report(&mut self, line: u64, message: impl Into<String>) {
        self.problems.push(Problem::new(line, message.into()));
    }

    pub(crate) fn warn(&mut self, line: u64, message: impl Into<String>) {
        self.warnings.push(Problem::new(line, message.into()));
    }

    /// Reads `text` as the date of the property `name`.
    pub(crate) fn date(
        &mut self,
        name: &str,
        text: &str,
        order: Option<DateOrder>,
    ) -> Result<Option<Date>, Fault> {
        let day_first = date::read(text, Some(DateOrder::Dmy));
        if day_first == date::read(text, Some(DateOrder::Mdy)) {
            return day_first;
        }
        self.ambiguous_dates.push((name.to_owned(), text.to_owned()));
        self.has_date_order = order.is_some();
        date::read(text, order)
    }

    /// How the file spells the date of this property, if that can be read two ways.
    pub(crate) fn ambiguous_date(&self, name: &str) -> Option<&str> {
        self.ambiguous_dates.iter().find(|(it, _)| it == name).map(|(_, text)| text.as_str())
    }

    /// The card with such dates as text, as it is read without a `date_order`.
    pub(crate) fn card_as_spelled(&self) -> Option<Card> {
        let mut card = self.card.as_ref().filter(|_| !self.ambiguous_dates.is_empty())?.clone();
        for (name, text) in &self.ambiguous_dates {
            if let Some(date) = card.first_mut(name) {
                date.set_param("VALUE", Some("text"));
                date.set_text(text);
            }
        }
        Some(card)
    }

    pub(crate) fn check_shape(&mut self, line: u64, property: &Property) {
        if let Some(expected) = vcard::misshapen(property).filter(|_| !property.value.is_empty()) {
            self.warn(line, format!("{} was kept, but {expected}", property.name));
        }
    }
}
