//! The store on sled: one tree, one writer thread, and readers that never wait for a sync.
//!
//! It gives all that it has acknowledged, or fails with `store_damaged`. It compacts itself.

mod acknowledged;
mod folder;
mod generation;
mod guard;
mod journal;
mod layers;
mod lookups;
mod open;
mod outdated;
mod packs;
mod rewrite;
mod salvage;
mod snapshot;
mod state;
#[cfg(test)]
mod tests;
mod tree;
mod upkeep;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ebl_bus::{Error, Result, Revision};
use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot, watch};

use self::layers::Level;
pub use self::open::OpenError;
use self::open::Opened;
pub use self::outdated::OutdatedFolder;
pub use self::salvage::Salvage;
pub(crate) use self::salvage::salvage;
use self::snapshot::SledSnapshot;
use self::tree::Tree;
use self::upkeep::Upkeep;
use self::writer::Writer;
use super::group::Request;
use super::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Store};
use crate::keys::Key;

/// Commits that may wait for the writer before more must wait to join them.
const QUEUE: usize = 1024;

/// How a store on sled is run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SledOptions {
    /// When the disk has fewer free bytes, one can only read, sign in and delete. Under 16 MiB
    /// all writes are refused, because sled cannot open on a full disk. The default is 64 MiB.
    pub min_free_bytes: u64,
    /// The size of sled's cache, which it exceeds several times over. The default is 10 MiB.
    pub cache_bytes: u64,
    /// A store of up to this size is verified before it opens, and a larger one in the background.
    /// The default is 64 MiB.
    pub verify_at_once_bytes: u64,
    /// A compaction begins this long after the first write since the last. The default is 23
    /// hours, so that it ends within the day.
    pub forget_after: Duration,
}

impl Default for SledOptions {
    fn default() -> Self {
        Self {
            min_free_bytes: 64 << 20,
            cache_bytes: 10 << 20,
            verify_at_once_bytes: 64 << 20,
            forget_after: Duration::from_hours(23),
        }
    }
}

pub(crate) struct SledStore {
    upkeep: Arc<Upkeep>,
    tree: Arc<Tree>,
    last_event: watch::Receiver<u64>,
    /// `None` only while it is dropped.
    requests: Option<mpsc::Sender<Request>>,
    threads: Vec<JoinHandle<()>>,
}

impl SledStore {
    pub(crate) fn open(path: &Path, options: &SledOptions) -> Result<Self, OpenError> {
        let (folder, Opened { generation, view, is_verified }) = open::open(path, options)?;
        let tree = Arc::new(Tree::new(folder, view));
        let writer = Writer::new(tree.clone(), generation);
        let (last_event, (requests, queue)) = (writer.last_event(), mpsc::channel(QUEUE));
        let upkeep = Arc::new(Upkeep::new(tree.clone(), writer, is_verified));
        let mut store =
            Self { upkeep, tree, last_event, requests: Some(requests), threads: Vec::new() };
        store.spawn("store", |upkeep| Writer::run(&upkeep.writer, queue))?;
        store.spawn("store-upkeep", Upkeep::run)?;
        Ok(store)
    }

    fn spawn(
        &mut self,
        name: &str,
        run: impl FnOnce(&Upkeep) + Send + 'static,
    ) -> Result<(), OpenError> {
        let upkeep = self.upkeep.clone();
        let thread = thread::Builder::new().name(name.into()).spawn(move || run(&upkeep));
        self.threads.push(thread.map_err(|error| self.tree.folder.unwritable(error))?);
        Ok(())
    }

    async fn in_background<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Upkeep) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let upkeep = self.upkeep.clone();
        tokio::task::spawn_blocking(move || work(&upkeep)).await.map_err(Error::internal)?
    }
}

impl Drop for SledStore {
    /// Waits for its threads, so that the folder can be opened again.
    fn drop(&mut self) {
        self.requests = None;
        self.upkeep.is_closing.store(true, Ordering::Relaxed);
        if guard::check_sleds_threads().is_err() {
            // They may wait for sled for ever, and so may closing it.
            return std::mem::forget(self.upkeep.clone());
        }
        for thread in self.threads.drain(..) {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Store for SledStore {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        future::ready(self.tree.get(key, Level::Committed)).boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        async {
            // Reads are ready at once, so a long walk would never let other tasks run.
            if range.after.is_some() {
                tokio::task::yield_now().await;
            }
            self.tree.range(range, Level::Committed)
        }
        .boxed()
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        async {
            self.tree.require_sound()?;
            let stopped = || self.tree.require_sound().err().unwrap_or_else(writer::halted);
            let requests = self.requests.as_ref().ok_or_else(stopped)?;
            let (reply, outcome) = oneshot::channel();
            requests.send(Request { commit, reply }).await.map_err(|_| stopped())?;
            outcome.await.map_err(|_| stopped())?
        }
        .boxed()
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.clone()
    }

    /// None once it is damaged, so that nothing is answered from what was read earlier.
    fn changes(&self) -> Option<&Changes> {
        self.tree.require_sound().ok().map(|()| &self.tree.changes)
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        async { Ok(Box::new(SledSnapshot::of(&self.tree, Level::Committed)?) as _) }.boxed()
    }

    fn verified(&self) -> BoxFuture<'_, Result<()>> {
        async {
            let mut is_verified = self.upkeep.is_verified.subscribe();
            is_verified.wait_for(|is_verified| *is_verified).await.map_err(Error::internal)?;
            self.tree.require_sound()
        }
        .boxed()
    }

    fn compact(&self) -> BoxFuture<'_, Result<(u64, u64)>> {
        self.in_background(Upkeep::compact).boxed()
    }

    fn load(&self, mut cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        async move {
            let runtime = tokio::runtime::Handle::current();
            let cells = std::iter::from_fn(move || runtime.block_on(cells.next())).fuse();
            self.in_background(move |upkeep| upkeep.load(cells, counters)).await
        }
        .boxed()
    }
}
