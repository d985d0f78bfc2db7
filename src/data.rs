//! Opens the store that the settings name.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ebl_store::{SledOptions, Storage};

use crate::settings::DataSettings;
use crate::{key, key_rotation};

impl DataSettings {
    /// Where the store is, unless it is in PostgreSQL.
    pub(crate) fn store_folder(&self) -> PathBuf {
        self.data_dir.join("store")
    }

    /// For commands that must not make a new store.
    pub(crate) fn require_store(&self) -> Result<()> {
        ensure!(
            self.store.is_some() || self.store_folder().exists() || key::is_in_folder(self),
            "there is no store in {}; name the server's folder with --data-dir",
            self.data_dir.display()
        );
        Ok(())
    }
}

/// The key's file appears only once its store has data. So where it lies beside none, that is lost.
pub(crate) async fn open_storage(data: &DataSettings) -> Result<Storage> {
    let must_have_data = data.store.is_none() && key::is_in_folder(data);
    let lost = || {
        format!(
            "the store in {} is damaged (its key is there, and its data is not); \
             fill it from a backup with `ebl restore`, or empty {} to start afresh",
            data.store_folder().display(),
            data.data_dir.display()
        )
    };
    ensure!(!must_have_data || data.store_folder().exists(), lost());
    let storage = open_even_if_blank(data).await?;
    ensure!(!must_have_data || !storage.is_blank().await?, lost());
    Ok(storage)
}

pub(crate) async fn open_even_if_blank(data: &DataSettings) -> Result<Storage> {
    if let Some(url) = &data.store {
        return Ok(Storage::connect(url.expose(), key::shared_vault(data)?).await?);
    }
    let (folder, mut options) = (data.store_folder(), SledOptions::default());
    options.min_free_bytes = data.min_free_disk;
    let vault = key::vault(data, folder.exists())?;
    ebl_migrations::upgrade_folder(&folder, &options)?;
    key_rotation::open(data, vault, |vault| Storage::open(&folder, vault, &options))
}
