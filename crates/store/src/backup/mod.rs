//! Backups: one moment of a store as a stream of bytes, the same from every backend.

mod format;
mod frames;
#[cfg(test)]
mod tests;

use ebl_bus::{Error, Result, Revision};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};
use jiff::Timestamp;
use tokio::io::AsyncRead;

use self::format::Header;
use crate::keys::Key;
use crate::kv::{self, Counters};
use crate::log::Restore;
use crate::records::table::TermKeys;
use crate::records::terms;
use crate::{Storage, Vault};

/// Reads a whole backup to see that it is sound, and returns when it was made. It needs no key.
pub async fn verify_backup(source: impl AsyncRead + Send + Unpin) -> Result<Timestamp> {
    let (header, cells) = format::read(source).await?;
    cells.try_for_each(|_| future::ok(())).await?;
    Ok(header.created_at)
}

impl Storage {
    /// A backup of the store as it is now, in pieces. Writers go on while it is read.
    pub async fn backup(&self) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
        let snapshot = self.snapshot().await?;
        let counters = snapshot.counters();
        let header = Header {
            created_at: Timestamp::now(),
            key_fingerprint: fingerprint(self.vault()),
            last_revision: counters.revision,
            last_event: counters.event,
        };
        format::write(&header, kv::walk(snapshot, Key::default()))
    }

    /// Fills an empty store from a backup that was made under the same key, and returns when that
    /// was made. After a failure the store is still empty. Open it anew to use it.
    pub async fn restore(
        self,
        source: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<Timestamp> {
        let (header, cells) = format::read(source).await?;
        if header.key_fingerprint != fingerprint(self.vault()) {
            let detail = "the backup was made under another server key; \
                          give that one in EBL_SECRET_KEY, or put its file into the data folder";
            return Err(Error::invalid(detail).with_code("wrong_key"));
        }
        let restore = Restore::after(header.last_revision, header.last_event, Timestamp::now());
        let counters = Counters { revision: Revision(restore.start), event: restore.start };
        let cells = cells.chain(stream::iter([Ok(restore.into_cell())]));
        let cells = terms::adapt(cells.boxed(), TermKeys::of(&**self.store()));
        self.store().load(cells, counters).await?;
        Ok(header.created_at)
    }

    /// The revision at which the store was last restored from a backup, if it ever was.
    ///
    /// No revision is given out twice, but some between the backup and this one may stand for
    /// changes that are lost. So a token that means "all changes up to here" must include it.
    pub async fn restored_at(&self) -> Result<Option<Revision>> {
        Ok(self.log().restores().await?.last().map(|restore| Revision(restore.start)))
    }
}

fn fingerprint(vault: &Vault) -> String {
    vault.digest("backup", "")
}
