//! The store's own service: it relays the log, and removes what deleted clients and records held.

use ebl_bus::{Context, Event, Manifest, Result, Service};

use crate::kv::{Commit, Range};
use crate::records::RETIRED;
use crate::records::table::{Table, decode_index};
use crate::{Storage, Stored, blob, keys};

pub(crate) struct Housekeeping;

impl Service for Housekeeping {
    const CONTEXT: &str = "store";
    const ABOUT: &str = "The store as a whole.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe_durably(RETIRED, Self::purge).task(async |cx| {
            cx.storage()?.log().relay(&cx).await;
            Ok(())
        });
        manifest.every(blob::GRACE, Self::sweep_blobs);
    }
}

impl Housekeeping {
    async fn sweep_blobs(&mut self, now: jiff::Timestamp, cx: &Context) -> Result<()> {
        blob::sweep(&**Storage::store_for(cx)?, now).await
    }

    async fn purge(&mut self, event: Event, cx: &Context) -> Result<()> {
        let store = Storage::store_for(cx)?;
        let mut next = Some(Range::of(keys::space(Some(&event.client_uid))));
        while let Some(range) = next {
            let cells = store.range(&range).await?;
            let mut commit = Commit::default();
            for (key, cell) in &cells {
                // Entries across clients lie outside the client's prefix.
                if let Some((table, id)) = Table::of_record(key, &event.client_uid) {
                    let entries = decode_index(&cell.value)?.0;
                    let outside = entries.iter().map(|entry| table.entry(entry, &id).0);
                    outside
                        .filter(|key| !key.starts_with(&range.prefix))
                        .for_each(|key| commit.delete(key));
                }
                commit.delete(key.clone());
            }
            store.commit(commit).await?;
            next = range.continued(&cells);
        }
        Ok(())
    }
}
