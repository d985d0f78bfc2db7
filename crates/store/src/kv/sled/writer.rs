//! The one thread that writes. It merges the commits that wait into one batch and one sync.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Error, Result, Revision};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::folder::Disk;
use super::{Tree, read_counters};
use crate::keys::{self, Key};
use crate::kv::group::{Group, Request};
use crate::kv::{Cell, Counters};

pub(super) struct Writer {
    pub(super) tree: Arc<Tree>,
    disk: Disk,
    /// A write has failed, after which another flush can hang.
    is_halted: bool,
    last_revision: Revision,
    last_event: watch::Sender<u64>,
}

impl Writer {
    pub(super) fn new(tree: Arc<Tree>, disk: Disk) -> Result<Self> {
        let (last_revision, last_event) = Default::default();
        let mut writer = Self { tree, disk, is_halted: false, last_revision, last_event };
        writer.undo_unfinished_load()?;
        writer.advance_to(read_counters(writer.tree.get(&keys::counters())?)?);
        Ok(writer)
    }

    pub(super) fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.subscribe()
    }

    /// Ends at the first failed write. Readers go on seeing the acknowledged state, and a restart
    /// recovers it.
    pub(super) fn run(writer: &Mutex<Self>, mut queue: mpsc::Receiver<Request>) {
        while let Some(first) = queue.blocking_recv() {
            let mut writer = writer.lock();
            if let Err(error) = writer.check_space() {
                let _ = first.reply.send(Err(error));
                continue;
            }
            let counters =
                Counters { revision: writer.last_revision, event: *writer.last_event.borrow() };
            let stored = |key: &Key| Ok(writer.tree.get(key)?.map(|cell| cell.revision));
            let mut group = Group::after(counters);
            group.add(first, stored);
            while writer.has_room(group.len(), group.bytes)
                && let Ok(next) = queue.try_recv()
            {
                group.add(next, stored);
            }
            if let Err(error) = writer.write(&mut group) {
                tracing::error!("the store takes no more writes until a restart: {error:#}");
                return;
            }
            group.acknowledge();
        }
    }

    pub(super) fn check_space(&self) -> Result<()> {
        if self.disk.is_nearly_full().map_err(Error::internal)? {
            let detail =
                "the server's disk is nearly full; nothing is written until space is freed";
            return Err(Error::unavailable(detail)
                .with_code("disk_full")
                .with_retry_after(Duration::from_secs(30)));
        }
        Ok(())
    }

    /// Whether a batch of this size may grow. A large one holds up readers. Without the synchronous
    /// attributes, only small ones were measured to survive a power cut.
    pub(super) fn has_room(&self, keys: usize, bytes: usize) -> bool {
        let (max_keys, max_bytes) =
            if self.disk.is_synchronous() { (512, 512 << 10) } else { (128, 32 << 10) };
        keys < max_keys && bytes < max_bytes
    }

    fn write(&mut self, group: &mut Group) -> Result<()> {
        if group.cells.is_empty() {
            return Ok(());
        }
        group.set(keys::counters(), Some(keys::number(group.counters.event)));
        self.store(std::mem::take(&mut group.cells))?;
        self.advance_to(group.counters);
        Ok(())
    }

    /// Writes cells, of which `None` deletes, and shows them to readers once they are on disk.
    pub(super) fn store(&mut self, cells: BTreeMap<Key, Option<Cell>>) -> Result<()> {
        let mut batch = self.tree.packs.prepare(cells)?;
        self.persist(|tree| {
            let mut published = tree.replaced.write();
            *published = std::mem::take(&mut batch.replaced);
            tree.snapshots.preserve(&published);
            tree.packs.apply(batch)
        })?;
        self.tree.reveal();
        Ok(())
    }

    /// Returns when what `apply` has written is on disk.
    pub(super) fn persist(&mut self, apply: impl FnOnce(&Tree) -> Result<()>) -> Result<()> {
        if std::mem::replace(&mut self.is_halted, true) {
            return Err(halted());
        }
        apply(&self.tree)?;
        self.tree.packs.db.flush().map_err(Error::internal)?;
        self.disk.sync().map_err(Error::internal)?;
        self.is_halted = false;
        Ok(())
    }

    pub(super) fn advance_to(&mut self, Counters { revision, event }: Counters) {
        self.last_revision = revision;
        self.last_event.send_if_modified(|known| std::mem::replace(known, event) != event);
    }
}

pub(super) fn halted() -> Error {
    Error::unavailable("the store failed and takes no writes until the server is restarted")
        .with_code("store_halted")
}
