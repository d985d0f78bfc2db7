//! Backups: one moment of a store as a stream of bytes, the same from every backend.
//!
//! What is public here serves `ebl-migrations`, which reads the earlier formats, and is not stable.

mod cells;
mod cipher;
pub(crate) mod client;
mod format;
mod frames;
#[cfg(test)]
mod tests;

use ebl_bus::{Error, Result, Revision};
pub use frames::{Frames, damaged};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt, future};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

use crate::Storage;
use crate::keys::{self, Key};
use crate::kv::{self, Cell, Counters};
use crate::log::Restore;
use crate::records::table::TermKeys;
use crate::records::terms;

/// Leaves every backend room to count on.
const MAX_COUNTER: u64 = 1 << 62;

/// When a backup was made, and where the store stood then.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Moment {
    /// By the server's clock.
    pub created_at: Timestamp,
    last_revision: Revision,
    last_event: u64,
}

/// What a backup holds. Its cells end without an error only if the whole file is sound.
pub struct Contents<'a> {
    moment: Moment,
    cells: BoxStream<'a, Result<(Key, Cell)>>,
}

impl<'a> Contents<'a> {
    /// Takes the cells in batches, neither encrypted nor compressed.
    pub fn new(
        moment: Moment,
        batches: impl Stream<Item = Result<Vec<u8>>> + Send + 'a,
    ) -> Result<Self> {
        if moment.last_revision.0.max(moment.last_event) >= MAX_COUNTER {
            return Err(damaged("its header makes no sense"));
        }
        Ok(Self { moment, cells: cells::decode(batches, moment.last_revision).boxed() })
    }

    /// Reads all cells, to see that they are sound.
    pub async fn verify(self) -> Result<Moment> {
        self.cells.try_for_each(|_| future::ok(())).await.map(|()| self.moment)
    }
}

/// Reads a whole backup to see that it is sound, and returns when it was made. It needs no key.
pub async fn verify_backup(source: impl AsyncRead + Send + Unpin) -> Result<Timestamp> {
    Ok(Frames::open(source).await?.verify().await?.created_at)
}

/// The refusal of a backup whose fingerprint is not that of the server's key.
pub fn wrong_key() -> Error {
    let detail = "the backup was made under another server key, perhaps one that was replaced \
                  since; give that one in EBL_SECRET_KEY, or put its file into the data folder";
    Error::invalid(detail).with_code("wrong_key")
}

impl Storage {
    /// A backup of the store as it is now, in pieces, compressed and encrypted under the server's
    /// key. Writers go on while it is read.
    pub async fn backup(&self) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
        let snapshot = self.snapshot().await?;
        self.require_key_of(&*snapshot).await?;
        let Counters { revision: last_revision, event: last_event } = snapshot.counters();
        let moment = Moment { created_at: Timestamp::now(), last_revision, last_event };
        format::write(moment, kv::walk(snapshot, Key::default()), &self.vault().server_key())
    }

    /// Fills an empty store from a backup that was made under the same key, and returns when that
    /// was made. After a failure the store is still empty. Open it anew to use it.
    pub async fn restore(
        self,
        source: impl AsyncRead + Send + Unpin + 'static,
    ) -> Result<Timestamp> {
        self.restore_frames(Frames::open(source).await?).await
    }

    /// [`restore`](Self::restore) from a file whose first line has been read.
    #[doc(hidden)]
    pub async fn restore_frames(
        self,
        frames: Frames<impl AsyncRead + Send + Unpin + 'static>,
    ) -> Result<Timestamp> {
        let contents = frames.decrypt_with(&self.vault().server_key()).await?;
        self.fill(contents).await
    }

    /// [`restore`](Self::restore) from a backup of any format.
    #[doc(hidden)]
    pub async fn fill(self, Contents { moment, cells }: Contents<'static>) -> Result<Timestamp> {
        let restore = Restore::after(moment.last_revision, moment.last_event, Timestamp::now());
        let counters = Counters { revision: Revision(restore.start), event: restore.start };
        let cells = cells.chain(stream::iter([Ok(restore.into_cell())]));
        let cells = terms::adapt(cells.boxed(), TermKeys::of(&**self.store()));
        self.store().load(cells, counters).await?;
        Ok(moment.created_at)
    }

    /// The revision at which the store was last restored from a backup, if it ever was.
    ///
    /// No revision is given out twice, but some between the backup and this one may stand for
    /// changes that are lost. So a token that means "all changes up to here" must include it.
    pub async fn restored_at(&self) -> Result<Option<Revision>> {
        Ok(self.log().restores().await?.last().map(|restore| Revision(restore.start)))
    }

    /// [`restored_at`](Self::restored_at), counting a restore of this client alone too.
    pub async fn client_restored_at(&self, client_uid: &str) -> Result<Option<Revision>> {
        let own = self.store().get(&keys::restored(client_uid)).await?;
        Ok(self.restored_at().await?.max(own.map(|cell| cell.revision)))
    }
}
