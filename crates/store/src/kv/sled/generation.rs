//! One sled database, and what makes its writes survive a power cut.
//!
//! On Linux sled's `flush` does not wait for the file system's metadata, yet sled then takes the
//! data for durable, says so in the next segment's header and reuses what it replaced. Within one
//! batch it does none of that. So each batch is synced before the next begins. A page of 128 KiB or
//! more goes to a file in `blobs/`, which the log can name before it is on disk; packs are small
//! enough to keep pages below that. The synchronous attributes (`chattr +S +D`) are a second defence.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Error, Result};
use jiff::Timestamp;

use super::acknowledged::{self, Acknowledged};
use super::folder::once_free;
use super::guard::{damaged, failure, guarded, write_failure};
use super::packs::Packs;
use super::state::{Digest, State};
use super::writer::halted;
use crate::keys::{self, Key};
use crate::kv::{Cell, CellChanges, Counters, Range};

pub(super) struct Generation {
    pub(super) path: PathBuf,
    pub(super) packs: Arc<Packs>,
    /// As of the last durable batch.
    pub(super) state: State,
    /// A write has failed, after which another flush can hang.
    pub(super) is_halted: bool,
    log: File,
    synced_blobs: BTreeSet<PathBuf>,
    acknowledged: Acknowledged,
}

impl Generation {
    pub(super) fn create(path: &Path, cache_bytes: u64) -> Result<Self> {
        fs::create_dir(path).and_then(|()| Acknowledged::create(path)).map_err(Error::internal)?;
        let mut generation = Self::start(path, cache_bytes)?;
        guarded(|| generation.packs.prepare_for_state())?;
        generation.sync()?;
        generation.write(CellChanges::new(), Counters::default(), drop)?;
        generation.acknowledged.sync().map_err(Error::internal)?;
        Ok(generation)
    }

    /// Fails unless it has reached the last revision that was acknowledged.
    pub(super) fn open(path: &Path, cache_bytes: u64) -> Result<Self> {
        // sled would make new ones.
        if let Some(name) = ["db", acknowledged::FILE].iter().find(|it| !path.join(it).exists()) {
            return Err(damaged(format!("its file `{name}` is missing")));
        }
        let mut generation = Self::start(path, cache_bytes)?;
        let acknowledged = generation.acknowledged.read();
        let acknowledged =
            acknowledged.ok_or_else(|| damaged("its file `acknowledged` cannot be read"))?;
        let state = guarded(|| generation.packs.state())?;
        generation.state = state
            .filter(|state| state.counters.revision >= acknowledged)
            .ok_or_else(|| damaged("writes that it acknowledged are missing"))?;
        Ok(generation)
    }

    fn start(path: &Path, cache_bytes: u64) -> Result<Self> {
        if let Err(error) = make_synchronous(path) {
            tracing::debug!("the file system has no synchronous attribute: {error}");
        }
        let packs = Arc::new(Packs::over(open_sled(path, cache_bytes)?));
        let files = || {
            for file in paths_in(path)?.iter().map(PathBuf::as_path).chain([path]) {
                File::open(file)?.sync_all()?;
            }
            io::Result::Ok((File::open(path.join("db"))?, Acknowledged::open(path)?))
        };
        let (log, acknowledged) = files().map_err(Error::internal)?;
        let (state, synced_blobs) = Default::default();
        Ok(Self {
            path: path.into(),
            packs,
            state,
            is_halted: false,
            log,
            synced_blobs,
            acknowledged,
        })
    }

    /// Writes one batch, and returns when it is on disk. `publish` is given the cells that it
    /// replaces, and what that returns is held while sled applies it.
    pub(super) fn write<Lock>(
        &mut self,
        cells: CellChanges,
        counters: Counters,
        publish: impl FnOnce(CellChanges) -> Lock,
    ) -> Result<()> {
        if std::mem::replace(&mut self.is_halted, true) {
            return Err(halted());
        }
        let mut state = State { counters, ..self.state };
        present(&cells).for_each(|(key, cell)| state.digest.add(key, cell));
        // Whether an entry of the journal deletes anything shows only when it is folded.
        let has_entry = cells.last_key_value().is_some_and(|(key, _)| keys::is_in_journal(key));
        let mut batch = guarded(|| self.packs.prepare(cells))?;
        present(&batch.replaced).for_each(|(key, cell)| state.digest.remove(key, cell));
        if has_entry || present(&batch.replaced).next().is_some() {
            state.has_dead_cells_since.get_or_insert_with(Timestamp::now);
        }
        state.packed_bytes = state.packed_bytes.saturating_add_signed(batch.growth);
        batch.put_state(&state);

        let lock = publish(std::mem::take(&mut batch.replaced));
        guarded(|| self.packs.apply(batch))?;
        drop(lock);
        self.sync()?;
        self.acknowledged.write(counters.revision).map_err(Error::internal)?;
        (self.state, self.is_halted) = (state, false);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        guarded(|| self.packs.db.flush().map_err(write_failure))?;
        self.sync_blobs().and_then(|()| self.log.sync_data()).map_err(Error::internal)
    }

