//! [Terms](crate::Index::terms) in memory, for a process that sees every write.
//!
//! On disk, each record has only its own list of them. The first query of an index reads these
//! lists, and each later one reads again the records that have been written since.

mod set;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ebl_bus::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::{Mutex, RwLock};
use tokio::sync::OwnedMutexGuard;

use self::set::{Lists, Pieces, TermSet};
use super::index::{Scope, Terms};
use super::table::{self, Table, TermKeys};
use crate::Storage;
use crate::keys::{self, Key};
use crate::kv::{Cell, Cells, Observer, Range, Staged, Store};

/// With more records written since the last query, an index is read afresh.
const MAX_CHANGED: usize = 8192;
/// While all indexes take more than this, those that are [`IDLE`] make way for new ones.
const BUDGET_BYTES: usize = 64 << 20;
const IDLE: Duration = Duration::from_secs(300);

/// The indexes that are in memory, by [the tables that have them](Table::home_of).
#[derive(Default)]
pub(crate) struct TermIndexes(RwLock<HashMap<Table, Vec<Arc<TermIndex>>>>);

/// One index of one table, or of that table in all clients.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) table: Table,
    pub(super) scope: Scope,
    /// As a key of one part.
    pub(super) name: Key,
}

struct TermIndex {
    source: Source,
    set: Arc<tokio::sync::Mutex<TermSet>>,
    /// The keys of the records that `set` is behind with; `None` for all of them.
    changed: Mutex<Option<BTreeSet<Key>>>,
    used_at: Mutex<Instant>,
    bytes: AtomicUsize,
}

impl Observer for TermIndexes {
    fn written(&self, key: &Key) {
        let open = self.0.read();
        if open.is_empty() {
            return;
        }
        // A restored client appears with records that were passed over while it was hidden.
        if keys::is_retirement(key) {
            let across = open.values().flatten().filter(|index| index.source.spans_clients());
            across.for_each(|index| *index.changed.lock() = None);
        }
        let Some((table, _)) = Table::of_record(key) else { return };
        let homes = [&table, &table.home_of(Scope::AcrossClients)].map(|home| open.get(home));
        for index in homes.into_iter().flatten().flatten() {
            let mut changed = index.changed.lock();
            changed.take_if(|keys| keys.insert(key.clone()) && keys.len() > MAX_CHANGED);
        }
    }
}

impl TermIndexes {
    fn open(&self, source: &Source) -> Arc<TermIndex> {
        let home = source.table.home_of(source.scope);
        let find = |open: &[Arc<TermIndex>]| {
            let is_it = |it: &Source| (it.scope, &it.name) == (source.scope, &source.name);
            open.iter().find(|index| is_it(&index.source)).cloned()
        };
        if let Some(index) = self.0.read().get(&home).and_then(|open| find(open)) {
            *index.used_at.lock() = Instant::now();
            return index;
        }
        let mut all = self.0.write();
        if all.values().flatten().map(|it| it.bytes.load(Relaxed)).sum::<usize>() > BUDGET_BYTES {
            all.retain(|_, open| {
                open.retain(|it| Arc::strong_count(it) > 1 || it.used_at.lock().elapsed() < IDLE);
                !open.is_empty()
            });
        }
        let open = all.entry(home).or_default();
        find(open).unwrap_or_else(|| open.push_mut(Arc::new(TermIndex::of(source.clone()))).clone())
    }
}

impl TermIndex {
    fn of(source: Source) -> Self {
        let (set, changed, bytes) = Default::default();
        Self { source, set, changed, used_at: Mutex::new(Instant::now()), bytes }
    }

    /// The set, with every write that was acknowledged before this call.
    async fn current(self: Arc<Self>, storage: &Storage) -> Result<OwnedMutexGuard<TermSet>> {
        let mut set = self.set.clone().lock_owned().await;
        if self.changed.lock().as_ref().is_some_and(BTreeSet::is_empty) {
            return Ok(set);
        }
        // On a thread of its own it holds up nobody, and ends even if its caller gives up.
        let (runtime, storage) = (tokio::runtime::Handle::current(), storage.clone());
        let update = tokio::task::spawn_blocking(move || {
            let changed = self.changed.lock().replace(BTreeSet::new());
            let outcome = runtime.block_on(self.source.update(&mut set, changed, &storage));
            self.bytes.store(set.bytes(), Relaxed);
            outcome.map(|()| set).inspect_err(|_| *self.changed.lock() = None)
        });
        update.await.map_err(Error::internal)?
    }
}

impl Source {
    /// The cells that `range` would have in `view` if terms had keys.
    pub(super) async fn range(
        &self,
        range: &Range,
        view: &dyn Store,
        storage: &Storage,
    ) -> Result<Vec<(Key, Cell)>> {
        // A range, because a transaction is not to be run again when another writes this key.
        let first = |prefix| Range { limit: 1, ..Range::of(prefix) };
        if view.range(&first(self.table.has_terms(self.scope, &self.name))).await?.is_empty() {
            return Ok(Vec::new());
        }
        // By this read a cache learns what its value depends on.
        let records = if self.spans_clients() { keys::clients() } else { self.table.records() };
        view.range(&first(records.clone())).await?;

        let (mut own, mut replaced) = (Lists::default(), HashSet::new());
        for (key, value) in view.held_back(&records) {
            let Some((holder, lists)) = self.terms_of(&key, value.as_deref())? else { continue };
            lists.iter().for_each(|terms| _ = own.add(&holder, terms));
            replaced.insert(holder.as_str().to_owned());
        }
        let set = storage.terms.open(self).current(storage).await?;
        let committed = self.read(&set, range, |holder| !replaced.contains(holder));
        let own = self.read(&TermSet::of(own), range, |_| true);
        Ok(range.union(committed, own))
    }

