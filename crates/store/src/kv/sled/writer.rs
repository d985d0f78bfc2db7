//! The one thread that writes. It merges the commits that wait into one batch and one sync.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use ebl_bus::{Error, Result, Revision};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use super::generation::Generation;
use super::guard::is_damage;
use super::journal::Journal;
use super::layers::Level;
use super::rewrite::Fresh;
use super::tree::{Tree, View};
use crate::keys::Key;
use crate::kv::group::{Group, Request};
use crate::kv::{CellChanges, Counters};
use crate::quota::{Shares, Space};

/// A group takes no more commits once it has this much, as a large batch holds up readers.
const MAX_KEYS: usize = 512;
const MAX_BYTES: usize = 512 << 10;
/// After a group of this many commits, the next waits for as long as that took, up to the delay.
const MANY_COMMITS: usize = 8;
const MAX_DELAY: Duration = Duration::from_millis(1);

pub(super) struct Writer {
    pub(super) generation: Generation,
    /// The keys that the packs were given since a compaction last asked, while there is one.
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
        let (mut shares, mut last_commits, mut last_took) = (Shares::default(), 0, Duration::ZERO);
        while let Some(first) = queue.blocking_recv() {
            // With this many writers more are about to come, and one sync serves them all.
            if last_commits >= MANY_COMMITS && queue.len() < last_commits {
                thread::sleep(last_took.min(MAX_DELAY));
            }
            let mut writer = writer.lock();
            let space = match writer.space() {
                Ok(space) => space,
                Err(error) => {
                    let _ = first.reply.send(Err(error));
                    continue;
                }
            };
            let mut bypasses = false;
            let mut add = |request: Request, group: &mut Group| {
                let commit = &request.commit;
                let (payer, bytes) = (commit.charges.payer.clone(), commit.bytes());
                bypasses |= Journal::is_bypassed_by(commit, bytes);
                let admitted = space.admit(commit.charges.is_limited);
                if let Err(refusal) = admitted.and_then(|()| shares.admit(&payer, space)) {
                    let _ = request.reply.send(Err(refusal));
                } else if group.add(request, |key| writer.tree.get(key, Level::Committed)) {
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
            let started = Instant::now();
            if writer.commit(&mut group, bypasses, space).is_err() {
                return;
            }
            (last_commits, last_took) = (group.commits(), started.elapsed());
            group.acknowledge();
        }
    }

    pub(super) fn space(&self) -> Result<Space> {
        let folder = &self.tree.folder;
        Ok(Space::of(folder.free_bytes().map_err(Error::internal)?, folder.options.min_free_bytes))
    }

    fn commit(&mut self, group: &mut Group, bypasses: bool, space: Space) -> Result<()> {
        self.require_working()?;
        if group.cells.is_empty() {
            return Ok(());
        }
        if self.tree.view.read().journal.is_fold_due() {
            self.tree.view.write().journal.begin_fold();
        }
        self.write(std::mem::take(&mut group.cells), group.counters, bypasses, space)
    }

    /// Takes a step of a fold, unless the journal has no entry as old as `revision`.
    pub(super) fn fold_up_to(&mut self, revision: Revision) -> Result<bool> {
        self.require_working()?;
        if self.tree.view.read().journal.oldest().is_none_or(|oldest| oldest > revision) {
            return Ok(false);
        }
        let space = self.space()?;
        space.admit(false)?;
        self.tree.view.write().journal.begin_fold();
        self.write(CellChanges::new(), self.generation.state.counters, false, space).map(|()| true)
    }

    fn write(
        &mut self,
        cells: CellChanges,
        counters: Counters,
        bypasses: bool,
        space: Space,
    ) -> Result<()> {
        let tree = &self.tree;
        let (packed, step) =
            tree.view.read().journal.plan(cells, counters.revision, bypasses, space)?;
        if let Some(written) = &mut self.written {
            written.extend(packed.keys().cloned());
        }
        let written = self.generation.write(packed, counters, |replaced| {
            let mut view = tree.view.write();
            tree.snapshots.preserve(&replaced);
            view.replaced = replaced;
            view
        });
        if let Err(error) = written {
            if !is_damage(&error) {
                tracing::error!("the store takes no more writes until a restart: {error:#}");
            }
            return Err(tree.notice(error));
        }
        tree.reveal(self.generation.state, step);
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
        let mut view = View::of(&fresh.generation)?;
        let switched = fresh.switch(counters);
        let (generation, number) = switched.inspect_err(|_| self.generation.is_halted = true)?;
        view.state = generation.state;
        *self.tree.view.write() = view;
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
