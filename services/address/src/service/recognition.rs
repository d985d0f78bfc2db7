//! Finds the contact that a card of a file stands for.
//!
//! Of the cards that share a UID, the file's first keeps it, and the others get their fingerprints.
//! A later file may have them in another order, so a UID alone does not say whose a contact is.

use ebl_bus::Result;
use ebl_store::Tx;

use super::marks::{self, CardDate};
use crate::file::{Found, Identity};
use crate::stored::{BookRecord, ContactRecord};
use crate::vcard::Card;

pub(super) enum Recognition {
    New,
    /// It is new, but the UID that it was given is somebody else's.
    NewWithTakenUid,
    /// The contact was made from this card, and what differs was edited since.
    Same(ContactRecord),
    /// It is taken for the same, but may be a namesake's, which the text tells the user.
    Doubtful(ContactRecord, String),
    /// The card has the contact's UID, and speaks for it.
    Update(ContactRecord),
}

pub(super) async fn recognize(found: &Found, book: &BookRecord, tx: &Tx) -> Result<Recognition> {
    let Found { fingerprint, fingerprint_as_read, due_uids, is_displaced, .. } = found;
    let holder = first_with(due_uids, book, tx).await?;
    let is_its_own = match &holder {
        Some(holder) => is_made_from(holder, found, tx).await?,
        None => false,
    };
    if !is_its_own {
        let mut other_uids = vec![fingerprint, fingerprint_as_read];
        other_uids.dedup();
        other_uids.retain(|uid| !due_uids.contains(uid));
        if let Some(contact) = first_with(other_uids, book, tx).await? {
            return Ok(Recognition::Same(contact));
        }
    }
    Ok(match holder {
        None => Recognition::New,
        Some(holder) if is_merged_from(&holder, found) => Recognition::Same(holder),
        Some(holder) if found.identity == Identity::Own => {
            match is_its_own || is_about(&holder, found, tx).await? {
                true => Recognition::Update(holder),
                false => Recognition::NewWithTakenUid,
            }
        }
        Some(holder) if is_its_own => Recognition::Same(holder),
        Some(_) if *is_displaced => Recognition::New,
        Some(holder) => by_dates(holder, found, tx).await?,
    })
}

/// For a card that is the one of `holder` in all but the spelling or the order of its dates.
async fn by_dates(holder: ContactRecord, found: &Found, tx: &Tx) -> Result<Recognition> {
    let mut dates = CardDate::all_read(&found.reading);
    if let Some(imported) = holder.import_of(&found.due_uids) {
        let is_other = dates.any(|date| date.differs_from(imported));
        return Ok(if is_other { Recognition::NewWithTakenUid } else { Recognition::Same(holder) });
    }
    let keep_dates = |mut card: Card| {
        card.properties.retain(|it| marks::DATES.iter().any(|name| it.is(name)));
        card
    };
    let stored = holder.with_card(tx.context(), keep_dates).await?;
    let imported = marks::of_stored(&stored);
    let others = Vec::from_iter(dates.filter(|date| date.differs_from(&imported)));
    let Some(CardDate { name, .. }) = others.first() else { return Ok(Recognition::Same(holder)) };
    let is_sure = |date: &CardDate| match imported.has(&marks::as_read(date.name, None)) {
        // No edit turns a text into its mirror.
        true => date.read.is_some() || holder.is_as_created(),
        // A stored date does not say how it was spelled, and so whether it was misread.
        false => date.text.is_none() && holder.is_as_created(),
    };
    if others.iter().any(is_sure) {
        return Ok(Recognition::NewWithTakenUid);
    }
    let had = stored.first(name).map_or("none", |date| &date.value);
    let doubt = format!(
        "it was taken for the contact {}, though that had another {name} ({had:.40}); \
         if it is somebody else's, give it a UID and import it again",
        holder.id
    );
    Ok(Recognition::Doubtful(holder, doubt))
}

async fn first_with(
    uids: impl IntoIterator<Item = &String>,
    book: &BookRecord,
    tx: &Tx,
) -> Result<Option<ContactRecord>> {
    for uid in uids {
        if let Some(contact) = tx.records().find_by("uid", [&book.id, uid]).await? {
            return Ok(Some(contact.value));
        }
    }
    Ok(None)
}

async fn is_made_from(contact: &ContactRecord, found: &Found, tx: &Tx) -> Result<bool> {
    Ok(contact.imported.has(&found.fingerprint)
        || is_merged_from(contact, found)
        // A contact that remembers no import may still be as it was imported.
        || (found.is_displaced
            && contact.with_card(tx.context(), |card| card.fingerprint()).await?
                == found.fingerprint_as_read))
}

fn is_merged_from(contact: &ContactRecord, found: &Found) -> bool {
    contact.absorbed.iter().any(|it| {
        it.imported.has(&found.fingerprint) || it.fingerprint == found.fingerprint_as_read
    })
}

/// A UID that several cards have come with names nobody, so there the name must agree too.
async fn is_about(holder: &ContactRecord, found: &Found, tx: &Tx) -> Result<bool> {
    let name = found.reading.card.as_ref().and_then(|card| card.first("FN"));
    if name.is_some_and(|name| name.text() == holder.fields.full_name) {
        return Ok(true);
    }
    let others =
        tx.records::<ContactRecord>().by("original_uid").is(&holder.book).is(&found.due_uids[0]);
    Ok(others.first().await?.is_none())
}
