//! The data folders and backups of earlier formats, which every later release must read.

use std::fs;
use std::path::{Path, PathBuf};

use ebl::testing::{Reply, Session, Value};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{ebl, outcome, processor, system};
use crate::binary::{Process, serve};

/// A fixture's `expected.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Expected {
    /// The server's key, which protects nothing but this fixture.
    pub(super) key: String,
    /// The kinds of record that it was made to hold.
    pub(super) kinds: Vec<String>,
    /// Paths in the client `acme`, and what they showed to the operator.
    pub(super) shown: Vec<(String, Value)>,
    pub(super) probes: Vec<Probe>,
    /// The id of a mail that was waiting.
    pub(super) mail: String,
}

/// A request that reads a record which no path shows. Where that record expires, the refusal that
/// follows from reading its time is among the statuses.
#[derive(Serialize, Deserialize)]
pub(super) struct Probe {
    pub(super) reads: String,
    pub(super) request: (String, String),
    pub(super) headers: Vec<(String, String)>,
    pub(super) body: String,
    pub(super) statuses: Vec<u16>,
}

impl Probe {
    pub(super) async fn send(&self, server: &Session) -> Reply {
        let (method, path) = &self.request;
        let mut request = server.within("acme").request(method, path);
        for (name, value) in &self.headers {
            request = match &**name {
                "content-type" => request.body(value, &*self.body),
                _ => request.header(name, value),
            };
        }
        request.await
    }
}

pub(super) fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores").join(name)
}

/// Each fixture's folder, with what it must hold.
fn all() -> Vec<(PathBuf, Expected)> {
    let read = |path: PathBuf| {
        let expected = serde_json::from_slice(&fs::read(path.join("expected.json")).unwrap());
        (path, expected.unwrap())
    };
    let all = Vec::from_iter(fs::read_dir(folder("")).unwrap().map(|it| read(it.unwrap().path())));
    assert!(!all.is_empty());
    all
}

/// Whether `now` has all that `then` had. A reply may gain fields.
fn includes(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(k, v)| includes(&now[k], v)),
        (Value::Array(now), Value::Array(then)) => {
            then.iter().all(|then| now.iter().any(|now| includes(now, then)))
        }
        _ => now == then,
    }
}

async fn read_everything(data_dir: &Path, expected: &Expected) {
    let report = outcome(ebl("check", data_dir).env("EBL_SECRET_KEY", &expected.key)).unwrap();
    for kind in &expected.kinds {
        assert!(report.contains(&format!("  {kind}\n")), "there is no {kind} in\n{report}");
    }
    let server = Process::start(serve(data_dir).env("EBL_SECRET_KEY", &expected.key));
    let acme = server.operator().await.within("acme");
    for (path, then) in &expected.shown {
        let now = acme.get(path).await.expect(200);
        assert!(includes(now.json(), then), "{path} showed\n{then}\nand shows\n{}", now.json());
    }
    for probe in &expected.probes {
        let reply = probe.send(&server.anonymous).await;
        assert!(probe.statuses.contains(&reply.status()), "{}: {reply:?}", probe.reads);
    }
    // By now it may have been sent, or given up as too old.
    let waits = acme.list("~/mail").await.iter().any(|mail| mail["id"] == *expected.mail);
    assert!(waits || !acme.list(&format!("~/events?record_id={}", expected.mail)).await.is_empty());
    drop(server);
    assert_eq!(processor::visit(data_dir, &expected.key).await, 2);
}

#[tokio::test]
async fn every_kind_of_record_in_an_earlier_data_folder_is_read() {
    for (fixture, expected) in all() {
        let data_dir = TempDir::new().unwrap();
        system("tar -xzf", &[&fixture.join("data.tar.gz"), &"-C", &data_dir.path()]);
        read_everything(data_dir.path(), &expected).await;
    }
}

#[tokio::test]
async fn every_kind_of_record_in_an_earlier_backup_is_read() {
    for (fixture, expected) in all() {
        let data_dir = TempDir::new().unwrap();
        let mut restore = ebl("restore", data_dir.path());
        outcome(restore.arg(fixture.join("ebl.backup")).env("EBL_SECRET_KEY", &expected.key))
            .unwrap();
        read_everything(data_dir.path(), &expected).await;
    }
}

/// A server on a backup that 0.1.0 made of these settings:
///
/// - The default `mail.key`, acme's `shop.key` and `gone.key`, and a user's `own.key` were each
///   `swordfish-1` in clear and then the secret `swordfish-2`. `gone.key` was deleted after that.
/// - `shop.vat` is `nineteen`.
/// - `costly` is open to users, and its schema has 30 definitions that each refer twice to the next.
pub(crate) fn restore_settings() -> (TempDir, Process) {
    let (_, Expected { key, .. }) =
        all().into_iter().find(|(at, _)| at.ends_with("0.1.0")).unwrap();
    let (backup, data_dir) =
        (folder("../upgrades/format-1-settings.backup"), TempDir::new().unwrap());
    outcome(ebl("restore", data_dir.path()).arg(backup).env("EBL_SECRET_KEY", &key)).unwrap();
    let server = Process::start(serve(data_dir.path()).env("EBL_SECRET_KEY", key));
    (data_dir, server)
}
