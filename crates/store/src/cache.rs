//! Keeps what was worked out from records, for as long as none of them changes.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Context, Result, Revision, json};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use quick_cache::Weighter;
use tokio::sync::watch;

use crate::keys::{self, Key};
use crate::kv::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Stamp, Store};
use crate::view::View;
use crate::{Storage, Stored};

/// Roughly what an entry takes besides the records that it was made from.
const OVERHEAD_BYTES: u64 = 256;
/// With more stamps than this, most writes anywhere would share a count with one of them.
const MAX_KEYS_STAMPED_SINGLY: usize = 64;
/// The [`json::weight`] of a record that has only fields, which take about their bytes.
const PLAIN_WEIGHT: usize = 24 << 10;

/// Values that a service works out from records, for its busiest questions.
///
/// A cache notes all that is read while a value is worked out, in any service that is called, and
/// works it out again after a write to any of that. So the request after a write sees the write.
/// Work that depends on the time must ask [`Stored::is_past`].
///
/// Nothing is kept where other nodes write to the same store, unless the cache is
/// [`guarded`](Self::guarded). A cache serves one bus, and clones share what it holds.
pub struct Cache<K, V> {
    kept: Arc<quick_cache::sync::Cache<K, Arc<Kept<V>>, ByBytesRead>>,
    lifetime: Option<Duration>,
    is_guarded: bool,
}

struct Kept<V> {
    value: Arc<V>,
    sources: Sources,
}

/// What a value was worked out from.
#[derive(Default)]
struct Sources {
    stamps: Vec<Stamp>,
    /// On a shared store, which has no stamps.
    guards: Vec<(Key, Option<Revision>)>,
    bytes: u64,
    until: Option<Timestamp>,
}

#[derive(Clone)]
struct ByBytesRead;

impl<K, V> Weighter<K, Arc<Kept<V>>> for ByBytesRead {
    fn weight(&self, _: &K, kept: &Arc<Kept<V>>) -> u64 {
        OVERHEAD_BYTES + kept.sources.bytes
    }
}

impl<K, V> Clone for Cache<K, V> {
    fn clone(&self) -> Self {
        Self { kept: self.kept.clone(), ..*self }
    }
}

impl<K: Hash + Eq, V> Cache<K, V> {
    /// A cache for values made from about this many bytes of keys and records in all.
    pub fn new(bytes: u64) -> Self {
        let entries = usize::try_from(bytes / (8 * OVERHEAD_BYTES)).unwrap_or(usize::MAX);
        let kept = Arc::new(quick_cache::sync::Cache::with_weighter(entries, bytes, ByBytesRead));
        Self { kept, lifetime: None, is_guarded: false }
    }

    /// Keeps no value for longer than this: for work that calls a service which may have its data
    /// somewhere else than in the store.
    #[must_use]
    pub fn lasting(self, lifetime: Duration) -> Self {
        Self { lifetime: Some(lifetime), ..self }
    }

    /// Keeps values on a shared store too. There each use reads only the guards that the work
    /// [depends on](Self::depend_on), so every commit that changes a value must touch one of those.
    #[must_use]
    pub fn guarded(self) -> Self {
        Self { is_guarded: true, ..self }
    }

    /// Makes the value that is being worked out in `cx` last only until one of these guards of its
    /// client is touched. Call it before reading the records that they stand for.
    pub async fn depend_on(guards: impl IntoIterator<Item = String>, cx: &Context) -> Result<()> {
        let Some(recorder) = View::recorder(cx) else { return Ok(()) };
        let key = |name: String| keys::guard(cx.client().uid(), cx.service(), &name);
        let keys = Vec::from_iter(guards.into_iter().map(key));
        let revisions = revisions(&keys, &*recorder.base).await?;
        recorder.sources.lock().guards.extend(keys.into_iter().zip(revisions));
        Ok(())
    }

