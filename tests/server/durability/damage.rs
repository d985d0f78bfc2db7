//! A store gives all that was acknowledged, or says that it is damaged.

use std::fs;
use std::path::Path;

use ebl::bus::Bus;
use ebl::prelude::*;
use ebl::store::{Storage, Vault};
use ebl::testing::json;
use fastrand::Rng;
use tempfile::TempDir;

use super::crash::{kill_under_load, rounds};
use super::ledger::Ledger;
use super::place::Place;
use super::{copy_of, ebl, files, outcome};
use crate::binary::{Process, refusal, serve};

/// A data folder whose last write revoked a key.
struct Sample {
    folder: TempDir,
    ledger: Ledger,
    revoked: String,
}

impl Sample {
    /// sled keeps other files once it has been restarted, and finds its way by them.
    async fn after(restarts: usize) -> Self {
        let folder = TempDir::new().unwrap();
        let mut server = Process::start(&mut serve(folder.path()));
        let mut ledger = Ledger::open(&server).await;
        let key = server.operator().await.post("/v1/me/keys", json!({"name": "leaked"})).await;
        for seed in 0..restarts {
            kill_under_load(server, &mut ledger, seed).await;
            server = Process::start(&mut serve(folder.path()));
        }
        let acme = ledger.operator(&server);
        ledger.write_each(&acme, 3).await;
        acme.delete(&format!("/v1/me/keys/{}", key.text("id"))).await.expect(204);
        server.stop();
        Self { folder, ledger, revoked: key.text("token") }
    }

    async fn verify(&mut self, data_dir: &Path) -> Result<(), String> {
        let server = Process::start(&mut serve(data_dir));
        let acme = self.ledger.operator(&server);
        acme.get("/readyz").await.expect(200);
        acme.with_token(&self.revoked).get("/v1/me").await.expect(401);
        self.ledger.verify_all(&acme).await
    }
}

/// Flips a bit, cuts a file or removes one, and tells what it did.
fn harm(store: &Path, seed: usize) -> String {
    let mut random = Rng::with_seed(seed as u64);
    let mut files = files(store);
    files.retain(|file| file.metadata().unwrap().len() > 0);
    let log = files.iter().find(|file| file.ends_with("db")).unwrap();
    let file = if random.u8(..3) > 0 { log } else { random.choice(&files).unwrap() };
    let mut bytes = fs::read(file).unwrap();
    // The unused ends of sled's segments are zeros.
    let at = std::iter::repeat_with(|| random.usize(..bytes.len())).find(|at| bytes[*at] != 0);
    let (at, name) = (at.unwrap(), file.strip_prefix(store).unwrap().display());
    let done = match seed % 5 {
        0..3 => {
            bytes[at] ^= 1 << random.u8(..8);
            format!("a flip at {at} in {name}")
        }
        3 => {
            let used = bytes.iter().rposition(|byte| *byte != 0).unwrap();
            bytes.truncate(if random.bool() { at } else { used.saturating_sub(4096) });
            format!("{name} cut to {}", bytes.len())
        }
        _ => {
            let file = random.choice(&files).unwrap();
            fs::remove_file(file).unwrap();
            return format!("{} lost", file.strip_prefix(store).unwrap().display());
        }
    };
    fs::write(file, bytes).unwrap();
    done
}

fn assert_plain(message: &str) {
    let is_plain = message.lines().count() == 1 && !message.contains("panic");
    assert!(is_plain && message.contains("is damaged") && message.contains("backup"), "{message}");
}

#[tokio::test]
async fn flips_cuts_and_lost_files_are_harmless_or_reported() {
    let mut samples = [Sample::after(0).await, Sample::after(2).await];
    let [mut harmless, mut whole, mut partly, mut gone] = [0; 4];
    for round in 0..rounds(10) {
        let sample = &mut samples[round % 2];
        let served = copy_of(sample.folder.path());
        println!("round {round}: {}", harm(&served.path().join("store"), round));
        let checked = copy_of(served.path());
        let Err(complaint) = outcome(&mut ebl("check", checked.path())) else {
            sample.verify(served.path()).await.unwrap();
            harmless += 1;
            continue;
        };
        assert_plain(&complaint);
        for _ in 0..2 {
            assert_plain(&refusal(&mut serve(served.path())));
        }
        match outcome(ebl("compact", served.path()).arg("--salvage")) {
            Ok(said) if said.contains("Salvaged all") => {
                sample.verify(served.path()).await.unwrap();
                whole += 1;
            }
            Ok(said) => {
                assert!(said.contains("may be missing"), "{said}");
                if said.contains("once more") {
                    outcome(ebl("compact", served.path()).arg("--salvage")).unwrap();
                }
                outcome(&mut ebl("compact", served.path())).unwrap();
                let report = outcome(&mut ebl("check", served.path())).unwrap_or_else(|it| it);
                for fault in ["lack the mark", "no record has", "//meter"] {
                    assert!(!report.contains(fault), "{report}");
                }
                partly += 1;
            }
            Err(said) => {
                assert!(said.contains("nothing to salvage"), "{said}");
                gone += 1;
            }
        }
    }
    println!("{harmless} harmless; salvaged: {whole} wholly, {partly} in part, {gone} not at all");
    assert!(whole + partly > 0, "no round did damage");
}

