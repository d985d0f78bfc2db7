//! The one thread that writes. It merges the commits that wait into one batch and one sync.

use std::collections::BTreeSet;
use std::sync::Arc;

use ebl_bus::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::generation::Generation;
use super::guard::is_damage;
use super::rewrite::Fresh;
use super::tree::{Tree, View};
use crate::keys::Key;
use crate::kv::Counters;
use crate::kv::group::{Group, Request};
use crate::quota::{Shares, Space};

/// A group takes no more commits once it has this much, as a large batch holds up readers.
const MAX_KEYS: usize = 512;
const MAX_BYTES: usize = 512 << 10;

pub(super) struct Writer {
    pub(super) generation: Generation,
    /// The keys that were written since a compaction last asked, while there is one.
    pub(super) written: Option<BTreeSet<Key>>,
    last_event: watch::Sender<u64>,
    tree: Arc<Tree>,
}

impl Writer {
    pub(super) fn new(tree: Arc<Tree>, generation: Generation) -> Self {
        let last_event = watch::Sender::new(generation.state.counters.event);
        Self { generation, written: None, last_event, tree }
    }

    pub(super) fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.subscribe()
    }

    /// Ends at the first failed write. Readers go on seeing the acknowledged state, and a restart
    /// recovers it.
    pub(super) fn run(writer: &Mutex<Self>, mut queue: mpsc::Receiver<Request>) {
        let mut shares = Shares::default();
        while let Some(first) = queue.blocking_recv() {
            let mut writer = writer.lock();
            let space = match writer.space() {
                Ok(space) => space,
                Err(error) => {
                    let _ = first.reply.send(Err(error));
                    continue;
                }
            };
            let mut add = |request: Request, group: &mut Group| {
                let commit = &request.commit;
                let (payer, bytes) = (commit.charges.payer.clone(), commit.bytes());
                let admitted = space.admit(commit.charges.is_limited);
                if let Err(refusal) = admitted.and_then(|()| shares.admit(&payer, space)) {
                    let _ = request.reply.send(Err(refusal));
                } else if group.add(request, |key| writer.tree.get(key)) {
                    shares.charge(&payer, bytes, space);
                }
            };
            let mut group = Group::after(writer.generation.state.counters);
            add(first, &mut group);
            while (group.len() < MAX_KEYS && group.bytes < MAX_BYTES)
                && let Ok(next) = queue.try_recv()
            {
                add(next, &mut group);
            }
            if let Err(error) = writer.write(&mut group) {
                if !is_damage(&error) {
                    tracing::error!("the store takes no more writes until a restart: {error:#}");
                }
                return;
            }
            group.acknowledge();
        }
    }

    fn space(&self) -> Result<Space> {
        let folder = &self.tree.folder;
        Ok(Space::of(folder.free_bytes().map_err(Error::internal)?, folder.options.min_free_bytes))
    }

    fn write(&mut self, group: &mut Group) -> Result<()> {
        self.require_working()?;
        if group.cells.is_empty() {
            return Ok(());
        }
        let (cells, tree) = (std::mem::take(&mut group.cells), &self.tree);
        if let Some(written) = &mut self.written {
            written.extend(cells.keys().cloned());
        }
        let written = self.generation.write(cells, group.counters, |replaced| {
            let mut view = tree.view.write();
            tree.snapshots.preserve(&replaced);
            view.replaced = replaced;
            view
        });
        written.map_err(|error| tree.notice(error))?;
        tree.reveal(self.generation.state);
        self.announce();
        Ok(())
    }

    pub(super) fn require_working(&self) -> Result<()> {
        self.tree.require_sound()?;
        if self.generation.is_halted { Err(halted()) } else { Ok(()) }
    }

    /// Goes on in `fresh`, and returns its number and the generation that it replaces.
    pub(super) fn switch(&mut self, fresh: Fresh, counters: Counters) -> Result<(u64, Generation)> {
        self.require_working()?;
        let switched = fresh.switch(counters);
        let (generation, number) = switched.inspect_err(|_| self.generation.is_halted = true)?;
        *self.tree.view.write() = View::of(&generation);
        let old = std::mem::replace(&mut self.generation, generation);
        self.announce();
        Ok((number, old))
    }

    fn announce(&self) {
        let event = self.generation.state.counters.event;
        self.last_event.send_if_modified(|known| std::mem::replace(known, event) != event);
    }
}

pub(super) fn halted() -> Error {
    Error::unavailable("the store failed and takes no writes until the server is restarted")
        .with_code("store_halted")
}
