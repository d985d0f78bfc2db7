//! Transactions: read, decide, and commit if nothing that was read has changed.

use std::sync::{Arc, OnceLock};

use ebl_bus::{Address, Client, ClientStatus, Context, Error, Event, Result, Revision, Versioned};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::Instant;

use super::index::Scope;
use super::read::not_found;
use super::table::{self, Table, TermKeys, read_pointer};
use super::{audit, owner};
use crate::jobs::{self, Wakeups};
use crate::keys::{self, Key};
use crate::kv::{Cell, Commit, Staged, Store};
use crate::quota::Bill;
use crate::view::View;
use crate::{Blob, Index, LogEntry, Record, Records, Storage, Stored};

/// Has all that a deleted client held removed.
pub(crate) const RETIRED: Address = Address::new("store/retired/client");

/// Has a person's values erased from the log.
pub(crate) const FORGOTTEN: Address = Address::new("store/forgot/person");

const MAX_ATTEMPTS: usize = 1000;
pub(crate) const MAX_KEY_BYTES: usize = 2048;

/// One attempt at a transaction. Its reads see its own writes, and its writes and events are
/// committed together, provided that every record that it read is unchanged.
///
/// A record that a [`Query`](crate::Query) would newly find is no such change: a rule over a set
/// needs a [`Guard`].
#[derive(Clone)]
pub struct Tx {
    cx: Context,
    pub(crate) staged: Arc<Staged>,
    first_put: Arc<OnceLock<Put>>,
    bill: Arc<parking_lot::Mutex<Bill>>,
    pub(crate) wakeups: Wakeups,
}

enum Put {
    Created,
    Updated,
    Unchanged(Revision),
}

/// Proof that a set had not changed when a rule over it was checked. Every commit that could break
/// the rule [holds](Tx::hold) the guard, so of two that race, one is run again. A service can hand
/// a guard to another in a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guard {
    key: Key,
    revision: Option<Revision>,
}

impl Guard {
    /// The revision of the last commit that held or touched it, if any has.
    pub fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// The guard as text, for a reply.
    pub fn to_token(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// Reads what [`to_token`](Self::to_token) wrote.
    pub fn from_token(token: &str) -> Result<Self> {
        serde_json::from_str(token).map_err(Error::internal)
    }
}

pub(crate) async fn transact<R, F>(cx: &Context, work: impl Fn(Tx) -> F) -> Result<Versioned<R>>
where
    F: Future<Output = Result<R>>,
{
    let store = Storage::store_for(cx)?;
    let work = &work;
    retry(cx, || async move {
        let staged = Arc::new(Staged::over(store.clone()));
        let (first_put, bill, wakeups) = Default::default();
        let tx = Tx { cx: cx.clone(), staged, first_put, bill, wakeups };
        let value = match work(tx.clone()).await {
            Ok(value) => value,
            // It may have read partly before and partly after another's commit.
            Err(_) if tx.staged.is_outdated().await? => return Ok(None),
            Err(error) => return Err(error),
        };
        tx.log_wakeups()?;
        tx.pending().charges.add(std::mem::take(&mut *tx.bill()).into_charges(cx));
        Ok(tx.staged.finish_within(View::held_back(cx)).await?.map(|revision| {
            let mut outcome = Versioned::new(value, revision);
            match tx.first_put.get() {
                Some(Put::Created) => outcome.created = true,
                Some(Put::Unchanged(revision)) => outcome.revision = *revision,
                Some(Put::Updated) | None => {}
            }
            outcome
        }))
    })
    .await
}

/// Repeats an attempt for as long as it ends in a conflict, which is `None`.
pub(crate) async fn retry<R, F>(cx: &Context, attempt: impl Fn() -> F) -> Result<R>
where
    F: Future<Output = Result<Option<R>>>,
{
    for _ in 0..MAX_ATTEMPTS {
        if let Some(outcome) = attempt().await? {
            return Ok(outcome);
        }
        if cx.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
            break;
        }
    }
    Err(Error::overloaded("too many others are writing the same records; try again shortly"))
}

impl Tx {
    /// The context that the transaction runs in.
    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// The same transaction, for the records of another client.
    #[must_use]
    pub fn in_client(&self, client: Client) -> Self {
        Self { cx: self.cx.in_client(client), ..self.clone() }
    }

    /// The same transaction with the service's own authority: it sees every owner's records, and
    /// its [calls](Self::call) pass every access check.
    #[must_use]
    pub fn as_service(&self) -> Self {
        Self { cx: self.cx.as_service(), ..self.clone() }
    }

