//! Lets a migration read the sled database of an earlier release, and put its cells in its place.

use std::fs::{File, TryLockError};
use std::path::Path;

use ebl_bus::{Error, Result, Revision};

use super::folder::{Contents, Folder, size_of};
use super::generation::open_sled;
use super::guard::{failure, guarded, unless_stuck};
use super::rewrite::{COPYING_CACHE_BYTES, Fresh, Reserve};
use super::{OpenError, SledOptions};
use crate::keys::Key;
use crate::kv::{Cell, Counters};

/// How many times smaller than the old folder a rewritten one is expected to be.
const SHRINKAGE: u64 = 4;

/// A folder that has sled's files in itself, and is locked against all releases.
pub struct OutdatedFolder {
    db: sled::Db,
    folder: Folder,
}

impl OutdatedFolder {
    /// `None` if there is no such folder at `path`.
    pub fn open(path: &Path, options: &SledOptions) -> Result<Option<Self>, OpenError> {
        let Ok(log) = File::open(path.join("db")) else { return Ok(None) };
        let folder = Folder::lock(path, options)?;
        if !matches!(folder.contents()?, Contents::Outdated) {
            return Ok(None);
        }
        if let Err(TryLockError::WouldBlock) = log.try_lock() {
            return Err(OpenError::Locked(path.into()));
        }
        drop(log);
        let own = folder.path.clone();
        let db = unless_stuck(move || open_sled(&own, COPYING_CACHE_BYTES)).flatten();
        Ok(Some(Self { db: db.map_err(|error| OpenError::of(path, error))?, folder }))
    }

    /// The value of one of sled's entries.
    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, OpenError> {
        let value = guarded(|| self.db.get(key).map_err(failure));
        Ok(value.map_err(|error| self.failed(error))?.map(|value| value.to_vec()))
    }

    /// The number of sled's entries.
    pub fn count(&self) -> Result<usize, OpenError> {
        // sled's own count passes over errors, and may then never end.
        let count = || self.db.iter().try_fold(0, |count, entry| entry.map(|_| count + 1));
        guarded(|| count().map_err(failure)).map_err(|error| self.failed(error))
    }

    /// The keys and values of all of sled's entries, in order.
    pub fn entries(&self) -> impl Iterator<Item = Result<(Vec<u8>, Vec<u8>), OpenError>> {
        let mut entries = self.db.iter();
        std::iter::from_fn(move || {
            let entry = guarded(|| entries.next().transpose().map_err(failure)).transpose()?;
            let entry = entry.map_err(|error| self.failed(error));
            Some(entry.map(|(key, value)| (key.to_vec(), value.to_vec())))
        })
    }

    /// Makes these keys, revisions and values the store, and removes the old database.
    pub fn replace_with(
        &self,
        cells: impl Iterator<Item = Result<(Vec<u8>, Revision, Vec<u8>), OpenError>>,
        last_revision: Revision,
        last_event: u64,
    ) -> Result<(), OpenError> {
        let (folder, mut refusal) = (&self.folder, None);
        let cells = cells.map(|cell| {
            let (key, revision, value) =
                cell.map_err(|error| Error::internal(refusal.insert(error).to_string()))?;
            Ok((Key::from_bytes(&key)?, Cell { revision, value: value.into() }))
        });
        let replace = || {
            let old_bytes = folder.remove_generations().and_then(|()| size_of(&folder.path));
            let expected_bytes = old_bytes.map_err(Error::internal)? / SHRINKAGE;
            let fresh = Fresh::of(cells, expected_bytes, Reserve::Keep, folder)?;
            let (_, number) =
                fresh.switch(Counters { revision: last_revision, event: last_event })?;
            folder.keep_only(number).map_err(Error::internal)
        };
        replace().map_err(|error| refusal.unwrap_or_else(|| self.failed(error)))
    }

    fn failed(&self, error: Error) -> OpenError {
        OpenError::of(&self.folder.path, error)
    }
}
