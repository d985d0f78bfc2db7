//! Reads an uploaded file, whichever format it has, into cards that each have a UID of their own.

use std::io::{self, Read};

use ebl_api::Limits;
use ebl_api::columns::MappedColumn;
use ebl_bus::{Error, Result};
use ebl_sheet::{Charset, Mapping, Sheet, Upload};

use crate::csv::Table;
use crate::date::DateOrder;
use crate::format::Format;
use crate::identity::{Found, Seen};
use crate::reading::Reading;
use crate::{columns, ldif, parse};

/// Each is remembered until the file ends.
const MAX_CARDS: usize = 500_000;

/// How a file is to be read.
pub(crate) struct Options {
    pub(crate) charset: Charset,
    pub(crate) dates: Option<DateOrder>,
    pub(crate) mapping: Mapping,
    pub(crate) max_card: usize,
}

impl Default for Options {
    fn default() -> Self {
        let (mapping, max_card) = (Mapping::NONE.clone(), Limits::default().card_bytes);
        Self { charset: Charset::default(), dates: None, mapping, max_card }
    }
}

/// Hands each card or row to `take`, until that returns false, and says what the columns were taken
/// for. `hold` is told the memory of a workbook, and `before_parsing` the size of each card or row.
pub(crate) fn read(
    file: impl Read,
    options: &Options,
    hold: impl FnOnce(usize),
    before_parsing: impl Fn(usize),
    take: impl FnMut(Found) -> bool,
) -> Result<Vec<MappedColumn>> {
    let Options { charset, dates, ref mapping, max_card } = *options;
    let upload = Upload::open(file, charset).map_err(refusal)?;
    match Format::of(upload.head()) {
        Format::Vcard if !mapping.is_empty() => {
            Err(Error::invalid("`column` is for a table, and this is vCard"))
        }
        Format::Vcard => {
            let (file, charset) = upload.into_text();
            let cards = parse::read_within(max_card, file, charset, dates, before_parsing);
            hand_over(cards.map(|card| card.map_err(broken)), max_card, take).map(|()| Vec::new())
        }
        Format::Ldif => {
            let (file, charset) = upload.into_text();
            let mut entries = ldif::Entries::new(file, charset, mapping, dates, before_parsing);
            hand_over(entries.by_ref().map(|entry| entry.map_err(broken)), max_card, take)?;
            Ok(entries.columns)
        }
        Format::Table => {
            let read = |sheet: Sheet| {
                let (mapped, rows) =
                    Table::read_sheet(sheet, mapping, dates, before_parsing).map_err(refusal)?;
                hand_over(rows.map(|row| row.map_err(refusal)), max_card, take).map(|()| mapped)
            };
            upload.read_table(columns::is_known, mapping, hold, read).map_err(refusal)?
        }
        Format::Other(name) => Err(Error::invalid(format!(
            "this is {name}, which cannot be imported; save the contacts as CSV or vCard"
        ))),
    }
}

fn hand_over(
    readings: impl Iterator<Item = Result<Reading>>,
    max_card: usize,
    mut take: impl FnMut(Found) -> bool,
) -> Result<()> {
    let mut seen = Seen::default();
    for (count, reading) in readings.enumerate() {
        let reading = reading?;
        if count == MAX_CARDS {
            return Err(Error::too_large(format!(
                "a file may have {MAX_CARDS} cards or rows at most; import those from line {} on as another",
                reading.line
            )));
        }
        if !take(seen.identify(reading, max_card)) {
            break;
        }
    }
    Ok(())
}

fn broken(error: io::Error) -> Error {
    error
        .downcast()
        .unwrap_or_else(|error| Error::unreadable(format!("the file broke off: {error}")))
}

fn refusal(error: ebl_sheet::Error) -> Error {
    match error {
        ebl_sheet::Error::Io(error) => broken(error),
        ebl_sheet::Error::NoHeader => Error::invalid(
            "the file is neither vCard, which starts with BEGIN:VCARD, nor CSV with a header row of column \
             titles such as Name, Email, Phone, Street and City; for other titles, say what they hold in `column`, \
             as in column=Who=Name",
        ),
        error @ ebl_sheet::Error::WorkbookTooLarge(_) => Error::too_large(error.to_string()),
        error => Error::invalid(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_up_to_its_limit_of_rows() {
        // Rows that are refused count too, and are quick.
        let (file, mut rows) = ("Name\n".to_owned() + &"a,b\n".repeat(500_001), 0);
        let count = |_| {
            rows += 1;
            true
        };
        let refusal = read(file.as_bytes(), &Options::default(), drop, drop, count);
        assert!(refusal.unwrap_err().detail().contains("from line 500002 on"));
        assert_eq!(rows, 500_000);
    }
}
