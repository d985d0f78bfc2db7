//! The data folders, backups and databases of releases, which every later one must read.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ebl::bus::{Bus, Client};
use ebl::prelude::{Kind, Record, Stored};
use ebl::testing::{Session, Value};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::place::Place;
use super::probe::{self, Change, Probe, includes};
use super::{ebl, orders, outcome, processor, system};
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
    /// Paths, and their ETags.
    pub(super) etags: Vec<(String, String)>,
    pub(super) probes: Vec<Probe>,
    /// A time, and probes of records that have expired since then.
    pub(super) expired: Option<(String, Vec<Probe>)>,
    /// The path and the secret of the webhook for new groups.
    pub(super) webhook: (String, String),
    /// The id of a mail that was waiting.
    pub(super) mail: String,
    /// What the queries of a user's own service gave.
    pub(super) orders: Option<Value>,
}

pub(super) struct Fixture {
    pub(super) folder: PathBuf,
    pub(super) expected: Expected,
}

pub(super) fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores").join(name)
}

impl Fixture {
    pub(super) fn named(name: impl AsRef<str>) -> Self {
        let folder = folder(name.as_ref());
        let expected = serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap());
        Self { folder, expected: expected.unwrap() }
    }

    /// Those with a data folder and a backup.
    pub(super) fn on_sled() -> Vec<Self> {
        let names = fs::read_dir(folder("")).unwrap().map(|it| it.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap());
        let all = Vec::from_iter(names.filter(|it| !it.ends_with("-postgres")).map(Self::named));
        assert!(!all.is_empty());
        all
    }

    pub(super) fn unpacked(&self) -> Place {
        let place = Place::new(&self.expected.key);
        system("tar -xzf", &[&self.folder.join("data.tar.gz"), &"-C", &place.data_dir.path()]);
        place
    }

    pub(super) fn restored(&self) -> Place {
        let place = Place::new(&self.expected.key);
        outcome(place.ebl("restore").arg(self.folder.join("ebl.backup"))).unwrap();
        place
    }
}

impl Expected {
    /// Proves that all which was stored is at `place`, and works. It uses some of that up.
    pub(super) async fn verify(&self, place: &Place, change: Option<Change>) {
        let kinds = place.kinds();
        let lost = Vec::from_iter(self.kinds.iter().filter(|kind| !kinds.contains(kind)));
        assert!(lost.is_empty(), "{lost:?} are lost");

        let server = Process::start(&mut place.serve());
        let acme = server.operator().await.within("acme");
        let mut faults = self.changed_replies(&acme).await;
        for probe in &self.probes {
            faults.extend(probe.fault(&acme, change).await);
        }
        assert!(faults.is_empty(), "{}", faults.join("\n\n"));
        probe::assert_signs(&acme, &self.webhook.0, &self.webhook.1).await;
        // By now it may have been sent, or given up as too old.
        let waits = acme.list("~/mail").await.iter().any(|mail| mail["id"] == *self.mail);
        assert!(waits || !acme.list(&format!("~/events?record_id={}", self.mail)).await.is_empty());
        let acme_uid = acme.get("~").await.text("uid");
        drop(server);

        let storage = place.storage().await;
        assert_eq!(processor::visit(&storage).await, 2);
        if let Some(then) = &self.orders {
            assert_eq!(orders::read(&storage, &acme_uid).await.unwrap(), *then);
            orders::change(&storage, &acme_uid).await.unwrap();
        }
        assert_eq!(storage.check().await.unwrap().faults, [""; 0]);
    }

    async fn changed_replies(&self, acme: &Session) -> Vec<String> {
        let mut faults = Vec::new();
        for (path, then) in &self.shown {
            let now = acme.get(path).await;
            if !includes(now.json(), then) {
                faults.push(format!("{path} showed\n{then}\nand shows\n{}", now.json()));
            }
        }
        for (path, then) in &self.etags {
            let now = acme.get(path).await;
            if now.header("etag") != Some(then) {
                faults.push(format!("{path} had the ETag {then}, not {:?}", now.header("etag")));
            }
        }
        faults
    }
}

#[tokio::test]
async fn an_earlier_data_folder_opens_whole() {
    for fixture in Fixture::on_sled() {
        fixture.expected.verify(&fixture.unpacked(), None).await;
    }
}

#[tokio::test]
async fn an_earlier_backup_opens_whole() {
    for fixture in Fixture::on_sled() {
        fixture.expected.verify(&fixture.restored(), Some(Change::Restore)).await;
    }
}

