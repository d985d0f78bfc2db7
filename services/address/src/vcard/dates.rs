//! Dates as properties hold them.

use super::Property;
use crate::date::Date;

/// Apple writes a date without a year with a made-up year, and names that year in this parameter.
pub(crate) const OMIT_YEAR: &str = "X-APPLE-OMIT-YEAR";

impl Date {
    pub(crate) fn of(property: &Property) -> Option<Self> {
        let mut date = Self::parse(property.value.split('T').next()?)?;
        let omitted = property.param(OMIT_YEAR).and_then(|year| year.parse().ok());
        date.year = date.year.filter(|&year| Some(year) != omitted);
        Some(date)
    }
}
