//! The index that lets a search skip the events that it does not want.
//!
//! The whole log has one, and so has each client's list of events. Each is written in the
//! background, a span of events at a time, so a commit pays nothing for it and a search reads the
//! last few events without it.
//!
//! For each term that a span has there is one key, which lists the events with that term. For time,
//! which a clock can set back, there are two rows of keys that rise with the spans: the latest time
//! up to each span, and the earliest from each span on.

mod build;
mod postings;
mod scan;
mod terms;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use ebl_bus::Result;
use jiff::Timestamp;
pub(crate) use postings::decode as decode_postings;
pub use terms::EventSearch;
pub(crate) use terms::terms_of;

use super::{Log, LogEntry};
use crate::keys::{self, Key};
use crate::kv::{Commit, Range};

/// The events that are indexed together.
const SPAN: usize = 256;

/// The keys of one index: a client's, by its uid, or that of the whole log.
#[derive(Clone, Copy)]
pub(crate) struct IndexKeys<'a>(pub(crate) Option<&'a str>);

impl IndexKeys<'_> {
    /// Holds the number of the last event that is indexed.
    pub(crate) fn last(self) -> Key {
        keys::event_index(self.0).part("last")
    }

    pub(crate) fn terms(self) -> Key {
        keys::event_index(self.0).part("term")
    }

    pub(crate) fn term(self, term: &Key) -> Key {
        self.terms().joined(term.as_str())
    }

    fn latest_times(self) -> Key {
        keys::event_index(self.0).part("since")
    }

    fn earliest_times(self) -> Key {
        keys::event_index(self.0).part("until")
    }
}

fn microseconds(time: Timestamp) -> u64 {
    u64::try_from(time.as_microsecond()).unwrap_or_default()
}

impl Log {
    /// Has `commit`, which trims `entries` from the start of the log, take them out of the indexes.
    pub(super) async fn unindex(&self, entries: &[LogEntry], commit: &mut Commit) -> Result<()> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for entry in entries {
            for client in [None, Some(&*entry.event.client_uid)] {
                lists.entry(client).or_default().push(entry);
            }
        }
        for (client, entries) in lists {
            let index = IndexKeys(client);
            let last = self.store.get(&index.last()).await?;
            commit.checks.insert(index.last(), last.as_ref().map(|cell| cell.revision));
            let indexed = keys::read_number(last)?;
            let (mut candidates, mut trimmed) = (Vec::new(), None);
            // Each key ends with the last event that it stands for, and goes with that one.
            for entry in entries.into_iter().take_while(|entry| entry.number() <= indexed) {
                let key = |term| index.term(&term).numbered(entry.number());
                candidates.extend(terms_of(entry).into_iter().map(key));
                trimmed = Some(entry.number());
            }
            let Some(trimmed) = trimmed else { continue };
            let found = self.store.get_many(&candidates).await?;
            for (key, _) in candidates.into_iter().zip(found).filter(|(_, cell)| cell.is_some()) {
                commit.delete(key);
            }
            for times in [index.latest_times(), index.earliest_times()] {
                let oldest = Range { limit: 2, ..Range::of(times) };
                for (key, _) in self.store.range(&oldest).await? {
                    if key.number()? <= trimmed {
                        commit.delete(key);
                    }
                }
            }
        }
        Ok(())
    }
}
