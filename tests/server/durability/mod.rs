//! Nothing is lost: crashes, power cuts, full disks, backups, and the data of earlier releases.

mod backup;
mod crash;
mod damage;
mod disk;
pub(crate) mod fixtures;
mod forgetting;
mod format_1;
mod imports;
mod key_rotation;
mod ledger;
mod make_fixtures;
mod orders;
mod origins;
mod place;
mod probe;
mod processor;
pub(crate) mod remains;
mod timed_work;
mod upgrades;
mod webhooks;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

/// A command of `ebl`, which the developer's own settings do not reach.
fn ebl(command: &str, data_dir: &Path) -> Command {
    let mut ebl = Command::new(env!("CARGO_BIN_EXE_ebl"));
    ebl.env_clear().env("EBL_DATA_DIR", data_dir).arg(command);
    ebl
}

/// What a command printed if it ended well, and with its complaint if it did not.
fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let [out, errors] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() { Ok(out.into()) } else { Err(format!("{out}{errors}")) }
}

/// All files in a folder and below it, in order.
fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut files = Vec::from_iter(
        paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }),
    );
    files.sort();
    files
}

fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    system("cp -rT", &[&folder, &copy.path()]);
    copy
}

/// Runs a program of the system, with `paths` after its other arguments.
fn system(line: &str, paths: &[&dyn AsRef<OsStr>]) {
    let mut words = line.split(' ');
    outcome(Command::new(words.next().unwrap()).args(words).args(paths)).unwrap();
}