    /// The records of kind `T` as this transaction sees them, for reading.
    pub fn records<T: Record>(&self) -> Records<T> {
        Records::new(&self.cx, Some(self.staged.clone()))
    }

    /// The record with this id, if there is one.
    pub async fn find<T: Record>(&self, id: &str) -> Result<Option<T>> {
        Ok(self.records().find(id).await?.map(|record| record.value))
    }

    /// The record with this id, or `not_found`.
    pub async fn get<T: Record>(&self, id: &str) -> Result<T> {
        self.find(id).await?.ok_or_else(not_found::<T>)
    }

    /// The record that the request is about, which must exist and meet the caller's precondition.
    pub async fn edit<T: Record>(&self, id: &str) -> Result<T> {
        let record = self.records::<T>().get(id).await?;
        self.cx.precondition().check(Some(record.revision))?;
        Ok(record.value)
    }

    /// [`edit`](Self::edit) for a request that may also create the record.
    pub async fn edit_or_none<T: Record>(&self, id: &str) -> Result<Option<T>> {
        let record = self.records::<T>().find(id).await?;
        self.cx.precondition().check(record.as_ref().map(|record| record.revision))?;
        Ok(record.map(|record| record.value))
    }

    /// Stores a new record. Fails if its id is taken.
    pub async fn insert<T: Record>(&self, record: &T) -> Result<()> {
        if self.stored::<T>(&record.id()).await?.is_some() {
            return Err(taken::<T>("id"));
        }
        self.put(record).await
    }

    /// Stores a record in place of any with its id. One that is unchanged is not written.
    pub async fn put<T: Record>(&self, record: &T) -> Result<()> {
        let stored = self.stored::<T>(&record.id()).await?;
        if self.hides::<T>(stored.as_ref())? {
            return Err(taken::<T>("id"));
        }
        let put = self.replace(&record.id(), stored.as_ref(), Some(record)).await?;
        if !matches!(put, Put::Unchanged(_)) {
            let before = stored.map(|cell| table::decode(&cell.value)).transpose()?;
            self.wake_for(before.as_ref(), record)?;
            self.audit(before.as_ref(), Some(record)).await?;
        }
        let _ = self.first_put.set(put);
        Ok(())
    }

    /// [`put`](Self::put) for bookkeeping, which has no say in the reply's status or revision.
    pub(crate) async fn put_aside<T: Record>(&self, record: &T) -> Result<()> {
        Self { first_put: Arc::default(), ..self.clone() }.put(record).await
    }

    /// Deletes a record that was read.
    pub async fn delete<T: Record>(&self, record: &T) -> Result<()> {
        self.remove::<T>(&record.id()).await.map(drop)
    }

    /// Deletes the record with this id, if there is one, and returns it.
    pub async fn remove<T: Record>(&self, id: &str) -> Result<Option<T>> {
        let Some(stored) = self.visible::<T>(id).await? else {
            return Ok(None);
        };
        self.replace::<T>(id, Some(&stored), None).await?;
        let record = table::decode(&stored.value)?;
        self.audit(Some(&record), None).await?;
        Ok(Some(record))
    }

