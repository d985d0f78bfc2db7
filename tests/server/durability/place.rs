//! Where a fixture is made or opened: a data folder, and perhaps a PostgreSQL database.

use std::process::Command;

use ebl::store::{SledOptions, Storage, Vault};
use tempfile::TempDir;

use super::{ebl, outcome};
use crate::binary::serve;

pub(super) struct Place {
    pub(super) data_dir: TempDir,
    pub(super) key: String,
    /// The URL of a database, if the store is not in the folder.
    pub(super) database: Option<String>,
}

impl Place {
    pub(super) fn new(key: &str) -> Self {
        Self { data_dir: TempDir::new().unwrap(), key: key.into(), database: None }
    }

    pub(super) fn ebl(&self, command: &str) -> Command {
        self.on_store(ebl(command, self.data_dir.path()))
    }

    /// The issuer of its tokens is the same at each start.
    pub(super) fn serve(&self) -> Command {
        let mut command = self.on_store(serve(self.data_dir.path()));
        command.env("EBL_PUBLIC_URL", "http://localhost:8080");
        command
    }

    /// [`serve`](Self::serve) with a clock that starts at `time`, in UTC. It takes libfaketime.
    pub(super) fn serve_at(&self, time: &str) -> Command {
        let mut command = self.serve();
        command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1").env("TZ", "UTC");
        command.env("FAKETIME", format!("@{time}")).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        command
    }

    /// The kinds of record in the store, which must be sound.
    pub(super) fn kinds(&self) -> Vec<String> {
        let report = outcome(&mut self.ebl("check")).unwrap();
        report.split_whitespace().filter(|word| word.contains('/')).map(Into::into).collect()
    }

    /// No server may have the folder open.
    pub(super) async fn storage(&self) -> Storage {
        let (vault, folder) = (Vault::new(&self.key).unwrap(), self.data_dir.path().join("store"));
        match &self.database {
            Some(url) => Storage::connect(url, vault).await.unwrap(),
            None => Storage::open(&folder, vault, &SledOptions::default()).unwrap(),
        }
    }

    fn on_store(&self, mut command: Command) -> Command {
        command.env("EBL_SECRET_KEY", &self.key);
        command.envs(self.database.iter().map(|url| ("EBL_STORE", url)));
        command
    }
}
