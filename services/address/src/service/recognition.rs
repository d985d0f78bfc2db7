//! Finds the contact that a card of a file stands for.
//!
//! Of the cards that share a UID, the file's first keeps it, and the others get their fingerprints.
//! A later file may have them in another order, so a UID alone does not say whose a contact is.

use ebl_bus::{Error, Result};
use ebl_store::Tx;

use super::namesakes;
use super::reimport::Change;
use crate::identity::{Found, Identity};
use crate::stored::{BookRecord, ContactRecord};

pub(super) enum Recognition {
    /// It is new, and is to get this UID if it cannot have the one that it was given.
    New(Option<String>),
    Known(Box<ContactRecord>, Change),
    /// It may be a stored contact's or somebody else's.
    Unclear(Error),
}

impl Recognition {
    pub(super) fn known(contact: ContactRecord, change: Change) -> Self {
        Self::Known(contact.into(), change)
    }
}

pub(super) async fn recognize(found: &Found, book: &BookRecord, tx: &Tx) -> Result<Recognition> {
    if found.identity == Identity::Derived {
        return namesakes::recognize(found, book, tx).await;
    }
    let Found { fingerprint, fingerprint_as_read, due_uid, .. } = found;
    let is_own = found.identity == Identity::Own;
    let holder = match ContactRecord::with_uid(&book.id, due_uid, tx).await? {
        Some(holder) if is_merged_from(&holder, found) => {
            return Ok(Recognition::known(holder, Change::MendDates));
        }
        Some(holder) if is_made_from(&holder, found, tx).await? => {
            let change = if is_own { Change::Update } else { Change::MendDates };
            return Ok(Recognition::known(holder, change));
        }
        holder => holder,
    };
    let as_read = (fingerprint_as_read != fingerprint).then_some(fingerprint_as_read);
    for uid in [fingerprint].into_iter().chain(as_read) {
        if let Some(contact) = ContactRecord::with_uid(&book.id, uid, tx).await? {
            return Ok(Recognition::known(contact, Change::MendDates));
        }
    }
    Ok(match holder.filter(|_| is_own) {
        None => Recognition::New(None),
        Some(holder) if is_about(&holder, found, tx).await? => {
            Recognition::known(holder, Change::Update)
        }
        Some(_) => Recognition::New(Some(fingerprint.clone())),
    })
}

async fn is_made_from(contact: &ContactRecord, found: &Found, tx: &Tx) -> Result<bool> {
    Ok(contact.imported.has(&found.fingerprint)
        // A contact that remembers no import may still be as it was imported.
        || (found.identity == Identity::Displaced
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
        tx.records::<ContactRecord>().by("original_uid").is(&holder.book).is(&found.due_uid);
    Ok(others.first().await?.is_none())
}
