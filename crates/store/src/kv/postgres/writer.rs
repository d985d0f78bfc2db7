//! A node's one writer. The commits that wait go into one transaction.
//!
//! That transaction first locks the counter row, so that the writers of all nodes take turns.
//! Without it, event 2 can become visible before event 1, and two commits can each pass a check
//! that the other breaks. A turn takes two round trips, whatever the size of the group.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ebl_bus::Error;
use futures_util::future::{join, try_join3};
use tokio::sync::mpsc;

use super::connection::{Connection, Fault, Line, away};
use super::feed::Entry;
use super::history::History;
use crate::keys::{self, Key};
use crate::kv::group::{Group, Request};
use crate::kv::{Cell, Counters};

/// A group takes no further commit once it has this many keys, to keep the other nodes' wait short.
const MAX_KEYS: usize = 2048;
/// The same for bytes.
const MAX_BYTES: usize = 4 << 20;

/// The server ends the turn of a node that is paused or cut off while it has the lock.
pub(super) const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '3s'";

/// Ends when the store is dropped.
pub(super) async fn run(mut queue: mpsc::Receiver<Request>, line: Line) {
    while let Some(first) = queue.recv().await {
        let requests = gather(first, &mut queue);
        if commit(requests, &line).await.is_err() {
            line.hang_up().await;
        }
    }
}

fn gather(first: Request, queue: &mut mpsc::Receiver<Request>) -> Vec<Request> {
    let (mut requests, mut keys, mut bytes) = (Vec::new(), 0, 0);
    let mut next = Some(first);
    while let Some(request) = next {
        let commit = &request.commit;
        let puts = commit.writes.values().flatten();
        let events = commit.events.iter().flatten().map(|(_, value)| value);
        bytes += puts.chain(events).map(|value| value.len()).sum::<usize>();
        keys += 1 + commit.checks.len() + commit.writes.len();
        requests.push(request);
        next = (keys < MAX_KEYS && bytes < MAX_BYTES).then(|| queue.try_recv().ok()).flatten();
    }
    requests
}

/// Answers each request, whatever happens.
async fn commit(requests: Vec<Request>, line: &Line) -> Result<(), Fault> {
    let checks = requests.iter().flat_map(|request| request.commit.checks.keys());
    let keyring = keys::keyring();
    let checked = Vec::from_iter(checks.chain([&keyring]).map(Key::as_bytes));
    let charged = BTreeSet::from_iter(requests.iter().flat_map(|it| it.commit.charges.keys()));
    let read = Vec::from_iter(charged.iter().map(Key::as_bytes));
    let history = &line.database.history;
    let turn = line.repeatable(|connection| Turn::take(connection, &checked, &read, history)).await;
    let has_our_key = |turn: Turn| {
        line.database
            .keyring
            .check(turn.cells.get(&keyring).map(|cell| cell.revision))
            .map(|()| turn)
    };
    let turn = match turn.and_then(has_our_key) {
        Ok(turn) => turn,
        Err(fault) => {
            requests
                .into_iter()
                .for_each(|request| drop(request.reply.send(Err(fault.to_error()))));
            return Err(fault);
        }
    };
    let mut group = Group::after(turn.counters);
    for request in requests {
        group.add(request, |key| Ok(turn.cells.get(key).cloned()));
    }
    let entry = Entry::of(&group, turn.counters.revision);
    match turn.finish(&group, &entry).await {
        Ok(()) => {
            line.database.feed.saw_own(entry);
            history.saw(group.counters);
            group.acknowledge();
            Ok(())
        }
        Err(Failure::Undone(fault)) => {
            group.fail(away);
            Err(fault)
        }
        Err(Failure::Unknown(fault)) => {
            group.fail(outcome_unknown);
            Err(fault)
        }
    }
}

/// A transaction that has the lock, and what it found.
struct Turn {
    connection: Arc<Connection>,
    counters: Counters,
    cells: HashMap<Key, Cell>,
}

enum Failure {
    Undone(Fault),
    Unknown(Fault),
}

impl Turn {
    /// The statements are sent together and run in order. The reads take their view of the
    /// table after the lock is granted, which they would not as a part of the second.
    async fn take(
        connection: Arc<Connection>,
        checked: &[&[u8]],
        read: &[&[u8]],
        history: &History,
    ) -> Result<Self, Fault> {
        let seen = history.revision();
        let begin = connection.client.batch_execute(BEGIN);
        let exchange =
            try_join3(begin, connection.lock_counters(), connection.cells(checked, read));
        let ((), counters, cells) = connection.run(exchange).await?;
        connection.require_not_before(seen, counters)?;
        Ok(Self { connection, counters, cells })
    }

    async fn finish(self, group: &Group, entry: &Entry) -> Result<(), Failure> {
        let Self { connection, counters, .. } = self;
        if group.counters == counters {
            let rollback = connection.client.batch_execute("ROLLBACK");
            return connection.run(rollback).await.map_err(Failure::Undone);
        }
        let has_events = group.counters.event > counters.event;
        let end = if has_events { "NOTIFY ebl; COMMIT" } else { "COMMIT" };
        let of_feed = entry.cells();
        let cells = group.cells.iter().chain(of_feed.iter().map(|(key, cell)| (key, cell)));
        let cells = Vec::from_iter(cells.map(|(key, cell)| (key, cell.as_ref())));
        let mut was_refused = false;
        let exchange = async {
            let write = connection.write(cells.into_iter(), group.counters);
            let (written, committed) = join(write, connection.client.batch_execute(end)).await;
            // Only the server's own word on the write proves that the COMMIT behind it did nothing.
            was_refused = written.as_ref().is_err_and(|error| error.as_db_error().is_some());
            written.and(committed)
        };
        let outcome = connection.run(exchange).await;
        outcome.map_err(if was_refused { Failure::Undone } else { Failure::Unknown })
    }
}

pub(super) fn outcome_unknown() -> Error {
    Error::unavailable(
        "the database was lost during a write, which may or may not have been made; \
         look before you repeat it, or repeat it with the same `Idempotency-Key`",
    )
    .with_code("outcome_unknown")
}