    /// For migrations: has `change` bring the stored JSON into the shape of `T`, and renews the
    /// index entries. No event is logged. If the JSON stays the same, so does the revision.
    pub async fn rewrite<T: Record>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Value) -> Result<()>,
    ) -> Result<()> {
        self.rewrite_json::<T>(id, change, |before, after| before == after).await
    }

    /// [`rewrite`](Self::rewrite) for a change of form and not of meaning, which is stored as by
    /// [`amend`](Self::amend).
    pub async fn rewrite_keeping_revision<T: Record>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Value) -> Result<()>,
    ) -> Result<()> {
        self.rewrite_json::<T>(id, change, |_, _| true).await
    }

    async fn rewrite_json<T: Record>(
        &self,
        id: &str,
        change: impl FnOnce(&mut Value) -> Result<()>,
        keeps_revision: fn(&Value, &Value) -> bool,
    ) -> Result<()> {
        let Some(stored) = self.visible::<T>(id).await? else {
            return Ok(());
        };
        let before: Value = table::decode(&stored.value)?;
        let mut json = before.clone();
        change(&mut json)?;
        let keeps_revision = keeps_revision(&before, &json);
        let record: T = serde_json::from_value(json).map_err(Error::internal)?;
        if keeps_revision {
            return self.amend(&record).await;
        }
        self.replace(id, Some(&stored), Some(&record)).await.map(drop)
    }

    /// For migrations, while no other node runs: stores a record that says the same as before,
    /// with the index entries that it has now. It keeps its revision, and no event is logged.
    pub async fn amend<T: Record>(&self, record: &T) -> Result<()> {
        let key = self.table::<T>().record(&record.id());
        let stored = self.visible::<T>(&record.id()).await?.ok_or_else(not_found::<T>)?;
        let put = self.replace(&record.id(), Some(&stored), Some(record)).await?;
        if matches!(put, Put::Updated) && stored.revision != Staged::PENDING {
            self.staged.pending().amended.insert(key);
        }
        Ok(())
    }

    /// Logs an event with this commit, besides those that its writes log by themselves.
    pub fn log(&self, entry: impl Into<LogEntry>) -> Result<()> {
        // A client that is being restored may never come to exist, and brings its own history.
        if self.cx.storage()?.is_for_one_client() {
            return Ok(());
        }
        let cells = self.bill().log(entry.into(), &self.cx)?;
        self.staged.pending().events.push(cells);
        Ok(())
    }

    /// Reads the guard called `name` in this client and context. Do so before reading its set.
    pub async fn guard(&self, name: &str) -> Result<Guard> {
        let key = self.guard_key(name);
        Ok(Guard { revision: self.staged.get(&key).await?.map(|cell| cell.revision), key })
    }

    /// Commits only if nobody else has held or touched the guard since it was read.
    pub fn hold(&self, guard: Guard) {
        let mut pending = self.staged.pending();
        if !pending.writes.contains_key(&guard.key) || guard.revision != Some(Staged::PENDING) {
            pending.checks.entry(guard.key.clone()).or_insert(guard.revision);
        }
        pending.put(guard.key, []);
    }

    /// Makes those who have read the guard run again, without being held up by others who touch it.
    /// For a commit that adds to a set that another may need to be empty.
    pub fn touch(&self, name: &str) {
        self.staged.pending().put(self.guard_key(name), []);
    }

    /// Removes the guard of a set that is gone for good.
    pub fn forget_guard(&self, name: &str) {
        self.staged.pending().delete(self.guard_key(name));
    }

    /// Ends a client: from this commit on nothing can be written to it, and soon after, all that
    /// any service kept in it is removed.
    pub fn retire(&self, client: Client) -> Result<()> {
        self.staged.pending().put(keys::retired(client.uid()), []);
        self.log(LogEntry::new(Event::new(RETIRED, &self.cx.in_client(client))).internal())
    }

    /// Erases a person's details from this client's audit trail, past and future, and keeps the
    /// facts. See [`Record::person`].
    pub fn forget(&self, person: &str) -> Result<()> {
        self.staged.pending().put(keys::forgotten(self.cx.client().uid(), person), []);
        let mut event = Event::new(FORGOTTEN, &self.cx);
        event.record_id = Some(person.into());
        self.log(LogEntry::new(event).internal())
    }

    pub(crate) fn staged(&self) -> &dyn Store {
        &*self.staged
    }

    pub(crate) fn pending(&self) -> parking_lot::MutexGuard<'_, Commit> {
        self.staged.pending()
    }

    pub(crate) fn bill(&self) -> parking_lot::MutexGuard<'_, Bill> {
        self.bill.lock()
    }

    fn table<T: Record>(&self) -> Table {
        Table::new(T::KIND, self.cx.service(), self.cx.client().uid())
    }

    async fn stored<T: Record>(&self, id: &str) -> Result<Option<Cell>> {
        owner::require_open_kind::<T>(&self.cx)?;
        self.staged.get(&self.table::<T>().record(id)).await
    }

    async fn visible<T: Record>(&self, id: &str) -> Result<Option<Cell>> {
        let stored = self.stored::<T>(id).await?;
        Ok(if self.hides::<T>(stored.as_ref())? { None } else { stored })
    }

    /// It decodes only under an own-only grant, as in a migration the value may be no `T` yet.
    fn hides<T: Record>(&self, stored: Option<&Cell>) -> Result<bool> {
        let Some(stored) = owner::kept_to::<T>(&self.cx).and(stored) else { return Ok(false) };
        Ok(!owner::is_visible(&table::decode::<T>(&stored.value)?, &self.cx))
    }

    fn guard_key(&self, name: &str) -> Key {
        keys::guard(self.cx.client().uid(), self.cx.service(), name)
    }

    async fn audit<T: Record>(&self, before: Option<&T>, after: Option<&T>) -> Result<()> {
        let Some(mut entry) = audit::entry(before, after, &self.cx)? else { return Ok(()) };
        // A record's home may have been brought back under another slug since it was written.
        let home = &entry.event.client_uid;
        if before.is_some()
            && home != self.cx.client().uid()
            && let Some(there) = jobs::enter(home, &self.cx).await?
        {
            entry.event.client = there.client().id().into();
        }
        // Cleaning up after a deleted user must not put their details back into the log.
        if entry.is_forgotten(&*self.staged).await? {
            entry.drop_values();
        }
        self.log(entry)
    }

    /// Writes a record or its absence, with the difference in its index entries.
    async fn replace<T: Record>(
        &self,
        id: &str,
        stored: Option<&Cell>,
        record: Option<&T>,
    ) -> Result<Put> {
        record.map_or(Ok(()), |record| owner::require_writable(record, &self.cx))?;
        let table = self.table::<T>();
        let old =
            stored.map(|cell| table::decode_index(&cell.value)).transpose()?.unwrap_or_default();
        let index = record.map(|record| self.index_of(record, &old)).transpose()?;
        let index = index.unwrap_or_default();
        let value = record.map(|record| table::encode(record, &index)).transpose()?;
        if let Some(stored) = stored.filter(|stored| Some(&stored.value) == value.as_ref()) {
            return Ok(Put::Unchanged(stored.revision));
        }
        if !T::KIND.is_server_wide {
            self.require_living_client().await?;
        }
        for entry in index.entries.difference(&old.entries) {
            if entry.0 == Scope::Unique
                && let Some(holder) = self.staged.get(&table.entry(entry, id)).await?
                && read_pointer(&holder)? != id
            {
                let name = entry.1.parts_after(&Key::default()).next().unwrap_or_default();
                return Err(taken::<T>(&name));
            }
        }
        let terms = TermKeys::of(&**self.cx.storage()?.store());
        let (mut gone, new) = (table.entries(&old, id, terms), table.entries(&index, id, terms));
        // Nothing is staged until all is checked, so a caller may go on after an error.
        let mut writes = vec![(table.record(id), value.clone())];
        for (key, pointer) in new {
            if gone.remove(&key).as_ref() != Some(&pointer) {
                writes.push((key, Some(pointer)));
            }
        }
        writes.extend(gone.into_keys().map(|key| (key, None)));
        if index.terms != old.terms {
            writes.extend(table.term_marks(&index).map(|mark| (mark, Some(Arc::default()))));
        }
        // Terms too, as a backup may take them to where they have keys.
        let terms = index.terms.iter().map(|list| {
            table.entry(&(list.scope, Key::default()), id).as_bytes().len()
                + list.sizes().max().unwrap_or_default()
        });
        if writes.iter().map(|(key, _)| key.as_bytes().len()).chain(terms).max()
            > Some(MAX_KEY_BYTES)
        {
            return Err(Error::invalid("an id or an indexed field is too long"));
        }
        let old = stored.map(|cell| (&*cell.value, &old));
        self.bill().replace(old, value.as_deref().map(|new| (new, &index)), record, &self.cx)?;
        self.staged.pending().writes.extend(writes);
        Ok(if stored.is_some() { Put::Updated } else { Put::Created })
    }

    /// With the blobs that it holds: those that it held before, and those written just now.
    fn index_of(&self, record: &impl Record, old: &Index) -> Result<Index> {
        let mut index = Index::of(record);
        jobs::index(record, &mut index, &self.cx)?;
        let bill = self.bill();
        if old.has_blobs() || !bill.blobs.is_empty() {
            let handles = Blob::all_in(&serde_json::to_value(record).unwrap_or_default());
            let is_real = |blob: &&Blob| old.has_blob(blob) || bill.blobs.contains(&blob.id);
            handles.iter().filter(is_real).for_each(|blob| index.blob(blob));
        }
        Ok(index)
    }

    async fn require_living_client(&self) -> Result<()> {
        let client = self.cx.client();
        let mark = self.staged.get(&keys::retired(client.uid())).await?;
        let is_restored_here = |mark: &Cell| {
            *mark.value == *keys::RESTORING
                && self.cx.storage().is_ok_and(Storage::is_for_one_client)
        };
        if client.status() == ClientStatus::Unknown || mark.is_some_and(|it| !is_restored_here(&it))
        {
            let detail = format!("there is no client `{}`", client.id());
            return Err(Error::not_found(detail).with_code(crate::log::CLIENT_GONE));
        }
        Ok(())
    }
}

fn taken<T: Record>(field: &str) -> Error {
    let detail = format!("another {} has this `{field}`; choose a different one", T::KIND.noun);
    Error::conflict(detail).with_code("already_exists")
}
