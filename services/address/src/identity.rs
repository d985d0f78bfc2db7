//! Gives each card of a file a UID of its own, and works out what a book may know it by.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use aws_lc_rs::digest::{SHA256, digest};

use crate::android;
use crate::card_date::{self, CardDate};
use crate::reading::Reading;
use crate::stored::{self, Imported};
use crate::vcard::{Card, ORIGINAL_UID, Property};

/// A card or row, and what identifies it.
#[derive(Default)]
pub(crate) struct Found {
    pub(crate) reading: Reading,
    pub(crate) identity: Identity,
    /// That of the card as the file has it, whichever way its dates were read. It is the UID of a
    /// card that cannot have the one that is due to it.
    pub(crate) fingerprint: String,
    /// With its dates as they were read, which release 0.1.0 took for that UID.
    pub(crate) fingerprint_as_read: String,
    /// The one that it came with, or else the derived one.
    pub(crate) due_uid: String,
    /// What release 0.1.0 derived, where a date may have made that another.
    pub(crate) former_uid: Option<String>,
    /// Also of a card whose own UID was once made by an import.
    derived_uid: Option<String>,
    /// An earlier card of the file differs from it only in a date, and one of the two is read.
    pub(crate) follows_namesake: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Identity {
    /// The UID that it came with.
    #[default]
    Own,
    /// Its fingerprint, as an earlier card of the file came with the same UID.
    Displaced,
    /// It came with no UID, and one is made from its content.
    Derived,
    /// The same card stood earlier in the file.
    Repeated,
}

impl Found {
    /// What the contact that is stored for it under `uid` is to remember of it.
    pub(crate) fn imported(&self, uid: &str) -> Imported {
        let dates = CardDate::all_read(&self.reading).flat_map(CardDate::marks);
        let mut imported = Imported::new(dates.chain([self.fingerprint.clone()]));
        imported.derived_uid = self.derived_uid.clone().filter(|derived| derived != uid);
        imported
    }
}

/// The cards of a file so far.
#[derive(Default)]
pub(crate) struct Seen {
    cards: HashSet<Digest>,
    uids: HashMap<Digest, First>,
}

/// The first card to which a UID was due.
#[derive(Clone, Copy)]
struct First {
    line: u64,
    has_read_dates: bool,
}

/// Stands for a text of any length.
type Digest = [u8; 16];

fn digest_of(text: &str) -> Digest {
    let digest = digest(&SHA256, text.as_bytes());
    std::array::from_fn(|index| digest.as_ref()[index])
}

impl Seen {
    pub(crate) fn identify(&mut self, mut reading: Reading, max_card: usize) -> Found {
        let line = reading.line;
        if let Some(Err(fault)) =
            reading.card.as_ref().map(|card| stored::check_limits(card, max_card))
        {
            reading = Reading::refused(line, format!("the card was left out: {}", fault.detail()));
        }
        let Some(card) = &reading.card else { return Found { reading, ..Found::default() } };
        let (mut found, dates) = (describe(card, &reading), || CardDate::all_read(&reading));
        let content = match found.identity {
            Identity::Derived => {
                dates().map(|it| it.key()).chain([found.due_uid.clone()]).collect()
            }
            _ => found.fingerprint_as_read.clone(),
        };
        if !self.cards.insert(digest_of(&content)) {
            return Found { reading, identity: Identity::Repeated, ..Found::default() };
        }

        let has_read_dates = dates().all(|date| date.read.is_some());
        let first = self.uids.entry(digest_of(&found.due_uid));
        let first = *first.or_insert(First { line, has_read_dates });
        let is_first = first.line == line;
        found.follows_namesake = !is_first && (first.has_read_dates || has_read_dates);
        if found.identity == Identity::Own && !is_first {
            found.identity = Identity::Displaced;
            let first = first.line;
            reading.report(
                line,
                format!("the card has the UID of the one on line {first}, so it was given another"),
            );
        }
        if let Some(card) = &mut reading.card {
            if found.identity == Identity::Displaced {
                card.properties.push(Property::new(ORIGINAL_UID, found.due_uid.clone()));
            }
            if found.identity != Identity::Own {
                // Otherwise each would overwrite the other, at every import.
                card.set("UID", if is_first { &found.due_uid } else { &found.fingerprint }.clone());
            }
            // Only now, so that a card keeps the UID that it has always been given.
            if reading.is_legacy {
                android::respell(card);
            }
        }
        Found { reading, ..found }
    }
}

/// What identifies the `card` of `reading`, whatever else its file has.
fn describe(card: &Card, reading: &Reading) -> Found {
    let (as_spelled, fingerprint_as_read) = (reading.card_as_spelled(), card.fingerprint());
    let fingerprint =
        as_spelled.as_ref().map_or_else(|| fingerprint_as_read.clone(), Card::fingerprint);
    let found = Found { fingerprint, fingerprint_as_read, ..Found::default() };
    if let Some(uid) = card.uid() {
        return Found {
            due_uid: uid.into(),
            derived_uid: card_date::other_derived_uid(card),
            ..found
        };
    }
    let canonical = card_date::canonical(card);
    let may_differ = as_spelled.is_some() || matches!(canonical, Cow::Owned(_));
    let former_uid = may_differ.then(|| as_spelled.as_ref().unwrap_or(card).derived_uid());
    let due_uid = canonical.derived_uid();
    let derived_uid = Some(due_uid.clone());
    Found { identity: Identity::Derived, due_uid, former_uid, derived_uid, ..found }
}
