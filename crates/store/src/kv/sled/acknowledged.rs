//! The last revision that was acknowledged, in a file outside sled.
//!
//! sled takes damage for the torn end of its log, and silently goes back to an earlier state. This
//! file tells that from a crash. It is written after sled's sync, so it is never ahead and needs no
//! sync of its own: a power cut can only make it lag. Its 16 bytes lie in one sector.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ebl_bus::Revision;
use xxhash_rust::xxh3::xxh3_64;

pub(super) const FILE: &str = "acknowledged";

pub(super) struct Acknowledged(File);

impl Acknowledged {
    pub(super) fn create(generation: &Path) -> io::Result<()> {
        Self(File::create_new(generation.join(FILE))?).write(Revision::default())
    }

    pub(super) fn open(generation: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).open(generation.join(FILE)).map(Self)
    }

    /// `None` if the file is damaged.
    pub(super) fn read(&self) -> Option<Revision> {
        let mut stored = [0; 16];
        self.0.read_exact_at(&mut stored, 0).ok()?;
        let revision = Revision(u64::from_be_bytes(*stored.first_chunk()?));
        (encode(revision) == stored).then_some(revision)
    }

    pub(super) fn write(&self, revision: Revision) -> io::Result<()> {
        self.0.write_all_at(&encode(revision), 0)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}

fn encode(revision: Revision) -> Vec<u8> {
    let revision = revision.0.to_be_bytes();
    [revision, xxh3_64(&revision).to_be_bytes()].concat()
}
