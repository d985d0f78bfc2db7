//! Reads an uploaded file, whichever format it has, into cards that each have a UID of their own.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};

use aws_lc_rs::digest::{SHA256, digest};
use ebl_api::Limits;
use ebl_api::columns::MappedColumn;
use ebl_bus::{Error, Result};
use ebl_sheet::{Charset, Mapping, Sheet, Upload};

use crate::card_date::{self, CardDate};
use crate::csv::Table;
use crate::date::DateOrder;
use crate::format::Format;
use crate::reading::Reading;
use crate::stored::Imported;
use crate::vcard::{Card, ORIGINAL_UID, Property};
use crate::{android, columns, ldif, parse, stored};

/// Each is remembered until the file ends.
const MAX_CARDS: usize = 500_000;

/// A card or row, and what identifies it.
pub(crate) struct Found {
    pub(crate) reading: Reading,
    pub(crate) identity: Identity,
    /// That of the card as the file has it, whichever way its dates were read. It is the UID of a
    /// card that cannot have the one that is due to it.
    pub(crate) fingerprint: String,
    /// With its dates as they were read, which earlier releases took for that UID.
    pub(crate) fingerprint_as_read: String,
    /// The UID that is due to it, and the one that release 0.1.0 derived if it could not read a date.
    pub(crate) due_uids: Vec<String>,
}

impl Found {
    /// A card or row that needs no contact.
    fn unplaced(reading: Reading, identity: Identity) -> Self {
        let (fingerprint, fingerprint_as_read, due_uids) = Default::default();
        Self { reading, identity, fingerprint, fingerprint_as_read, due_uids }
    }

    /// What the contact that is stored for it is to remember of it.
    pub(crate) fn imported(&self) -> Imported {
        let dates = CardDate::all_read(&self.reading).flat_map(CardDate::marks);
        Imported::new(dates.chain([self.fingerprint.clone()]))
    }

    /// Its derived UID, if its contact has the other one `uid`.
    pub(crate) fn namesake_of(&self, uid: &str) -> Option<String> {
        let derived = self.due_uids.first().filter(|_| self.identity == Identity::Derived);
        derived.filter(|derived| *derived != uid).cloned()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    /// The UID that it came with.
    Own,
    /// Its fingerprint, as an earlier card of the file came with the same UID.
    Displaced,
    /// It came with no UID, and one is made from its content.
    Derived,
    /// The same card stood earlier in the file.
    Repeated,
}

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

#[derive(Default)]
struct Seen {
    cards: HashSet<Digest>,
    /// With the line of the first card that had each.
    uids: HashMap<Digest, u64>,
}

/// Stands for a text of any length.
type Digest = [u8; 16];

fn digest_of(text: &str) -> Digest {
    let digest = digest(&SHA256, text.as_bytes());
    std::array::from_fn(|index| digest.as_ref()[index])
}

impl Seen {
    fn identify(&mut self, mut reading: Reading, max_card: usize) -> Found {
        let line = reading.line;
        if let Some(Err(fault)) =
            reading.card.as_ref().map(|card| stored::check_limits(card, max_card))
        {
            reading = Reading::refused(line, format!("the card was left out: {}", fault.detail()));
        }
        let Some(card) = &reading.card else { return Found::unplaced(reading, Identity::Own) };
        let (own, fingerprint_as_read) = (card.uid().map(str::to_owned), card.fingerprint());
        let as_spelled = reading.card_as_spelled();
        let fingerprint =
            as_spelled.as_ref().map_or_else(|| fingerprint_as_read.clone(), Card::fingerprint);
        let uid = own.clone().unwrap_or_else(|| card_date::derived_uid(card));
        let content = match own {
            Some(_) => fingerprint_as_read.clone(),
            None => {
                CardDate::all_read(&reading).map(|date| date.key()).chain([uid.clone()]).collect()
            }
        };
        if !self.cards.insert(digest_of(&content)) {
            return Found::unplaced(reading, Identity::Repeated);
        }
        let mut due_uids = vec![uid.clone()];
        if own.is_none() && CardDate::all_read(&reading).any(|date| date.text.is_some()) {
            due_uids.push(as_spelled.as_ref().unwrap_or(card).derived_uid());
            due_uids.dedup();
        }

        let first = *self.uids.entry(digest_of(&uid)).or_insert(line);
        let identity = match own {
            None => Identity::Derived,
            Some(_) if first == line => Identity::Own,
            Some(_) => Identity::Displaced,
        };
        if let Some(card) = &mut reading.card {
            if identity != Identity::Own {
                // Otherwise each would overwrite the other, at every import.
                card.properties.extend(own.map(|uid| Property::new(ORIGINAL_UID, uid)));
                card.set("UID", if first == line { uid } else { fingerprint.clone() });
            }
            // Only now, so that a card keeps the UID that it has always been given.
            if reading.is_legacy {
                android::respell(card);
            }
        }
        if identity == Identity::Displaced {
            reading.report(
                line,
                format!("the card has the UID of the one on line {first}, so it was given another"),
            );
        }
        Found { reading, identity, fingerprint, fingerprint_as_read, due_uids }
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
