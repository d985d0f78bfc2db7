//! The indexes of events against the log, by a sum of hashes over each term and event.

use std::collections::BTreeMap;

use ebl_bus::{ClientUid, Result};
use futures_util::TryStreamExt;
use xxhash_rust::xxh3::xxh3_64;

use super::Check;
use crate::LogEntry;
use crate::keys::{self, Key};
use crate::log::index::{IndexKeys, decode_postings, terms_of};

/// What each index should hold: a client's, by its uid, and that of the whole log.
#[derive(Default)]
pub(super) struct Expected(BTreeMap<Option<ClientUid>, Sum>);

struct Sum {
    last_indexed: u64,
    hashes: u64,
}

fn add(sum: &mut u64, term: &str, number: u64) {
    *sum = sum.wrapping_add(xxh3_64(&[term.as_bytes(), &number.to_be_bytes()].concat()));
}

impl Check {
    /// An event from before its client was purged is not in that client's list.
    pub(super) async fn expect_indexed(
        &self,
        entry: &LogEntry,
        is_listed: bool,
        all: &mut Expected,
    ) -> Result<()> {
        let (client, terms) = (&entry.event.client_uid, terms_of(entry));
        let own = is_listed.then(|| Some(client.clone()));
        for client in [None].into_iter().chain(own) {
            if !all.0.contains_key(&client) {
                let last = self.snapshot.get(&IndexKeys(client.as_deref()).last()).await?;
                all.0.insert(
                    client.clone(),
                    Sum { last_indexed: keys::read_number(last)?, hashes: 0 },
                );
            }
            if let Some(sum) = all.0.get_mut(&client).filter(|it| entry.number() <= it.last_indexed)
            {
                terms.iter().for_each(|term| add(&mut sum.hashes, term.as_str(), entry.number()));
            }
        }
        Ok(())
    }

    pub(super) async fn event_indexes(&mut self, expected: Expected, trimmed: u64) -> Result<()> {
        for (client, Sum { hashes, .. }) in expected.0 {
            let prefix = IndexKeys(client.as_deref()).terms();
            let (mut cells, mut found) = (self.walk(prefix.clone()), 0);
            while let Some((key, cell)) = cells.try_next().await? {
                let term = Key::of(key.parts_after(&prefix).take(2));
                let numbers = decode_postings(&key, &cell).unwrap_or_default();
                let kept = numbers.into_iter().filter(|&number| number > trimmed);
                kept.for_each(|number| add(&mut found, term.as_str(), number));
            }
            if found != hashes {
                self.fault(&prefix, "the index of events does not agree with the log");
            }
        }
        Ok(())
    }
}
