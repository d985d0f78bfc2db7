//! Finds the contact of a card that came with no UID.
//!
//! The UID that is derived from its content is the same for 12/04 and 04/12, as a date may have been
//! misread. Here, *namesakes* are the contacts whose cards gave one such UID. The first has it, and
//! only their dates tell them apart.

use std::collections::BTreeSet;

use ebl_bus::{Error, Result};
use ebl_store::Tx;
use futures_util::{StreamExt, TryStreamExt};

use super::recognition::Recognition;
use super::reimport::Change;
use crate::card_date::{Agreement, CardDate};
use crate::identity::Found;
use crate::stored::{BookRecord, ContactRecord, Imported};
use crate::vcard::Card;

/// Two dates, each with two readings and two spellings, make this many. Further ones have dates in
/// free text, and are known by their fingerprints alone.
const MAX_NAMESAKES: usize = 16;

pub(super) async fn recognize(found: &Found, book: &BookRecord, tx: &Tx) -> Result<Recognition> {
    let namesakes = stored_namesakes(found, &book.id, tx).await?;
    if let Some(contact) = namesakes.iter().find(|contact| is_made_from(contact, found)) {
        return Ok(Recognition::known(contact.clone(), Change::MendDates));
    }
    let mut possible = Vec::new();
    for contact in &namesakes {
        possible.push((agreement(contact, found, tx).await?, contact));
    }
    possible.retain(|(agreement, _)| *agreement != Agreement::OtherDay);
    possible.sort_by_key(|(agreement, _)| *agreement);
    let new = || Recognition::New(other_uid(found, &namesakes));
    Ok(match possible[..] {
        [] => new(),
        [(Agreement::SameDay | Agreement::SameSpelling, contact), ..] => {
            Recognition::known(contact.clone(), Change::MendDates)
        }
        // One contact cannot be both cards'.
        [_] if found.follows_namesake && namesakes.len() == 1 => new(),
        [(Agreement::Settles, contact)] => Recognition::known(contact.clone(), Change::SettleDates),
        [(_, contact), ..] => Recognition::Unclear(Error::invalid(format!(
            "it differs from the contact {} only in a date, which may or may not be the same day; \
             settle that date with date_order or by an edit, or give the card a UID if it is \
             somebody else's",
            contact.id
        ))),
    })
}

async fn stored_namesakes(found: &Found, book: &str, tx: &Tx) -> Result<Vec<ContactRecord>> {
    let mut namesakes = Vec::new();
    for uid in possible_uids(found) {
        // Only a contact of release 0.1.0 has the former UID for this card, and not for another.
        let is_former = *uid != found.due_uid && Some(uid) == found.former_uid.as_ref();
        let is_old = |it: &ContactRecord| it.imports().any(|(of, it)| of == uid && !it.has_marks());
        let contact = ContactRecord::with_uid(book, uid, tx).await?;
        namesakes.extend(contact.filter(|contact| !is_former || is_old(contact)));
    }
    if CardDate::all_read(&found.reading).next().is_some() {
        let later = tx.records::<ContactRecord>().by("derived_uid").is(book).is(&found.due_uid);
        let mut later = later.stream().take(MAX_NAMESAKES);
        while let Some(contact) = later.try_next().await? {
            namesakes.push(contact.value);
        }
    }
    namesakes.sort_by(|a, b| a.id.cmp(&b.id));
    namesakes.dedup_by(|a, b| a.id == b.id);
    Ok(namesakes)
}

/// A free UID for a new contact, if a namesake has the one that the card was given.
fn other_uid(found: &Found, namesakes: &[ContactRecord]) -> Option<String> {
    let imports = namesakes.iter().flat_map(ContactRecord::imports);
    let taken = Vec::from_iter(imports.map(|(uid, _)| uid.as_str()));
    found.reading.card.as_ref()?.uid().filter(|given| taken.contains(given))?;
    Some(match taken.contains(&&*found.fingerprint) {
        true => uuid::Uuid::now_v7().urn().to_string(),
        false => found.fingerprint.clone(),
    })
}

/// Those that an import may have given to its contact.
fn possible_uids(found: &Found) -> BTreeSet<&String> {
    let uids = [&found.due_uid, &found.fingerprint, &found.fingerprint_as_read];
    uids.into_iter().chain(&found.former_uid).collect()
}

/// Whether the card that a contact knows by `uid` was `found`, or one of its namesakes.
pub(super) fn is_namesake(found: &Found, uid: &String, imported: &Imported) -> bool {
    possible_uids(found).contains(uid) || imported.derived_uid.as_ref() == Some(&found.due_uid)
}

fn is_made_from(contact: &ContactRecord, found: &Found) -> bool {
    contact.imports().any(|(uid, imported)| match imported.has_marks() {
        true => imported.has(&found.fingerprint),
        false => [&found.fingerprint, &found.fingerprint_as_read].contains(&uid),
    })
}

/// That of the date which agrees least.
async fn agreement(contact: &ContactRecord, found: &Found, tx: &Tx) -> Result<Agreement> {
    let least = |compare: &dyn Fn(CardDate) -> Agreement| {
        CardDate::all_read(&found.reading).map(compare).max().unwrap_or(Agreement::SameDay)
    };
    let remembered =
        contact.imports().filter(|(uid, it)| it.has_marks() && is_namesake(found, uid, it));
    let remembered = remembered.map(|(_, it)| least(&|date| date.agreement(it))).min();
    if let Some(agreement) = remembered.filter(|it| *it != Agreement::Settles) {
        return Ok(agreement);
    }
    // It remembers no import, or a text that an edit may have settled, so its present dates count.
    let marks = |card: Card| Imported::new(CardDate::all(&card).flat_map(CardDate::marks));
    let present = contact.with_card(tx.context(), marks).await?;
    Ok(least(&|date| match date.agreement(&present) {
        Agreement::OtherDay if remembered.is_none() && may_have_been(&date, &present, contact) => {
            Agreement::Unclear
        }
        agreement => agreement,
    }))
}

/// Whether a contact that remembers no import, and has another date now, may have come with `date`.
fn may_have_been(date: &CardDate, present: &Imported, contact: &ContactRecord) -> bool {
    let may_be_edited = !contact.is_as_created();
    if date.was_text(present) {
        // No edit turns a date into the text of its mirror.
        return may_be_edited && date.read.is_none();
    }
    let may_be_misread = date.text.is_some();
    may_be_edited || may_be_misread
}
