//! Takes the values out of events, and keeps the facts.
//!
//! Values are filed under their person, their resource and their kind, so an erasure reads only what it
//! removes. A small one is part of the commit that asks for it. A large one leaves a mark that
//! hides the values until they are gone.

use ebl_bus::{Address, Context, Error, Event, Pattern, Resource, Result};
use futures_util::TryStreamExt;

use super::{Log, LogEntry};
use crate::keys::{self, Key};
use crate::kv::{Commit, Range, Store};
use crate::{Record, Storage, Stored, Tx};

/// Has the rest of a large erasure done.
pub(crate) const ERASED: Address = Address::new("store/erased/values");

impl Tx {
    /// Erases the values of this service's events in this client about `resource` and all below it,
    /// up to here in this commit. `person` is the [person](Record::person) of those records.
    pub async fn erase_values(&self, resource: &Resource, person: Option<&str>) -> Result<()> {
        self.erase_values_under(self.values_about(resource, person)).await
    }

    /// [`erase_values`](Self::erase_values) for the events of this one record, and not for those of
    /// other kinds that have its resource.
    pub async fn erase_values_of<T: Record>(&self, record: &T) -> Result<()> {
        let prefix = self.values_about(&record.resource(), record.person().as_deref());
        self.erase_values_under(prefix.parts(["", T::KIND.noun()])).await
    }

    fn values_about(&self, resource: &Resource, person: Option<&str>) -> Key {
        let cx = self.context();
        keys::values_about(cx.client().uid(), person, cx.service(), Some(resource))
    }

    async fn erase_values_under(&self, prefix: Key) -> Result<()> {
        let (client, range) = (self.context().client().uid(), Range::of(prefix));
        let stored = self.staged().range(&range).await?;
        let mut pending = self.pending();
        for cells in &mut pending.events {
            cells.retain(|(key, _)| !key.starts_with(&range.prefix));
        }
        if stored.len() < range.limit {
            stored.into_iter().for_each(|(key, _)| pending.delete(key));
        } else {
            let mut cells =
                LogEntry::new(Event::new(ERASED, self.context())).internal().into_cells()?;
            cells.push((keys::erasures(client), range.prefix.as_bytes().into()));
            pending.events.push(cells);
        }
        Ok(())
    }
}

/// Whether an erasure that is still going on covers the entry's values.
pub(super) async fn is_pending(entry: &LogEntry, store: &dyn Store) -> Result<bool> {
    let (marks, values) = (keys::erasures(&entry.event.client_uid), entry.values_prefix());
    let after = Some(marks.clone().numbered(entry.number()));
    let later = store.range(&Range { after, limit: u32::MAX as usize, ..Range::of(marks) }).await?;
    Ok(later.iter().any(|(_, prefix)| values.as_bytes().starts_with(&prefix.value)))
}

/// Does what the event [`ERASED`] has left to do.
pub(crate) async fn finish(event: &Event, cx: &Context) -> Result<()> {
    let (store, number) = (Storage::store_for(cx)?, event.id.parse().map_err(Error::internal)?);
    let mark = keys::erasures(&event.client_uid).numbered(number);
    let Some(prefix) = store.get(&mark).await? else { return Ok(()) };
    erase_before(number, Range::of(Key::from_bytes(&prefix.value)?), store.as_ref()).await?;
    let mut commit = Commit::default();
    commit.delete(mark);
    store.commit(commit).await.map(drop)
}

/// Deletes the values in `range` that belong to events before `number`.
async fn erase_before(number: u64, range: Range, store: &dyn Store) -> Result<()> {
    let mut next = Some(range);
    while let Some(range) = next {
        let (cells, mut commit) = (store.range(&range).await?, Commit::default());
        next = range.continued(&cells);
        for (key, _) in cells {
            if key.number()? < number {
                commit.delete(key);
            }
        }
        store.commit(commit).await?;
    }
    Ok(())
}

impl Log {
    /// For migrations: erases the values of this entry, and of earlier ones about its record.
    pub async fn erase_values_up_to(entry: &LogEntry, cx: &Context) -> Result<()> {
        let range = Range::of(entry.values_prefix());
        erase_before(entry.number() + 1, range, Storage::store_for(cx)?.as_ref()).await
    }

    /// A migration: moves the values that are filed under their person alone. Safe to repeat.
    #[doc(hidden)]
    pub async fn file_values_by_resource(cx: &Context) -> Result<()> {
        let (log, store) = (cx.storage()?.log(), Storage::store_for(cx)?);
        let mut batches = log.batches(Pattern::ALL);
        while let Some(entries) = batches.try_next().await? {
            let old_key = |entry: &LogEntry| {
                keys::event_values(&entry.event.client_uid, entry.person()).numbered(entry.number())
            };
            let old_keys = Vec::from_iter(entries.iter().map(old_key));
            let mut commit = Commit::default();
            for (entry, values) in entries.iter().zip(store.get_many(&old_keys).await?) {
                if let Some(values) = values {
                    commit.delete(old_key(entry));
                    commit.put(entry.values_prefix().numbered(entry.number()), values.value);
                }
            }
            if !commit.changes_nothing() {
                store.commit(commit).await?;
            }
        }
        Ok(())
    }
}
