//! The steps that bring stored contacts up to date.

use ebl_bus::{Client, Context, Result};
use ebl_migrations::Migration;
use ebl_store::Stored;

use crate::stored::{BookRecord, CardRecord, ContactRecord};

pub(crate) fn steps() -> [Migration; 6] {
    [
        Migration::reindex::<ContactRecord>(
            1,
            "index the words of contacts",
            &["word", "likeness"],
        ),
        Migration::run(2, "index groups and phonetic names, and abridge long lists", reread),
        Migration::run(3, "erase the values of deleted contacts and books", erase_deleted),
        Migration::count::<BookRecord>(4),
        Migration::count::<ContactRecord>(5),
        Migration::count::<CardRecord>(6),
    ]
}

async fn reread(cx: Context) -> Result<()> {
    let mut client = None;
    while let Some(uid) = cx.storage()?.client_after(client.as_deref()).await? {
        let cx = cx.in_client(Client::new(&*uid, &*uid));
        let contacts = cx.records::<ContactRecord>();
        let mut ids = contacts.ids_after(None).await?;
        while let Some(last) = ids.last() {
            let reread = cx.transact(async |tx| {
                for id in &ids {
                    tx.get::<ContactRecord>(id).await?.reread(&tx).await?;
                }
                Ok(())
            });
            reread.await?;
            ids = contacts.ids_after(Some(last)).await?;
        }
        client = Some(uid);
    }
    Ok(())
}

async fn erase_deleted(cx: Context) -> Result<()> {
    const STEP: usize = 64;
    let log = cx.storage()?.log();
    let mut entries = log.after(None, 0, STEP).await?;
    while let Some(last) = entries.last().map(|entry| entry.number()) {
        let deleted = entries.iter().map(|entry| &entry.event).filter(|event| {
            matches!(event.address.as_str(), "address/deleted/contact" | "address/deleted/book")
        });
        let deleted = Vec::from_iter(deleted);
        let erased = cx.transact(async |tx| {
            for event in &deleted {
                let tx = tx.in_client(Client::new(&*event.client_uid, &*event.client_uid));
                if let Some(resource) = &event.resource {
                    tx.erase_values(resource, None).await?;
                }
            }
            Ok(())
        });
        erased.await?;
        entries = log.after(None, last, STEP).await?;
    }
    Ok(())
}
