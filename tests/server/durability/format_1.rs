//! The migration of a sled folder of format 1. `fixtures` shows that all of one is read.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use ebl::store::{OpenError, SledOptions, Storage, Vault};
use tempfile::TempDir;

use super::crash::rounds;
use super::{copy_of, ebl, fixtures, outcome, system};

fn unpacked() -> (TempDir, String) {
    let (fixture, data_dir) = (fixtures::folder("0.1.0"), TempDir::new().unwrap());
    system("tar -xzf", &[&fixture.join("data.tar.gz"), &"-C", &data_dir.path()]);
    let expected = fs::read(fixture.join("expected.json")).unwrap();
    (data_dir, serde_json::from_slice::<fixtures::Expected>(&expected).unwrap().key)
}

fn names(folder: &Path) -> Vec<String> {
    let name = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().file_name().into_string();
    let mut names = Vec::from_iter(fs::read_dir(folder).unwrap().flat_map(name));
    names.sort();
    names
}

/// `ebl compact` migrates the folder and then rewrites it, so the kills meet both.
#[test]
fn a_migration_or_compaction_that_is_killed_loses_nothing() {
    let (old, key) = unpacked();
    let run = |command, data_dir: &TempDir| {
        let mut ebl = ebl(command, data_dir.path());
        ebl.env("EBL_SECRET_KEY", &key);
        ebl
    };
    let (unharmed, started) = (copy_of(old.path()), Instant::now());
    let progress = run("compact", &unharmed).output().unwrap().stderr;
    let (duration, report) = (started.elapsed(), outcome(&mut run("check", &unharmed)).unwrap());
    assert!(String::from_utf8(progress).unwrap().contains("migrating"));
    assert_eq!(names(&unharmed.path().join("store")), ["2", "conf", "lock"]);

    let rounds = rounds(12) as u32;
    for round in 0..rounds {
        let data_dir = copy_of(old.path());
        let mut compact = run("compact", &data_dir);
        let mut child = compact.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(duration * round / rounds);
        child.kill().unwrap();
        child.wait().unwrap();
        outcome(&mut run("check", &data_dir)).unwrap();
        assert!(!data_dir.path().join("store/db").exists());
        outcome(&mut run("compact", &data_dir)).unwrap();
        assert_eq!(outcome(&mut run("check", &data_dir)).unwrap(), report, "round {round}");
    }
}

#[test]
fn a_folder_of_format_1_is_never_taken_for_a_blank_one() {
    let (data_dir, key) = unpacked();
    let (store, options) = (data_dir.path().join("store"), SledOptions::default());
    let open = || Storage::open(&store, Vault::new(&key).unwrap(), &options);
    assert!(matches!(open(), Err(OpenError::Outdated(_))));

    let without_log = copy_of(data_dir.path());
    fs::remove_file(without_log.path().join("store/db")).unwrap();
    let checked = outcome(ebl("check", without_log.path()).env("EBL_SECRET_KEY", &key));
    assert!(checked.unwrap_err().contains("is damaged"));

    ebl::upgrade_folder(&store, &Vault::new(&key).unwrap(), &options).unwrap();
    assert!(open().is_ok());
}

#[test]
fn under_a_wrong_key_no_command_migrates_the_folder() {
    let ((data_dir, key), wrong) = (unpacked(), Vault::generate_key().unwrap());
    let store = data_dir.path().join("store");
    let conf = fs::read(store.join("conf")).unwrap();
    for command in ["check", "compact", "serve"] {
        let refusal = outcome(ebl(command, data_dir.path()).env("EBL_SECRET_KEY", &wrong));
        assert!(refusal.unwrap_err().contains("is not the one"), "{command}");
        assert!(store.join("db").exists() && !store.join("1").exists(), "{command}");
        assert_eq!(fs::read(store.join("conf")).unwrap(), conf, "{command}");
    }
    outcome(ebl("check", data_dir.path()).env("EBL_SECRET_KEY", &key)).unwrap();
}

#[test]
fn compact_runs_every_step_and_tells_how_many_there_are() {
    let (data_dir, key) = unpacked();
    let progress = || {
        let output = ebl("compact", data_dir.path()).env("EBL_SECRET_KEY", &key).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let first = progress();
    let steps = first.matches("migrating, step").count();
    assert!(steps > 10 && first.contains(&format!("step {steps} of {steps}:")), "{first}");
    assert!(first.contains(" cells in format 2"), "{first}");
    assert!(!progress().contains("migrating"));
}
