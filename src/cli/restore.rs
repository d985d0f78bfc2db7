//! `ebl restore`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::backup;
use crate::data::open_even_if_blank;
use crate::key;
use crate::settings::DataSettings;

#[derive(Args)]
pub(super) struct Restore {
    /// The backup
    file: PathBuf,

    #[command(flatten)]
    data: DataSettings,
}

impl Restore {
    pub(super) async fn run(self) -> Result<()> {
        let source = backup::open(&self.file).await?;
        // Opening a new store would make up a new key.
        key::vault(&self.data, true)
            .context("a backup needs the key of the server that made it")?;
        let folder = self.data.store_folder();
        // Opening it would rewrite it in the present format.
        ensure!(
            self.data.store.is_some() || !folder.join("db").exists(),
            "nothing is restored: {} is not empty, but holds a store of an earlier release; \
             restore into a new data folder",
            folder.display()
        );
        let is_new = !folder.exists();
        let outcome = ebl_migrations::restore(open_even_if_blank(&self.data).await?, source).await;
        if outcome.is_err() && is_new {
            // It is empty, so to leave it would do no harm either.
            let _ = fs::remove_dir_all(folder);
        }
        let made_at = backup::made_at(outcome.context("nothing is restored")?);
        Ok(writeln!(io::stdout(), "Restored the backup of {made_at:.0}. Start the server.")?)
    }
}
