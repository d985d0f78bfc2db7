//! Power cuts and a full disk, on a real ext4 in a file. Mounting needs root, so these are run by
//! `tests/durability/run`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use ebl::testing::{PASSWORD, json};
use tempfile::TempDir;
use tokio::sync::watch;

use super::crash::{ROUNDS_OF_A_STORE, kill_under_load, recover, rounds};
use super::key_rotation::replace_key_on;
use super::ledger::Ledger;
use super::{ebl, outcome, system};
use crate::address::{Book, vcard};
use crate::binary::{Process, serve};
use crate::quotas::no_room::{Stock, repeat_until_refused};

struct Disk(TempDir);

impl Disk {
    fn new(mebibytes: u64) -> Self {
        let disk = Self(TempDir::new().unwrap());
        File::create(disk.path("image")).unwrap().set_len(mebibytes << 20).unwrap();
        system("mkfs.ext4 -q -b 4096 -m 0 -E assume_storage_prezeroed=1", &[&disk.path("image")]);
        fs::create_dir(disk.path("root")).unwrap();
        disk.mount();
        disk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The journal is not written by the clock, which could change the image while it is copied.
    fn mount(&self) {
        system("mount -o loop,commit=600", &[&self.path("image"), &self.path("root")]);
    }

    /// Fills it but for so much.
    fn leave(&self, mebibytes: u64) {
        let space = rustix::fs::statvfs(self.path("root")).unwrap();
        let ballast = space.f_bavail * space.f_frsize - (mebibytes << 20);
        system(&format!("fallocate -l {ballast}"), &[&self.path(&format!("root/{mebibytes}"))]);
    }

    /// A copy of the mounted image lacks all that the kernel has not written yet.
    fn cut_power(&self) {
        system("cp --sparse=always", &[&self.path("image"), &self.path("copy")]);
        system("umount", &[&self.path("root")]);
        fs::rename(self.path("copy"), self.path("image")).unwrap();
        self.mount();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path("root")).status();
    }
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_power_cut_loses_nothing_that_was_acknowledged() {
    cut_power_under_load(|_| {}).await;
}

/// `chattr` takes back the attributes that the server has set.
#[tokio::test]
#[ignore = "needs root"]
async fn without_the_synchronous_attribute_a_power_cut_loses_nothing_either() {
    cut_power_under_load(|data_dir| system("chattr -R -S -D", &[&data_dir])).await;
}

async fn cut_power_under_load(once_started: fn(&Path)) {
    let (rounds, mut writes) = (Vec::from_iter(0..rounds(100)), 0);
    for rounds in rounds.chunks(ROUNDS_OF_A_STORE) {
        let disk = Disk::new(192);
        let data_dir = disk.path("root/data");
        let mut server = Process::start(&mut serve(&data_dir));
        let mut ledger = Ledger::open(&server).await;
        for round in rounds {
            once_started(&data_dir);
            kill_under_load(server, &mut ledger, *round).await;
            disk.cut_power();
            if round % 3 == 2 {
                kill_compaction(&data_dir, *round);
                disk.cut_power();
            }
            let recovered = recover(&data_dir, &mut ledger, rounds.ends_with(&[*round])).await;
            server = recovered.unwrap_or_else(|damage| panic!("round {round}: {damage}"));
        }
        writes += ledger.len();
        println!("{} rounds, {writes} acknowledged writes, none lost", rounds[0] + rounds.len());
    }
}

/// At a moment that `seed` chooses, once its fresh folder is there.
fn kill_compaction(data_dir: &Path, seed: usize) {
    let count = || fs::read_dir(data_dir.join("store")).unwrap().count();
    let before = count();
    let mut compact = ebl("compact", data_dir).stdout(Stdio::null()).spawn().unwrap();
    while count() == before && compact.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    std::thread::sleep(Duration::from_millis(fastrand::Rng::with_seed(seed as u64).u64(..600)));
    compact.kill().unwrap();
    compact.wait().unwrap();
}

/// The syncing is taken out from outside: libeatmydata makes the calls do nothing, and `chattr`
/// takes back the attributes that the server has set.
#[tokio::test]
#[ignore = "needs root"]
async fn without_syncing_a_power_cut_does_damage() {
    let (rounds, mut damaged) = (rounds(10), 0);
    for round in 0..rounds {
        let disk = Disk::new(192);
        let data_dir = disk.path("root/data");
        let mut ledger = Ledger::open(&Process::start(&mut serve(&data_dir))).await;
        let server = Process::start(serve(&data_dir).env("LD_PRELOAD", "libeatmydata.so"));
        system("chattr -R -S -D", &[&data_dir.join("store")]);
        kill_under_load(server, &mut ledger, round).await;
        disk.cut_power();
        if let Err(damage) = recover(&data_dir, &mut ledger, true).await {
            println!("round {round}: {}", damage.lines().last().unwrap_or_default());
            damaged += 1;
        }
    }
    println!("{damaged} of {rounds} rounds were damaged");
    assert!(damaged > 0, "the power cuts prove nothing, as they pass without syncing");
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_refuses_writes_and_loses_nothing() {
    let disk = Disk::new(128);
    let (data_dir, ballast) = (disk.path("root/data"), disk.path("root/ballast"));
    let server = Process::start(&mut serve(&data_dir));
    let mut ledger = Ledger::open(&server).await;
    let acme = ledger.operator(&server);
    let free = || rustix::fs::statvfs(&data_dir).map(|it| it.f_bavail * it.f_frsize).unwrap();
    let create =
        |acme: &ebl::testing::Session, name| acme.post("~/users", json!({"username": name}));

    // The server's own writes use up the last 4 MiB above its reserve.
    system(&format!("fallocate -l {}", free() - (68 << 20)), &[&ballast]);
    ledger.write(&acme, watch::Sender::default()).await;
    println!("{} writes were acknowledged, and {} MiB are left", ledger.len(), free() >> 20);
    assert!(ledger.len() > 0 && free() > 32 << 20);

    // Another program takes the rest.
    let rest = &mut File::create(disk.path("root/rest")).unwrap();
    let filled = std::io::copy(&mut std::io::repeat(1), rest).unwrap_err();
    assert_eq!(filled.kind(), std::io::ErrorKind::StorageFull);
    let refused = create(&acme, "grace").await.expect_problem(503, "disk_full");
    assert!(refused.header("retry-after").is_some());
    acme.get("/readyz").await.expect(503);
    ledger.verify_all(&acme).await.unwrap();
    let backup = acme.get("/v1/backup").await.expect(200);
    ebl::store::verify_backup(backup.bytes()).await.unwrap();

    rest.set_len(0).unwrap();
    fs::remove_file(ballast).unwrap();
    create(&acme, "grace").await.expect(201);
    drop(server);
    let server = recover(&data_dir, &mut ledger, true).await.unwrap();
    create(&ledger.operator(&server), "grace").await.expect(409);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_lets_one_sign_in_and_delete_until_only_the_room_to_open_is_left() {
    let disk = Disk::new(128);
    let data_dir = disk.path("root/data");
    let server = Process::start(&mut serve(&data_dir));
    let acme = server.operator().await.within("acme");
    acme.post("/v1/clients", json!({"id": "acme", "name": "Acme"})).await.expect(201);
    let stock = Stock::make(&acme).await;
    disk.leave(24);
    repeat_until_refused(&server.anonymous).await;
    stock.sign_in_and_delete(&server.anonymous, (503, "disk_full")).await;

    disk.leave(15);
    drop(server);
    let server = Process::start(&mut serve(&data_dir));
    let (system, admin) =
        (server.anonymous.within("system"), json!({"username": "admin", "password": PASSWORD}));
    system.post("~/sessions", admin).await.expect_problem(503, "disk_full");
    assert_eq!(system.with_token(acme.token()).list("/v1/clients").await.len(), 1);
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_full_disk_that_has_no_room_for_a_compaction_lets_one_replace_the_key() {
    let disk = Disk::new(128);
    let data_dir = disk.path("root/data");
    let server = Process::start(&mut serve(&data_dir));
    let book = Book::create(&server.operator().await, "~/books").await;
    let mut random = fastrand::Rng::with_seed(1);
    let noise = String::from_iter(std::iter::repeat_with(|| random.alphanumeric()).take(3 << 20));
    book.import("", vcard(&format!("FN:Large\nX-SCAN:{noise}"))).await.expect(200);
    drop(server);
    let without_room = |mut rotation: Command| {
        disk.leave(22);
        let output = rotation.output().unwrap();
        fs::remove_file(disk.path("root/22")).unwrap();
        output
    };
    let logged = replace_key_on(&data_dir, without_room).await;
    assert!(logged.contains("keeps the old ciphertexts"), "{logged}");
}

#[tokio::test]
#[ignore = "needs root"]
async fn root_serves_another_users_folder_and_runs_no_other_command_on_it() {
    let folder = TempDir::new().unwrap();
    drop(Process::start(&mut serve(folder.path())));
    system("chown -R 4242", &[&folder.path()]);
    for (command, arguments) in [("check", None), ("compact", None), ("admin", Some("rotate-key"))]
    {
        let refusal = outcome(ebl(command, folder.path()).args(arguments)).unwrap_err();
        assert!(refusal.contains("sudo -u '#4242'"), "{refusal}");
    }
    Process::start(&mut serve(folder.path())).operator().await;
}
