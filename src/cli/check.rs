//! `ebl check`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use ebl_store::CheckReport;

use super::backup;
use crate::data::open_storage;
use crate::settings::DataSettings;

#[derive(Args)]
pub(super) struct Check {
    /// A backup to verify instead of the store; this needs no key
    file: Option<PathBuf>,

    #[command(flatten)]
    data: DataSettings,
}

impl Check {
    pub(super) async fn run(self) -> Result<()> {
        let mut out = io::stdout();
        if let Some(path) = &self.file {
            let made_at = backup::verify(path).await?;
            return Ok(writeln!(out, "The backup of {made_at:.0} is whole.")?);
        }
        self.data.require_store()?;
        crate::logging::install_for_progress();
        let CheckReport {
            records,
            index_entries,
            blobs,
            events,
            unfinished,
            fault_count,
            faults,
            ..
        } = open_storage(&self.data).await?.check().await?;
        ensure!(!records.is_empty() || fault_count > 0, "the store is empty");
        let totals =
            [("index entries", index_entries), ("large values", blobs), ("events", events)];
        for (what, count) in records.iter().map(|(kind, count)| (&**kind, *count)).chain(totals) {
            writeln!(out, "{count:>10}  {what}")?;
        }
        for index in unfinished {
            writeln!(
                out,
                "An upgrade is rebuilding the index {index}; the next start finishes it."
            )?;
        }
        faults.iter().try_for_each(|fault| writeln!(out, "{fault}"))?;
        ensure!(
            fault_count == 0,
            "faults found: {fault_count}; restore the store from a backup or, with sled and no \
             backup, rebuild its indexes with `ebl compact --salvage`"
        );
        Ok(writeln!(out, "The store is sound.")?)
    }
}
