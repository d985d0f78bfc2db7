//! Noticing that the database has gone back to an earlier state, as after a failover.
//!
//! The numbers of lost revisions and events must not be given out again, and no node may go on
//! from what it has in memory. So before a connection is used, such a database is treated as a
//! restored backup: its counters leap, the gap is recorded, and all leases and the feed end.
//!
//! A node that has seen a later revision knows of the loss. One that has just started does not, so
//! the store also notes which WAL timeline of which database it is on, and any change counts.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use ebl_bus::Revision;
use jiff::Timestamp;

use super::connection::{Connection, Fault};
use super::writer::BEGIN;
use crate::keys;
use crate::kv::{Cell, Counters, Range};
use crate::log::Restore;

/// What one node has seen of the store.
#[derive(Default)]
pub(super) struct History {
    revision: AtomicU64,
    last_restore: AtomicU64,
}

impl History {
    /// Ask before a read, whose counters must then be no lower.
    pub(super) fn revision(&self) -> Revision {
        Revision(self.revision.load(SeqCst))
    }

    pub(super) fn saw(&self, counters: Counters) {
        self.revision.fetch_max(counters.revision.0, SeqCst);
    }

    /// Where the counters stood after their last leap.
    pub(super) fn last_restore(&self) -> u64 {
        self.last_restore.load(SeqCst)
    }

    /// Where the store stands, unless that is before what was seen.
    pub(super) async fn read(&self, connection: &Connection) -> Result<Counters, Fault> {
        let seen = self.revision();
        let (counters, last_restore) = connection.counters_and_last_restore().await?;
        connection.require_not_before(seen, counters)?;
        self.last_restore.fetch_max(last_restore, SeqCst);
        self.saw(counters);
        Ok(counters)
    }

    /// Makes the store behind a new connection fit to go on with.
    pub(super) async fn reconcile(&self, connection: &Connection) -> Result<(), Fault> {
        let timeline = format!("{} {}", connection.identity().await?, connection.timeline().await?);
        let seen = self.revision();
        let noted = connection.get(&keys::timeline()).await?;
        if noted.is_none_or(|noted| *noted.value != *timeline.as_bytes())
            || connection.counters().await?.revision < seen
        {
            begin_anew(&timeline, seen, connection).await?;
        }
        self.read(connection).await.map(drop)
    }
}

async fn begin_anew(timeline: &str, seen: Revision, connection: &Connection) -> Result<(), Fault> {
    connection.run(connection.client.batch_execute(BEGIN)).await?;
    // Under the lock it is judged again, as another connection may have come first.
    let mut counters = connection.run(connection.lock_counters()).await?;
    let noted = connection.get(&keys::timeline()).await?;
    let has_moved = noted.is_some_and(|noted| *noted.value != *timeline.as_bytes());

    let note = Cell { revision: counters.revision, value: timeline.as_bytes().into() };
    let mut cells = vec![(keys::timeline(), Some(note))];
    if has_moved || counters.revision < seen {
        tracing::warn!(
            "the database has failed over or was restored; any events after {} are lost",
            counters.event
        );
        let restore = Restore::after(counters.revision.max(seen), counters.event, Timestamp::now());
        counters = Counters { revision: Revision(restore.start), event: restore.start };
        let (key, cell) = restore.into_cell();
        cells.push((key, Some(cell)));
        for prefix in [keys::leases(), keys::feed()] {
            let all = Range { limit: u32::MAX as usize, ..Range::of(prefix) };
            cells.extend(connection.range(&all).await?.into_iter().map(|(key, _)| (key, None)));
        }
    }
    let cells = Vec::from_iter(cells.iter().map(|(key, cell)| (key, cell.as_ref())));
    connection.run(connection.write(cells.into_iter(), counters)).await?;
    connection.run(connection.client.batch_execute("NOTIFY ebl; COMMIT")).await
}
