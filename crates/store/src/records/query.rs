//! Walking records in the order of their ids or of an index.
//!
//! A cursor is the last key that was returned, so a record that keeps its key throughout a walk
//! appears exactly once, whatever else is written meanwhile.

use std::collections::BTreeSet;
use std::ops::{Bound, RangeBounds};

use ebl_bus::{Error, Page, Paging, Result, Versioned, json};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt, future};

use super::index::{BY_OWNER, Scope, UNDER_OWNER, index_text};
use super::owner;
use super::read::versioned;
use super::table::{self, TermKeys, read_pointer, split_line};
use super::terms::Source;
use crate::keys::{self, Key};
use crate::kv::{Cell, Commit, Range};
use crate::{Record, Records, Stored};

/// Records to be listed. Nothing is read until a page, a stream or all of them are asked for.
#[must_use]
pub struct Query<T> {
    pub(super) records: Records<T>,
    /// `None` for a walk of the records themselves.
    pub(super) scope: Option<Scope>,
    /// The index's name and the leading parts.
    pub(super) parts: Key,
    /// What the rest of a key must lie between.
    bounds: (Option<Key>, Option<Key>),
    search: Option<String>,
    reverse: bool,
    beyond: Option<String>,
    filters: Vec<Filter<T>>,
}

type Filter<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;

/// A record is decoded only when it is its turn, as it then takes many times the memory.
pub(super) struct Found<T> {
    /// For a cursor.
    position: String,
    pub(super) record: Versioned<T>,
    cell: Cell,
}

impl<T: Record> Found<T> {
    pub(super) fn decode((position, cell): (String, Cell)) -> Result<Self> {
        Ok(Self { position, record: versioned(&cell)?, cell })
    }
}

impl<T: Record> Query<T> {
    pub(super) fn new(records: Records<T>, scope: Option<Scope>, parts: Key) -> Self {
        Self {
            records,
            scope,
            parts,
            bounds: (None, None),
            search: None,
            reverse: false,
            beyond: None,
            filters: Vec::new(),
        }
    }

    /// Only entries whose next part is `part`.
    pub fn is(self, part: &str) -> Self {
        Self { parts: self.parts.part(part), ..self }
    }

    /// [`is`](Self::is) for a value of any type, by its [`index_text`].
    pub fn equals(self, value: &impl serde::Serialize) -> Self {
        self.is(&index_text(value).unwrap_or_default())
    }

    /// Only entries whose next part, or ids that, start with `text`.
    pub fn starting_with(self, text: &str) -> Self {
        Self { parts: self.parts.start_of(text), ..self }
    }

    /// Only entries whose next part, or ids that, lie in `range`. Parts compare as text, so give
    /// numbers the same width. In a [search](Self::search) it is the part after the word.
    ///
    /// ```
    /// # use ebl_store::{Query, Record};
    /// fn due_in_march<T: Record>(by_due_date: Query<T>) -> Query<T> {
    ///     by_due_date.within("2030-03-01".."2030-04-01")
    /// }
    /// ```
    pub fn within<S: AsRef<str>>(self, range: impl RangeBounds<S>) -> Self {
        let before = |part: &S| Some(Key::default().start_of(part.as_ref()));
        let past = |part: &S| Some(Key::default().past(part.as_ref()));
        let low = match range.start_bound() {
            Bound::Included(part) => before(part),
            Bound::Excluded(part) => past(part),
            Bound::Unbounded => None,
        };
        let high = match range.end_bound() {
            Bound::Included(part) => past(part),
            Bound::Excluded(part) => before(part),
            Bound::Unbounded => None,
        };
        Self { bounds: (low, high), ..self }
    }

    /// Only records in which each word of `text` starts a word of the index's next part, ignoring
    /// case and accents. In Chinese, Japanese and Korean any syllable starts one. They come in the order of the parts after the word, and then of their ids.
    /// A text without words finds nothing, and one of more than 16 words or 1,024 bytes is refused.
    pub fn search(self, text: &str) -> Self {
        Self { search: Some(text.into()), ..self }
    }

    /// In a walk by id, only the records that come after this id, unless a cursor says otherwise.
    pub fn beyond(self, id: &str) -> Self {
        let position = self.records.table.record(id).after(&self.prefix()).into();
        Self { beyond: Some(position), ..self }
    }

    /// From the last to the first.
    pub fn reversed(self) -> Self {
        Self { reverse: true, ..self }
    }

    /// Only records that `keep` accepts. The others are still read, so an index is faster.
    pub fn filter(mut self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.filters.push(Box::new(keep));
        self
    }

    /// Keeps those whose `text` has `part` in it, in any letter case; without a `part`, all. It reads
    /// each record, so for a kind that can have very many, [`search`](Self::search) an index.
    pub fn containing(self, part: Option<&str>, text: fn(&T) -> &str) -> Self {
        let Some(part) = part.map(|part| crate::caseless(part.trim())) else { return self };
        self.filter(move |record| crate::caseless(text(record)).contains(&part))
    }