    /// The value for `key`, which must name all that it depends on besides records and the time.
    /// `work` must read through the context that it is given. An error is not kept.
    pub async fn get<F>(
        &self,
        key: K,
        cx: &Context,
        work: impl FnOnce(Context) -> F,
    ) -> Result<Arc<V>>
    where
        F: Future<Output = Result<V>>,
    {
        let store = cx.storage()?.store();
        // Held-back writes are unknown here, and an outer cache must see every read.
        let is_plain = View::held_back(cx).is_none() && View::recorder(cx).is_none();
        // What one owner sees is not what another does.
        let is_plain = is_plain && cx.allowed_resources().owner().is_none();
        let current = match store.changes() {
            Some(changes) if is_plain => self.current(&key, changes),
            None if is_plain && self.is_guarded => Box::pin(self.by_guards(&key, &**store)).await?,
            _ => return Box::pin(work(cx.clone())).await.map(Arc::new),
        };
        if let Some(value) = current {
            return Ok(value);
        }
        let until = self.lifetime.and_then(|lifetime| Timestamp::now().checked_add(lifetime).ok());
        let sources = Mutex::new(Sources { until, ..Sources::default() });
        let recorder = Arc::new(Recorder { base: Storage::store_for(cx)?.clone(), sources });
        let recording = View::layered(cx, |view| {
            view.store = recorder.clone();
            view.recorder = Some(recorder.clone());
        })?;
        // Boxed, so that a caller's future has the size of a hit and not of a miss.
        let value = Arc::new(Box::pin(work(recording)).await?);
        let sources = std::mem::take(&mut *recorder.sources.lock());
        self.kept.insert(key, Arc::new(Kept { value: value.clone(), sources }));
        Ok(value)
    }

    fn current(&self, key: &K, changes: &Changes) -> Option<Arc<V>> {
        let kept = self.kept.get(key)?;
        let is_current = kept.sources.stamps.iter().all(|&stamp| changes.is_current(stamp));
        kept.value_in_time().filter(|_| is_current)
    }

    async fn by_guards(&self, key: &K, store: &dyn Store) -> Result<Option<Arc<V>>> {
        let kept = self.kept.get(key).filter(|kept| !kept.sources.guards.is_empty());
        let Some(kept) = kept else { return Ok(None) };
        let (keys, then): (Vec<_>, Vec<_>) = kept.sources.guards.iter().cloned().unzip();
        let is_current = revisions(&keys, store).await? == then;
        Ok(kept.value_in_time().filter(|_| is_current))
    }
}

impl<V> Kept<V> {
    fn value_in_time(&self) -> Option<Arc<V>> {
        self.sources.until.is_none_or(|until| Timestamp::now() < until).then(|| self.value.clone())
    }
}

async fn revisions(keys: &[Key], store: &dyn Store) -> Result<Vec<Option<Revision>>> {
    Ok(store.get_many(keys).await?.into_iter().map(|cell| Some(cell?.revision)).collect())
}

/// The store, noting what is read from it.
pub(crate) struct Recorder {
    base: Arc<dyn Store>,
    sources: Mutex<Sources>,
}

impl Recorder {
    pub(crate) fn holds_until(&self, time: Timestamp) {
        let until = &mut self.sources.lock().until;
        *until = Some(until.map_or(time, |earlier| earlier.min(time)));
    }

    fn about_to_read(&self, prefix: &Key) {
        let mut sources = self.sources.lock();
        sources.stamps.extend(self.base.changes().map(|changes| changes.stamp(prefix)));
        sources.bytes += prefix.as_bytes().len() as u64;
    }

    fn has_read<'a>(&self, cells: impl IntoIterator<Item = &'a Cell>) {
        // A record of very many values takes far more than its bytes once it is decoded.
        let bytes =
            |it: &Cell| it.value.len().max(json::weight(&it.value).saturating_sub(PLAIN_WEIGHT));
        self.sources.lock().bytes += cells.into_iter().map(bytes).sum::<usize>() as u64;
    }
}

impl Store for Recorder {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.about_to_read(key);
        self.base.get(key).inspect_ok(|cell| self.has_read(cell)).boxed()
    }

    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        if keys.len() > MAX_KEYS_STAMPED_SINGLY {
            self.about_to_read(&Key::shared_by(keys));
        } else {
            keys.iter().for_each(|key| self.about_to_read(key));
        }
        self.base.get_many(keys).inspect_ok(|cells| self.has_read(cells.iter().flatten())).boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.about_to_read(&range.prefix);
        let cells = self.base.range(range);
        cells.inspect_ok(|cells| self.has_read(cells.iter().map(|(_, cell)| cell))).boxed()
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        self.base.commit(commit)
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.base.last_event()
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.base.snapshot()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.base.load(cells, counters)
    }
}
