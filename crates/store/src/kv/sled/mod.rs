//! The store on sled: one tree, one writer thread, and readers that never wait for a sync.
//!
//! sled shows a batch before it is durable, and a scan can see half of one. So the writer applies a
//! batch under a lock, and publishes what it has replaced. Readers lay that over the tree until the
//! batch is on disk.

mod folder;
mod load;
mod packs;
mod snapshot;
mod writer;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ebl_bus::{Error, Result, Revision};
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{mpsc, oneshot, watch};

use self::folder::Folder;
use self::packs::Packs;
use self::snapshot::{SledSnapshot, Snapshots};
use self::writer::Writer;
use super::group::Request;
use super::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Store};
use crate::keys::{self, Key};

/// Commits that may wait for the writer before more must wait to join them.
const QUEUE: usize = 1024;

/// How a store on sled is run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SledOptions {
    /// Writes are refused when the disk has fewer free bytes, because sled cannot open on a full
    /// one. The default is 64 MiB.
    pub min_free_bytes: u64,
    /// The size of sled's cache, which it exceeds several times over. The default is 16 MiB.
    pub cache_bytes: u64,
}

impl Default for SledOptions {
    fn default() -> Self {
        Self { min_free_bytes: 64 << 20, cache_bytes: 16 << 20 }
    }
}

/// Why a store did not open.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum OpenError {
    #[error("{} is in use by another process; stop that one, or choose another data folder", .0.display())]
    Locked(PathBuf),
    #[error("cannot write to {} ({}); fix that, or choose another data folder", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("the store in {} cannot be read ({}); restore it from a backup", .0.display(), .1)]
    Damaged(PathBuf, String),
    #[error("the store's URL is not usable: {0}")]
    Url(String),
    #[error("cannot use the PostgreSQL database at the store's URL: {0}")]
    Postgres(String),
}

pub(crate) struct SledStore {
    tree: Arc<Tree>,
    last_event: watch::Receiver<u64>,
    /// Its thread holds the lock for each batch, and a load for all of its own.
    writer: Arc<Mutex<Writer>>,
    /// `None` only while it is dropped.
    thread: Option<(mpsc::Sender<Request>, JoinHandle<()>)>,
}

/// sled's tree as of the last durable commit.
struct Tree {
    packs: Packs,
    /// What the batch in flight replaces. A reader holds the lock for the whole of its read.
    replaced: RwLock<Replaced>,
    snapshots: Snapshots,
    changes: Changes,
}

type Replaced = BTreeMap<Key, Option<Cell>>;

/// sled's own threads keep the lock for a moment after a store is dropped.
fn open_once_free(config: &sled::Config) -> sled::Result<sled::Db> {
    for _ in 0..40 {
        match config.open() {
            Err(error) if is_locked(&error) => thread::sleep(Duration::from_millis(25)),
            opened => return opened,
        }
    }
    config.open()
}

fn is_locked(error: &sled::Error) -> bool {
    matches!(error, sled::Error::Io(error) if error.to_string().contains("could not acquire lock"))
}

impl SledStore {
    pub(crate) fn open(path: &Path, options: &SledOptions) -> Result<Self, OpenError> {
        let unwritable = |error| OpenError::Unwritable(path.into(), error);
        let folder = Folder::prepare(path, options.min_free_bytes).map_err(unwritable)?;
        let config = sled::Config::new().path(path).cache_capacity(options.cache_bytes);
        // Only the writer flushes: it alone knows when that is safe.
        let db = open_once_free(&config.flush_every_ms(None)).map_err(|error| match error {
            error if is_locked(&error) => OpenError::Locked(path.into()),
            sled::Error::Io(error) => unwritable(error),
            other => OpenError::Damaged(path.into(), other.to_string()),
        })?;
        let disk = folder.opened().map_err(unwritable)?;
        let (replaced, snapshots, changes) = Default::default();
        let tree = Arc::new(Tree { packs: Packs::over(db), replaced, snapshots, changes });
        let writer = Writer::new(tree.clone(), disk)
            .map_err(|error| OpenError::Damaged(path.into(), format!("{error:#}")))?;
        let last_event = writer.last_event();
        let (requests, queue) = mpsc::channel(QUEUE);
        let writer = Arc::new(Mutex::new(writer));
        let thread = thread::Builder::new().name("store".into()).spawn({
            let writer = writer.clone();
            move || Writer::run(&writer, queue)
        });
        Ok(Self { tree, last_event, writer, thread: Some((requests, thread.map_err(unwritable)?)) })
    }
}

impl Drop for SledStore {
    /// Waits for the writer, so that the folder can be opened again.
    fn drop(&mut self) {
        if let Some((requests, thread)) = self.thread.take() {
            drop(requests);
            let _ = thread.join();
        }
    }
}

impl Store for SledStore {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        future::ready(self.tree.get(key)).boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        async {
            // Reads are ready at once, so a long walk would never let other tasks run.
            if range.after.is_some() {
                tokio::task::yield_now().await;
            }
            self.tree.range(range)
        }
        .boxed()
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        async {
            let (requests, _) = self.thread.as_ref().ok_or_else(writer::halted)?;
            let (reply, outcome) = oneshot::channel();
            requests.send(Request { commit, reply }).await.map_err(|_| writer::halted())?;
            outcome.await.map_err(|_| writer::halted())?
        }
        .boxed()
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.clone()
    }

    fn changes(&self) -> Option<&Changes> {
        Some(&self.tree.changes)
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        async { Ok(Box::new(SledSnapshot::of(&self.tree)?) as _) }.boxed()
    }

    fn load(&self, mut cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        let writer = self.writer.clone();
        async move {
            let runtime = tokio::runtime::Handle::current();
            let cells = std::iter::from_fn(move || runtime.block_on(cells.next()));
            let load = tokio::task::spawn_blocking(move || writer.lock().load(cells, counters));
            load.await.map_err(Error::internal)?
        }
        .boxed()
    }
}

impl Tree {
    /// Lets readers see the batch in flight, which is now durable.
    fn reveal(&self) {
        let mut replaced = self.replaced.write();
        replaced.keys().for_each(|key| self.changes.note(key));
        let _freed_after_the_lock = std::mem::take(&mut *replaced);
        drop(replaced);
    }

    /// Reads what sled has, durable or not.
    fn packs_between_batches<T>(&self, read: impl FnOnce(&Packs) -> T) -> T {
        let _no_batch_is_applied = self.replaced.read();
        read(&self.packs)
    }

    fn get(&self, key: &Key) -> Result<Option<Cell>> {
        self.get_under(&self.replaced.read(), key)
    }

    fn get_under(&self, replaced: &Replaced, key: &Key) -> Result<Option<Cell>> {
        match replaced.get(key) {
            Some(cell) => Ok(cell.clone()),
            None => self.packs.get(key),
        }
    }

    fn range(&self, range: &Range) -> Result<Vec<(Key, Cell)>> {
        let replaced = self.replaced.read();
        let overlay: Vec<_> =
            range.within(&replaced).map(|(k, c)| (k.clone(), c.clone())).collect();
        let base = self.packs.scan(&range.widened_by(overlay.len()), |_, _| true)?;
        Ok(range.merge(base, overlay))
    }
}

fn read_counters(cell: Option<Cell>) -> Result<Counters> {
    let revision = cell.as_ref().map(|cell| cell.revision).unwrap_or_default();
    Ok(Counters { revision, event: keys::read_number(cell)? })
}