    /// Only those that the caller's grants cover. A [`page`](Self::page) has no others anyway.
    pub fn visible(self) -> Self {
        let allowed = self.records.cx.allowed_resources().clone();
        self.filter(move |record| owner::allows(&allowed, record))
    }

    /// One page of those that the caller is allowed.
    pub async fn page(self, paging: &Paging) -> Result<Page<T>> {
        self.page_while(paging, |_| true).await
    }

    /// A [`page`](Self::page) that also ends before the first record, after one at least, for which
    /// `has_room` is false: for records that stand for more than they hold.
    pub async fn page_while(
        self,
        paging: &Paging,
        mut has_room: impl FnMut(&T) -> bool,
    ) -> Result<Page<T>> {
        let size = paging.size()?;
        let after = paging.position()?;
        let mut found = self.visible().walk(after, size + 1);
        let (mut records, mut weight, mut last) = (Vec::new(), 0, String::new());
        while let Some(Found { position, record, cell }) = found.try_next().await? {
            let is_full = !has_room(&record) && !records.is_empty();
            if is_full || records.len() == size || weight > Paging::MAX_WEIGHT {
                return Ok(Page::new(records, Some(Paging::cursor_at(&last))));
            }
            weight += json::weight(split_line(&cell.value)?.1);
            records.push(record.value);
            last = position;
        }
        Ok(Page::new(records, None))
    }

