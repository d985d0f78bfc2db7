//! The ordered key-value store under the records, and all that a backend must implement.

mod changes;
mod group;
pub(crate) mod metered;
pub(crate) mod postgres;
pub(crate) mod sled;
mod staged;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, BTreeSet, btree_map};
use std::ops::Bound::{Excluded, Included};
use std::sync::Arc;

pub(crate) use changes::{Changes, Observer, Stamp};
use ebl_bus::{Error, Result, Revision};
use futures_util::future::{self, BoxFuture};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
pub(crate) use staged::Staged;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::keys::Key;
use crate::quota::Charges;

/// Readers see a commit only once it is durable, and each read sees all of a commit or none.
pub(crate) trait Store: Send + Sync + 'static {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>>;

    /// The cell of each key, in one round trip where there are such.
    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        async move {
            let mut cells = Vec::with_capacity(keys.len());
            for key in keys {
                cells.push(self.get(key).await?);
            }
            Ok(cells)
        }
        .boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>>;

    /// Returns the revision of all that was written, or `None` if a check failed and nothing was.
    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>>;

    /// The number of the last event. Commits number their events on from it, without gaps.
    fn last_event(&self) -> watch::Receiver<u64>;

    /// Whether other processes may use it at the same time.
    fn is_shared(&self) -> bool {
        false
    }

    /// Brings [`last_event`](Self::last_event) and [`changes`](Self::changes) up to all that those
    /// had acknowledged at `time`, and to this process's own last commit.
    fn catch_up(&self, _time: Instant) -> BoxFuture<'_, Result<()>> {
        future::ok(()).boxed()
    }

    /// What the processes that share it have in common, and those on a copy of it have not.
    fn identity(&self) -> &str {
        ""
    }

    /// Changes when the store is found, while it is open, to have gone back to an earlier state.
    /// Whatever was read before that may be undone.
    fn last_restore(&self) -> u64 {
        0
    }

    /// From now on a shared store refuses this process's commits once the keyring is at another
    /// revision than this. `None` ends that.
    fn pin_keyring(&self, _revision: Option<Revision>) {}

    /// What has been written, unless it shows something else than the present commits.
    fn changes(&self) -> Option<&Changes> {
        None
    }

    /// The writes under `prefix` that it shows and has not committed yet.
    fn held_back(&self, _prefix: &Key) -> Writes {
        Writes::new()
    }

    /// The store as of the last acknowledged commit, or a later one. Writers go on meanwhile.
    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>>;

    /// Returns once the store is known to hold all that it has acknowledged.
    fn verified(&self) -> BoxFuture<'_, Result<()>> {
        future::ok(()).boxed()
    }

    /// Rids its files of what was deleted or replaced, if it has any. Returns their bytes before
    /// and after.
    fn compact(&self) -> BoxFuture<'_, Result<(u64, u64)>> {
        future::ok((0, 0)).boxed()
    }

    /// Fills a store that has never been written to, or fails with [`not_empty`]. The cells keep
    /// their revisions, and the next commit goes on from `counters`.
    ///
    /// After an error in `cells`, or a crash, the store is empty again. Nobody may read meanwhile.
    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>>;
}

/// A store at one moment. It holds bounded memory, so its reads may fail once the store has
/// changed too much. Its ranges leave out a backend's own cells, such as [`Counters`].
pub(crate) trait Snapshot: Send + Sync + 'static {
    fn counters(&self) -> Counters;

    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>>;

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>>;
}

/// Any number of cells, each key once.
pub(crate) type Cells = BoxStream<'static, Result<(Key, Cell)>>;

/// All of a snapshot's cells under `prefix`, in order, and read as they are asked for.
pub(crate) fn walk(snapshot: Arc<dyn Snapshot>, prefix: Key) -> Cells {
    let steps =
        stream::try_unfold((snapshot, Some(Range::of(prefix))), async |(snapshot, next)| {
            let Some(range) = next else { return Ok::<_, Error>(None) };
            let cells = snapshot.range(&range).await?;
            let next = range.continued(&cells);
            Ok(Some((stream::iter(cells).map(Ok), (snapshot, next))))
        });
    steps.try_flatten().boxed()
}

/// The last revision and the last event number that a store has given out. Both fit an `i64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    pub(crate) revision: Revision,
    pub(crate) event: u64,
}

pub(crate) fn not_empty() -> Error {
    Error::conflict("the store is not empty; restore into a new data folder or database")
        .with_code("store_not_empty")
}

/// A stored value, with the revision of the commit that wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    pub(crate) revision: Revision,
    pub(crate) value: Arc<[u8]>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Commit {
    /// The revision that each key must still be at; `None` if it must be absent.
    pub(crate) checks: BTreeMap<Key, Option<Revision>>,
    pub(crate) writes: Writes,
    /// Keys that are checked and written, and keep their revisions.
    pub(crate) amended: BTreeSet<Key>,
    pub(crate) events: Vec<NewEvent>,
    pub(crate) charges: Charges,
}

