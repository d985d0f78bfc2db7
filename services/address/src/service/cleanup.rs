//! Removes what a deleted book or user leaves behind. Each step is safe to repeat after a crash.

use ebl_bus::{Context, Event, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;

use super::Bulk;
use crate::stored::{BookRecord, CardRecord, ContactRecord, FileRecord, Horizon};

/// Contacts in one commit.
const BATCH: usize = 32;

impl Bulk {
    pub(super) async fn empty_book(&mut self, deleted: Event, cx: &Context) -> Result<()> {
        let Some(book) = deleted.record_id else { return Ok(()) };

        let mut batches = ContactRecord::all(&book, cx).try_chunks(BATCH);
        while let Some(batch) = batches.try_next().await.map_err(|error| error.1)? {
            let purged = cx.transact(async |tx| {
                for contact in &batch {
                    contact.purge(&tx).await?;
                }
                Ok(())
            });
            purged.await?;
        }
        cx.records::<FileRecord>()
            .all()
            .starting_with(&FileRecord::key(&book, ""))
            .delete_all()
            .await?;
        let forgotten = cx.transact(async |tx| {
            tx.forget_guard(&BookRecord::clock(&book));
            tx.remove::<Horizon>(&book).await
        });
        forgotten.await.map(drop)
    }

    pub(super) async fn forget_user(&mut self, deleted: Event, cx: &Context) -> Result<()> {
        let Some(user) = deleted.record_id else { return Ok(()) };
        cx.records::<BookRecord>().by("owner").is(&user).delete_all().await?;
        cx.transact(async |tx| tx.remove::<CardRecord>(&user).await).await.map(drop)
    }
}
