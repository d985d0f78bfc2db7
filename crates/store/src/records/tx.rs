//! Transactions: read, decide, and commit if nothing that was read has changed.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use ebl_bus::{Address, Client, Context, Error, Event, Result, Revision, Versioned};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::RecordType;
use super::read::not_found;
use super::write::{Mode, Put};
use crate::jobs::Wakeups;
use crate::keys::{self, Key};
use crate::kv::{Commit, Staged, Store};
use crate::quota::Bill;
use crate::view::View;
use crate::{LogEntry, Record, Records, Storage, Stored};

/// Has all that a deleted client held removed.
pub(crate) const RETIRED: Address = Address::new("store/retired/client");

/// Has a person's values erased from the log.
pub(crate) const FORGOTTEN: Address = Address::new("store/forgot/person");

const MAX_ATTEMPTS: usize = 1000;

/// One attempt at a transaction. Its reads see its own writes, and its writes and events are
/// committed together, provided that every record that it read is unchanged.
///
/// A record that a [`Query`](crate::Query) would newly find is no such change: a rule over a set
/// needs a [`Guard`].
#[derive(Clone)]
pub struct Tx {
    cx: Context,
    pub(crate) staged: Arc<Staged>,
    pub(super) first_put: Arc<OnceLock<Put>>,
    bill: Arc<parking_lot::Mutex<Bill>>,
    pub(crate) wakeups: Wakeups,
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
    let mut attempts = Attempts::of(cx);
    loop {
        let tx = Tx::begin(cx)?;
        let (value, failure) = match work(tx.clone()).await {
            Ok(value) => (Some(value), None),
            Err(error) => (None, Some(error)),
        };
        if let Some((written, value)) = tx.end(failure).await?.zip(value) {
            return Ok(written.map(|()| value));
        }
        attempts.note_conflict()?;
    }
}

/// Bounds how often work is run again.
pub(crate) struct Attempts {
    left: usize,
    deadline: Option<Instant>,
}

impl Attempts {
    pub(crate) fn of(cx: &Context) -> Self {
        Self { left: MAX_ATTEMPTS, deadline: cx.deadline() }
    }

    /// Fails unless there is to be another.
    pub(crate) fn note_conflict(&mut self) -> Result<()> {
        self.left -= 1;
        if self.left > 0 && self.deadline.is_none_or(|deadline| Instant::now() < deadline) {
            return Ok(());
        }
        Err(Error::overloaded("too many others are writing the same records; try again shortly"))
    }
}

impl Tx {
    fn begin(cx: &Context) -> Result<Self> {
        let staged = Arc::new(Staged::over(Storage::store_for(cx)?.clone()));
        let (first_put, bill, wakeups) = Default::default();
        Ok(Self { cx: cx.clone(), staged, first_put, bill, wakeups })
    }

    /// Commits, unless the work has failed. `None` is a conflict.
    fn end(self, failure: Option<Error>) -> BoxFuture<'static, Result<Option<Versioned<()>>>> {
        async move {
            if let Some(error) = failure {
                // It may have read partly before and partly after another's commit.
                return if self.staged.is_outdated().await? { Ok(None) } else { Err(error) };
            }
            self.log_wakeups()?;
            self.pending().charges.add(std::mem::take(&mut *self.bill()).into_charges(&self.cx));
            Ok(self.staged.finish_within(View::held_back(&self.cx)).await?.map(|revision| {
                let mut outcome = Versioned::new((), revision);
                match self.first_put.get() {
                    Some(Put::Created) => outcome.created = true,
                    Some(Put::Unchanged(revision)) => outcome.revision = *revision,
                    Some(Put::Updated) | None => {}
                }
                outcome
            }))
        }
        .boxed()
    }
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
        self.find(id).await?.ok_or_else(|| not_found(T::KIND))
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
        self.write(RecordType::of::<T>(), record, None, Mode::Insert).await
    }

    /// Stores a record in place of any with its id. One that is unchanged is not written.
    pub async fn put<T: Record>(&self, record: &T) -> Result<()> {
        self.write(RecordType::of::<T>(), record, None, Mode::Put).await
    }

    /// [`put`](Self::put) for bookkeeping, which has no say in the reply's status or revision.
    pub(crate) async fn put_aside<T: Record>(&self, record: &T) -> Result<()> {
        Self { first_put: Arc::default(), ..self.clone() }.put(record).await
    }

    /// Deletes a record that was read.
    pub async fn delete<T: Record>(&self, record: &T) -> Result<()> {
        self.take(RecordType::of::<T>(), &record.id()).await.map(drop)
    }

    /// Deletes the record with this id, if there is one, and returns it.
    pub async fn remove<T: Record>(&self, id: &str) -> Result<Option<T>> {
        let taken = self.take(RecordType::of::<T>(), id).await?;
        Ok(taken.and_then(|record| (record as Box<dyn Any>).downcast().ok()).map(|record| *record))
    }

    /// Logs an event with this commit, besides those that its writes log by themselves.
    pub fn log(&self, entry: impl Into<LogEntry>) -> Result<()> {
        self.log_entry(entry.into())
    }

    fn log_entry(&self, entry: LogEntry) -> Result<()> {
        // A client that is being restored may never come to exist, and brings its own history.
        if self.cx.storage()?.is_for_one_client() {
            return Ok(());
        }
        let cells = self.bill().log(entry, &self.cx)?;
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

    fn guard_key(&self, name: &str) -> Key {
        keys::guard(self.cx.client().uid(), self.cx.service(), name)
    }
}
