//! What makes sled's files survive a power cut.
//!
//! On Linux sled's `flush` only calls `sync_file_range`, and never syncs the files of large values.
//! The synchronous attributes (`chattr +S +D`) make the kernel do it, and files inherit them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The folder of a store that sled has not opened yet.
pub(super) struct Folder {
    path: PathBuf,
    is_synchronous: bool,
    min_free_bytes: u64,
}

/// The disk under an open store.
pub(super) struct Disk {
    folder: Folder,
    log: File,
}

impl Folder {
    pub(super) fn prepare(path: &Path, min_free_bytes: u64) -> io::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let is_synchronous = make_synchronous(path)
            .inspect_err(|error| {
                tracing::warn!(
                    "the file system of {} has no synchronous attribute ({error}); \
                     a power cut could damage the store, so prefer ext4",
                    path.display()
                );
            })
            .is_ok();
        Ok(Self { path: path.into(), is_synchronous, min_free_bytes })
    }

    /// Makes the files that sled has just created durable, with the folder's own entry.
    pub(super) fn opened(self) -> io::Result<Disk> {
        for entry in fs::read_dir(&self.path)? {
            File::open(entry?.path())?.sync_all()?;
        }
        for folder in self.path.canonicalize()?.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
        Ok(Disk { log: File::open(self.path.join("db"))?, folder: self })
    }
}

impl Disk {
    pub(super) fn sync(&self) -> io::Result<()> {
        self.log.sync_data()
    }

    pub(super) fn is_synchronous(&self) -> bool {
        self.folder.is_synchronous
    }

    pub(super) fn is_nearly_full(&self) -> io::Result<bool> {
        let space = rustix::fs::fstatvfs(&self.log)?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize) < self.folder.min_free_bytes)
    }
}

/// Also covers what is in the folder, because a copy has lost the attributes.
#[cfg(target_os = "linux")]
fn make_synchronous(path: &Path) -> io::Result<()> {
    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

    let file = File::open(path)?;
    let is_folder = file.metadata()?.is_dir();
    let wanted = if is_folder { IFlags::SYNC | IFlags::DIRSYNC } else { IFlags::SYNC };
    let flags = ioctl_getflags(&file)?;
    if !flags.contains(wanted) {
        ioctl_setflags(&file, flags | wanted)?;
    }
    if is_folder {
        fs::read_dir(path)?.try_for_each(|entry| make_synchronous(&entry?.path()))?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn make_synchronous(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
