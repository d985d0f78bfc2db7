//! Backups into a folder. The names of its files say when the next is due, so a restart neither
//! skips nor repeats one.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ebl_bus::{Context, Manifest, Service};
use ebl_store::{Storage, Stored};
use futures_util::TryStreamExt;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use tokio::io::AsyncWriteExt;
use tokio::task::spawn_blocking;

use super::{FILE_NAME, file_name};

const LOOK_EVERY: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(600);
/// What the name of a backup starts with until it is whole.
const UNFINISHED: &str = ".ebl-unfinished-";

/// Where and how often backups are made.
#[derive(Debug)]
pub struct Schedule {
    folder: PathBuf,
    every: SignedDuration,
    keep: NonZeroUsize,
}

impl Schedule {
    /// Keeps the newest `keep` backups in `folder`. Fails now, and not at night, if that cannot be
    /// written to.
    pub fn new(folder: &Path, every: SignedDuration, keep: NonZeroUsize) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        tempfile::tempfile_in(folder)?;
        Ok(Self { folder: folder.into(), every, keep })
    }

    /// Makes a backup if one is due, and only then removes the oldest.
    async fn run(&self, storage: &Storage, now: Timestamp) -> Result<()> {
        let folder = &self.folder;
        let earlier = spawn_blocking({
            let folder = folder.clone();
            move || made_until(now, &folder)
        });
        let earlier = earlier.await??;
        if earlier.first().is_some_and(|last| now.duration_since(*last) < self.every) {
            return Ok(());
        }
        let path = folder.join(file_name(now));
        write(storage, folder.clone(), path.clone()).await?;
        tracing::info!("a backup is in {}", path.display());
        for time in earlier.into_iter().skip(self.keep.get() - 1) {
            tokio::fs::remove_file(folder.join(file_name(time))).await?;
        }
        Ok(())
    }
}

/// The times of the backups in `folder`, newest first. One from a clock that was ahead must
/// neither hold up nor push out the right ones.
fn made_until(now: Timestamp, folder: &Path) -> io::Result<Vec<Timestamp>> {
    let time_of = |name: &str| {
        let time = Offset::UTC.to_timestamp(DateTime::strptime(FILE_NAME, name).ok()?).ok()?;
        (time <= now && file_name(time) == name).then_some(time)
    };
    let mut times = Vec::new();
    for entry in fs::read_dir(folder)? {
        times.extend(entry?.file_name().to_str().and_then(time_of));
    }
    times.sort_unstable_by(|a, b| b.cmp(a));
    Ok(times)
}

/// The file appears whole or not at all, and only its owner can read it.
async fn write(storage: &Storage, folder: PathBuf, path: PathBuf) -> Result<()> {
    let unfinished = spawn_blocking({
        let folder = folder.clone();
        move || {
            remove_unfinished(&folder)?;
            tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(folder)
        }
    });
    let (file, name) = unfinished.await??.into_parts();
    let (mut file, mut pieces) = (tokio::fs::File::from(file), storage.backup().await?);
    while let Some(piece) = pieces.try_next().await? {
        file.write_all(&piece).await?;
    }
    file.flush().await?;
    file.sync_all().await?;
    let publish = move || {
        name.persist(path)?;
        File::open(folder)?.sync_all()
    };
    Ok(spawn_blocking(publish).await??)
}

/// What a server left that died while it wrote.
fn remove_unfinished(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(UNFINISHED) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[derive(Default)]
pub(super) struct Scheduler {
    paused_until: Option<Timestamp>,
}

impl Service for Scheduler {
    const CONTEXT: &str = "store";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.every(LOOK_EVERY, Self::look);
    }
}

impl Scheduler {
    async fn look(&mut self, now: Timestamp, cx: &Context) -> ebl_bus::Result<()> {
        if self.paused_until < Some(now)
            && let Some(schedule) = cx.bus().shared::<Option<Schedule>>()?
            && let Err(error) = schedule.run(cx.storage()?, now).await
        {
            tracing::error!(
                "the scheduled backup failed, and is tried again in {PAUSE_AFTER_FAILURE:?}: {error:#}"
            );
            self.paused_until = Some(now + PAUSE_AFTER_FAILURE);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ebl_store::{SledOptions, Vault, verify_backup};

    use super::*;

    #[tokio::test]
    async fn backups_come_when_due_and_only_the_oldest_of_ours_go() {
        let (data, folder) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let vault = Vault::new(&Vault::generate_key().unwrap()).unwrap();
        let storage = Storage::open(data.path(), vault, &SledOptions::default()).unwrap();
        let (daily, two) = (SignedDuration::from_hours(24), NonZeroUsize::new(2).unwrap());
        let schedule = Schedule::new(folder.path(), daily, two).unwrap();
        for name in [".ebl-unfinished-x", "ebl-20990101T000000Z.backup", "notes.txt"] {
            fs::write(folder.path().join(name), "").unwrap();
        }

        for time in ["01T03:00", "02T02:59", "02T03:00", "02T15:00", "05T00:00"] {
            schedule.run(&storage, format!("2030-01-{time}Z").parse().unwrap()).await.unwrap();
        }
        let entries = fs::read_dir(folder.path()).unwrap();
        let mut names = Vec::from_iter(entries.map(|entry| entry.unwrap().file_name()));
        names.sort();
        let kept = ["ebl-20300102T030000Z.backup", "ebl-20300105T000000Z.backup"];
        assert_eq!(names, [kept[0], kept[1], "ebl-20990101T000000Z.backup", "notes.txt"]);
        verify_backup(&fs::read(folder.path().join(kept[1])).unwrap()[..]).await.unwrap();
    }
}
