//! `ebl compact`.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ebl_store::{OpenError, Salvage, SledOptions, Storage};
use indicatif::HumanBytes;

use crate::data::open_storage;
use crate::logging;
use crate::settings::DataSettings;

#[derive(Args)]
pub(super) struct Compact {
    /// If the store is damaged, keep what can still be read
    ///
    /// Writes may be missing afterwards, so a revoked key or an old password may work again. A
    /// backup is the better way.
    #[arg(long)]
    salvage: bool,

    #[command(flatten)]
    data: DataSettings,
}

impl Compact {
    pub(super) async fn run(self) -> Result<()> {
        ensure!(self.data.store.is_none(), "PostgreSQL reclaims its own space; see its VACUUM");
        self.data.require_store()?;
        logging::install_for_progress();
        match self.compact().await {
            Err(error) if self.salvage && is_damage(&error) => self.salvage(),
            outcome => outcome,
        }
    }

    async fn compact(&self) -> Result<()> {
        let (before, after) = open_storage(&self.data).await?.compact().await?;
        let (before, after) = (HumanBytes(before), HumanBytes(after));
        Ok(writeln!(io::stdout(), "The store is sound. It took {before}, and now takes {after}.")?)
    }

    fn salvage(&self) -> Result<()> {
        let Salvage { is_whole, last_event, damaged_files, .. } =
            Storage::salvage(&self.data.store_folder(), &SledOptions::default())?
                .context("there is nothing to salvage; only a backup can help")?;
        let mut out = io::stdout();
        if is_whole {
            writeln!(out, "Salvaged all that was acknowledged, up to event {last_event}.")?;
        } else {
            writeln!(
                out,
                "Salvaged what was left, up to event {last_event}. Writes may be missing, so a \
                 revoked key or an old password may work again. Run `ebl check` next."
            )?;
        }
        let kept = damaged_files.display();
        Ok(writeln!(out, "The damaged files are in {kept}; remove that when all is well.")?)
    }
}

fn is_damage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(OpenError::Damaged(..)))
        || error.downcast_ref::<ebl_bus::Error>().is_some_and(|it| it.code() == "store_damaged")
}
