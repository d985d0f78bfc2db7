//! The store's folder. This is stored format.
//!
//! | Name | Holds |
//! |---|---|
//! | `lock` | Nothing; whoever has the store open locks it |
//! | `conf` | The number of the current generation, or 0 before the first, with a checksum |
//! | `N/` | A generation: sled's files, and `acknowledged` |
//! | `suspect` | Nothing; damage was found, so the next start verifies all before it opens |
//! | `N.damaged/` | A generation that was salvaged, until the operator removes it |
//!
//! A new generation becomes the store when `conf` is replaced, by a rename. Any other generation
//! is left over from a crash. sled reads a file of that name too and cannot parse ours, so a
//! release that expects sled's files right here refuses the folder and makes no blank store in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::{OpenError, SledOptions};

const CONF: &str = "conf";
const SUSPECT: &str = "suspect";

/// A folder that this process has locked.
pub(super) struct Folder {
    pub(super) path: PathBuf,
    pub(super) options: SledOptions,
    lock: File,
}

pub(super) enum Contents {
    /// No store was ever completed here.
    Nothing,
    Generation(u64),
    /// sled's files lie in the folder itself, as an earlier release kept them.
    Outdated,
}

impl Folder {
    /// Creates the folder if there is none.
    pub(super) fn lock(path: &Path, options: &SledOptions) -> Result<Self, OpenError> {
        let unwritable = |error| OpenError::Unwritable(path.into(), error);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unwritable)?;
        let lock = File::create(path.join("lock")).map_err(unwritable)?;
        let is_held = |error: &_| matches!(error, TryLockError::WouldBlock);
        match once_free(Duration::from_secs(1), || lock.try_lock(), is_held) {
            Ok(()) => Ok(Self { path: path.into(), options: options.clone(), lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::Locked(path.into())),
            Err(TryLockError::Error(error)) => Err(unwritable(error)),
        }
    }

    pub(super) fn contents(&self) -> Result<Contents, OpenError> {
        let conf = match fs::read(self.path.join(CONF)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| self.unwritable(error))?),
        };
        let has_generations = !self.generations().map_err(|it| self.unwritable(it))?.is_empty();
        let is_outdated = self.path.join("db").exists();
        match conf.as_deref().map(read_conf) {
            Some(Some(0)) => Ok(Contents::Nothing),
            Some(Some(number)) => Ok(Contents::Generation(number)),
            None if has_generations => Err(self.damaged("its file `conf` is missing")),
            _ if is_outdated => Ok(Contents::Outdated),
            None => Ok(Contents::Nothing),
            Some(None) => Err(self.damaged("its file `conf` does not name its data")),
        }
    }

    pub(super) fn generation(&self, number: u64) -> PathBuf {
        self.path.join(number.to_string())
    }

    /// The numbers of the generations that are there, lowest first.
    pub(super) fn generations(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            numbers.extend(entry?.file_name().to_str().and_then(|name| name.parse::<u64>().ok()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Makes a generation the store. After an error it is not known which one is.
    pub(super) fn switch_to(&self, number: u64) -> io::Result<()> {
        let new = self.path.join("conf.new");
        let mut file = File::create(&new)?;
        file.write_all(conf(number).as_bytes())?;
        file.sync_all()?;
        self.sync()?;
        fs::rename(new, self.path.join(CONF))?;
        self.sync()
    }

    /// Removes all but a generation that is trusted, also what sled has left in the folder itself.
    pub(super) fn keep_only(&self, number: u64) -> io::Result<()> {
        for entry in fs::read_dir(&self.path)? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            let name = name.to_string_lossy();
            if name == "blobs" || name.parse().is_ok_and(|other: u64| other != number) {
                fs::remove_dir_all(path)?;
            } else if name == "db" || name == SUSPECT || name.starts_with("snap.") {
                fs::remove_file(path)?;
            }
        }
        self.sync()
    }

    pub(super) fn remove_generations(&self) -> io::Result<()> {
        self.generations()?.into_iter().try_for_each(|it| fs::remove_dir_all(self.generation(it)))
    }

    /// If this fails, the next start finds the damage a little later.
    pub(super) fn mark_suspect(&self) {
        let _ = File::create(self.path.join(SUSPECT));
    }

    pub(super) fn is_suspect(&self) -> bool {
        self.path.join(SUSPECT).exists()
    }

    /// Makes the folder's entries durable, and its own.
    fn sync(&self) -> io::Result<()> {
        let path = self.path.canonicalize()?;
        path.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
    }

    pub(super) fn free_bytes(&self) -> io::Result<u64> {
        let space = rustix::fs::fstatvfs(&self.lock)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    pub(super) fn unwritable(&self, error: io::Error) -> OpenError {
        OpenError::Unwritable(self.path.clone(), error)
    }

    pub(super) fn damaged(&self, how: &str) -> OpenError {
        OpenError::Damaged(self.path.clone(), how.into())
    }
}

/// Tries for a while to take a lock, which threads that are ending may hold for a moment.
pub(super) fn once_free<T, E>(
    timeout: Duration,
    attempt: impl Fn() -> Result<T, E>,
    is_held: impl Fn(&E) -> bool,
) -> Result<T, E> {
    let deadline = Instant::now() + timeout;
    while Instant::now() < deadline {
        match attempt() {
            Err(error) if is_held(&error) => thread::sleep(Duration::from_millis(25)),
            outcome => return outcome,
        }
    }
    attempt()
}

fn conf(generation: u64) -> String {
    let text = format!("EBL store 2\ngeneration {generation}\n");
    format!("{text}checksum {:016x}\n", xxh3_64(text.as_bytes()))
}

fn read_conf(stored: &[u8]) -> Option<u64> {
    let line = str::from_utf8(stored).ok()?.lines().nth(1)?;
    let generation = line.strip_prefix("generation ")?.parse().ok()?;
    (conf(generation).as_bytes() == stored).then_some(generation)
}

/// The bytes of all files in a folder.
pub(super) fn size_of(path: &Path) -> io::Result<u64> {
    fs::read_dir(path)?.try_fold(0, |sum, entry| {
        let (path, metadata) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        Ok(sum + if metadata.is_dir() { size_of(&path)? } else { metadata.len() })
    })
}
