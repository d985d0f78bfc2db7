//! Reads an uploaded file, whichever format it has, into cards that each have a UID of their own.
//!
//! The format is told from the content, since browsers send such files under many media types.

use std::collections::{HashMap, HashSet};
use std::io::{self, Cursor, Read};

use ebl_bus::{Error, Result};
use ebl_sheet::{Charset, Lines};

use crate::date::DateOrder;
use crate::reading::Reading;
use crate::vcard::{self, Property};
use crate::{csv, stored};

/// How much of a file is looked at to tell its format.
const HEAD: usize = 64 << 10;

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

/// Hands each card or row to `take`, until that returns false.
pub(crate) fn read(
    mut file: impl Read,
    charset: Charset,
    dates: Option<DateOrder>,
    max_card: usize,
    mut take: impl FnMut(Found) -> bool,
) -> Result<()> {
    let mut head = Vec::new();
    file.by_ref().take(HEAD as u64).read_to_end(&mut head).map_err(broken)?;
    if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(Error::invalid(
            "this is a workbook or an archive; save the contacts as CSV or vCard",
        ));
    }
    let is_vcard = is_vcard(&head, charset).map_err(broken)?;
    let file = Cursor::new(head).chain(file);
    let readings: Box<dyn Iterator<Item = Result<Reading>>> = if is_vcard {
        Box::new(
            vcard::read_within(max_card, file, charset, dates)
                .map_err(broken)?
                .map(|card| card.map_err(broken)),
        )
    } else {
        Box::new(csv::read(file, charset, dates).map_err(refusal)?.map(|row| row.map_err(refusal)))
    };

    let mut seen = Seen::default();
    for reading in readings {
        if !take(seen.identify(reading?, max_card)) {
            break;
        }
    }
    Ok(())
}

/// Whether a line of a vCard comes before any header of a table, whose cells may quote a card.
fn is_vcard(head: &[u8], charset: Charset) -> io::Result<bool> {
    let mut before = Vec::new();
    for line in Lines::new(head, charset, HEAD)? {
        let line = line?.bytes;
        if matches!(
            line.trim_ascii().to_ascii_uppercase()[..].split(|&byte| byte == b'.').next(),
            Some(b"BEGIN:VCARD" | b"VERSION:2" | b"VERSION:3" | b"VERSION:4")
        ) {
            return Ok(csv::read(&before[..], Charset::default(), None).is_err());
        }
        before.extend(String::from_utf8_lossy(&line).bytes().chain([b'\n']));
    }
    Ok(false)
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
    cards: HashSet<String>,
    /// With the line of the first card that had each.
    uids: HashMap<String, u64>,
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
        if !self.cards.insert(fingerprint.clone()) {
            return Found { reading, identity: Identity::Repeated };
        }
        let own = card.uid().map(str::to_owned);
        let uid = own.clone().unwrap_or_else(|| card.derived_uid());
        let first = *self.uids.entry(uid.clone()).or_insert(line);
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
