//! Verifies a store from its cells alone, so it covers every service without knowing its types.

mod event_index;
mod events;
mod records;
mod renewals;
#[cfg(test)]
mod tests;
mod usage;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use ebl_bus::Result;
use futures_util::TryStreamExt;

use crate::Storage;
use crate::keys::{self, Key};
use crate::kv::{self, Cells, Commit, Range, Snapshot, Writes};
use crate::records::table::TermKeys;

const MAX_FAULTS_NAMED: usize = 100;

/// What a [check](Storage::check) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CheckReport {
    /// How many records there are of each kind, named `context/noun`.
    pub records: BTreeMap<String, u64>,
    /// How many entries they have in indexes.
    pub index_entries: u64,
    /// How many large values they hold in chunks.
    pub blobs: u64,
    /// How many events the log holds.
    pub events: u64,
    /// The indexes that an unfinished migration is renewing, named `context/noun/index`.
    pub unfinished: BTreeSet<String>,
    /// How many things are wrong.
    pub fault_count: u64,
    /// The first hundred of them, in words.
    pub faults: Vec<String>,
}

struct Check {
    snapshot: Arc<dyn Snapshot>,
    /// The uids of deleted clients, whose data is removed bit by bit and need not agree.
    retired: BTreeSet<String>,
    terms: TermKeys,
    /// The bytes of each client's records, by their kind.
    usage: BTreeMap<String, BTreeMap<String, u64>>,
    report: CheckReport,
    /// What would make the indexes agree with the records.
    repairs: Writes,
}

impl Storage {
    /// Reads the whole store as of one moment, to see that indexes agree with records, that large
    /// values have all their chunks, and that no event is missing.
    #[doc(hidden)]
    pub async fn check(&self) -> Result<CheckReport> {
        let mut check = self.check_records().await?;
        check.meters().await?;
        check.events().await?;
        Ok(check.report)
    }

    /// Adds the index entries that records lack, and removes those that no record has. Returns how
    /// many that were. Nothing else may write meanwhile.
    #[doc(hidden)]
    pub async fn repair_indexes(&self) -> Result<usize> {
        let mut count = 0;
        // A unique entry that the first round removes may be another record's in the second.
        for _ in 0..2 {
            let repairs = Vec::from_iter(self.check_records().await?.repairs);
            if repairs.is_empty() {
                break;
            }
            count += repairs.len();
            for batch in repairs.chunks(Range::STEP) {
                let writes = batch.iter().cloned().collect();
                self.store().commit(Commit { writes, ..Commit::default() }).await?;
            }
        }
        Ok(count)
    }

    async fn check_records(&self) -> Result<Check> {
        let snapshot = self.snapshot().await?;
        let (terms, (retired, usage, report)) = (TermKeys::of(&**self.store()), Default::default());
        let mut check = Check { snapshot, retired, terms, usage, report, repairs: Writes::new() };
        let mut retired = check.walk(keys::all_retired());
        while let Some((key, _)) = retired.try_next().await? {
            check.retired.extend(key.parts_after(&keys::all_retired()));
        }
        check.renewals().await?;
        check.records().await?;
        Ok(check)
    }
}

impl Check {
    fn walk(&self, prefix: Key) -> Cells {
        kv::walk(self.snapshot.clone(), prefix)
    }

    fn fault(&mut self, key: &Key, what: impl Display) {
        self.report.fault_count += 1;
        if self.report.faults.len() < MAX_FAULTS_NAMED {
            self.report.faults.push(format!("{}: {what}", shown(key)));
        }
    }
}

/// Keys hold users' text, which must not act on a terminal.
fn shown(key: &Key) -> String {
    let escaped = |part: String| part.escape_debug().to_string();
    Vec::from_iter(key.parts_after(&Key::default()).map(escaped)).join("/")
}