/// Keys with their cells, or with `None` where they have none.
type CellChanges = BTreeMap<Key, Option<Cell>>;

/// `None` deletes.
pub(crate) type Writes = BTreeMap<Key, Option<Arc<[u8]>>>;

/// The cells of one event, each written under its prefix followed by the event's number.
pub(crate) type NewEvent = Vec<(Key, Arc<[u8]>)>;

impl Commit {
    pub(crate) fn put(&mut self, key: Key, value: impl Into<Arc<[u8]>>) {
        self.writes.insert(key, Some(value.into()));
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.writes.insert(key, None);
    }

    /// The bytes of its keys and values.
    pub(crate) fn bytes(&self) -> u64 {
        let writes = self.writes.iter().map(|(key, value)| (key, value.as_deref().unwrap_or(&[])));
        let events = self.events.iter().flatten().map(|(key, value)| (key, &**value));
        writes.chain(events).map(|(key, value)| (key.as_bytes().len() + value.len()) as u64).sum()
    }

    pub(crate) fn changes_nothing(&self) -> bool {
        self.writes.is_empty() && self.events.is_empty()
    }
}

/// Up to `limit` keys that start with `prefix`, beyond `after` in the direction of travel.
#[derive(Clone, Debug)]
pub(crate) struct Range {
    pub(crate) prefix: Key,
    pub(crate) after: Option<Key>,
    pub(crate) reverse: bool,
    pub(crate) limit: usize,
}

impl Range {
    /// Bulk work goes in steps of this many keys, because a large batch holds up every reader.
    pub(crate) const STEP: usize = 256;
    /// The lowest byte that no text in UTF-8 has.
    const BEYOND_TEXT: u8 = 0xF5;

    pub(crate) fn of(prefix: Key) -> Self {
        Self { prefix, after: None, reverse: false, limit: Self::STEP }
    }

    /// The range that goes on from `read`, or `None` if that was the end.
    pub(crate) fn continued(self, read: &[(Key, Cell)]) -> Option<Self> {
        let (last, _) = read.last().filter(|_| read.len() == self.limit)?;
        Some(Self { after: Some(last.clone()), limit: Self::STEP, ..self })
    }

    /// The lowest key that it may have, and the first beyond it. `after` must start with the prefix.
    pub(crate) fn half_open(&self) -> (Vec<u8>, Vec<u8>) {
        let first = self.prefix.as_bytes().to_vec();
        let end = [self.prefix.as_bytes(), &[Self::BEYOND_TEXT]].concat();
        match self.after.as_ref().map(Key::as_bytes) {
            None => (first, end),
            Some(after) if self.reverse => (first, after.to_vec()),
            Some(after) => ([after, &[0]].concat(), end),
        }
    }

    /// Ascending `entries` in the direction of travel.
    pub(crate) fn in_order<I: DoubleEndedIterator>(
        &self,
        mut entries: I,
    ) -> impl Iterator<Item = I::Item> + use<I> {
        let reverse = self.reverse;
        std::iter::from_fn(move || if reverse { entries.next_back() } else { entries.next() })
    }

    /// The entries of `overlay` that lie in the range, ascending and whatever its limit.
    fn within<'a, V>(&self, overlay: &'a BTreeMap<Key, V>) -> btree_map::Range<'a, Key, V> {
        if overlay.is_empty() {
            return btree_map::Range::default();
        }
        let (start, end) = self.half_open();
        overlay.range::<[u8], _>((Included(&*start), Excluded(end.as_slice().max(&start))))
    }

    /// Lays `overlay`, where `None` hides a key, over `base`. For a full result, `base` must have
    /// been read with the limit raised by the overlay's length.
    fn merge(&self, mut base: Vec<(Key, Cell)>, overlay: CellChanges) -> Vec<(Key, Cell)> {
        base.retain(|(key, _)| !overlay.contains_key(key));
        let present = overlay.into_iter().filter_map(|(key, cell)| Some((key, cell?)));
        self.union(base, self.in_order(present).collect())
    }

    /// The first of what two reads of this range have found. Of two cells of a key, `other`'s counts.
    pub(crate) fn union(&self, one: Vec<(Key, Cell)>, other: Vec<(Key, Cell)>) -> Vec<(Key, Cell)> {
        let mut all = other;
        if all.is_empty() {
            all = one;
        } else if !one.is_empty() {
            all.extend(one);
            all.sort_by(|(a, _), (b, _)| if self.reverse { b.cmp(a) } else { a.cmp(b) });
            all.dedup_by(|(a, _), (b, _)| a == b);
        }
        all.truncate(self.limit);
        all
    }

    fn widened_by(&self, more: usize) -> Self {
        Self { limit: self.limit + more, ..self.clone() }
    }
}
