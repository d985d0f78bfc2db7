//! Making a setting secret erases the values that it had in clear.

use std::collections::HashSet;

use ebl_bus::{Context, Pattern, Result};
use ebl_migrations::{KeyRotation, Migration, in_each_client_by_uid};
use ebl_store::{Log, Stored, Tx};
use futures_util::TryStreamExt;

use crate::entry::{Entry, Layer, OfClient, OfServer, OfUser};
use crate::history;

/// Puts `new` in place of `old`.
pub(crate) async fn put<L: Layer>(old: Option<&Entry<L>>, new: &Entry<L>, tx: &Tx) -> Result<()> {
    if !new.is_secret() || old.is_some_and(Entry::is_secret) {
        return tx.put(new).await;
    }
    if old.is_some() {
        // The event of this very change has the clear value as its `before`.
        tx.put(new).await?;
        tx.erase_values_of(new).await?;
    } else {
        // The key may have had clear values before it was deleted.
        tx.erase_values_of(new).await?;
        tx.put(new).await?;
    }
    // Last, as a transaction's first put gives the reply its status and revision.
    history::erase_clear::<L>(&new.key, u64::MAX, tx).await
}

/// One for each kind of record that holds sealed values.
pub(crate) fn key_rotations() -> [KeyRotation; 5] {
    [
        KeyRotation::rewrite(Entry::<OfServer>::reseal),
        KeyRotation::rewrite(Entry::<OfClient>::reseal),
        KeyRotation::rewrite(Entry::<OfUser>::reseal),
        history::key_rotation::<OfServer>(),
        history::key_rotation::<OfClient>(),
    ]
}

/// Erases the clear values of settings that were made secret while that erased nothing.
pub(crate) fn migration() -> Migration {
    Migration::run(1, "erase the clear values of secrets", async |cx| {
        history::erase_clear_before_secrets::<OfServer>(&cx).await?;
        for cx in in_each_client_by_uid(&cx).await? {
            history::erase_clear_before_secrets::<OfClient>(&cx).await?;
        }
        erase_events(&cx).await
    })
}

async fn erase_events(cx: &Context) -> Result<()> {
    let (log, mut deleted) = (cx.storage()?.log(), HashSet::new());
    let mut entries = log.walk(Pattern::new("config/*/*"));
    while let Some(entry) = entries.try_next().await? {
        let event = log.with_values(entry.clone()).await?;
        let key = (event.client_uid, event.address.noun().to_owned(), event.resource);
        let had_values = match event.address.verb() {
            "deleted" => {
                deleted.insert(key);
                continue;
            }
            "created" => deleted.contains(&key),
            _ => true,
        };
        if had_values && event.changes.iter().any(|it| it.field == "secret" && it.after.is_some()) {
            // It may have been made plain again since, and those values stay.
            Log::erase_values_up_to(&entry, cx).await?;
        }
    }
    Ok(())
}
