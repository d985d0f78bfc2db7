//! Reads an uploaded file, whichever format it has, into cards that each have a UID of their own.

use std::collections::{HashMap, HashSet};
use std::io::{self, Cursor, Read};

use aws_lc_rs::digest::{SHA256, digest};
use ebl_bus::{Error, Result};
use ebl_sheet::Charset;

use crate::date::DateOrder;
use crate::format::{self, Format};
use crate::reading::Reading;
use crate::vcard::Property;
use crate::{csv, parse, stored};

/// Each is remembered until the file ends.
const MAX_CARDS: usize = 500_000;

/// A card or row, and what identifies it.
pub(crate) struct Found {
    pub(crate) reading: Reading,
    pub(crate) identity: Identity,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Identity {
    /// The UID that it came with.
    Own,
    /// A UID made from its content, so a stored contact with that UID was imported from this card.
    Derived,
    /// The same card stood earlier in the file.
    Repeated,
}

/// Hands each card or row to `take`, until that returns false. `before_parsing` is told the size
/// of each that has arrived.
pub(crate) fn read(
    mut file: impl Read,
    charset: Charset,
    dates: Option<DateOrder>,
    max_card: usize,
    before_parsing: impl Fn(usize),
    mut take: impl FnMut(Found) -> bool,
) -> Result<()> {
    let mut head = Vec::new();
    file.by_ref().take(format::HEAD as u64).read_to_end(&mut head).map_err(broken)?;
    let format = Format::of(&head, charset).map_err(broken)?;
    let file = Cursor::new(head).chain(file);
    let readings: Box<dyn Iterator<Item = Result<Reading>>> = match format {
        Format::Vcard => {
            let cards = parse::read_within(max_card, file, charset, dates, before_parsing);
            Box::new(cards.map_err(broken)?.map(|card| card.map_err(broken)))
        }
        Format::Table => {
            let rows = csv::read(file, charset, dates, before_parsing);
            Box::new(rows.map_err(refusal)?.map(|row| row.map_err(refusal)))
        }
        Format::Other(name) => {
            return Err(Error::invalid(format!(
                "this is {name}, which cannot be imported; save the contacts as CSV or vCard"
            )));
        }
    };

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
             titles such as Name, Email, Phone, Street and City",
        ),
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
        let Some(card) = &mut reading.card else {
            return Found { reading, identity: Identity::Own };
        };

        let fingerprint = card.fingerprint();
        if !self.cards.insert(digest_of(&fingerprint)) {
            return Found { reading, identity: Identity::Repeated };
        }
        let own = card.uid().map(str::to_owned);
        let uid = own.clone().unwrap_or_else(|| card.derived_uid());
        let first = *self.uids.entry(digest_of(&uid)).or_insert(line);
        let is_own = own.is_some() && first == line;
        if !is_own {
            // Otherwise each would overwrite the other, at every import.
            card.properties.extend(own.clone().map(|uid| Property::new("X-ORIGINAL-UID", uid)));
            card.set("UID", if first == line { uid } else { fingerprint });
        }
        if own.is_some() && !is_own {
            reading.report(
                line,
                format!("the card has the UID of the one on line {first}, so it was given another"),
            );
        }
        Found { reading, identity: if is_own { Identity::Own } else { Identity::Derived } }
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
        let refusal = read(file.as_bytes(), Charset::default(), None, 1 << 20, |_| {}, count);
        assert!(refusal.unwrap_err().detail().contains("from line 500002 on"));
        assert_eq!(rows, 500_000);
    }
}