#[tokio::test]
#[ignore = "tests/interop/test_upgrade.py fills the database"]
async fn an_earlier_database_opens_whole() {
    let variable = |name| std::env::var(name).ok();
    let Fixture { expected, .. } = Fixture::named(variable("FIXTURE").unwrap());
    let new_key = variable("NEW_KEY");
    let mut place = Place::new(new_key.as_ref().unwrap_or(&expected.key));
    place.database = Some(variable("DATABASE").unwrap());
    expected.verify(&place, new_key.map(|_| Change::KeyRotation)).await;
}

#[tokio::test]
#[ignore = "needs libfaketime, which tests/interop/run installs"]
async fn what_has_expired_since_works_at_its_time() {
    let fixture = Fixture::named("0.1.0");
    let (time, probes) = fixture.expected.expired.as_ref().unwrap();
    for place in [fixture.unpacked(), fixture.restored()] {
        let server = Process::start(&mut place.serve_at(time));
        for probe in probes {
            assert_eq!(probe.fault(&server.anonymous, None).await, None);
        }
    }
}

#[tokio::test]
#[ignore = "starts a server for each kind, and needs libfaketime"]
async fn each_probe_fails_without_its_record() {
    for fixture in Fixture::on_sled() {
        let Expected { probes, expired, shown, .. } = &fixture.expected;
        let expired = expired.iter().map(|(time, probes)| (Some(time), probes));
        for (time, probes) in expired.chain([(None, probes)]) {
            let kinds = probes.iter().map(|probe| &probe.needs).filter(|kind| !kind.is_empty());
            for kind in BTreeSet::from_iter(kinds) {
                let place = fixture.unpacked();
                let serve = || time.map_or_else(|| place.serve(), |time| place.serve_at(time));
                drop(Process::start(&mut serve()));
                take_away(kind, shown[0].1["uid"].as_str().unwrap(), &place).await;
                let server = Process::start(&mut serve());
                for probe in probes {
                    let fault = probe.fault(&server.anonymous, None).await;
                    let is_fooled = fault.is_none() && probe.needs == *kind;
                    assert!(!is_fooled, "{} works without {kind}", probe.request);
                }
            }
        }
    }
}

async fn take_away(kind: &str, acme_uid: &str, place: &Place) {
    let bus = place.storage().await.attach(Bus::builder()).build().unwrap();
    macro_rules! delete {
        ($($context:literal $noun:literal $($scope:ident)?),*) => {$(
            if kind == concat!($context, "/", $noun) {
                #[derive(Serialize, Deserialize)]
                struct Any {}
                impl Record for Any {
                    const KIND: Kind = Kind::new($noun).silent()$(.$scope())?;
                    fn id(&self) -> String {
                        String::new()
                    }
                }
                for client in [Client::system(), Client::new("acme", acme_uid)] {
                    let cx = bus.context_of($context).in_client(client);
                    for id in cx.records::<Any>().ids_after(None).await.unwrap() {
                        cx.transact(async |tx| tx.remove::<Any>(&id).await).await.unwrap();
                    }
                }
            }
        )*};
    }
    delete!(
        "address" "file", "authn" "app-grant", "authn" "key", "authn" "link", "authn" "login",
        "authn" "revocation", "authn" "session", "authn" "signing-key" server_wide,
        "authn" "tally", "authn" "totp", "authz" "grant" server_wide, "config" "setting",
        "gateway" "answer"
    );
}

/// A server on a backup that 0.1.0 made of these settings:
///
/// - The default `mail.key`, acme's `shop.key` and `gone.key`, and a user's `own.key` were each
///   `swordfish-1` in clear and then the secret `swordfish-2`. `gone.key` was deleted after that.
/// - `shop.vat` is `nineteen`.
/// - `costly` is open to users, and its schema has 30 definitions that each refer twice to the next.
pub(crate) fn restore_settings() -> (TempDir, Process) {
    let key = Fixture::named("0.1.0").expected.key;
    let (backup, data_dir) =
        (folder("../upgrades/format-1-settings.backup"), TempDir::new().unwrap());
    outcome(ebl("restore", data_dir.path()).arg(backup).env("EBL_SECRET_KEY", &key)).unwrap();
    let server = Process::start(serve(data_dir.path()).env("EBL_SECRET_KEY", key));
    (data_dir, server)
}