    fn read(&self, set: &TermSet, range: &Range, keep: impl Fn(&str) -> bool) -> Vec<(Key, Cell)> {
        let (root, (start, end)) = (self.table.indexes(self.scope), range.half_open());
        let skipped = root.as_bytes().len();
        let entries = range.in_order(set.range(&start[skipped..], &end[skipped..]));
        let mut cells = Vec::new();
        for pieces in entries.filter(|[.., holder]| keep(holder)) {
            if cells.len() == range.limit {
                break;
            }
            let cell = cell(&root, pieces);
            if cells.last() != Some(&cell) {
                cells.push(cell);
            }
        }
        cells
    }

    fn spans_clients(&self) -> bool {
        self.scope == Scope::AcrossClients && !self.table.is_server_wide()
    }

    /// The holder and its terms in this index, if `key` is that of a record which may have any.
    fn terms_of(&self, key: &Key, value: Option<&[u8]>) -> Result<Option<(Key, Vec<Terms>)>> {
        let is_ours = |table: &Table| table.home_of(self.scope) == self.table.home_of(self.scope);
        let Some((table, id)) = Table::of_record(key).filter(|(table, _)| is_ours(table)) else {
            return Ok(None);
        };
        let mut lists = value.map(table::decode_terms).transpose()?.unwrap_or_default();
        lists.retain(|list| list.scope == self.scope && list.head.starts_with(&self.name));
        Ok(Some((table.holder(self.scope, &id), lists)))
    }

    async fn update(
        &self,
        set: &mut TermSet,
        changed: Option<BTreeSet<Key>>,
        storage: &Storage,
    ) -> Result<()> {
        let Some(changed) = changed else {
            *set = TermSet::default();
            *set = TermSet::of(self.all_lists(storage).await?);
            return Ok(());
        };
        for key in changed {
            let cell = storage.store().get(&key).await?;
            if let Some((holder, lists)) =
                self.terms_of(&key, cell.as_ref().map(|it| &*it.value))?
            {
                set.replace(&holder, &lists);
            }
        }
        Ok(())
    }

    async fn all_lists(&self, storage: &Storage) -> Result<Lists> {
        let mut lists = Lists::default();
        if !self.spans_clients() {
            return self.add_lists(&self.table, &mut lists, storage).await.map(|()| lists);
        }
        for uid in storage.client_uids().await? {
            self.add_lists(&self.table.in_client(&uid), &mut lists, storage).await?;
        }
        Ok(lists)
    }

    async fn add_lists(&self, table: &Table, lists: &mut Lists, storage: &Storage) -> Result<()> {
        // Short steps, as the writer waits for each, and other readers behind it.
        let step = |range| Range { limit: Range::STEP / 4, ..range };
        let mut next = Some(Range::of(table.records()));
        while let Some(range) = next.map(step) {
            let records = storage.store().range(&range).await?;
            for (key, cell) in &records {
                let Some((holder, terms)) = self.terms_of(key, Some(&cell.value))? else {
                    continue;
                };
                terms.iter().for_each(|terms| _ = lists.add(&holder, terms));
            }
            next = range.continued(&records);
        }
        Ok(())
    }
}

fn cell(root: &Key, pieces: Pieces) -> (Key, Cell) {
    let holder = Key::default().joined(pieces[3]);
    let holder = Vec::from_iter(holder.parts_after(&Key::default()));
    let pointer = table::pointer(&holder[0], holder.get(1).map(String::as_str));
    let cell = Cell { revision: Staged::PENDING, value: pointer.as_bytes().into() };
    (root.joined(&pieces.concat()), cell)
}

/// The cells of any store, with keys for their terms or without, as `terms` has it.
pub(crate) fn adapt(cells: Cells, terms: TermKeys) -> Cells {
    let with_terms = move |(key, cell): (Key, Cell)| {
        let mut cells = Vec::new();
        // A list that cannot be read is for `check` to report, and no reason to lose the rest.
        if let Some((table, id)) = Table::of_record(&key).filter(|_| terms == TermKeys::Stored)
            && let Ok(index) = table::decode_index(&cell.value)
        {
            let entries = table.entries(&index, &id, terms).into_iter();
            cells.extend(entries.map(|(key, value)| (key, Cell { value, ..cell.clone() })));
            cells.retain(|(key, cell)| table::is_term(key, cell));
        }
        if !table::is_term(&key, &cell) {
            cells.push((key, cell));
        }
        stream::iter(cells).map(Ok)
    };
    cells.map_ok(with_terms).try_flatten().boxed()
}
