//! A search: through the index as far as that goes, and event by event beyond it.

use ebl_bus::{Error, Result};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};

use super::postings::Postings;
use super::{EventSearch, IndexKeys, microseconds};
use crate::keys;
use crate::kv::Range;
use crate::{Log, LogEntry};

/// The events that are read at once.
const STEP: usize = 128;

type Entries = BoxStream<'static, Result<LogEntry>>;

/// The events after one number, and up to another.
#[derive(Clone, Copy)]
struct EventRange {
    after: u64,
    last: u64,
}

impl EventRange {
    fn after(after: u64) -> Self {
        Self { after, last: u64::MAX - 1 }
    }

    fn within(self, other: Self) -> Self {
        Self { after: self.after.max(other.after), last: self.last.min(other.last) }
    }

    fn contains(self, number: u64) -> bool {
        self.after < number && number <= self.last
    }
}

impl Log {
    /// The events beyond `from` that may meet `search`: of one client, by its uid, or of all.
    ///
    /// All that meet it and are not internal come, in order. So do a few hundred others, however
    /// long the log is, and the caller must leave those out.
    pub async fn search(
        &self,
        client: Option<&str>,
        search: &EventSearch,
        from: Option<u64>,
        newest_first: bool,
    ) -> Result<Entries> {
        let wanted = match from {
            Some(before) if newest_first => EventRange { after: 0, last: before.saturating_sub(1) },
            _ => EventRange::after(from.unwrap_or(0)),
        };
        let (indexed, timely) = self.indexed_part(client, search).await?;
        let scan =
            |search, left| Scan::new(self, client, search, wanted.within(left), newest_first);
        let (old, new) =
            (scan(search, timely), scan(&EventSearch::default(), EventRange::after(indexed)));
        let scans = if newest_first { [new, old] } else { [old, new] };
        Ok(stream::iter(scans).flat_map(Scan::entries).boxed())
    }

    /// [`follow`](Self::follow), without most of the past events that do not meet `search`.
    pub fn follow_search(&self, client: Option<&str>, search: EventSearch, after: u64) -> Entries {
        let (log, client) = (self.clone(), client.map(str::to_owned));
        let begin = async move {
            let client = client.as_deref();
            let (indexed, timely) = log.indexed_part(client, &search).await?;
            let past =
                Scan::new(&log, client, &search, timely.within(EventRange::after(after)), false);
            let past = Scan { must_keep_up: true, ..past };
            Ok::<_, Error>(past.entries().chain(log.follow(client.as_slice(), after.max(indexed))))
        };
        begin.try_flatten_stream().boxed()
    }

    /// The last event that the index has, and the stretch up to there that the search's times leave.
    async fn indexed_part(
        &self,
        client: Option<&str>,
        search: &EventSearch,
    ) -> Result<(u64, EventRange)> {
        if search.is_empty() {
            return Ok((0, EventRange { after: 0, last: 0 }));
        }
        let index = IndexKeys(client);
        let indexed = keys::read_number(self.store.get(&index.last()).await?)?;
        let mut timely = EventRange { after: 0, last: indexed };
        let first_beyond = |prefix: keys::Key, time, reverse| async move {
            let after = Some(prefix.clone().numbered(time));
            Ok::<_, Error>(
                self.store.range(&Range { prefix, after, reverse, limit: 1 }).await?.pop(),
            )
        };
        if let Some(since) = search.since {
            let span = first_beyond(index.latest_times(), microseconds(since), false).await?;
            timely.after = span.map_or(Ok(indexed), |(_, after)| keys::read_number(Some(after)))?;
        }
        if let Some(until) = search.until {
            let span = first_beyond(index.earliest_times(), microseconds(until) + 1, true).await?;
            timely.last = span.map_or(Ok(0), |(key, _)| key.number())?.min(indexed);
        }
        Ok((indexed, timely))
    }
}

/// A walk over one stretch.
struct Scan {
    log: Log,
    client: Option<String>,
    /// Without any, each event is read.
    conditions: Vec<Vec<Postings>>,
    left: EventRange,
    reverse: bool,
    /// Whether it fails once retention has overtaken it.
    must_keep_up: bool,
}

impl Scan {
    fn new(
        log: &Log,
        client: Option<&str>,
        search: &EventSearch,
        left: EventRange,
        reverse: bool,
    ) -> Self {
        let postings = |term| Postings::new(IndexKeys(client).term(term), reverse);
        let conditions = search.conditions.iter().map(|any| any.iter().map(postings).collect());
        let (log, client) = (log.clone(), client.map(Into::into));
        Self { log, client, conditions: conditions.collect(), left, reverse, must_keep_up: false }
    }

    fn entries(self) -> Entries {
        let steps = stream::try_unfold(self, |mut scan| async move {
            let EventRange { after, last } = scan.left;
            if after >= last {
                return Ok::<_, Error>(None);
            }
            let entries = if scan.conditions.is_empty() {
                scan.listed().await?
            } else {
                scan.found().await?
            };
            if scan.must_keep_up {
                scan.log.require_kept_after(scan.client.as_deref(), after).await?;
            }
            tokio::task::yield_now().await;
            Ok(Some((stream::iter(entries).map(Ok), scan)))
        });
        steps.try_flatten().boxed()
    }

    /// Moves on beyond `number`, or to the end.
    fn pass(&mut self, number: Option<u64>) {
        match number.filter(|&number| self.left.contains(number)) {
            Some(number) if self.reverse => self.left.last = number - 1,
            Some(number) => self.left.after = number,
            None => self.left.last = 0,
        }
    }

    async fn listed(&mut self) -> Result<Vec<LogEntry>> {
        let client = self.client.as_deref();
        let from = if self.reverse { self.left.last + 1 } else { self.left.after };
        let listed = self.log.store.range(&Log::list(client, from, self.reverse, STEP)).await?;
        let reached = listed.get(STEP - 1).map(|(key, _)| key.number()).transpose()?;
        let mut entries = self.log.entries(client, listed).await?;
        entries.retain(|entry| self.left.contains(entry.number()));
        self.pass(reached);
        Ok(entries)
    }

    async fn found(&mut self) -> Result<Vec<LogEntry>> {
        let mut numbers = Vec::new();
        while numbers.len() < STEP && self.left.after < self.left.last {
            let number = self.next_match().await?;
            numbers.extend(number);
            self.pass(number);
        }
        self.log.numbered(numbers).await
    }

    /// Each condition in turn skips to where the last one stopped, until all agree.
    async fn next_match(&mut self) -> Result<Option<u64>> {
        let nearest = if self.reverse { u64::max } else { u64::min };
        let mut wanted = if self.reverse { self.left.last } else { self.left.after + 1 };
        let (mut agreeing, mut turn) = (0, 0);
        while agreeing < self.conditions.len() {
            let mut next = None;
            for postings in &mut self.conditions[turn] {
                let number = postings.seek(wanted, &*self.log.store).await?;
                next = next.into_iter().chain(number).reduce(nearest);
            }
            let Some(next) = next.filter(|&next| self.left.contains(next)) else { return Ok(None) };
            agreeing = if next == wanted { agreeing + 1 } else { 1 };
            (wanted, turn) = (next, (turn + 1) % self.conditions.len());
        }
        Ok(Some(wanted))
    }
}
