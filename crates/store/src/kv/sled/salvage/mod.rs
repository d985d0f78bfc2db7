//! Makes a sound store of what is left of a damaged one.

mod log;

use std::fs;
use std::path::{Path, PathBuf};

use ebl_bus::{Error, Result, Revision};
use jiff::Timestamp;

pub(super) use self::log::Tail;
use super::acknowledged::Acknowledged;
use super::folder::{Contents, Folder};
use super::guard::guarded;
use super::packs::{Found, decode_changes};
use super::rewrite::{Fresh, Reserve};
use super::{OpenError, SledOptions};
use crate::keys::{self, Key};
use crate::kv::{Cell, CellChanges, Counters};
use crate::log::Restore;

/// What came of a [salvage](crate::Storage::salvage).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Salvage {
    /// Whether all that was acknowledged is known to be there.
    pub is_whole: bool,
    /// Whether a copy of the data keys is left.
    pub has_keyring: bool,
    /// The last event that was kept.
    pub last_event: u64,
    /// The folder that the damaged files were moved to.
    pub damaged_files: PathBuf,
}

/// `None` if no cell is left.
pub(crate) fn salvage(path: &Path, options: &SledOptions) -> Result<Option<Salvage>, OpenError> {
    let folder = Folder::lock(path, options)?;
    let number = match folder.contents() {
        Ok(Contents::Generation(number)) => Some(number),
        Ok(_) => None,
        // A later one would be an unfinished copy.
        Err(_) => folder.generations().map_err(|it| folder.unwritable(it))?.first().copied(),
    };
    let Some(number) = number else { return Ok(None) };
    salvage_from(&folder.generation(number), &folder).map_err(|error| OpenError::of(path, error))
}

fn salvage_from(damaged: &Path, folder: &Folder) -> Result<Option<Salvage>> {
    let entries = Found(log::entries(damaged).map_err(Error::internal)?);
    if entries.cells().next().is_none() {
        return Ok(None);
    }
    let (mut found, events) = (Counters::default(), keys::events());
    let keyring_keys = [keys::spare_keyring(), keys::keyring()];
    let (mut keyrings, mut journal) = (Vec::<Cell>::new(), Vec::new());
    let mut note = |key: &Key, cell: &Cell| {
        if keyring_keys.contains(key) {
            keyrings.push(cell.clone());
        }
        found.revision = found.revision.max(cell.revision);
        let event = key.starts_with(&events).then(|| key.number().ok()).flatten();
        found.event = found.event.max(event.unwrap_or_default());
    };
    let cells = entries.cells().inspect(|(key, cell)| {
        note(key, cell);
        journal.extend(keys::is_in_journal(key).then(|| (key.clone(), cell.clone())));
    });
    let mut fresh = Fresh::of(cells.map(Ok), 0, Reserve::Keep, folder)?;
    let acknowledged = Acknowledged::open(damaged).ok().and_then(|file| file.read());
    let whole = entries.state().filter(|state| {
        state.digest == fresh.generation.state.digest
            && acknowledged.is_some_and(|revision| revision <= state.counters.revision)
    });
    let folded = fold(journal, &fresh)?;
    folded.iter().for_each(|(key, cell)| cell.iter().for_each(|cell| note(key, cell)));
    fresh.write(folded.into_iter().map(Ok))?;
    let last = whole.map_or(found, |state| state.counters);
    let last_revision = last.revision.max(acknowledged.unwrap_or_default());
    let restore = Restore::after(last_revision, last.event, Timestamp::now());
    // Under an older copy, or none, a server key that was replaced would be the right one again.
    let keyring = keyrings.into_iter().max_by_key(|cell| cell.revision);
    let has_keyring = keyring.is_some();
    if has_keyring {
        fresh.write(keyring_keys.into_iter().map(|key| Ok((key, keyring.clone()))))?;
    }
    let (key, cell) = restore.into_cell();
    fresh.write([Ok((key, Some(cell)))].into_iter())?;
    let (_, number) =
        fresh.switch(Counters { revision: Revision(restore.start), event: restore.start })?;
    let damaged_files = damaged.with_extension("damaged");
    let tidy = fs::rename(damaged, &damaged_files).and_then(|()| folder.keep_only(number));
    tidy.map_err(Error::internal)?;
    Ok(Some(Salvage {
        is_whole: whole.is_some(),
        has_keyring,
        last_event: last.event,
        damaged_files,
    }))
}

/// The changes that put a journal's entries under their own keys. An entry whose removal was lost
/// is older than what the packs have.
fn fold(entries: Vec<(Key, Cell)>, fresh: &Fresh) -> Result<CellChanges> {
    let mut changes = CellChanges::new();
    for (entry, Cell { revision, value }) in entries {
        for (key, cell) in decode_changes(&value).unwrap_or_default() {
            let packed = guarded(|| fresh.generation.packs.get(&key))?;
            if packed.is_none_or(|packed| packed.revision <= revision) {
                changes.insert(key, cell);
            }
        }
        changes.insert(entry, None);
    }
    Ok(changes)
}
