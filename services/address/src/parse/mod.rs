//! Reads vCard text. A file is [split] into cards, and each is [repaired](repair) into well-formed
//! 3.0 or 4.0.

mod repair;
mod split;

use std::io::{self, Read};

use ebl_api::Limits;
use ebl_sheet::Charset;

use crate::date::DateOrder;
use crate::reading::Reading;
use crate::vcard::Card;

/// The cards of a file, one at a time.
pub(crate) fn read(
    file: impl Read,
    charset: Charset,
    dates: Option<DateOrder>,
) -> impl Iterator<Item = io::Result<Reading>> {
    read_within(Limits::LARGEST_CARD, file, charset, dates, |_| {})
}

/// As [`read`], but a card of over `max_bytes` is refused without being held.
/// `before_parsing` is told the size of each card that has arrived.
pub(crate) fn read_within(
    max_bytes: usize,
    file: impl Read,
    charset: Charset,
    dates: Option<DateOrder>,
    before_parsing: impl Fn(usize),
) -> impl Iterator<Item = io::Result<Reading>> {
    let cards = split::Splitter::new(file, charset, max_bytes);
    let repair =
        repair::Repair { charset: cards.charset(), transcoded: cards.is_transcoded(), dates };
    cards.map(move |found| match found? {
        Ok(raw) => {
            before_parsing(raw.lines.iter().map(|line| line.bytes.len()).sum());
            Ok(repair.card(raw))
        }
        Err(refusal) => Ok(*refusal),
    })
}

impl Card {
    /// The first card of `text`, without what a reader would be told about it.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        read(text, Charset::default(), None).next()?.ok()?.card
    }
}
