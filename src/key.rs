//! The server's key: from the environment, or else from a file in the data folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ebl_store::Vault;
use tempfile::NamedTempFile;

use crate::settings::DataSettings;

pub(crate) const FILE: &str = "secret.key";
/// The file's name until the store has data, so that a first start can crash and be repeated.
const UNCONFIRMED: &str = "secret.key.first";

/// A key that one node made for itself would lock out all the others.
pub(crate) fn shared_vault(data: &DataSettings) -> Result<Vault> {
    ensure!(
        data.secret_key.is_some(),
        "--store needs the server's key in EBL_SECRET_KEY, the same on every node: \
         the text of {FILE} for data from a backup, or else a new one from `openssl rand -base64 32`"
    );
    vault(data, true)
}

/// Makes a key only where there is no store yet, since a new one could not read an old store.
pub(crate) fn vault(data: &DataSettings, store_exists: bool) -> Result<Vault> {
    if let Some(key) = &data.secret_key {
        return Vault::new(key.expose()).context("EBL_SECRET_KEY is not usable");
    }
    let path = data.data_dir.join(if is_in_folder(data) { FILE } else { UNCONFIRMED });
    if !path.exists() {
        if store_exists {
            let path = data.data_dir.join(FILE);
            bail!("the store's key is missing; put {} back, or set EBL_SECRET_KEY", path.display());
        }
        create(&data.data_dir, &Vault::generate_key()?)
            .map_err(|error| ebl_store::OpenError::Unwritable(data.data_dir.clone(), error))?;
    }
    let unusable = || format!("the key in {} is not usable", path.display());
    Vault::new(&fs::read_to_string(&path).with_context(unusable)?).with_context(unusable)
}

/// Whether the data folder has the key of a store that has held data.
pub(crate) fn is_in_folder(data: &DataSettings) -> bool {
    data.data_dir.join(FILE).exists()
}

/// Gives a key that was just made its name, now that the store has data.
pub(crate) fn confirm(data: &DataSettings) -> Result<()> {
    let (folder, made) = (&data.data_dir, data.data_dir.join(UNCONFIRMED));
    if data.secret_key.is_none() && !is_in_folder(data) {
        let renamed =
            fs::rename(made, folder.join(FILE)).and_then(|()| File::open(folder)?.sync_all());
        renamed.map_err(|error| ebl_store::OpenError::Unwritable(folder.clone(), error))?;
    }
    Ok(())
}

/// The file appears whole or not at all, and only its owner can read it.
fn create(folder: &Path, key: &str) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{key}")?;
    file.as_file().sync_all()?;
    file.persist_noclobber(folder.join(UNCONFIRMED))?;
    folder.canonicalize()?.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}