    /// All of them, read a few hundred at a time, whatever paths the caller's grants are narrowed to.
    pub fn stream(self) -> BoxStream<'static, Result<Versioned<T>>> {
        self.walk(None, Range::STEP).map_ok(|found| found.record).boxed()
    }

    /// The whole [`stream`](Self::stream) at once: for sets that are known to be small.
    pub async fn collect(self) -> Result<Vec<T>> {
        self.stream().map_ok(|record| record.value).try_collect().await
    }

    /// The first of the [`stream`](Self::stream).
    pub async fn first(self) -> Result<Option<Versioned<T>>> {
        Ok(self.walk(None, 1).try_next().await?.map(|found| found.record))
    }

    /// Each value of the index's next part beyond `after`, in order, with the number of entries that
    /// have it. No record is read, so no filter or search applies.
    pub fn tallies(self, after: Option<&str>) -> BoxStream<'static, Result<(String, u64)>> {
        let after = after.map(|part| Key::default().past(part));
        let query = self.in_own_index();
        let range = query.first_step(after, false, Range::STEP);
        let start = (query, Some(range), None);
        let steps = stream::try_unfold(start, async |(query, range, unfinished)| {
            let Some(range) = range else { return Ok::<_, Error>(None) };
            tokio::task::coop::consume_budget().await;
            let cells = query.step(&range).await?;
            let mut tallies: Vec<(String, u64)> = Vec::from_iter(unfinished);
            for (key, _) in &cells {
                let part = key.parts_after(&range.prefix).next().unwrap_or_default();
                match tallies.last_mut() {
                    Some((last, count)) if *last == part => *count += 1,
                    _ => tallies.push((part, 1)),
                }
            }
            let rest = range.continued(&cells);
            let unfinished = tallies.pop_if(|_| rest.is_some());
            Ok(Some((stream::iter(tallies).map(Ok), (query, rest, unfinished))))
        });
        steps.try_flatten().boxed()
    }

    /// Deletes them all in small commits. If it is interrupted, running it again finishes the job.
    /// They must be the present client's or server-wide.
    pub async fn delete_all(self) -> Result<()> {
        let cx = self.records.cx.clone();
        let mut batches = self.stream().map_ok(|record| record.id()).chunks(32);
        while let Some(batch) = batches.next().await {
            let ids = batch.into_iter().collect::<Result<Vec<_>>>()?;
            cx.transact(async |tx| {
                for id in &ids {
                    tx.remove::<T>(id).await?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// For a migration that turns an index into [terms](crate::Index::terms): removes its other
    /// entries, and no record. That is far quicker than removing them record by record.
    pub async fn keep_only_terms(self) -> Result<()> {
        let store = self.records.store()?;
        let mut next = self.scope.map(|_| Range::of(self.prefix()));
        while let Some(range) = next {
            let (entries, mut commit) = (store.range(&range).await?, Commit::default());
            let others = entries.iter().filter(|(key, cell)| !table::is_term(key, cell));
            others.for_each(|(key, _)| commit.delete(key.clone()));
            if !commit.changes_nothing() {
                store.commit(commit).await?;
            }
            next = range.continued(&entries);
        }
        Ok(())
    }

    /// Under an own-only grant, the same query of the entries that are kept under the caller. An
    /// entry has the same position there, so bounds and cursors stay as they are.
    fn in_own_index(self) -> Self {
        let Some(owner) = owner::kept_to::<T>(&self.records.cx) else { return self };
        let index = if self.scope.is_some() { UNDER_OWNER } else { BY_OWNER };
        let parts = Key::of([index, owner]).followed_by(&self.parts);
        Self { scope: self.scope.or(Some(Scope::Shared)), parts, ..self }
    }

    fn walk(
        mut self,
        after: Option<String>,
        first_step: usize,
    ) -> BoxStream<'static, Result<Found<T>>> {
        if owner::kept_to::<T>(&self.records.cx).is_some() {
            let allowed = self.records.cx.allowed_resources().clone();
            // A grant that is narrowed to a path may add anybody's records.
            if allowed.resources().is_some_and(BTreeSet::is_empty) {
                self = self.in_own_index();
            }
            self.filters.insert(0, Box::new(move |record| owner::allows(&allowed, record)));
        }
        let after = after.or(self.beyond.take());
        let filters = std::mem::take(&mut self.filters);
        let found = if let Some(text) = self.search.take() {
            let reverse = self.reverse;
            self.matches(text, after, reverse)
        } else {
            self.scan(after, first_step.min(Range::STEP))
        };
        found
            .try_filter(move |found| future::ready(filters.iter().all(|keep| keep(&found.record))))
            .boxed()
    }

    fn scan(
        self,
        after: Option<String>,
        first_step: usize,
    ) -> BoxStream<'static, Result<Found<T>>> {
        let after = after.map(|position| Key::default().joined(&position));
        let range = self.first_step(after, self.reverse, first_step);
        let steps = stream::try_unfold((self, Some(range)), async |(query, range)| {
            let Some(range) = range else { return Ok::<_, Error>(None) };
            let cells = query.step(&range).await?;
            let records = match query.scope {
                None => cells.iter().map(|(_, cell)| Some(cell.clone())).collect(),
                Some(_) => {
                    let pointers = cells.iter().map(|(_, cell)| read_pointer(cell));
                    query.follow(&pointers.collect::<Result<Vec<_>>>()?).await?
                }
            };
            let positions = cells.iter().map(|(key, _)| key.after(&range.prefix).into());
            let found = positions.zip(records).filter_map(|(at, record)| Some((at, record?)));
            let found = stream::iter(Vec::from_iter(found)).map(Found::decode);
            Ok(Some((found, (query, range.continued(&cells)))))
        });
        steps.try_flatten().boxed()
    }

    /// The range that begins past `position`, or at its bound if that is farther on.
    fn first_step(&self, position: Option<Key>, reverse: bool, limit: usize) -> Range {
        let (low, high) = self.bounds.clone();
        let after =
            if reverse { position.into_iter().chain(high).min() } else { position.max(low) };
        let after = after.map(|position| self.prefix().followed_by(&position));
        Range { prefix: self.prefix(), after, reverse, limit }
    }

    /// Fewer than the range's limit are the last within the bounds.
    async fn step(&self, range: &Range) -> Result<Vec<(Key, Cell)>> {
        let mut entries = self.entries(range).await?;
        entries.retain(|(key, _)| self.is_within_bounds(key.after(&range.prefix)));
        Ok(entries)
    }

    pub(super) fn is_within_bounds(&self, position: &str) -> bool {
        let (low, high) = &self.bounds;
        low.as_ref().is_none_or(|low| low.as_str() < position)
            && high.as_ref().is_none_or(|high| position < high.as_str())
    }

    /// The records or the index entries in `range`, with the terms that have no keys.
    pub(super) async fn entries(&self, range: &Range) -> Result<Vec<(Key, Cell)>> {
        let (view, storage) = (self.records.store()?, self.records.cx.storage()?);
        let stored = view.range(range).await?;
        let in_memory = TermKeys::of(&**storage.store()) == TermKeys::InMemory;
        let Some(scope) = self.scope.filter(|_| in_memory) else { return Ok(stored) };
        let name = Key::default().joined(self.parts.first_part());
        let source = Source { table: self.records.table.clone(), scope, name };
        // Boxed, as most indexes have no terms, and need not carry the size of this.
        Ok(range.union(stored, Box::pin(source.range(range, &**view, storage)).await?))
    }

    pub(super) fn prefix(&self) -> Key {
        let table = &self.records.table;
        let root = self.scope.map_or_else(|| table.records(), |scope| table.indexes(scope));
        root.joined(self.parts.as_str())
    }

    /// The record that each index entry points to, unless it or its client has gone since.
    pub(super) async fn follow(&self, pointers: &[&str]) -> Result<Vec<Option<Cell>>> {
        let (store, table) = (self.records.store()?, &self.records.table);
        let (mut records, mut marks) = (Vec::new(), Vec::new());
        for pointer in pointers {
            match pointer.split_once('/').filter(|_| self.scope == Some(Scope::AcrossClients)) {
                None => records.push(table.record(pointer)),
                Some((client_uid, id)) => {
                    records.push(table.in_client(client_uid).record(id));
                    marks.push(keys::retired(client_uid));
                }
            }
        }
        let mut cells = store.get_many(&records).await?;
        for (cell, retired) in cells.iter_mut().zip(store.get_many(&marks).await?) {
            cell.take_if(|_| retired.is_some());
        }
        Ok(cells)
    }
}
