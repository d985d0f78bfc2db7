//! Rewrites a sled folder of format 1, in which each cell was one of sled's entries.
//!
//! An entry's value was the cell's revision in 8 bytes, big-endian, and then the cell's value.

use std::path::Path;

use ebl_bus::Revision;
use ebl_store::{OpenError, OutdatedFolder, SledOptions, Vault};

use crate::store_wide::KeyFingerprint;

/// A cell whose revision was the last one given out, and whose value the last event's number.
const COUNTERS: &[u8] = b"m\0counters\0";
/// Was there while a restore filled the store, which counts as empty until it is gone.
const LOADING: &[u8] = &[0xFF];
/// The record of the server's key: a line with its index entries, and then JSON.
const FINGERPRINT: &[u8] = b"s\0store\0key\0r\0fingerprint\0";

/// Brings the sled store in `folder` to the present format if an earlier release wrote it, so that
/// [`Storage::open`](ebl_store::Storage::open) takes it. An interruption leaves it as it was,
/// and so does a `vault` under another key than the store's.
pub fn upgrade_folder(
    folder: &Path,
    vault: &Vault,
    options: &SledOptions,
) -> Result<(), OpenError> {
    rewrite(folder, vault, options).map_err(|error| match error {
        // A salvage cannot read format 1, so it must not be recommended.
        OpenError::Damaged(folder, how) => OpenError::DamagedOutdated(folder, how),
        error => error,
    })
}

fn rewrite(folder: &Path, vault: &Vault, options: &SledOptions) -> Result<(), OpenError> {
    let Some(old) = OutdatedFolder::open(folder, options)? else { return Ok(()) };
    let damaged = |how: &str| OpenError::Damaged(folder.into(), how.into());
    let is_unfinished = old.get(LOADING)?.is_some();
    let (last_revision, last_event) = match old.get(COUNTERS)?.filter(|_| !is_unfinished) {
        Some(stored) => split(&stored)
            .and_then(|(revision, event)| {
                Some((revision, u64::from_be_bytes(event.try_into().ok()?)))
            })
            .ok_or_else(|| damaged("its counters cannot be read"))?,
        None => Default::default(),
    };
    if let Some(stored) = old.get(FINGERPRINT)?.filter(|_| !is_unfinished) {
        let json = split(&stored).and_then(|(_, value)| value.strip_prefix(b"[]\n"));
        let stored = json.and_then(|json| serde_json::from_slice::<KeyFingerprint>(json).ok());
        if stored.ok_or_else(|| damaged("the mark of its key cannot be read"))?
            != KeyFingerprint::of(vault)
        {
            return Err(OpenError::WrongKey);
        }
    }
    tracing::info!("migrating: rewrite the store's {} cells in format 2", old.count()?);
    let entries = old.entries().take_while(|_| !is_unfinished);
    let cells = entries.filter(|entry| !matches!(entry, Ok((key, _)) if key == COUNTERS));
    let cells = cells.map(|entry| {
        let (key, stored) = entry?;
        match split(&stored) {
            Some((revision, value)) if revision <= last_revision => {
                Ok((key, revision, value.to_vec()))
            }
            _ => Err(damaged("it holds only a part of a write")),
        }
    });
    old.replace_with(cells, last_revision, last_event)
}

fn split(stored: &[u8]) -> Option<(Revision, &[u8])> {
    let (revision, value) = stored.split_first_chunk()?;
    Some((Revision(u64::from_be_bytes(*revision)), value))
}
