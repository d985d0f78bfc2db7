//! A [`Query`](crate::Query) without its type: it walks the cells of records, whoever owns them.

use std::collections::BTreeSet;

use ebl_bus::{Error, Result};
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::index::{BY_OWNER, Scope, UNDER_OWNER};
use super::owner;
use super::read::Reader;
use super::table::{self, TermKeys, read_pointer};
use super::terms::Source;
use crate::Stored;
use crate::keys::{self, Key};
use crate::kv::{Cell, Commit, Range};

/// Records' cells, each with its position for a cursor.
pub(super) type Positioned = BoxStream<'static, Result<(String, Cell)>>;

pub(super) struct Walk {
    pub(super) reader: Reader,
    /// `None` for a walk of the records themselves.
    scope: Option<Scope>,
    /// The index's name and the leading parts.
    pub(super) parts: Key,
    /// What the rest of a key must lie between.
    pub(super) bounds: (Option<Key>, Option<Key>),
    pub(super) search: Option<String>,
    pub(super) reverse: bool,
    beyond: Option<String>,
}

impl Walk {
    pub(super) fn new(reader: Reader, scope: Option<Scope>, parts: Key) -> Self {
        let (bounds, search, reverse, beyond) = Default::default();
        Self { reader, scope, parts, bounds, search, reverse, beyond }
    }

    pub(super) fn begin_beyond(&mut self, id: &str) {
        self.beyond = Some(self.reader.table.record(id).after(&self.prefix()).into());
    }

    pub(super) fn cells(mut self, after: Option<String>, first_step: usize) -> Positioned {
        // A grant that is narrowed to a path may add anybody's records.
        if self.reader.cx.allowed_resources().resources().is_some_and(BTreeSet::is_empty) {
            self = self.in_own_index();
        }
        let after = after.or(self.beyond.take());
        match self.search.take() {
            Some(text) => self.matches(text, after),
            None => self.scan(after, first_step.min(Range::STEP)),
        }
    }

    pub(super) fn tallies(self, after: Option<&str>) -> BoxStream<'static, Result<(String, u64)>> {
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

    pub(super) fn keep_only_terms(self) -> BoxFuture<'static, Result<()>> {
        async move {
            let store = self.reader.store()?;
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
        .boxed()
    }

    /// Under an own-only grant, the same query of the entries that are kept under the caller. An
    /// entry has the same position there, so bounds and cursors stay as they are.
    fn in_own_index(self) -> Self {
        let Some(owner) = owner::kept_to(self.reader.kind, &self.reader.cx) else { return self };
        let index = if self.scope.is_some() { UNDER_OWNER } else { BY_OWNER };
        let parts = Key::of([index, owner]).followed_by(&self.parts);
        Self { scope: self.scope.or(Some(Scope::Shared)), parts, ..self }
    }

    fn scan(self, after: Option<String>, first_step: usize) -> Positioned {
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
            let found = stream::iter(Vec::from_iter(found)).map(Ok);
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
        let (view, storage) = (self.reader.store()?, self.reader.cx.storage()?);
        let stored = view.range(range).await?;
        let in_memory = TermKeys::of(&**storage.store()) == TermKeys::InMemory;
        let Some(scope) = self.scope.filter(|_| in_memory) else { return Ok(stored) };
        let name = Key::default().joined(self.parts.first_part());
        let source = Source { table: self.reader.table.clone(), scope, name };
        // Boxed, as most indexes have no terms, and need not carry the size of this.
        Ok(range.union(stored, Box::pin(source.range(range, &**view, storage)).await?))
    }

    pub(super) fn prefix(&self) -> Key {
        let table = &self.reader.table;
        let root = self.scope.map_or_else(|| table.records(), |scope| table.indexes(scope));
        root.joined(self.parts.as_str())
    }

    /// The record that each index entry points to, unless it or its client has gone since.
    pub(super) async fn follow(&self, pointers: &[&str]) -> Result<Vec<Option<Cell>>> {
        let (store, table) = (self.reader.store()?, &self.reader.table);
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
