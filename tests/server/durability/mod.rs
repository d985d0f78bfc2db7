//! Nothing is lost: crashes, power cuts, full disks, backups, and the data of earlier releases.

mod backup;
mod crash;
mod disk;
pub(crate) mod fixtures;
mod ledger;
mod make_fixtures;
mod processor;
mod upgrades;
mod webhooks;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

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

/// Runs a program of the system, with `paths` after its other arguments.
fn system(line: &str, paths: &[&dyn AsRef<OsStr>]) {
    let mut words = line.split(' ');
    outcome(Command::new(words.next().unwrap()).args(words).args(paths)).unwrap();
}
