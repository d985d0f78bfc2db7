//! Keeps nodes from writing that no longer know what the database holds: those of release 0.1.0,
//! and those whose server key has been replaced.
//!
//! Every commit moves `ebl_counter.revision`. This release moves a second column with it, and a
//! constraint holds the two equal, which a commit of 0.1.0 then breaks. The column is null until
//! this release first writes, so that very commit shuts the old nodes out.

use std::sync::Once;

use ebl_bus::Revision;
use parking_lot::Mutex;
use tokio_postgres::{Client, Error};

use super::connection::Fault;

/// An old node logs the constraint's name.
pub(super) const ADD_COLUMN: &str = "ALTER TABLE ebl_counter ADD IF NOT EXISTS revision_2 bigint \
    CONSTRAINT upgraded_run_the_newer_ebl CHECK (revision_2 = revision)";

pub(super) async fn has_column(client: &Client) -> Result<bool, Error> {
    let query = "SELECT FROM pg_attribute
        WHERE attrelid = 'ebl_counter'::regclass AND attname = 'revision_2'";
    Ok(client.query_typed_opt(query, &[]).await?.is_some())
}

/// All other use of the table waits behind this, so it does not wait long itself.
pub(super) async fn add_column(client: &Client) -> Result<(), Fault> {
    let statements = format!("SET LOCAL lock_timeout = '5s'; {ADD_COLUMN}");
    client.batch_execute(&statements).await.map_err(|error| match error.as_db_error() {
        Some(refusal) => Fault::NotUpgraded(refusal.message().into()),
        None => error.into(),
    })
}

/// The revision at which this node read the keyring, if it has.
#[derive(Default)]
pub(super) struct KeyringPin {
    revision: Mutex<Option<Revision>>,
}

impl KeyringPin {
    pub(super) fn set(&self, revision: Option<Revision>) {
        *self.revision.lock() = revision;
    }

    /// `stored` is the keyring's revision, as read under the writers' lock.
    pub(super) fn check(&self, stored: Option<Revision>) -> Result<(), Fault> {
        static LOGGED: Once = Once::new();
        if self.revision.lock().is_none_or(|pinned| stored == Some(pinned)) {
            return Ok(());
        }
        LOGGED.call_once(|| tracing::error!("{}", Fault::KeyReplaced));
        Err(Fault::KeyReplaced)
    }
}
