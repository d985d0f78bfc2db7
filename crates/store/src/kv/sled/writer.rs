//! The one thread that writes. It merges the commits that wait into one batch and one sync.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Error, Result, Revision};
use tokio::sync::{mpsc, oneshot, watch};

use super::folder::Disk;
use super::{Tree, encode};
use crate::keys::{self, Key};
use crate::kv::{Cell, Commit};

pub(super) struct Request {
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Result<Option<Revision>>>,
}

pub(super) struct Writer {
    tree: Arc<Tree>,
    disk: Disk,
    last_revision: Revision,
    last_event: watch::Sender<u64>,
}

/// Commits that go to disk together.
struct Group {
    cells: BTreeMap<Key, Option<Cell>>,
    bytes: usize,
    last_revision: Revision,
    last_event: u64,
    outcomes: Vec<(oneshot::Sender<Result<Option<Revision>>>, Result<Option<Revision>>)>,
}

impl Writer {
    pub(super) fn new(tree: Arc<Tree>, disk: Disk) -> Result<Self> {
        let counters = tree.get(&keys::counters())?;
        let last_revision = counters.as_ref().map(|cell| cell.revision).unwrap_or_default();
        let last_event = watch::Sender::new(keys::read_number(counters)?);
        Ok(Self { tree, disk, last_revision, last_event })
    }

    pub(super) fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.subscribe()
    }

    /// Ends at the first failed write, after which another flush can hang. Readers go on seeing
    /// the acknowledged state, and a restart recovers it.
    pub(super) fn run(mut self, mut queue: mpsc::Receiver<Request>) {
        while let Some(first) = queue.blocking_recv() {
            if let Err(error) = self.check_space() {
                let _ = first.reply.send(Err(error));
                continue;
            }
            let mut group = Group::after(self.last_revision, *self.last_event.borrow());
            group.add(first, &self.tree);
            while self.has_room(&group)
                && let Ok(next) = queue.try_recv()
            {
                group.add(next, &self.tree);
            }
            if let Err(error) = self.write(&mut group) {
                tracing::error!("the store takes no more writes until a restart: {error:#}");
                return;
            }
            // Conflicts are told only now too, so that the next try reads what beat them.
            for (reply, outcome) in group.outcomes {
                let _ = reply.send(outcome);
            }
        }
    }

    fn check_space(&self) -> Result<()> {
        if self.disk.is_nearly_full().map_err(Error::internal)? {
            let detail =
                "the server's disk is nearly full; nothing is written until space is freed";
            return Err(Error::unavailable(detail)
                .with_code("disk_full")
                .with_retry_after(Duration::from_secs(30)));
        }
        Ok(())
    }

    /// A large batch holds up readers. Without the synchronous attributes, only small ones were
    /// measured to survive a power cut.
    fn has_room(&self, group: &Group) -> bool {
        let (keys, bytes) =
            if self.disk.is_synchronous() { (512, 512 << 10) } else { (128, 32 << 10) };
        group.cells.len().max(group.outcomes.len()) < keys && group.bytes < bytes
    }

    fn write(&mut self, group: &mut Group) -> Result<()> {
        if group.cells.is_empty() {
            return Ok(());
        }
        group.set(keys::counters(), Some(keys::number(group.last_event)));
        let mut batch = sled::Batch::default();
        let mut replaced = BTreeMap::new();
        for (key, cell) in std::mem::take(&mut group.cells) {
            match cell {
                Some(cell) => batch.insert(key.as_bytes(), encode(&cell)),
                None => batch.remove(key.as_bytes()),
            }
            let before = self.tree.get(&key)?;
            replaced.insert(key, before);
        }
        *self.tree.replaced.write() = replaced;
        self.tree.db.apply_batch(batch).map_err(Error::internal)?;
        self.tree.db.flush().map_err(Error::internal)?;
        self.disk.sync().map_err(Error::internal)?;
        self.tree.replaced.write().clear();

        self.last_revision = group.last_revision;
        let last = group.last_event;
        self.last_event.send_if_modified(|known| std::mem::replace(known, last) != last);
        Ok(())
    }
}

impl Group {
    fn after(last_revision: Revision, last_event: u64) -> Self {
        Self { cells: BTreeMap::new(), bytes: 0, last_revision, last_event, outcomes: Vec::new() }
    }

    fn add(&mut self, Request { commit, reply }: Request, tree: &Tree) {
        let outcome = self.passes(&commit, tree).map(|passes| passes.then(|| self.apply(commit)));
        self.outcomes.push((reply, outcome));
    }

    fn passes(&self, commit: &Commit, tree: &Tree) -> Result<bool> {
        for (key, expected) in &commit.checks {
            let current = match self.cells.get(key) {
                Some(earlier_in_group) => earlier_in_group.clone(),
                None => tree.get(key)?,
            };
            if current.map(|cell| cell.revision) != *expected {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn apply(&mut self, commit: Commit) -> Revision {
        self.last_revision.0 += 1;
        for (key, value) in commit.writes {
            self.set(key, value);
        }
        for event in commit.events {
            self.last_event += 1;
            for (prefix, value) in event {
                self.set(prefix.numbered(self.last_event), Some(value));
            }
        }
        self.last_revision
    }

    fn set(&mut self, key: Key, value: Option<Arc<[u8]>>) {
        self.bytes += key.as_bytes().len() + value.as_ref().map_or(0, |value| value.len());
        self.cells.insert(key, value.map(|value| Cell { revision: self.last_revision, value }));
    }
}

pub(super) fn halted() -> Error {
    Error::unavailable("the store failed and takes no writes until the server is restarted")
        .with_code("store_halted")
}
