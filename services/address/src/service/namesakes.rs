//! Finds the contact of a card that came with no UID.
//!
//! The UID that is derived from its content is the same for 12/04 and 04/12, as a date may have been
//! misread. Here, *namesakes* are the contacts whose cards gave one such UID. The first has it, and
//! only their dates tell them apart.

use std::collections::{BTreeMap, BTreeSet};

use ebl_bus::{Error, Result};
use ebl_store::Tx;
use futures_util::{StreamExt, TryStreamExt};

use super::recognition::Recognition;
use super::reimport::Change;
use crate::card_date::{Agreement, CardDate};
use crate::file::Found;
use crate::stored::{BookRecord, ContactRecord, Imported};
use crate::vcard::Card;

/// Two dates, each with two readings and two spellings, make this many. Further ones have dates in
/// free text, and are known by their fingerprints alone.
const MAX_NAMESAKES: usize = 16;

pub(super) async fn recognize(found: &Found, book: &BookRecord, tx: &Tx) -> Result<Recognition> {
    let namesakes = stored_namesakes(found, &book.id, tx).await?;
    if let Some(contact) = namesakes.values().find(|contact| is_made_from(contact, found)) {
        return Ok(Recognition::known(contact.clone(), Change::MendDates));
    }
    let mut possible = Vec::new();
    for contact in namesakes.values() {
        possible.push((agreement(contact, found, tx).await?, contact));
    }
    possible.retain(|(agreement, _)| *agreement != Agreement::OtherDay);
    possible.sort_by_key(|(agreement, _)| *agreement);
    Ok(match possible[..] {
        [] => Recognition::New(other_uid(found, namesakes.values())),
        [(Agreement::SameDay | Agreement::SameSpelling, contact), ..] => {
            Recognition::known(contact.clone(), Change::MendDates)
        }
        [(Agreement::Settles, contact)] => Recognition::known(contact.clone(), Change::SettleDates),
        [(_, contact), ..] => Recognition::Unclear(Error::invalid(format!(
            "it differs from the contact {} only in a date, which may or may not be the same day; \
             settle that date with date_order or by an edit, or give the card a UID if it is \
             somebody else's",
            contact.id
        ))),
    })
}

/// By their ids.
async fn stored_namesakes(
    found: &Found,
    book: &str,
    tx: &Tx,
) -> Result<BTreeMap<String, ContactRecord>> {
    let fingerprints = [&found.fingerprint, &found.fingerprint_as_read];
    let mut namesakes = Vec::new();
    for uid in BTreeSet::from_iter(found.due_uids.iter().chain(fingerprints)) {
        namesakes.extend(ContactRecord::with_uid(book, uid, tx).await?);
    }
    if CardDate::all_read(&found.reading).next().is_some() {
        let later = tx.records::<ContactRecord>().by("namesake").is(book).is(&found.due_uids[0]);
        let mut later = later.stream().take(MAX_NAMESAKES);
        while let Some(contact) = later.try_next().await? {
            namesakes.push(contact.value);
        }
    }
    Ok(namesakes.into_iter().map(|contact| (contact.id.clone(), contact)).collect())
}

/// A free UID for a new contact, if a namesake has the one that the card was given.
fn other_uid<'a>(
    found: &Found,
    namesakes: impl Iterator<Item = &'a ContactRecord>,
) -> Option<String> {
    let taken = Vec::from_iter(namesakes.flat_map(ContactRecord::imports).map(|it| it.0.as_str()));
    found.reading.card.as_ref()?.uid().filter(|given| taken.contains(given))?;
    Some(match taken.contains(&&*found.fingerprint) {
        true => uuid::Uuid::now_v7().urn().to_string(),
        false => found.fingerprint.clone(),
    })
}

/// Whether the card that a contact knows by `uid` was `found`, or one of its namesakes.
pub(super) fn is_namesake(found: &Found, uid: &String, imported: &Imported) -> bool {
    found.due_uids.contains(imported.namesake.as_ref().unwrap_or(uid)) || is_fingerprint(found, uid)
}

fn is_fingerprint(found: &Found, uid: &String) -> bool {
    [&found.fingerprint, &found.fingerprint_as_read].contains(&uid)
}

fn is_made_from(contact: &ContactRecord, found: &Found) -> bool {
    contact.imports().any(|(uid, imported)| match imported.has_marks() {
        true => imported.has(&found.fingerprint),
        false => is_fingerprint(found, uid),
    })
}

/// That of the date which agrees least.
async fn agreement(contact: &ContactRecord, found: &Found, tx: &Tx) -> Result<Agreement> {
    let least = |compare: &dyn Fn(CardDate) -> Agreement| {
        CardDate::all_read(&found.reading).map(compare).max().unwrap_or(Agreement::SameDay)
    };
    let remembered =
        contact.imports().filter(|(uid, it)| it.has_marks() && is_namesake(found, uid, it));
    if let Some(closest) = remembered.map(|(_, it)| least(&|date| date.agreement(it))).min() {
        return Ok(closest);
    }
    // It remembers no import, so its present dates stand in.
    let marks = |card: Card| Imported::new(CardDate::all(&card).flat_map(CardDate::marks));
    let stored = contact.with_card(tx.context(), marks).await?;
    let is_sure = |date: &CardDate| match date.was_text(&stored) {
        // No edit turns a text into its mirror.
        true => date.read.is_some() || contact.is_as_created(),
        // A stored date does not say how it was spelled, and so whether it was misread.
        false => date.text.is_none() && contact.is_as_created(),
    };
    Ok(least(&|date| match date.agreement(&stored) {
        Agreement::OtherDay if !is_sure(&date) => Agreement::Unclear,
        agreement => agreement,
    }))
}