#[tokio::test]
async fn a_salvage_is_a_restore_to_those_who_hold_a_later_event() {
    let Sample { folder, ledger, .. } = Sample::after(0).await;
    let whole = copy_of(folder.path());
    let server = Process::start(&mut serve(whole.path()));
    let newest = ledger.operator(&server).get("/v1/events?newest_first=true").await;
    let lost_event = newest["items"][0]["id"].as_str().unwrap();
    let log = fs::File::options().write(true).open(folder.path().join("store/1/db")).unwrap();
    log.set_len(log.metadata().unwrap().len() * 3 / 4).unwrap();

    assert_plain(&outcome(&mut ebl("compact", folder.path())).unwrap_err());
    let said = outcome(ebl("compact", folder.path()).arg("--salvage")).unwrap();
    assert!(said.contains("may be missing") && folder.path().join("store/1.damaged/db").exists());
    let server = Process::start(&mut serve(folder.path()));
    let acme = ledger.operator(&server);
    let resumed = acme.get(&format!("/v1/events?last_event_id={lost_event}")).await;
    resumed.expect_problem(409, "log_restored");
    acme.post("~/users", json!({"username": "grace"})).await.expect(201);
}

/// Stands for a user's card, as a store that has lost a part of a commit has miscounted it.
#[derive(Serialize, Deserialize)]
struct Miscounted<const IS_OWNED: bool>(String);

impl<const IS_OWNED: bool> Record for Miscounted<IS_OWNED> {
    const KIND: Kind = Kind::new("card").silent();

    fn id(&self) -> String {
        "lost".into()
    }

    fn owner(&self) -> Option<String> {
        IS_OWNED.then(|| self.0.clone())
    }
}

#[derive(Serialize, Deserialize)]
struct AnyUser;

impl Record for AnyUser {
    const KIND: Kind = Kind::new("user");

    fn id(&self) -> String {
        unreachable!("only its index is used")
    }
}

#[tokio::test]
async fn a_salvage_rebuilds_lost_index_entries_and_counts_the_usage_anew() {
    let place = Place::new(&Vault::generate_key().unwrap());
    let server = Process::start(&mut place.serve());
    let admin = server.operator().await.get("/v1/me").await.expect(200).text("id");
    server.stop();
    let bus = place.storage().await.attach(Bus::builder()).build().unwrap();
    bus.context_of("user").records::<AnyUser>().by("username").keep_only_terms().await.unwrap();
    let cx = bus.context_of("address");
    cx.records().create(Miscounted::<true>(admin.clone())).await.unwrap();
    cx.records::<Miscounted<false>>().delete("lost").await.unwrap();
    assert!(Storage::usage(Some(&admin), &cx).await.unwrap().kinds.contains_key("address/card"));
    bus.stop().await;
    drop((bus, cx));
    assert!(outcome(&mut place.ebl("check")).unwrap_err().contains("lacks the entry"));

    let said = outcome(place.ebl("compact").arg("--salvage")).unwrap();
    assert!(said.contains("rebuilt or removed"), "{said}");
    outcome(&mut place.ebl("check")).unwrap();
    let server = Process::start(&mut place.serve());
    let usage = server.operator().await.get("/v1/me/usage").await.expect(200);
    assert!(usage["kinds"]["address/card"].is_null(), "{usage:?}");
}

#[test]
fn no_blank_server_starts_beside_an_old_key() {
    let folder = TempDir::new().unwrap();
    drop(Process::start(&mut serve(folder.path())));
    let store = folder.path().join("store");
    fs::remove_dir_all(store.join("1")).unwrap();
    assert_plain(&refusal(&mut serve(folder.path())));
    fs::remove_dir_all(&store).unwrap();
    assert_plain(&refusal(&mut serve(folder.path())));
    assert_plain(&refusal(&mut ebl("check", folder.path())));
    fs::create_dir(&store).unwrap();
    for _ in 0..2 {
        assert_plain(&refusal(&mut serve(folder.path())));
    }
}

#[tokio::test]
async fn a_first_start_that_is_killed_is_completed_by_the_next() {
    for reached in ["secret.key.first", "store/conf", "store/1/db", "secret.key"] {
        let folder = TempDir::new().unwrap();
        let mut first = serve(folder.path()).spawn().unwrap();
        while ![reached, "secret.key"].iter().any(|file| folder.path().join(file).exists()) {
            assert!(first.try_wait().unwrap().is_none());
            std::thread::yield_now();
        }
        first.kill().unwrap();
        first.wait().unwrap();
        Process::start(&mut serve(folder.path())).operator().await;
        assert!(folder.path().join("secret.key").exists());
    }
}
