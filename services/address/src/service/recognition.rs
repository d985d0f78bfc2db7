//! Finds the contact that a card of a file stands for.
//!
//! Of the cards that share a UID, the file's first keeps it, and the others get their fingerprints.
//! A later file may have them in another order, so a UID alone does not say whose a contact is.

use ebl_bus::Result;
use ebl_store::Tx;

use super::reimport;
use crate::file::{Found, Identity};
use crate::stored::{BookRecord, ContactRecord};

pub(super) enum Recognition {
    New,
    /// It is new, but the UID that it was given is somebody else's.
    NewWithTakenUid,
    /// The contact was made from this card, and what differs was edited since.
    Same(ContactRecord),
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
        Some(holder) if found.identity == Identity::Own => {
            match is_its_own || is_about(&holder, found, tx).await? {
                true => Recognition::Update(holder),
                false => Recognition::NewWithTakenUid,
            }
        }
        Some(holder) if is_its_own => Recognition::Same(holder),
        Some(_) if *is_displaced => Recognition::New,
        Some(holder) if reimport::has_other_dates(&holder, found) => Recognition::NewWithTakenUid,
        Some(holder) => Recognition::Same(holder),
    })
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
    let as_read = &found.fingerprint_as_read;
    Ok(contact.imports().any(|imported| imported.has(&found.fingerprint))
        || contact.absorbed.iter().any(|it| it.fingerprint == *as_read)
        // A contact that remembers no import may still be as it was imported.
        || (found.is_displaced
            && contact.with_card(tx.context(), |card| card.fingerprint()).await? == *as_read))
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
