//! Keeps what was worked out from records, for as long as none of them changes.

mod misses;

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use ebl_bus::{Context, Result, Revision, json};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use quick_cache::Weighter;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::misses::{Lead, Misses};
use crate::keys::Key;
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
/// That holds for the writes of other nodes too, at the price of a question to the database which
/// requests share. Work that depends on the time must ask [`Stored::is_past`], and work that depends
/// on anything else outside the store must call [`Stored::cache_at_most`].
///
/// Of those who miss a key at the same time, one does the work while the others wait.
/// The work may itself use caches. A cache serves one bus, and clones share what it holds.
pub struct Cache<K, V> {
    kept: Arc<quick_cache::sync::Cache<K, Arc<Kept<V>>, ByBytesRead>>,
    misses: Arc<Misses>,
}

struct Kept<V> {
    value: Arc<V>,
    sources: Sources,
}

/// What a value was worked out from.
#[derive(Default)]
struct Sources {
    /// The stamps of what was read, by those of their areas. While an area's stands, the others need
    /// no look, and no write elsewhere that shares a count with one of them outdates the value.
    stamps: BTreeMap<Stamp, Vec<Stamp>>,
    bytes: u64,
    until: Option<Timestamp>,
    /// One more than the [version](Changes::version) at which the stamps last stood.
    checked_at: AtomicU64,
}

impl Sources {
    fn are_current(&self, changes: &Changes) -> bool {
        let (stands, version) = (|stamp: &Stamp| changes.is_current(*stamp), changes.version() + 1);
        if self.checked_at.load(Relaxed) != version {
            if !self.stamps.iter().all(|(area, stamps)| stands(area) || stamps.iter().all(stands)) {
                return false;
            }
            self.checked_at.store(version, Relaxed);
        }
        self.until.is_none_or(|until| Timestamp::now() < until)
    }

    fn stamp(&mut self, prefix: &Key, changes: &Changes) {
        self.stamps.entry(changes.area_stamp(prefix)).or_default().push(changes.stamp(prefix));
    }

    fn end_by(&mut self, time: Option<Timestamp>) {
        self.until = self.until.into_iter().chain(time).min();
    }

    fn include(&mut self, other: &Self) {
        for (area, stamps) in &other.stamps {
            self.stamps.entry(*area).or_default().extend(stamps);
        }
        self.bytes += other.bytes;
        self.end_by(other.until);
    }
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
        Self { kept: self.kept.clone(), misses: self.misses.clone() }
    }
}

impl<K: Hash + Eq, V> Cache<K, V> {
    /// A cache for values made from about this many bytes of keys and records in all.
    pub fn new(bytes: u64) -> Self {
        let entries = usize::try_from(bytes / (8 * OVERHEAD_BYTES)).unwrap_or(usize::MAX);
        let kept = Arc::new(quick_cache::sync::Cache::with_weighter(entries, bytes, ByBytesRead));
        Self { kept, misses: Arc::default() }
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
        let (storage, changes) = changes_for(cx)?;
        let (mut lead, mut has_waited) = (None, false);
        while let Some(changes) = changes.filter(|_| lead.is_none()) {
            if let Some(kept) = self.kept.get(&key) {
                if let Some(catching_up) = storage.catch_up(cx) {
                    catching_up.await?;
                }
                if kept.sources.are_current(changes) {
                    Recorder::include(&kept.sources, cx);
                    return Ok(kept.value.clone());
                }
            }
            // Only once, or work that fails or is outdated at once would be done one at a time.
            if std::mem::replace(&mut has_waited, true) {
                break;
            }
            lead = self.misses.lead_or_wait(&key).await;
        }
        let (recorder, recording) = Recorder::begin(changes.is_some(), lead.as_ref(), cx)?;
        // Boxed, so that a caller's future has the size of a hit and not of a miss.
        let value = Arc::new(Box::pin(work(recording)).await?);
        if let Some((recorder, changes)) = recorder.zip(changes) {
            let sources = std::mem::take(&mut *recorder.sources.lock());
            if sources.are_current(changes) {
                self.kept.insert(key, Arc::new(Kept { value: value.clone(), sources }));
            } else {
                self.kept.remove(&key);
            }
        }
        Ok(value)
    }
}

