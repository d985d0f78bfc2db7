//! The steps that concern the store as a whole, and no one service.

use ebl_bus::{Context, Result};
use ebl_store::{Kind, Log, Record, Storage, Stored, Vault};
use serde::{Deserialize, Serialize};

use crate::{Migration, MigrationError};

pub(crate) const CONTEXT: &str = "store";

pub(crate) fn steps() -> Vec<Migration> {
    vec![
        Migration::run(1, "tie the store to the server key", async |cx| {
            let fingerprint = KeyFingerprint::of(cx.storage()?.vault());
            cx.transact(async |tx| tx.put(&fingerprint).await).await.map(drop)
        }),
        Migration::run(2, "file the values of events by resource", async |cx| {
            Log::file_values_by_resource(&cx).await
        }),
        Migration::run(3, "make a data key", async |cx| cx.storage()?.add_data_key(&cx).await),
        Migration::run(4, "count what each client stores", async |cx| {
            Storage::count_clients(&cx).await
        }),
    ]
}

/// Under another key every token would be unknown and every secret unreadable, with no word why.
pub(crate) async fn check_key(cx: &Context) -> Result<(), MigrationError> {
    // Another node may have made the keyring since the store was opened.
    if !cx.storage()?.unlock().await? {
        return Err(MigrationError::WrongKey);
    }
    let ours = KeyFingerprint::of(cx.storage()?.vault());
    match cx.records::<KeyFingerprint>().find(&ours.id()).await? {
        Some(stored) if stored.value != ours => Err(MigrationError::WrongKey),
        _ => Ok(()),
    }
}

/// It tells the key of a store that has no keyring yet.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyFingerprint {
    digest: String,
}

impl KeyFingerprint {
    pub(crate) fn of(vault: &Vault) -> Self {
        Self { digest: vault.digest("key fingerprint", "") }
    }
}

impl Record for KeyFingerprint {
    const KIND: Kind = Kind::new("key").server_wide().silent();

    fn id(&self) -> String {
        "fingerprint".into()
    }
}
