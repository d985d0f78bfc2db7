//! Indexes each span as it fills, on one node. A log that has no index yet gets it the same way.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;

use ebl_bus::{Context, Error, Result};

use super::terms::TermList;
use super::{IndexKeys, SPAN, microseconds, postings};
use crate::keys::{self, Key};
use crate::kv::{Cell, Commit, Range};
use crate::quota::{Charges, DISK_FULL};
use crate::{Log, LogEntry, Storage};

/// What follows the last event that an index has.
enum Unindexed {
    Span(Box<Span>),
    /// Too few events: a span lacks this many.
    Lacking(usize),
}

struct Span {
    /// The last event before it.
    after: u64,
    entries: Vec<Arc<Indexable>>,
    /// Fails if the events are trimmed or indexed meanwhile.
    commit: Commit,
}

/// What an index needs of an event.
struct Indexable {
    number: u64,
    client_uid: ebl_bus::ClientUid,
    time: u64,
    /// Later than `time` for restored history, which only its client's index is searched for.
    logged_at: u64,
    terms: TermList,
}

/// The events that one of their two indexes has read, the log's or their client's, for the other.
#[derive(Default)]
struct ReadOnce(BTreeMap<u64, Arc<Indexable>>);

impl ReadOnce {
    const MAX: usize = 24 * SPAN;

    fn add(&mut self, entry: LogEntry) -> Arc<Indexable> {
        let (number, terms, time) =
            (entry.number(), TermList::of(&entry), microseconds(entry.event.time));
        let (logged_at, client_uid) = (microseconds(entry.logged_at()), entry.event.client_uid);
        let read = Arc::new(Indexable { number, client_uid, time, logged_at, terms });
        self.0.insert(number, read.clone());
        if self.0.len() > Self::MAX {
            self.0.pop_first();
        }
        read
    }
}

impl Log {
    pub(crate) async fn keep_indexed(&self, cx: Context) -> Result<()> {
        loop {
            self.index_due.send_replace(0);
            let Err(error) = self.index_spans(&cx).await;
            self.index_due.send_replace(u64::MAX);
            if error.code() != DISK_FULL {
                return Err(error);
            }
            tokio::time::sleep(error.retry_after().unwrap_or_default()).await;
        }
    }

    async fn index_spans(&self, cx: &Context) -> Result<Infallible> {
        // How many more events of each client must pass before its own span can be full.
        let mut lacking = HashMap::<String, usize>::new();
        let mut read = ReadOnce::default();
        loop {
            let last = self.last();
            let span = match self.unindexed(None, &mut read).await? {
                Unindexed::Span(span) => *span,
                Unindexed::Lacking(events) => {
                    let due = last + events as u64;
                    self.index_due.send_replace(due);
                    self.wait_past(due - 1).await;
                    continue;
                }
            };
            let mut counts = BTreeMap::<&str, usize>::new();
            for entry in &span.entries {
                *counts.entry(&entry.client_uid).or_default() += 1;
            }
            // The clients come first, so that none is left behind after a crash.
            for (client, count) in counts {
                let lacking = lacking.entry(client.into()).or_default();
                *lacking = lacking.saturating_sub(count);
                while *lacking == 0 {
                    match self.unindexed(Some(client), &mut read).await? {
                        Unindexed::Span(span) => self.index(Some(client), *span, cx).await?,
                        Unindexed::Lacking(events) => *lacking = events,
                    }
                }
            }
            self.index(None, span, cx).await?;
        }
    }

    async fn unindexed(&self, client: Option<&str>, read: &mut ReadOnce) -> Result<Unindexed> {
        let mut guards = vec![IndexKeys(client).last(), keys::trimmed(client)];
        guards.extend(client.map(keys::retired));
        let cells = self.store.get_many(&guards).await?;
        if let [_, _, Some(_retired)] = &cells[..] {
            // It may be restored.
            return Ok(Unindexed::Lacking(1));
        }
        let after = keys::read_number(cells[0].clone())?;
        let listed = self.store.range(&Self::list(client, after, false, SPAN)).await?;
        if listed.len() < SPAN {
            return Ok(Unindexed::Lacking(SPAN - listed.len()));
        }
        let revisions = cells.into_iter().map(|cell| cell.map(|cell| cell.revision));
        let checks = guards.into_iter().zip(revisions).collect();
        let commit = Commit { checks, charges: Charges::limited(), ..Commit::default() };
        let entries = self.indexables(client, listed, read).await?;
        Ok(Unindexed::Span(Box::new(Span { after, entries, commit })))
    }

    async fn indexables(
        &self,
        client: Option<&str>,
        listed: Vec<(Key, Cell)>,
        read: &mut ReadOnce,
    ) -> Result<Vec<Arc<Indexable>>> {
        let (mut entries, mut unread) = (Vec::new(), Vec::new());
        for (key, cell) in listed {
            match read.0.remove(&key.number()?) {
                Some(entry) => entries.push(entry),
                None => unread.push((key, cell)),
            }
        }
        entries.extend(self.entries(client, unread).await?.into_iter().map(|it| read.add(it)));
        entries.sort_by_key(|entry| entry.number);
        Ok(entries)
    }

    /// After a conflict it writes nothing, and the span is found again.
    async fn index(&self, client: Option<&str>, span: Span, cx: &Context) -> Result<()> {
        let (index, Span { after, entries, mut commit }) = (IndexKeys(client), span);
        let Some(last) = entries.last().map(|entry| entry.number) else { return Ok(()) };
        commit.put(index.last(), keys::number(last));

        let mut numbers = HashMap::<_, Vec<_>, foldhash::fast::RandomState>::default();
        for entry in &entries {
            for term in entry.terms.each() {
                let listed = numbers.entry(term).or_default();
                listed.extend((listed.last() != Some(&entry.number)).then_some(entry.number));
            }
        }
        let terms = index.terms();
        let cells =
            numbers.iter().filter_map(|(term, it)| postings::encode(terms.joined(term), it));
        cells.for_each(|(key, value)| commit.put(key, value));

        let times = entries.iter().map(|it| if client.is_some() { it.time } else { it.logged_at });
        let latest = times.clone().fold(self.latest_time(index).await?, u64::max);
        commit.put(index.latest_times().numbered(latest).numbered(last), keys::number(after));
        let earliest = index.earliest_times().numbered(times.fold(u64::MAX, u64::min));
        let outdated = Range {
            after: Some(earliest.clone()),
            limit: u32::MAX as usize,
            ..Range::of(index.earliest_times())
        };
        self.store.range(&outdated).await?.into_iter().for_each(|(key, _)| commit.delete(key));
        commit.put(earliest.numbered(last), []);

        Storage::store_for(cx)?.commit(commit).await.map(drop)
    }

    async fn latest_time(&self, index: IndexKeys<'_>) -> Result<u64> {
        let newest = Range { reverse: true, limit: 1, ..Range::of(index.latest_times()) };
        let key = self.store.range(&newest).await?.pop().map(|(key, _)| key);
        let time = key.and_then(|key| key.parts_after(&newest.prefix).next());
        time.map_or(Ok(0), |time| u64::from_str_radix(&time, 16).map_err(Error::internal))
    }
}