    /// There are none, unless very many long keys have filled a page of sled's index.
    fn sync_blobs(&mut self) -> io::Result<()> {
        let folder = self.path.join("blobs");
        let blobs = paths_in(&folder)?;
        for blob in blobs.difference(&self.synced_blobs) {
            match File::open(blob) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                file => file?.sync_all().and_then(|()| File::open(&folder)?.sync_all())?,
            }
        }
        self.synced_blobs = blobs;
        Ok(())
    }

    /// Reads all of it.
    pub(super) fn verify(&self) -> Result<()> {
        verify(
            self.state.digest,
            all_cells(Key::default(), |range| guarded(|| self.packs.scan(range, |_, _| true))),
        )
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        let _ = self.acknowledged.sync();
    }
}

pub(super) fn verify(
    expected: Digest,
    cells: impl Iterator<Item = Result<(Key, Cell)>>,
) -> Result<()> {
    let mut found = Digest::default();
    for entry in cells {
        let (key, cell) = entry?;
        found.add(&key, &cell);
    }
    if found == expected { Ok(()) } else { Err(not_as_written()) }
}

pub(super) fn not_as_written() -> Error {
    damaged("it does not hold what was written")
}

/// All cells under `prefix` in order, from one `read` after another.
pub(super) fn all_cells(
    prefix: Key,
    mut read: impl FnMut(&Range) -> Result<Vec<(Key, Cell)>>,
) -> impl Iterator<Item = Result<(Key, Cell)>> {
    let mut next = Some(Range::of(prefix));
    let steps = std::iter::from_fn(move || {
        let range = next.take()?;
        Some(read(&range).inspect(|cells| next = range.continued(cells)))
    });
    flatten(steps)
}

fn flatten<T>(lists: impl Iterator<Item = Result<Vec<T>>>) -> impl Iterator<Item = Result<T>> {
    lists.flat_map(|list| {
        let (items, error) = list.map_or_else(|error| (Vec::new(), Some(error)), |it| (it, None));
        items.into_iter().map(Ok).chain(error.map(Err))
    })
}

fn present(cells: &CellChanges) -> impl Iterator<Item = (&Key, &Cell)> {
    cells.iter().filter_map(|(key, cell)| Some((key, cell.as_ref()?)))
}

fn paths_in(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

pub(super) fn open_sled(path: &Path, cache_bytes: u64) -> Result<sled::Db> {
    // A crash during sled's last start can leave half of such a file, which it would take for whole.
    for file in paths_in(path).map_err(Error::internal)? {
        if file.extension().is_some_and(|it| it == "generating") {
            fs::remove_file(file).map_err(Error::internal)?;
        }
    }
    // Only the writer flushes: it alone knows when that is safe.
    let config = sled::Config::new().path(path).cache_capacity(cache_bytes).flush_every_ms(None);
    // sled's own threads keep its lock for a moment after a database is dropped.
    let is_locked = |error: &sled::Error| error.to_string().contains("could not acquire lock");
    guarded(|| once_free(Duration::from_secs(10), || config.open(), is_locked).map_err(failure))
}

/// Also covers what is in the folder, because a copy has lost the attributes.
#[cfg(target_os = "linux")]
fn make_synchronous(path: &Path) -> io::Result<()> {
    use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};

    let file = File::open(path)?;
    let (is_folder, flags) = (file.metadata()?.is_dir(), ioctl_getflags(&file)?);
    let mut wanted = if is_folder { flags | IFlags::DIRSYNC } else { flags };
    wanted.set(IFlags::SYNC, !path.ends_with(acknowledged::FILE));
    if wanted != flags {
        ioctl_setflags(&file, wanted)?;
    }
    if is_folder {
        paths_in(path)?.iter().try_for_each(|path| make_synchronous(path))?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn make_synchronous(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
