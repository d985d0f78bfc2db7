//! Commits that are made durable together, which is how every backend keeps up with many writers.

use std::sync::Arc;

use ebl_bus::{Error, Result, Revision};
use tokio::sync::oneshot;

use super::{Cell, CellChanges, Commit, Counters};
use crate::keys::Key;

type Outcome = Result<Option<Revision>>;

/// A commit that waits for a backend's writer.
pub(super) struct Request {
    pub(super) commit: Commit,
    pub(super) reply: oneshot::Sender<Outcome>,
}

/// Each commit is judged against the store and the commits before it in the group.
pub(super) struct Group {
    /// What is to be written; `None` deletes.
    pub(super) cells: CellChanges,
    pub(super) bytes: usize,
    /// Where the store will stand once the group is written.
    pub(super) counters: Counters,
    outcomes: Vec<(oneshot::Sender<Outcome>, Outcome)>,
}

impl Group {
    pub(super) fn after(counters: Counters) -> Self {
        let (cells, outcomes) = Default::default();
        Self { cells, bytes: 0, counters, outcomes }
    }

    /// The number of its keys or of its commits, whichever is larger.
    pub(super) fn len(&self) -> usize {
        self.cells.len().max(self.commits())
    }

    pub(super) fn commits(&self) -> usize {
        self.outcomes.len()
    }

    /// `stored` gives the cell that a key had before the group. Its value matters only for the
    /// keys of the commit's charges. Returns whether the commit will be written.
    pub(super) fn add(
        &mut self,
        request: Request,
        stored: impl Fn(&Key) -> Result<Option<Cell>>,
    ) -> bool {
        let Request { commit, reply } = request;
        let outcome = self.admit(commit, stored).map(|it| it.map(|commit| self.apply(commit)));
        let is_applied = matches!(outcome, Ok(Some(_)));
        self.outcomes.push((reply, outcome));
        is_applied
    }

    /// To be called once the group is durable. Conflicts too are told only then, so that the next
    /// try reads what beat them.
    pub(super) fn acknowledge(self) {
        for (reply, outcome) in self.outcomes {
            let _ = reply.send(outcome);
        }
    }

    /// Gives `error` to the commits that passed their checks.
    pub(super) fn fail(self, error: impl Fn() -> Error) {
        for (reply, outcome) in self.outcomes {
            let _ =
                reply.send(outcome.and_then(|passed| passed.map_or(Ok(None), |_| Err(error()))));
        }
    }

    /// The commit with its meters, or `None` if a check fails.
    fn admit(
        &self,
        mut commit: Commit,
        stored: impl Fn(&Key) -> Result<Option<Cell>>,
    ) -> Result<Option<Commit>> {
        let current = |key: &Key| self.cells.get(key).cloned().map_or_else(|| stored(key), Ok);
        for (key, expected) in &commit.checks {
            if current(key)?.map(|cell| cell.revision) != *expected {
                return Ok(None);
            }
        }
        commit.writes.extend(std::mem::take(&mut commit.charges).settle(current)?);
        Ok(Some(commit))
    }

    fn apply(&mut self, commit: Commit) -> Revision {
        self.counters.revision.0 += 1;
        for (key, value) in commit.writes {
            self.set(key, value);
        }
        for key in &commit.amended {
            if let (Some(Some(cell)), Some(Some(kept))) =
                (self.cells.get_mut(key), commit.checks.get(key))
            {
                cell.revision = *kept;
            }
        }
        for event in commit.events {
            self.counters.event += 1;
            for (prefix, value) in event {
                self.set(prefix.numbered(self.counters.event), Some(value));
            }
        }
        self.counters.revision
    }

    pub(super) fn set(&mut self, key: Key, value: Option<Arc<[u8]>>) {
        let key_bytes = key.as_bytes().len();
        let bytes = |cell: &Option<Cell>| key_bytes + cell.as_ref().map_or(0, |it| it.value.len());
        let cell = value.map(|value| Cell { revision: self.counters.revision, value });
        self.bytes += bytes(&cell);
        self.bytes -= self.cells.insert(key, cell).as_ref().map_or(0, bytes);
    }
}
