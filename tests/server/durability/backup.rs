//! `ebl backup`, `ebl restore` and `ebl check`, as an operator uses them.

use std::fs;
use std::path::{Path, PathBuf};

use ebl::App;
use ebl::store::Vault;
use ebl::testing::{Session, TestApp, json};
use tempfile::TempDir;
use tokio::sync::watch;

use super::ledger::Ledger;
use super::{ebl, outcome};
use crate::binary::{Process, serve};
use crate::support::{column, create};

/// A backup in a file, and a new data folder that has the key and nothing else.
struct Rescue {
    folder: TempDir,
    file: PathBuf,
}

impl Rescue {
    async fn of(operator: &Session, data_dir: &Path) -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("ebl.backup");
        fs::copy(data_dir.join("secret.key"), folder.path().join("secret.key")).unwrap();
        let mut backup = ebl("backup", data_dir);
        backup.arg(&file).env("EBL_URL", operator.url()).env("EBL_TOKEN", operator.token());
        tokio::task::spawn_blocking(move || outcome(&mut backup)).await.unwrap().unwrap();
        Self { folder, file }
    }

    fn restore(&self) -> std::process::Command {
        let mut restore = ebl("restore", self.folder.path());
        restore.arg(&self.file);
        restore
    }

    fn start(&self) -> Process {
        outcome(&mut self.restore()).unwrap();
        assert!(outcome(&mut ebl("check", self.folder.path())).unwrap().ends_with("is sound.\n"));
        Process::start(&mut serve(self.folder.path()))
    }
}

#[tokio::test]
async fn a_backup_under_load_is_sound_and_has_all_that_came_before_it() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let mut ledger = Ledger::open(&server).await;
    super::crash::kill_under_load(server, &mut ledger, 0).await;

    let server = Process::start(&mut serve(folder.path()));
    let (acme, mut later) = (ledger.operator(&server), ledger.fork());
    let (progress, mut fewest) = watch::channel(0);
    let backup = async {
        fewest.wait_for(|writes| *writes > 0).await.unwrap();
        let rescue = Rescue::of(&acme, folder.path()).await;
        drop(server);
        rescue
    };
    let ((), rescue) = tokio::join!(later.write(&acme, progress), backup);

    let restored = rescue.start();
    ledger.verify_all(&ledger.operator(&restored)).await.unwrap();
}

#[tokio::test]
async fn what_was_handed_out_after_a_backup_is_not_taken_for_current() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let book = create(&acme, "~/books", json!({"name": "Customers"})).await;
    let contacts = format!("~/books/{book}/contacts");
    let ada = format!("{contacts}/{}", create(&acme, &contacts, json!({"full_name": "Ada"})).await);
    let key = acme.post("/v1/me/keys", json!({"name": "phone"})).await.expect(201).text("token");
    let newest_event = async |caller: &Session| {
        let page = caller.get("~/events?newest_first=true&limit=1").await.expect(200);
        page["items"][0]["id"].as_str().unwrap().to_owned()
    };
    let changes = |caller: &Session, since: Option<&str>| {
        caller.post("~/bus/address/list/file", json!({"book": book, "since": since}))
    };
    let kept_event = newest_event(&acme).await;
    let rescue = Rescue::of(&acme, app.data_dir()).await;

    let lost = acme.patch(&ada, json!({"title": "Lost"})).await.expect(200);
    let lost_token = changes(&acme, None).await.expect(200).text("token");
    let lost_event = newest_event(&acme).await;

    let restored = rescue.start();
    let acme = restored.anonymous.within("acme").with_token(&key);
    assert!(acme.get(&ada).await.expect(200)["title"].is_null());
    for attempt in 0..5 {
        let edit = || acme.patch(&ada, json!({"title": attempt.to_string()}));
        edit().header("if-match", lost.header("etag").unwrap()).await.expect(412);
        changes(&acme, Some(&lost_token)).await.expect_problem(422, "invalid_token");
        for parameter in ["last_event_id", "cursor"] {
            let resumed = acme.get(&format!("~/events?{parameter}={lost_event}")).await;
            resumed.expect_problem(409, "log_restored");
        }
        edit().await.expect(200);
    }
    let since = column(&acme, &format!("~/events?last_event_id={kept_event}"), "address").await;
    assert_eq!(since, ["address/updated/contact"; 5]);
    let token = changes(&acme, None).await.expect(200).text("token");
    changes(&acme, Some(&token)).await.expect(200);
}

#[tokio::test]
async fn a_restore_that_is_refused_says_why_and_leaves_nothing() {
    let app = TestApp::start(App::new()).await;
    let rescue = Rescue::of(&app.operator(), app.data_dir()).await;
    let (sound, folder) = (fs::read(&rescue.file).unwrap(), rescue.folder.path());
    let refuses = |restore: &mut std::process::Command, why: &str| {
        let complaint = outcome(restore).unwrap_err();
        assert!(complaint.contains(why), "{complaint}");
        assert!(!folder.join("store").exists());
    };

    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    let cut = &sound[..sound.len() - 1];
    for (bytes, why) in [(cut, "truncated"), (&flipped, "damaged"), (b"", "not a backup")] {
        fs::write(&rescue.file, bytes).unwrap();
        refuses(&mut rescue.restore(), why);
        refuses(ebl("check", folder).arg(&rescue.file), why);
    }
    fs::write(&rescue.file, sound).unwrap();
    let other_key = Vault::generate_key().unwrap();
    refuses(rescue.restore().env("EBL_SECRET_KEY", other_key), "another server key");
    refuses(rescue.restore().env("EBL_DATA_DIR", folder.join("keyless")), "key is missing");
    assert!(!folder.join("keyless").exists());

    drop(rescue.start());
    assert!(outcome(&mut rescue.restore()).unwrap_err().contains("not empty"));
    outcome(&mut ebl("check", folder)).unwrap();
}

#[tokio::test]
async fn only_an_operator_gets_a_backup_and_the_audit_trail_shows_it() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let owner = app.user_with("acme", "ada", &["*/*/*"]).await;
    owner.get("/v1/backup").await.expect(403);
    owner.post("~/bus/store/dump/backup", json!({})).await.expect(403);

    let robot = app.user_with("system", "robot", &["store/dump/backup"]).await;
    ebl::store::verify_backup(robot.get("/v1/backup").await.expect(200).bytes()).await.unwrap();
    let events = app.operator().list("~/events?pattern=store/dumped/backup").await;
    assert_eq!(Vec::from_iter(events.iter().map(|event| &event["actor"]["id"])), [robot.id()]);
}
