//! Replaces the key's file together with the store's key.
//!
//! The new key is on disk as `secret.key.new` before the store takes it, and becomes `secret.key`
//! afterwards. Whoever opens the store after a crash between the two finishes that.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ebl_store::{OpenError, Storage, Vault};
use tempfile::NamedTempFile;

use crate::key::{self, FILE};
use crate::settings::DataSettings;

const STAGED: &str = "secret.key.new";

/// Opens the store in the data folder with `vault`, or else with the key of a rotation that was
/// cut short.
pub(crate) fn open(
    data: &DataSettings,
    vault: Vault,
    open: impl Fn(Vault) -> Result<Storage, OpenError>,
) -> Result<Storage> {
    let storage = match (open(vault), read(&data.data_dir.join(STAGED))) {
        (Err(OpenError::WrongKey), Some(staged)) if data.secret_key.is_none() => open(staged)?,
        (opened, _) => opened?,
    };
    finish(data, &storage)?;
    Ok(storage)
}

/// Puts `new_key` beside the key's file, if there is one that holds the key of `storage`, and
/// returns whether it did.
pub(crate) fn stage(data: &DataSettings, storage: &Storage, new_key: &str) -> Result<bool> {
    key::confirm(data)?;
    let folder = &data.data_dir;
    if data.store.is_some() || !holds_key_of(storage, &folder.join(FILE)) {
        return Ok(false);
    }
    write(folder, STAGED, format!("{}\n", new_key.trim()).as_bytes())
        .with_context(|| format!("cannot write the new key to {}", folder.display()))?;
    Ok(true)
}

/// Removes a staged key that the store has refused. One that stays does no harm.
pub(crate) fn unstage(data: &DataSettings) {
    let _ = fs::remove_file(data.data_dir.join(STAGED));
}

/// Makes the staged key the key's file, if the store has taken it. Returns where the old one is.
pub(crate) fn finish(data: &DataSettings, storage: &Storage) -> Result<Option<PathBuf>> {
    let folder = &data.data_dir;
    let holds_key = |name| holds_key_of(storage, &folder.join(name));
    if data.store.is_some() || !holds_key(STAGED) || holds_key(FILE) {
        return Ok(None);
    }
    // Earlier backups need the old key, of which there may be no other copy.
    let replaced = format!("{FILE}.old-{}", storage.vault().rotations());
    let replace = || {
        if folder.join(FILE).exists() {
            write(folder, &replaced, &fs::read(folder.join(FILE))?)?;
        }
        fs::rename(folder.join(STAGED), folder.join(FILE))?;
        File::open(folder)?.sync_all()
    };
    replace()
        .with_context(|| format!("cannot rename {STAGED} to {FILE} in {}", folder.display()))?;
    Ok(Some(folder.join(replaced)))
}

fn read(file: &Path) -> Option<Vault> {
    Vault::new(&fs::read_to_string(file).ok()?).ok()
}

fn holds_key_of(storage: &Storage, file: &Path) -> bool {
    read(file)
        .is_some_and(|vault| vault.key_fingerprint(FILE) == storage.vault().key_fingerprint(FILE))
}

/// The file appears whole or not at all. Only the owner of the key's file can read it, also when
/// root has written it.
fn write(folder: &Path, name: &str, key: &[u8]) -> io::Result<()> {
    let (mut file, old) = (NamedTempFile::new_in(folder)?, fs::metadata(folder.join(FILE))?);
    if rustix::process::geteuid().is_root() {
        fchown(&file, Some(old.uid()), Some(old.gid()))?;
    }
    file.write_all(key)?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}
