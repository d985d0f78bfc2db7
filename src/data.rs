//! Opens the store that the settings name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ebl_store::{SledOptions, Storage};

use crate::settings::DataSettings;
use crate::{key, key_rotation};

impl DataSettings {
    /// Where the store is, unless it is in PostgreSQL.
    pub(crate) fn store_folder(&self) -> PathBuf {
        self.data_dir.join("store")
    }

    pub(crate) fn sled_options(&self) -> SledOptions {
        let mut options = SledOptions::default();
        options.min_free_bytes = self.min_free_disk;
        options
    }

    /// For commands that must not make a new store, and work on a stopped server's.
    pub(crate) fn require_store(&self) -> Result<()> {
        ensure!(
            self.store.is_some() || self.store_folder().exists() || key::is_in_folder(self),
            "there is no store in {}; name the server's folder with --data-dir",
            self.data_dir.display()
        );
        if self.store.is_some() {
            return Ok(());
        }
        let folder = self.store_folder();
        let owner = folder.metadata().map_or(0, |metadata| metadata.uid());
        refuse_root_on_anothers(&folder, owner, rustix::process::geteuid().as_raw())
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
    let (folder, options) = (data.store_folder(), data.sled_options());
    let vault = key::vault(data, folder.exists())?;
    ebl_migrations::upgrade_folder(&folder, &vault, &options)?;
    key_rotation::open(data, vault, |vault| Storage::open(&folder, vault, &options))
}

/// The files that root would make there would lock the folder's owner out.
fn refuse_root_on_anothers(folder: &Path, owner: u32, user: u32) -> Result<()> {
    ensure!(
        owner == 0 || user != 0,
        "{} belongs to another user, who could not use the files that root makes; \
         run this as that user, with `sudo -u '#{owner}'`",
        folder.display()
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_root_on_another_users_folder_is_refused() {
        let verdict = |owner, user| refuse_root_on_anothers(Path::new("data"), owner, user);
        assert!(verdict(1000, 0).unwrap_err().to_string().contains("sudo -u '#1000'"));
        for (owner, user) in [(0, 0), (1000, 1000), (0, 1000)] {
            verdict(owner, user).unwrap();
        }
    }
}
