//! Commits that are made durable together, which is how every backend keeps up with many writers.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{Error, Result, Revision};
use tokio::sync::oneshot;

use super::{Cell, Commit, Counters};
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
    pub(super) cells: BTreeMap<Key, Option<Cell>>,
    pub(super) bytes: usize,
    /// Where the store will stand once the group is written.
    pub(super) counters: Counters,
    outcomes: Vec<(oneshot::Sender<Outcome>, Outcome)>,
}

impl Group {
    pub(super) fn after(counters: Counters) -> Self {
        Self { cells: BTreeMap::new(), bytes: 0, counters, outcomes: Vec::new() }
    }

    /// The number of its keys or of its commits, whichever is larger.
    pub(super) fn len(&self) -> usize {
        self.cells.len().max(self.outcomes.len())
    }

    /// `stored` tells the revision that a key had before the group.
    pub(super) fn add(&mut self, request: Request, stored: impl Fn(&Key) -> Outcome) {
        let Request { commit, reply } = request;
        let outcome = self.passes(&commit, stored).map(|passes| passes.then(|| self.apply(commit)));
        self.outcomes.push((reply, outcome));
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

    fn passes(&self, commit: &Commit, stored: impl Fn(&Key) -> Outcome) -> Result<bool> {
        for (key, expected) in &commit.checks {
            let current = match self.cells.get(key) {
                Some(earlier_in_group) => earlier_in_group.as_ref().map(|cell| cell.revision),
                None => stored(key)?,
            };
            if current != *expected {
                return Ok(false);
            }
        }
        Ok(true)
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
        self.bytes += key.as_bytes().len() + value.as_ref().map_or(0, |value| value.len());
        self.cells.insert(key, value.map(|value| Cell { revision: self.counters.revision, value }));
    }
}
