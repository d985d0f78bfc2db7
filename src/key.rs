//! The server's key: from the environment, or else from a file in the data folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ebl_store::Vault;
use tempfile::NamedTempFile;

use crate::settings::DataSettings;

const FILE: &str = "secret.key";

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
    let path = data.data_dir.join(FILE);
    if !path.exists() {
        if store_exists {
            bail!("the store's key is missing; put {} back, or set EBL_SECRET_KEY", path.display());
        }
        create(&data.data_dir, &Vault::generate_key()?)
            .map_err(|error| ebl_store::OpenError::Unwritable(data.data_dir.clone(), error))?;
    }
    let unusable = || format!("the key in {} is not usable", path.display());
    Vault::new(&fs::read_to_string(&path).with_context(unusable)?).with_context(unusable)
}

/// The file appears whole or not at all, and only its owner can read it.
fn create(folder: &Path, key: &str) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    writeln!(file, "{key}")?;
    file.as_file().sync_all()?;
    file.persist_noclobber(folder.join(FILE))?;
    folder.canonicalize()?.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}