/// The store of `cx`, and what a cache can go by there.
fn changes_for(cx: &Context) -> Result<(&Storage, Option<&Changes>)> {
    let storage = cx.storage()?;
    // What one owner sees is not what another does, and a client in transit has other keys.
    let is_plain = cx.allowed_resources().owner().is_none() && !storage.is_for_one_client();
    // There are none in a scope that holds writes back, or in a snapshot.
    let store = View::of(cx).map_or(storage.store(), |view| &view.store);
    Ok((storage, store.changes().filter(|_| is_plain)))
}

/// [Shared](ebl_bus::Builder::share) by a program whose built-in services are all EBL's own.
pub struct Unreplaced;

impl Unreplaced {
    /// The built-in services answer from the store alone, so a [`Cache`] notices each change of an
    /// answer. A replacement, or a layer on the bus, may know of other things: with one of those,
    /// what `cx` works out is kept for `lifetime` at most.
    pub fn or_cache_at_most(lifetime: Duration, cx: &Context) {
        if cx.bus().shared::<Self>().is_err() || cx.bus().has_own_layers() {
            cx.cache_at_most(lifetime);
        }
    }
}

/// The store, noting what is read from it.
pub(crate) struct Recorder {
    base: Arc<dyn Store>,
    /// That of the cache whose work has asked this one. It lies below `base`, so it sees the reads.
    outer: Option<Arc<Recorder>>,
    sources: Mutex<Sources>,
    /// Tells those who wait for the value that it will not be kept.
    wait_is_over: Option<CancellationToken>,
}

impl Recorder {
    /// The context that a value is worked out in, and its recorder if the value may be kept.
    fn begin(
        is_kept: bool,
        lead: Option<&Lead>,
        cx: &Context,
    ) -> Result<(Option<Arc<Self>>, Context)> {
        if !is_kept {
            return Ok((None, cx.clone()));
        }
        let (base, outer) = (Storage::store_for(cx)?.clone(), View::recorder(cx).cloned());
        let wait_is_over = lead.map(|lead| lead.wait_is_over.clone());
        let recorder = Arc::new(Self { base, outer, sources: Mutex::default(), wait_is_over });
        let recording = View::layered(cx, |view| {
            view.store = recorder.clone();
            view.recorder = Some(recorder.clone());
        })?;
        Ok((Some(recorder), recording))
    }

    /// Has the values that the work of `cx` goes into depend on `sources` too.
    fn include(sources: &Sources, cx: &Context) {
        Self::all_of(cx).for_each(|outer| outer.sources.lock().include(sources));
    }

    /// One for each value that the work of `cx` goes into.
    fn all_of(cx: &Context) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(View::recorder(cx), |recorder| recorder.outer.as_ref())
    }

    /// Has those values last until `time` at most.
    pub(crate) fn end_by(time: Timestamp, cx: &Context) {
        for recorder in Self::all_of(cx) {
            recorder.sources.lock().end_by(Some(time));
            if let Some(wait) = recorder.wait_is_over.as_ref().filter(|_| time <= Timestamp::now())
            {
                wait.cancel();
            }
        }
    }

    fn about_to_read(&self, prefix: &Key) {
        let mut sources = self.sources.lock();
        if let Some(changes) = self.base.changes() {
            sources.stamp(prefix, changes);
        }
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

    fn changes(&self) -> Option<&Changes> {
        self.base.changes()
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        self.base.snapshot()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        self.base.load(cells, counters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_write_to_its_own_keys_outdates_what_was_read_in_several_areas() {
        let (changes, mut sources) = (Changes::default(), Sources::default());
        let [user, setting] = ["user", "config"].map(|area| Key::of(["c", "acme", area, "a"]));
        for key in [&user, &setting] {
            let mut part = Sources::default();
            part.stamp(key, &changes);
            sources.include(&part);
        }
        changes.note([&Key::of(["c", "acme", "config", "b"])]);
        // A write elsewhere, which happens to share the user's count.
        changes.note_hashes(Changes::hashes_of([&user]).pop());
        assert!(sources.are_current(&changes));
        changes.note([&setting]);
        assert!(!sources.are_current(&changes));
    }
}
