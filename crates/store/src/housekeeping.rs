//! The store's own service: it relays and indexes the log, seeks this node's duties, and removes
//! what deleted clients, users and records have left.

use ebl_bus::{Context, Event, Manifest, Result, Service};

use crate::keys::Key;
use crate::kv::{Commit, Range};
use crate::log::erasure::{self, ERASED};
use crate::records::table::{Table, TermKeys, decode_index};
use crate::records::{FORGOTTEN, RETIRED};
use crate::{Storage, Stored, blob, jobs, keys};

pub(crate) struct Housekeeping;

impl Service for Housekeeping {
    const CONTEXT: &str = "store";
    const ABOUT: &str = "The store as a whole.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe_durably(FORGOTTEN, Self::forget).subscribe_durably(ERASED, Self::erase);
        manifest
            .subscribe_durably(RETIRED, Self::purge)
            .task(async |cx| cx.storage()?.log().relay(&cx).await)
            .task(async |cx| cx.storage()?.log().wake_followers().await);
        manifest.task(async |cx| {
            let storage = cx.storage()?;
            if storage.leases().is_shared() {
                storage.duties.seek(storage.leases(), cx.bus()).await;
            }
            Ok(())
        });
        manifest.task(async |cx| {
            let storage = cx.storage()?;
            storage.on_duty(&cx, |cx| storage.log().keep_indexed(cx)).await
        });
        manifest.every(blob::GRACE, Self::sweep_blobs);
    }
}

impl Housekeeping {
    async fn sweep_blobs(&mut self, now: jiff::Timestamp, cx: &Context) -> Result<()> {
        blob::sweep(&**Storage::store_for(cx)?, now).await
    }

    async fn erase(&mut self, event: Event, cx: &Context) -> Result<()> {
        erasure::finish(&event, cx).await
    }

    async fn forget(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(person) = &event.record_id else { return Ok(()) };
        jobs::cancel_about(person, cx).await?;
        delete_under(keys::event_values(&event.client_uid, Some(person)), cx).await
    }

    async fn purge(&mut self, event: Event, cx: &Context) -> Result<()> {
        delete_under(keys::space(Some(&event.client_uid)), cx).await
    }
}

/// Deletes a prefix within the context's client, in small commits.
pub(crate) async fn delete_under(prefix: Key, cx: &Context) -> Result<()> {
    let store = Storage::store_for(cx)?;
    let terms = TermKeys::of(&**cx.storage()?.store());
    let mut next = Some(Range::of(prefix));
    while let Some(range) = next {
        let cells = store.range(&range).await?;
        let mut commit = Commit::default();
        for (key, cell) in &cells {
            // A record's entries across clients lie outside the prefix.
            if let Some((table, id)) = Table::of_record(key) {
                let keys = table.entries(&decode_index(&cell.value)?, &id, terms).into_keys();
                keys.filter(|key| !key.starts_with(&range.prefix))
                    .for_each(|key| commit.delete(key));
            }
            commit.delete(key.clone());
        }
        if !commit.changes_nothing() {
            store.commit(commit).await?;
        }
        next = range.continued(&cells);
    }
    Ok(())
}
