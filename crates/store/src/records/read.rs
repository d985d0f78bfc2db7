//! One kind of record, as one service sees it in one client.

use std::marker::PhantomData;
use std::sync::Arc;

use ebl_bus::{Context, Error, Page, Paging, Result, Versioned};
use futures_util::{StreamExt, TryStreamExt};

use super::index::Scope;
use super::owner;
use super::table::{self, Table, read_pointer};
use crate::keys::Key;
use crate::kv::{Cell, Range, Store};
use crate::{Query, Record, Storage, Stored};

/// The records of kind `T` that the present service has in the present client. Under an own-only
/// grant it has those of the caller, and no way of reading shows another.
pub struct Records<T> {
    pub(super) cx: Context,
    /// A transaction's view, or else the context's store is used.
    view: Option<Arc<dyn Store>>,
    pub(super) table: Table,
    kind: PhantomData<fn() -> T>,
}

impl<T> Clone for Records<T> {
    fn clone(&self) -> Self {
        Self { cx: self.cx.clone(), view: self.view.clone(), table: self.table.clone(), ..*self }
    }
}

impl<T: Record> Records<T> {
    pub(crate) fn new(cx: &Context, view: Option<Arc<dyn Store>>) -> Self {
        let table = Table::new(T::KIND, cx.service(), cx.client().uid());
        Self { cx: cx.clone(), view, table, kind: PhantomData }
    }

    pub(super) fn store(&self) -> Result<&Arc<dyn Store>> {
        owner::require_open_kind::<T>(&self.cx)?;
        self.view.as_ref().map_or_else(|| Storage::store_for(&self.cx), Ok)
    }

    pub(super) async fn load(&self, key: &Key) -> Result<Option<Versioned<T>>> {
        let record = self.store()?.get(key).await?.as_ref().map(versioned).transpose()?;
        Ok(record.filter(|record| owner::is_visible(&record.value, &self.cx)))
    }

    /// The record with this id, if there is one.
    pub async fn find(&self, id: &str) -> Result<Option<Versioned<T>>> {
        self.load(&self.table.record(id)).await
    }

    /// The record with this id, or `not_found`.
    pub async fn get(&self, id: &str) -> Result<Versioned<T>> {
        self.find(id).await?.ok_or_else(not_found::<T>)
    }

    /// The record that has this entry in a unique index, if there is one.
    pub async fn find_by(
        &self,
        index: &str,
        parts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Option<Versioned<T>>> {
        assert_indexed::<T>(index);
        let key = self.table.indexes(Scope::Unique).part(index).parts(parts);
        match self.store()?.get(&key).await? {
            Some(entry) => self.find(read_pointer(&entry)?).await,
            None => Ok(None),
        }
    }

    /// All records, in the order of their ids.
    pub fn all(&self) -> Query<T> {
        Query::new(self.clone(), None, Key::default())
    }

    /// The records with an entry in `index`, in the order of its parts.
    pub fn by(&self, index: &str) -> Query<T> {
        assert_indexed::<T>(index);
        Query::new(self.clone(), Some(Scope::Shared), Key::of([index]))
    }

    /// The records of any client with an entry from [`Index::across_clients`](crate::Index::across_clients).
    pub fn across_clients(&self, index: &str) -> Query<T> {
        Query::new(self.clone(), Some(Scope::AcrossClients), Key::of([index]))
    }

    /// A page of the records that the caller is allowed, in the order of their ids.
    pub async fn page(&self, paging: &Paging) -> Result<Page<T>> {
        self.all().page(paging).await
    }

    /// Stores a new record. Fails if its id is taken.
    pub async fn create(&self, record: T) -> Result<Versioned<T>> {
        let written = self.cx.transact(async |tx| tx.insert(&record).await).await?;
        Ok(written.map(|()| record))
    }

    /// Changes a record, honouring the caller's precondition. After a conflict with another
    /// write, `change` is called again on the newer record.
    pub async fn update(
        &self,
        id: &str,
        change: impl Fn(&mut T) -> Result<()>,
    ) -> Result<Versioned<T>> {
        self.cx
            .transact(async |tx| {
                let mut record = tx.edit(id).await?;
                change(&mut record)?;
                tx.put(&record).await?;
                Ok(record)
            })
            .await
    }

    /// Deletes a record, honouring the caller's precondition, or fails with `not_found`.
    pub async fn delete(&self, id: &str) -> Result<()> {
        self.cx.transact(async |tx| tx.delete(&tx.edit::<T>(id).await?).await).await.map(drop)
    }

    /// The next hundred ids, without decoding their records: for migrations.
    pub async fn ids_after(&self, id: Option<&str>) -> Result<Vec<String>> {
        if owner::kept_to::<T>(&self.cx).is_some() {
            let own = id.map_or_else(|| self.all(), |id| self.all().beyond(id)).stream();
            return own.take(100).map_ok(|record| record.id()).try_collect().await;
        }
        let prefix = self.table.records();
        let range =
            Range { after: id.map(|id| self.table.record(id)), limit: 100, ..Range::of(prefix) };
        let cells = self.store()?.range(&range).await?;
        Ok(cells.iter().flat_map(|(key, _)| key.parts_after(&range.prefix)).collect())
    }
}

pub(super) fn versioned<T: Record>(cell: &Cell) -> Result<Versioned<T>> {
    Ok(Versioned::new(table::decode(&cell.value)?, cell.revision))
}

pub(super) fn not_found<T: Record>() -> Error {
    Error::not_found(format!("there is no such {}", T::KIND.noun))
}

fn assert_indexed<T: Record>(index: &str) {
    if let Some(indexes) = T::INDEXES {
        assert!(
            indexes.contains(&index),
            "a {} has no index `{index}`, but {indexes:?}",
            T::KIND.noun
        );
    }
}
