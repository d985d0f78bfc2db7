//! The steps that bring stored contacts up to date.

use ebl_bus::{Client, Context, Pattern, Result};
use ebl_migrations::{Migration, for_each_record};
use ebl_store::{LogEntry, Stored, Tx};
use futures_util::TryStreamExt;

use crate::stored::{BookRecord, CardRecord, ContactRecord, FileRecord};

pub(crate) fn steps() -> [Migration; 8] {
    [
        Migration::reindex::<ContactRecord>(
            1,
            "index the words of contacts",
            &["word", "likeness"],
        ),
        Migration::run(
            2,
            "index groups, phonetic names and shared UIDs; abridge long lists",
            reread,
        ),
        Migration::run(3, "erase the values of deleted contacts and books", erase_deleted),
        Migration::count::<BookRecord>(4),
        Migration::count::<ContactRecord>(5),
        Migration::count::<CardRecord>(6),
        Migration::run(7, "let the names of deleted contacts expire", async |cx| {
            for_each_record::<FileRecord, _>(&cx, FileRecord::start_expiry).await
        }),
        Migration::count::<FileRecord>(8),
    ]
}

async fn reread(cx: Context) -> Result<()> {
    let reread = async |tx: Tx, id: String| tx.get::<ContactRecord>(&id).await?.reread(&tx).await;
    for_each_record::<ContactRecord, _>(&cx, reread).await
}

async fn erase_deleted(cx: Context) -> Result<()> {
    let mut batches = cx.storage()?.log().batches(Pattern::new("address/deleted/*"));
    while let Some(mut deleted) = batches.try_next().await? {
        deleted.retain(|entry| matches!(entry.event.address.noun(), "contact" | "book"));
        let erased = cx.transact(async |tx| {
            for LogEntry { event, .. } in &deleted {
                let tx = tx.in_client(Client::from(&event.client_uid));
                if let Some(resource) = &event.resource {
                    tx.erase_values(resource, None).await?;
                }
            }
            Ok(())
        });
        erased.await?;
    }
    Ok(())
}
