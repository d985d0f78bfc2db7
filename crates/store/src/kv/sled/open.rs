//! Finds a folder's present generation, and whether it can be trusted.

use std::io;
use std::path::{Path, PathBuf};

use ebl_bus::{Error, Result};

use super::SledOptions;
use super::folder::{Contents, Folder, size_of};
use super::generation::Generation;
use super::guard::{REMEDY, is_damage, unless_stuck};
use super::rewrite::Fresh;
use super::salvage::Tail;
use super::tree::View;
use crate::kv::Counters;

/// Why a store did not open.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum OpenError {
    #[error("{} is in use by another process; stop that one, or choose another data folder", .0.display())]
    Locked(PathBuf),
    #[error("cannot write to {} ({}); fix that, or choose another data folder", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
    #[error("the store in {} is damaged ({}); {}", .0.display(), .1, REMEDY)]
    Damaged(PathBuf, String),
    #[error("the store in {} is damaged ({}); restore a backup into a new data folder", .0.display(), .1)]
    DamagedOutdated(PathBuf, String),
    #[error("the store in {} is of an earlier release; call `ebl::upgrade_folder` on it first", .0.display())]
    Outdated(PathBuf),
    #[error("the store's URL is not usable: {0}")]
    Url(String),
    #[error("cannot use the PostgreSQL database at the store's URL: {0}")]
    Postgres(String),
    #[error(
        "the server key is not the one that this store was made with, or was last given by \
         `ebl admin rotate-key`; give that one in EBL_SECRET_KEY or put its file back"
    )]
    WrongKey,
}

impl OpenError {
    pub(crate) fn of(folder: &Path, error: Error) -> Self {
        if is_damage(&error) {
            return Self::Damaged(folder.into(), error.detail().into());
        }
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        Self::Unwritable(folder.into(), io::Error::other(cause.to_string()))
    }
}

pub(super) struct Opened {
    pub(super) generation: Generation,
    pub(super) view: View,
    /// Whether all of the generation has been verified.
    pub(super) is_verified: bool,
}

impl Opened {
    fn new(generation: Generation, is_verified: bool) -> Result<Self> {
        Ok(Self { view: View::of(&generation)?, generation, is_verified })
    }
}

pub(super) fn open(path: &Path, options: &SledOptions) -> Result<(Folder, Opened), OpenError> {
    let folder = Folder::lock(path, options)?;
    let opened = match folder.contents()? {
        Contents::Outdated => return Err(OpenError::Outdated(path.into())),
        Contents::Nothing => create(&folder).and_then(|generation| Opened::new(generation, true)),
        Contents::Generation(number) => reopen(&folder, number),
    };
    let opened = opened.map_err(|error| OpenError::of(path, error))?;
    Ok((folder, opened))
}

fn create(folder: &Folder) -> Result<Generation> {
    // A generation that no `conf` names would look like a damaged store after a crash.
    folder.switch_to(0).and_then(|()| folder.keep_only(0)).map_err(Error::internal)?;
    Ok(Fresh::empty(folder)?.switch(Counters::default())?.0)
}

fn reopen(folder: &Folder, number: u64) -> Result<Opened> {
    let (path, cache_bytes) = (folder.generation(number), folder.options.cache_bytes);
    let is_small = size_of(&path).is_ok_and(|size| size <= folder.options.verify_at_once_bytes);
    let (verifies, tail) = (is_small || folder.is_suspect(), Tail::read(&path));
    let opened = unless_stuck(move || {
        let generation = Generation::open(&path, cache_bytes)?;
        if verifies {
            generation.verify()?;
        }
        Opened::new(generation, verifies)
    });
    let opened = opened.flatten().inspect_err(|error| {
        if is_damage(error) {
            folder.mark_suspect();
            tail.keep();
        }
    })?;
    tail.discard();
    folder.keep_only(number).map_err(Error::internal)?;
    Ok(opened)
}
