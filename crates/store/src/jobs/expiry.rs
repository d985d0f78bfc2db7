//! Removes the records that have expired.
//!
//! Reads find them until then. What a transaction has read thus changes only by a commit, and a
//! record that forbids something, such as a revocation, cannot vanish between two checks.

use ebl_bus::{Client, Context, Result};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use jiff::Timestamp;

use super::{ClientLookup, declared, sortable, undeclared};
use crate::keys::Key;
use crate::kv::Range;
use crate::log::CLIENT_GONE;
use crate::records::table::Table;
use crate::records::{AnyRecord, Scope};
use crate::{Kind, Record, Storage, Stored, Tx};

/// Its entries are `TIME`.
pub(super) const INDEX: &str = "_expiry";

/// So many are settled side by side, and share a write to the disk.
const BATCH: usize = 32;

type Settle = dyn Fn(String, Timestamp, Tx) -> BoxFuture<'static, Result<()>> + Send + Sync;

/// A kind of record that expires.
pub(super) struct Expiry {
    kind: Kind,
    /// Deals with the record of an id, if it has expired by the given time.
    settle: Box<Settle>,
}

impl Expiry {
    pub(super) fn new<T: Record, F: Future<Output = Result<()>> + Send + 'static>(
        settle: impl Fn(T, Tx) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        let settle = move |id: String, now, tx: Tx| {
            async move {
                match tx.find::<T>(&id).await? {
                    Some(it) if it.expires_at().is_some_and(|end| end <= now) => {
                        settle(it, tx).await
                    }
                    _ => Ok(()),
                }
            }
            .boxed()
        };
        Self { kind: T::KIND, settle: Box::new(settle) }
    }

    pub(super) fn require(record: &dyn AnyRecord, cx: &Context) -> Result<()> {
        let is_declared = declared::<Self>(cx).any(|it| it.kind.noun == record.kind().noun);
        is_declared.then_some(()).ok_or_else(|| undeclared(record.type_name(), "expire"))
    }

    /// A record that fails holds up no other. The first failure is returned at the end.
    async fn sweep(&self, now: Timestamp, cx: &Context) -> Result<()> {
        let table = Table::new(self.kind, cx.service(), Client::system().uid());
        let prefix = table.indexes(Scope::AcrossClients).part(INDEX);
        let end = prefix.clone().past(&sortable(now));
        let (mut next, mut outcome) = (Some(Range::of(prefix)), Ok(()));
        while let Some(range) = next {
            let mut entries = Storage::store_for(cx)?.range(&range).await?;
            entries.retain(|(key, _)| *key < end);
            for batch in entries.chunks(BATCH) {
                let each = batch.iter().map(|(key, _)| self.remove(key, &range.prefix, now, cx));
                outcome = outcome.and(join_all(each).await.into_iter().collect());
            }
            next = range.continued(&entries);
        }
        outcome
    }

    async fn remove(&self, entry: &Key, index: &Key, now: Timestamp, cx: &Context) -> Result<()> {
        let [_, id, uid] = &Vec::from_iter(entry.parts_after(index))[..] else { return Ok(()) };
        let uid = if self.kind.is_server_wide { Client::SYSTEM } else { uid };
        let Some(cx) = ClientLookup::enter(&uid.into(), cx).await? else { return Ok(()) };
        match cx.transact(|tx| (self.settle)(id.clone(), now, tx)).await {
            Err(error) if error.code() == CLIENT_GONE => Ok(()),
            outcome => outcome.map(drop),
        }
    }
}

impl Storage {
    /// Removes the records of the context's service, in every client, that have expired by `now`.
    /// The store does so each minute; a test can give a later time.
    pub async fn remove_expired(now: Timestamp, cx: &Context) -> Result<()> {
        let kinds = Vec::from_iter(declared::<Expiry>(cx).map(|kind| kind.sweep(now, cx)));
        join_all(kinds).await.into_iter().collect()
    }
}
