//! One kind of record, as one service sees it in one client.

use std::marker::PhantomData;
use std::sync::Arc;

use ebl_bus::{Context, Error, Page, Paging, Result, Versioned};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::index::Scope;
use super::table::{self, Table, read_pointer};
use super::walk::Walk;
use super::{RecordType, owner};
use crate::keys::Key;
use crate::kv::{Cell, Range, Store};
use crate::{Kind, Query, Record, Storage, Stored};

/// The records of kind `T` that the present service has in the present client. Under an own-only
/// grant it has those of the caller, and no way of reading shows another.
pub struct Records<T> {
    reader: Reader,
    kind: PhantomData<fn() -> T>,
}

/// [`Records`] without their type. It gives cells, whoever owns their records.
#[derive(Clone)]
pub(super) struct Reader {
    pub(super) cx: Context,
    /// A transaction's view, or else the context's store is used.
    view: Option<Arc<dyn Store>>,
    pub(super) table: Table,
    pub(super) kind: Kind,
}

impl Reader {
    fn new(kind: Kind, cx: &Context, view: Option<Arc<dyn Store>>) -> Self {
        let table = Table::new(kind, cx.service(), cx.client().uid());
        Self { cx: cx.clone(), view, table, kind }
    }

    pub(super) fn store(&self) -> Result<&Arc<dyn Store>> {
        owner::require_open_kind(self.kind, &self.cx)?;
        Storage::require_none_arriving(self.kind, &self.cx)?;
        self.view.as_ref().map_or_else(|| Storage::store_for(&self.cx), Ok)
    }

    fn find<'a>(&'a self, id: &'a str) -> BoxFuture<'a, Result<Option<Cell>>> {
        async { self.store()?.get(&self.table.record(id)).await }.boxed()
    }

    /// `entry` is the name of a unique index, and its parts.
    fn find_by(&self, entry: Key) -> BoxFuture<'_, Result<Option<Cell>>> {
        async move {
            match self.store()?.get(&self.table.indexes(Scope::Unique).followed_by(&entry)).await? {
                Some(entry) => self.find(read_pointer(&entry)?).await,
                None => Ok(None),
            }
        }
        .boxed()
    }

    fn ids_after<'a>(
        &'a self,
        of: RecordType,
        id: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Vec<String>>> {
        async move {
            if owner::kept_to(self.kind, &self.cx).is_some() {
                let mut walk = Walk::new(self.clone(), None, Key::default());
                if let Some(id) = id {
                    walk.begin_beyond(id);
                }
                let own = walk.cells(None, Range::STEP).try_filter_map(|(_, cell)| async move {
                    let record = (of.decode)(&cell.value)?;
                    Ok(owner::is_visible(&*record, &self.cx).then(|| record.id()))
                });
                return own.boxed().take(100).try_collect().await;
            }
            let (prefix, after) = (self.table.records(), id.map(|id| self.table.record(id)));
            let range = Range { after, limit: 100, ..Range::of(prefix) };
            let cells = self.store()?.range(&range).await?;
            Ok(cells.iter().flat_map(|(key, _)| key.parts_after(&range.prefix)).collect())
        }
        .boxed()
    }
}

impl<T> Clone for Records<T> {
    fn clone(&self) -> Self {
        Self { reader: self.reader.clone(), kind: PhantomData }
    }
}

impl<T: Record> Records<T> {
    pub(crate) fn new(cx: &Context, view: Option<Arc<dyn Store>>) -> Self {
        Self { reader: Reader::new(T::KIND, cx, view), kind: PhantomData }
    }

    fn visible(&self, cell: Option<Cell>) -> Result<Option<Versioned<T>>> {
        let record = cell.as_ref().map(versioned::<T>).transpose()?;
        Ok(record.filter(|record| owner::is_visible(&record.value, &self.reader.cx)))
    }

    /// The record with this id, if there is one.
    pub async fn find(&self, id: &str) -> Result<Option<Versioned<T>>> {
        self.visible(self.reader.find(id).await?)
    }

    /// The record with this id, or `not_found`.
    pub async fn get(&self, id: &str) -> Result<Versioned<T>> {
        self.visible(self.reader.find(id).await?)?.ok_or_else(|| not_found(T::KIND))
    }

    /// The record that has this entry in a unique index, if there is one.
    pub async fn find_by(
        &self,
        index: &str,
        parts: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Option<Versioned<T>>> {
        assert_indexed::<T>(index);
        let entry = Key::of([index]).parts(parts);
        self.visible(self.reader.find_by(entry).await?)
    }

    /// All records, in the order of their ids.
    pub fn all(&self) -> Query<T> {
        Query::new(self.reader.clone(), None, Key::default())
    }

    /// The records with an entry in `index`, in the order of its parts.
    pub fn by(&self, index: &str) -> Query<T> {
        assert_indexed::<T>(index);
        Query::new(self.reader.clone(), Some(Scope::Shared), Key::of([index]))
    }

    /// The records of any client with an entry from [`Index::across_clients`](crate::Index::across_clients).
    pub fn across_clients(&self, index: &str) -> Query<T> {
        Query::new(self.reader.clone(), Some(Scope::AcrossClients), Key::of([index]))
    }

    /// A page of the records that the caller is allowed, in the order of their ids.
    pub async fn page(&self, paging: &Paging) -> Result<Page<T>> {
        self.all().page(paging).await
    }

    /// Stores a new record. Fails if its id is taken.
    pub async fn create(&self, record: T) -> Result<Versioned<T>> {
        let written = self.reader.cx.transact(async |tx| tx.insert(&record).await).await?;
        Ok(written.map(|()| record))
    }

    /// Changes a record, honouring the caller's precondition. After a conflict with another
    /// write, `change` is called again on the newer record.
    pub async fn update(
        &self,
        id: &str,
        change: impl Fn(&mut T) -> Result<()>,
    ) -> Result<Versioned<T>> {
        self.reader
            .cx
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
        self.reader
            .cx
            .transact(async |tx| tx.delete(&tx.edit::<T>(id).await?).await)
            .await
            .map(drop)
    }

    /// The next hundred ids, without decoding their records: for migrations.
    pub async fn ids_after(&self, id: Option<&str>) -> Result<Vec<String>> {
        self.reader.ids_after(RecordType::of::<T>(), id).await
    }
}

pub(super) fn versioned<T: Record>(cell: &Cell) -> Result<Versioned<T>> {
    Ok(Versioned::new(table::decode(&cell.value)?, cell.revision))
}

pub(super) fn not_found(kind: Kind) -> Error {
    Error::not_found(format!("there is no such {}", kind.noun))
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
