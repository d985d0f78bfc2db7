//! Typed records with indexes, and the event log, on one ordered key-value store.
//!
//! A service sees only its own context's records in the present client, and never builds a key.
//! A commit is atomic, holds its events, and is acknowledged only when it is on disk.
//!
//! ```
//! use ebl_bus::{Context, Result, Versioned};
//! use ebl_store::{Index, Kind, Record, Stored};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Queue {
//!     id: String,
//!     name: String,
//! }
//!
//! impl Record for Queue {
//!     const KIND: Kind = Kind::new("queue");
//!
//!     fn id(&self) -> String {
//!         self.id.clone()
//!     }
//!
//!     fn index(&self, index: &mut Index) {
//!         index.unique("name", [&self.name]);
//!     }
//! }
//!
//! /// Honours `If-Match`, keeps names unique, logs the change, and tries again after a conflict.
//! async fn rename(id: &str, name: &str, cx: &Context) -> Result<Versioned<Queue>> {
//!     cx.transact(async |tx| {
//!         let queue = Queue { name: name.into(), ..tx.edit(id).await? };
//!         tx.put(&queue).await?;
//!         Ok(queue)
//!     })
//!     .await
//! }
//! ```

#[doc(hidden)]
pub mod backup;
mod blob;
mod cache;
mod check;
mod counter;
mod deferred;
mod housekeeping;
mod jobs;
mod keys;
mod kv;
mod lease;
mod log;
mod names;
mod quota;
mod records;
mod states;
mod storage;
mod text;
mod vault;
mod view;

pub use backup::client::{Arrival, ClientBackup, ClientRestore, LeftOut, Origin, Transfer};
pub use blob::Blob;
pub use cache::{Cache, Unreplaced};
pub use deferred::Deferred;
pub use jobs::{ClientLookup, Job, ManifestExt, Queued};
pub use kv::metered::StoreMetrics;
pub use kv::sled::{OpenError, SledOptions};
pub use lease::{Lease, Leases, Next, Worker, WorkerSet};
pub use log::{EventSearch, Log, LogEntry};
pub use names::Names;
pub use quota::{DISK_FULL, QUOTA_EXCEEDED, Quota, Usage};
pub use records::{Guard, Index, Kind, Query, Record, Records, Tx, index_text, is_id, new_id};
pub use storage::{Storage, Stored};
pub use text::{caseless, search_terms, search_words};
pub use vault::{SecretHash, Vault, random_secret};

/// Makes a struct with a field `id` a [`Record`], and a [`model`](ebl_bus::model).
///
/// Its noun comes first. Each option names a field, such as `author` or `fields.title`, or a list
/// of them in brackets. For anything else, implement the trait yourself.
///
/// | Option | Effect |
/// |---|---|
/// | `owner` | The kind is [owned](Kind::owned), by the user or app with this id, who is also its [person](Record::person). It gets an index |
/// | `index`, `unique` | An index for each, named as the field is. Find a value with [`Query::equals`] |
/// | `words` | One index, `words`, of all their text, for [`Query::search`] |
/// | `resource` | No field, but what stands before the id in its [path](Record::resource), if that is not the noun with an `s` |
/// | `expires_at` | When it [expires](Record::expires_at) |
#[doc(inline)]
pub use ebl_macros::record;

/// What [`record`] refers to.
#[doc(hidden)]
pub mod __private {
    pub use jiff::Timestamp;
}

// For EBL's other crates, and not stable.
#[doc(hidden)]
pub use self::{
    backup::verify_backup,
    check::CheckReport,
    deferred::HeldBack,
    kv::sled::{OutdatedFolder, Salvage},
    lease::{Fence, Roster},
};
