//! Walking records in the order of their ids or of an index.
//!
//! A cursor is the last key that was returned, so a record that keeps its key throughout a walk
//! appears exactly once, whatever else is written meanwhile.

use std::ops::{Bound, RangeBounds};
use std::pin::Pin;
use std::task::{self, Poll, ready};

use ebl_bus::{AllowedResources, Context, Page, Paging, Result, Versioned, json};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};

use super::index::{Scope, index_text};
use super::read::{Reader, versioned};
use super::table::split_line;
use super::walk::{Positioned, Walk};
use super::{RecordType, owner};
use crate::keys::Key;
use crate::kv::{Cell, Range};
use crate::{Record, Stored};

/// Records to be listed. Nothing is read until a page, a stream or all of them are asked for.
#[must_use]
pub struct Query<T> {
    walk: Walk,
    /// What the records must lie within, besides passing the filters.
    allowed: AllowedResources,
    filters: Vec<Filter<T>>,
}

type Filter<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;

/// The records of a query. Each is decoded only when it is its turn, as it then takes many times
/// the memory.
struct Matches<T> {
    cells: Positioned,
    allowed: AllowedResources,
    filters: Vec<Filter<T>>,
    /// The position and the cell of the last that was given.
    last: Option<(String, Cell)>,
}

impl<T: Record> Stream for Matches<T> {
    type Item = Result<Versioned<T>>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut task::Context<'_>) -> Poll<Option<Self::Item>> {
        while let Some((position, cell)) = ready!(self.cells.poll_next_unpin(cx)?) {
            let record = versioned::<T>(&cell)?;
            if owner::allows(&self.allowed, &record.value)
                && self.filters.iter().all(|keep| keep(&record))
            {
                self.last = Some((position, cell));
                return Poll::Ready(Some(Ok(record)));
            }
        }
        Poll::Ready(None)
    }
}

impl<T: Record> Query<T> {
    pub(super) fn new(reader: Reader, scope: Option<Scope>, parts: Key) -> Self {
        let is_kept_to_own = owner::kept_to(reader.kind, &reader.cx).is_some();
        let walk = Walk::new(reader, scope, parts);
        let query = Self { walk, allowed: AllowedResources::ALL, filters: Vec::new() };
        if is_kept_to_own { query.visible() } else { query }
    }

    /// Only entries whose next part is `part`.
    pub fn is(mut self, part: &str) -> Self {
        self.walk.parts = self.walk.parts.part(part);
        self
    }

    /// [`is`](Self::is) for a value of any type, by its [`index_text`].
    pub fn equals(self, value: &impl serde::Serialize) -> Self {
        self.is(&index_text(value).unwrap_or_default())
    }

    /// Only entries whose next part, or ids that, start with `text`.
    pub fn starting_with(mut self, text: &str) -> Self {
        self.walk.parts = self.walk.parts.start_of(text);
        self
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
    pub fn within<S: AsRef<str>>(mut self, range: impl RangeBounds<S>) -> Self {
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
        self.walk.bounds = (low, high);
        self
    }

    /// Only records in which each word of `text` starts a word of the index's next part, ignoring
    /// case and accents. In Chinese, Japanese and Korean any syllable starts one. They come in the order of the parts after the word, and then of their ids.
    /// A text without words finds nothing, and one of more than 16 words or 1,024 bytes is refused.
    pub fn search(mut self, text: &str) -> Self {
        self.walk.search = Some(text.into());
        self
    }

    /// In a walk by id, only the records that come after this id, unless a cursor says otherwise.
    pub fn beyond(mut self, id: &str) -> Self {
        self.walk.begin_beyond(id);
        self
    }

    /// From the last to the first.
    pub fn reversed(mut self) -> Self {
        self.walk.reverse = true;
        self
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
        Self { allowed: self.walk.reader.cx.allowed_resources().clone(), ..self }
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
        let mut found = self.visible().matches(after, size + 1);
        let (mut records, mut weight, mut last) = (Vec::new(), 0, String::new());
        while let Some(record) = found.try_next().await? {
            let is_full = !has_room(&record) && !records.is_empty();
            if is_full || records.len() == size || weight > Paging::MAX_WEIGHT {
                return Ok(Page::new(records, Some(Paging::cursor_at(&last))));
            }
            records.push(record.value);
            if let Some((position, cell)) = found.last.take() {
                (last, weight) = (position, weight + json::weight(split_line(&cell.value)?.1));
            }
        }
        Ok(Page::new(records, None))
    }

    /// All of them, read a few hundred at a time, whatever paths the caller's grants are narrowed to.
    pub fn stream(self) -> BoxStream<'static, Result<Versioned<T>>> {
        self.matches(None, Range::STEP).boxed()
    }

    /// The whole [`stream`](Self::stream) at once: for sets that are known to be small.
    pub async fn collect(self) -> Result<Vec<T>> {
        let (mut found, mut all) = (self.matches(None, Range::STEP), Vec::new());
        while let Some(record) = found.try_next().await? {
            all.push(record.value);
        }
        Ok(all)
    }

    /// The first of the [`stream`](Self::stream).
    pub async fn first(self) -> Result<Option<Versioned<T>>> {
        self.matches(None, 1).try_next().await
    }

    /// Each value of the index's next part beyond `after`, in order, with the number of entries that
    /// have it. No record is read, so no filter or search applies.
    pub fn tallies(self, after: Option<&str>) -> BoxStream<'static, Result<(String, u64)>> {
        self.walk.tallies(after)
    }

    /// Deletes them all in small commits. If it is interrupted, running it again finishes the job.
    /// They must be the present client's or server-wide.
    pub async fn delete_all(self) -> Result<()> {
        let cx = self.walk.reader.cx.clone();
        let ids = self.stream().map_ok(|record| record.id());
        delete_each(RecordType::of::<T>(), ids.boxed(), cx).await
    }

    /// For a migration that turns an index into [terms](crate::Index::terms): removes its other
    /// entries, and no record. That is far quicker than removing them record by record.
    pub async fn keep_only_terms(self) -> Result<()> {
        self.walk.keep_only_terms().await
    }

    fn matches(self, after: Option<String>, first_step: usize) -> Matches<T> {
        let Self { walk, allowed, filters } = self;
        Matches { cells: walk.cells(after, first_step), allowed, filters, last: None }
    }
}

fn delete_each(
    of: RecordType,
    ids: BoxStream<'static, Result<String>>,
    cx: Context,
) -> BoxFuture<'static, Result<()>> {
    async move {
        let mut batches = ids.chunks(32);
        while let Some(batch) = batches.next().await {
            let ids = &batch.into_iter().collect::<Result<Vec<_>>>()?;
            cx.transact(|tx| async move {
                for id in ids {
                    tx.take(of, id).await?;
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
    .boxed()
}
