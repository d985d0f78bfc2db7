//! Learning what other nodes have written, so that this one can keep what it has read.
//!
//! Each transaction leaves an entry with the hashes of its keys, and the entries form a chain of
//! revisions. A node asks where the store stands, and notes the entries that it has not seen. Where
//! the chain is broken, as after a long silence or a failover, it takes everything for changed.
//!
//! One question is under way at a time, and all who wait meanwhile share the next. A notification
//! only prompts a question, which is asked at intervals anyway, so a lost one hides nothing.

use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Result, Revision};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, timeout};

use super::connection::{Connection, Fault, Line, away};
use super::history::History;
use crate::keys::{self, Key};
use crate::kv::group::Group;
use crate::kv::{Cell, Changes, Counters, Range};

const POLL: Duration = Duration::from_millis(500);
/// An entry is removed this many revisions later.
pub(crate) const KEPT: u64 = 4096;

#[derive(Default)]
pub(super) struct Feed {
    pub(super) changes: Changes,
    /// It never falls.
    last_event: watch::Sender<u64>,
    state: Mutex<State>,
    /// Prompts a question.
    pub(super) prompt: Arc<Notify>,
}

#[derive(Default)]
struct State {
    /// All commits up to this one are noted.
    noted: Revision,
    /// When the last question that has been answered was asked.
    asked_at: Option<Instant>,
    waiting: Vec<oneshot::Sender<Result<()>>>,
}

/// What one transaction tells the other nodes.
pub(super) struct Entry {
    after: Revision,
    counters: Counters,
    hashes: Vec<u32>,
}

impl Entry {
    pub(super) fn of(group: &Group, after: Revision) -> Self {
        Self { after, counters: group.counters, hashes: Changes::hashes_of(group.cells.keys()) }
    }

    /// Its own cell, and the deletion of those that have become too old with it.
    pub(super) fn cells(&self) -> Vec<(Key, Option<Cell>)> {
        let revision = self.counters.revision;
        let value = self.hashes.iter().flat_map(|hash| hash.to_be_bytes()).collect();
        let too_old = self.after.0.saturating_sub(KEPT)..revision.0.saturating_sub(KEPT);
        let own = (keys::feed().numbered(self.after.0), Some(Cell { revision, value }));
        too_old.map(|after| (keys::feed().numbered(after), None)).chain([own]).collect()
    }
}

impl Feed {
    pub(super) fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.subscribe()
    }

    pub(super) fn saw_event(&self, number: u64) {
        self.last_event
            .send_if_modified(|known| std::mem::replace(known, number.max(*known)) < number);
    }

    /// Notes this node's own transaction, unless others before it are yet to be noted.
    pub(super) fn saw_own(&self, entry: Entry) {
        let mut state = self.state.lock();
        if state.noted == entry.after {
            self.changes.note_hashes(entry.hashes);
            state.noted = entry.counters.revision;
        }
        drop(state);
        self.saw_event(entry.counters.event);
    }

    /// Returns when all is noted that was acknowledged at `time`, or that `history` has seen.
    pub(super) async fn catch_up(&self, time: Instant, history: &History) -> Result<()> {
        let answer = {
            let mut state = self.state.lock();
            if state.asked_at > Some(time) && state.noted >= history.revision() {
                return Ok(());
            }
            let (reply, answer) = oneshot::channel();
            state.waiting.push(reply);
            answer
        };
        self.prompt.notify_one();
        answer.await.map_err(|_| away())?
    }

    /// Never returns.
    pub(super) async fn follow(line: Line) {
        let (feed, history) = (&line.database.feed, &line.database.history);
        loop {
            let (asked_at, mut waiting) =
                (Instant::now(), std::mem::take(&mut feed.state.lock().waiting));
            let outcome = line.repeatable(|connection| feed.ask(connection, history)).await;
            match outcome {
                Ok(()) => feed.state.lock().asked_at = Some(asked_at),
                // Or else those who came during a silence would have to sit through another.
                Err(_) => waiting.append(&mut feed.state.lock().waiting),
            }
            for reply in waiting {
                let _ = reply.send(outcome.as_ref().copied().map_err(Fault::to_error));
            }
            let _ = timeout(POLL, feed.prompt.notified()).await;
        }
    }

    async fn ask(&self, connection: Arc<Connection>, history: &History) -> Result<(), Fault> {
        let now = history.read(&connection).await?;
        let mut noted = self.state.lock().noted;
        while noted < now.revision {
            let after = noted.0.checked_sub(1).map(|before| keys::feed().numbered(before));
            let entries = connection.range(&Range { after, ..Range::of(keys::feed()) }).await?;
            let start = noted;
            for (key, cell) in entries {
                if noted == now.revision || key.number().ok() != Some(noted.0) {
                    break;
                }
                let hashes = cell.value.as_chunks().0.iter().copied().map(u32::from_be_bytes);
                self.changes.note_hashes(hashes);
                noted = cell.revision;
            }
            if noted == start {
                self.changes.note_everything();
                noted = now.revision;
            }
        }
        let mut state = self.state.lock();
        state.noted = state.noted.max(noted);
        drop(state);
        self.saw_event(now.event);
        Ok(())
    }

    /// For a node that has read nothing yet.
    pub(super) fn begin_at(&self, counters: Counters) {
        self.state.lock().noted = counters.revision;
        self.saw_event(counters.event);
    }
}
