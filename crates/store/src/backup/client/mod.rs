//! The backup of one client, and its restore into a running store.
//!
//! The file has the frames of any backup. Its cells are these items, in this order, and none has a
//! key of the store: so whatever a file says, it is written under its own client. This is stored format.
//!
//! | Item | Value |
//! |---|---|
//! | `contents` | a [`Contents`] |
//! | `record CONTEXT KIND ID` | a record as it is stored, with its secrets under the file's own key |
//! | `left CONTEXT KIND` | the number of records of a kind that stay behind |
//! | `chunk ID NUMBER` | a part of a large value |
//! | `forgotten PERSON` | nothing: this person's values are erased |
//! | `meter USER` | what a user has used of their quotas |
//! | `quotas` | the quotas that are set for the client |
//! | `shared CONTEXT KIND` | the JSON of a server-wide record that is the client's |
//! | `event` | an entry of the log, with its values |

mod arriving;
mod frozen;
mod load;
mod restore;
mod transfer;
mod write;

pub(crate) use arriving::Arriving;
use ebl_bus::{Context, Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
pub use restore::ClientRestore;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::AsyncRead;
pub use transfer::{Arrival, LeftOut, Transfer};

use super::format::SealedBy;
use super::{Frames, cells, damaged};
use crate::keys::Key;
use crate::kv::Cells;
use crate::vault::KeyBytes;
use crate::{Stored, Vault};

const CONTENTS: &str = "contents";
const RECORD: &str = "record";
const LEFT: &str = "left";
const CHUNK: &str = "chunk";
const FORGOTTEN: &str = "forgotten";
const METER: &str = "meter";
const QUOTAS: &str = "quotas";
const SHARED: &str = "shared";
const EVENT: &str = "event";

const RECORDS_PER_COMMIT: usize = 100;
/// No item is larger. An event has a record's values before and after.
const MAX_ITEM_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Contents {
    description: Value,
    transit_key: KeyBytes,
    /// Tells whether digests that were made there are recognised here.
    digest_fingerprint: String,
}

fn digest_fingerprint(vault: &Vault) -> String {
    vault.digest("client backup", "")
}

/// The backup of one client, of which only the start has been read.
pub struct ClientBackup {
    created_at: Timestamp,
    origin: Origin,
    description: Value,
    items: Cells,
}

/// Where a backup comes from, as far as its restore must know.
#[derive(Clone, Copy)]
pub struct Origin {
    is_trusted: bool,
    has_our_digests: bool,
    transit_key: KeyBytes,
}

impl ClientBackup {
    /// Opens a file that is sealed with `passphrase`, or under this server's key.
    pub async fn open(
        source: impl AsyncRead + Send + Unpin + 'static,
        passphrase: Option<&str>,
        cx: &Context,
    ) -> Result<Self> {
        let vault = cx.storage()?.vault();
        let (created_at, sealed_by, batches) =
            Frames::open(source).await?.decrypt_client(passphrase, vault.server_key()).await?;
        let mut items =
            batches.map_ok(|it| stream::iter(cells::cells_of(it))).try_flatten().boxed();
        let first = items.try_next().await?;
        let first = first
            .filter(|(key, it)| *key == Key::of([CONTENTS]) && it.value.len() <= MAX_ITEM_BYTES);
        let contents = first.and_then(|(_, cell)| serde_json::from_slice(&cell.value).ok());
        let contents: Contents = contents.ok_or_else(senseless)?;
        let origin = Origin {
            is_trusted: sealed_by == SealedBy::ServerKey,
            has_our_digests: contents.digest_fingerprint == digest_fingerprint(vault),
            transit_key: contents.transit_key,
        };
        Ok(Self { created_at, origin, description: contents.description, items })
    }

    /// What [`ClientRestore::begin`] takes.
    pub fn origin(&self) -> Origin {
        self.origin
    }

    /// When it was made.
    pub fn created_at(&self) -> Timestamp {
        self.created_at
    }

    /// What was given to [`write`](Self::write) to say whose it is.
    pub fn description<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.description).map_err(|_| senseless())
    }
}

fn senseless() -> Error {
    damaged("what it holds makes no sense")
}
