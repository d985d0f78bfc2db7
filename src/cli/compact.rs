//! `ebl compact`.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ebl_bus::Bus;
use ebl_store::{OpenError, Salvage, Storage};
use indicatif::HumanBytes;

use crate::data::open_storage;
use crate::settings::DataSettings;
use crate::{App, logging};

#[derive(Args)]
pub(super) struct Compact {
    /// If the store is damaged, keep what can still be read, and rebuild its indexes
    ///
    /// Writes may be missing afterwards, so a revoked key or an old password may work again. A
    /// backup is the better way.
    #[arg(long)]
    salvage: bool,

    #[command(flatten)]
    data: DataSettings,
}

impl Compact {
    pub(super) async fn run(self, app: App) -> Result<()> {
        ensure!(self.data.store.is_none(), "PostgreSQL reclaims its own space; see its VACUUM");
        self.data.require_store()?;
        logging::install_for_progress();
        match self.open().await {
            Err(error) if self.salvage && is_damage(&error) => self.salvage(app).await,
            opened => self.compact(&opened?, app).await,
        }
    }

    async fn open(&self) -> Result<Storage> {
        let storage = open_storage(&self.data).await?;
        storage.verified().await?;
        Ok(storage)
    }

    /// Runs the steps that are due, which remove what earlier releases kept of deleted records.
    /// After a salvage it also makes indexes and meters agree with the records.
    async fn bring_up_to_date(&self, storage: &Storage, app: App) -> Result<()> {
        if storage.is_blank().await? {
            return Ok(());
        }
        let repaired = if self.salvage { storage.repair_indexes().await? } else { 0 };
        if repaired > 0 {
            writeln!(io::stdout(), "Index entries that were rebuilt or removed: {repaired}.")?;
        }
        let bus = app.install(storage.attach(Bus::builder())).build()?;
        ebl_migrations::migrate(&bus).await?;
        if self.salvage {
            ebl_migrations::recount(&bus).await?;
        }
        bus.stop().await;
        bus.shared::<Storage>()?.leases().leave().await;
        Ok(())
    }

    async fn compact(&self, storage: &Storage, app: App) -> Result<()> {
        self.bring_up_to_date(storage, app).await?;
        let (before, after) = storage.compact().await?;
        let (before, after) = (HumanBytes(before), HumanBytes(after));
        Ok(writeln!(io::stdout(), "The store is sound. It took {before}, and now takes {after}.")?)
    }

    async fn salvage(&self, app: App) -> Result<()> {
        let Salvage { is_whole, has_keyring, last_event, damaged_files, .. } =
            Storage::salvage(&self.data.store_folder(), &self.data.sled_options())?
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
        writeln!(out, "The damaged files are in {kept}; remove that when all is well.")?;
        if is_whole {
            return Ok(());
        }
        if !has_keyring {
            writeln!(
                out,
                "No copy of the data keys is left. Unless only release 0.1.0 has served this store, \
                 its secrets are lost, and it takes the first server key that it had, even if that \
                 was replaced. Restore a backup if you can."
            )?;
        }
        match open_storage(&self.data).await {
            // The damaged files may have cost this process one of sled's threads.
            Err(error) if is_damage(&error) => {
                Ok(writeln!(out, "Run this command once more, to rebuild the indexes.")?)
            }
            opened => self.bring_up_to_date(&opened?, app).await,
        }
    }
}

fn is_damage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(OpenError::Damaged(..)))
        || error.downcast_ref::<ebl_bus::Error>().is_some_and(|it| it.code() == "store_damaged")
}
