//! The event log. Events are written with the commit that caused them, so the log is complete and
//! in order.

mod entry;
pub(crate) mod erasure;
mod feeds;
mod follow;
pub(crate) mod index;
pub(crate) mod relay;
mod restore;
mod tail;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{Bus, Error, Event, Result};
pub use entry::LogEntry;
pub use index::EventSearch;
pub(crate) use restore::Restore;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::keys::{self, Key};
use crate::kv::{Cell, Commit, Range, Store};

/// The code of a write to a client that has been deleted.
pub(crate) const CLIENT_GONE: &str = "client_not_found";

/// The log of all clients' events. Whoever reads it must decide who may see them.
#[derive(Clone)]
pub struct Log {
    store: Arc<dyn Store>,
    /// The last event when the store was opened: where subscribers without a cursor begin.
    opened_at: u64,
    /// The last event that each subscriber has dealt with.
    positions: watch::Sender<BTreeMap<String, u64>>,
    /// The event before which this node has nothing to index.
    index_due: watch::Sender<u64>,
    restores: Arc<restore::KnownRestores>,
    tail: Arc<tail::Tail>,
    feeds: Arc<feeds::Feeds>,
}

impl Log {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        let opened_at = *store.last_event().borrow();
        let (positions, index_due, restores, tail, feeds) = Default::default();
        Self { store, opened_at, positions, index_due, restores, tail, feeds }
    }

    /// The number of the last event that this node has heard of; 0 if there has been none.
    pub fn last(&self) -> u64 {
        *self.store.last_event().borrow()
    }

    /// The number of the last event that any node has acknowledged, or of a later one.
    pub async fn latest(&self) -> Result<u64> {
        self.store.catch_up(Instant::now()).await?;
        Ok(self.last())
    }

    /// Waits until there is an event after `number`.
    async fn wait_past(&self, number: u64) {
        // A store that has halted writes no more events.
        if self.store.last_event().wait_for(|last| *last > number).await.is_err() {
            std::future::pending().await
        }
    }

    /// Up to `limit` events after `number`, oldest first: of one client, by its uid, or of all.
    pub async fn after(
        &self,
        client: Option<&str>,
        number: u64,
        limit: usize,
    ) -> Result<Vec<LogEntry>> {
        self.entries(client, self.store.range(&Self::list(client, number, false, limit)).await?)
            .await
    }

    /// Up to `limit` events before `number`, newest first: of one client, by its uid, or of all.
    pub async fn before(
        &self,
        client: Option<&str>,
        number: u64,
        limit: usize,
    ) -> Result<Vec<LogEntry>> {
        self.entries(client, self.store.range(&Self::list(client, number, true, limit)).await?)
            .await
    }

    /// The range of a client's list of events, or of the whole log, beyond `number`.
    fn list(client: Option<&str>, number: u64, reverse: bool, limit: usize) -> Range {
        let prefix = client.map_or_else(keys::events, keys::events_of);
        Range { after: Some(prefix.clone().numbered(number)), prefix, reverse, limit }
    }

    /// The events of the cells that were read from such a [list](Self::list).
    async fn entries(
        &self,
        client: Option<&str>,
        listed: Vec<(Key, Cell)>,
    ) -> Result<Vec<LogEntry>> {
        if client.is_some() {
            let numbers = listed.iter().map(|(key, _)| key.number()).collect::<Result<_>>()?;
            return self.numbered(numbers).await;
        }
        listed.iter().map(|(key, cell)| LogEntry::decode(key.number()?, &cell.value)).collect()
    }

    /// Leaves out those that have been trimmed.
    async fn numbered(&self, numbers: Vec<u64>) -> Result<Vec<LogEntry>> {
        let events = numbers.iter().map(|&number| keys::events().numbered(number));
        let cells = self.store.get_many(&Vec::from_iter(events)).await?;
        let kept =
            numbers.into_iter().zip(cells).filter_map(|(number, cell)| Some((number, cell?)));
        kept.map(|(number, cell)| LogEntry::decode(number, &cell.value)).collect()
    }

    /// The event with this number, unless it has been trimmed.
    pub async fn get(&self, number: u64) -> Result<Option<LogEntry>> {
        let cell = self.store.get(&keys::events().numbered(number)).await?;
        cell.map(|cell| LogEntry::decode(number, &cell.value)).transpose()
    }

    /// The entry's event with the values before and after, unless they have been erased.
    pub async fn with_values(&self, entry: LogEntry) -> Result<Event> {
        let store = &*self.store;
        if entry.is_forgotten(store).await? || erasure::is_pending(&entry, store).await? {
            return Ok(entry.event);
        }
        let values = store.get(&entry.values_prefix().numbered(entry.number())).await?;
        match values {
            Some(values) => entry.joined_with(&values.value),
            None => Ok(entry.event),
        }
    }

    /// Fails with the code `log_trimmed` if retention has removed an event after `number`: of one
    /// client, by its uid, or of any. Fails with `log_restored` if a restore undid event `number`.
    pub async fn require_kept_after(&self, client: Option<&str>, number: u64) -> Result<()> {
        self.require_not_lost(number).await?;
        let trimmed = self.trimmed(client).await?;
        if number < trimmed {
            let detail =
                format!("events up to {trimmed} are past retention; start again from there");
            return Err(Error::conflict(detail).with_code("log_trimmed"));
        }
        Ok(())
    }

    async fn trimmed(&self, client: Option<&str>) -> Result<u64> {
        keys::read_number(self.store.get(&keys::trimmed(client)).await?)
    }

    /// Removes events from the start of the log for as long as they are `expired`, but none that
    /// a durable subscriber has still to handle.
    pub async fn trim(&self, bus: &Bus, expired: impl Fn(&LogEntry) -> bool) -> Result<()> {
        let needed_after = self.handled_by_all(bus).await?;
        loop {
            // Checked, so that another node which trims too cannot set the mark back.
            let (mark, mut commit) =
                (self.store.get(&keys::trimmed(None)).await?, Commit::default());
            commit.checks.insert(keys::trimmed(None), mark.as_ref().map(|mark| mark.revision));
            let oldest = self.after(None, keys::read_number(mark)?, Range::STEP / 4).await?;
            let is_due = |entry: &LogEntry| entry.number() <= needed_after && expired(entry);
            let due = Vec::from_iter(oldest.into_iter().take_while(is_due));
            self.unindex(&due, &mut commit).await?;
            for entry in &due {
                let client_index = keys::events_of(&entry.event.client_uid);
                for prefix in [keys::events(), client_index, entry.values_prefix()] {
                    commit.delete(prefix.numbered(entry.number()));
                }
                commit.put(keys::trimmed(None), keys::number(entry.number()));
                let client = &entry.event.client_uid;
                if self.store.get(&keys::retired(client)).await?.is_none() {
                    commit.put(keys::trimmed(Some(client)), keys::number(entry.number()));
                }
            }
            if commit.changes_nothing() {
                return Ok(());
            }
            self.store.commit(commit).await?;
        }
    }

    /// How many events each subscriber that runs on this node, named `context pattern`, has yet
    /// to look at.
    pub fn lags(&self) -> BTreeMap<String, u64> {
        let last = self.last();
        let positions = self.positions.borrow();
        positions.iter().map(|(name, at)| (name.clone(), last.saturating_sub(*at))).collect()
    }

    /// Waits until every subscriber on `bus` has dealt with every event, those that their own
    /// work logged included, and the index has caught up.
    pub async fn settled(&self, bus: &Bus) {
        let names: Vec<_> = relay::named(bus).map(|(name, _)| name).collect();
        let is_settled = |positions: &BTreeMap<String, u64>| {
            names.iter().all(|name| positions.get(name).is_some_and(|at| *at >= self.last()))
        };
        let _ = self.positions.subscribe().wait_for(is_settled).await;
        let _ = self.index_due.subscribe().wait_for(|due| *due > self.last()).await;
    }
}
