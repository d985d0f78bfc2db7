//! `ebl admin rotate-key`: what goes on working, and what the old key is still good for.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use ebl::store::Vault;
use ebl::testing::{PASSWORD, json};
use tempfile::TempDir;

use super::fixtures::Fixture;
use super::place::Place;
use super::probe::Change;
use super::remains::Remains;
use super::{ebl, orders, outcome};
use crate::authn::support::Authenticator;
use crate::binary::{Process, refusal, serve};
use crate::oidc::support::{Browser, RelyingParty};
use crate::support::{column, create};

fn rotate(data_dir: &Path) -> Command {
    let mut command = ebl("admin", data_dir);
    command.arg("rotate-key");
    command
}

fn key_in(data_dir: &Path) -> String {
    fs::read_to_string(data_dir.join("secret.key")).unwrap()
}

/// The built-in services' sealed values and salts in a backup of format 1. They are longer than a digest.
fn sealed_values(fixture: &Fixture) -> Vec<String> {
    let backup = fs::read(fixture.folder.join("ebl.backup")).unwrap();
    let backup = String::from_utf8_lossy(&backup);
    let texts = Vec::from_iter(backup.split('"'));
    let is_base64 = |text: &str| text.chars().all(|it| it.is_alphanumeric() || "-_".contains(it));
    let fields = texts.windows(3).filter(|it| it[1] == ":" && it[0] != "digest");
    let is_of_an_order = |text: &str| backup.contains(&format!(r#""sealed_card":"{text}""#));
    let values = fields.map(|it| it[2]).filter(|it| it.len() > 43 && is_base64(it));
    values.filter(|it| !is_of_an_order(it)).map(Into::into).collect()
}

#[tokio::test]
async fn all_that_a_release_stored_works_under_a_new_key() {
    let fixture = Fixture::named("0.1.0-lasting");
    let mut place = fixture.unpacked();
    let rotate = |place: &Place, new_key: &str| {
        outcome(place.ebl("admin").arg("rotate-key").env("EBL_NEW_SECRET_KEY", new_key))
    };
    let unnamed = outcome(place.ebl("admin").arg("rotate-key"));
    assert!(unnamed.unwrap_err().contains("give it in EBL_NEW_SECRET_KEY"));
    assert!(rotate(&place, "short").unwrap_err().contains("32 bytes"));
    assert!(rotate(&place, &place.key).unwrap_err().contains("present one"));

    let new_key = Vault::generate_key().unwrap();
    let sealed = sealed_values(&fixture);
    let remaining = |place: &Place| {
        let remains = Remains::of(place.data_dir.path());
        sealed.iter().filter(|sealed| remains.has(sealed)).count()
    };
    assert!(remaining(&place) > 10);
    rotate(&place, &new_key).unwrap();
    // As after a crash, it can be run again.
    rotate(&place, &new_key).unwrap();
    assert!(refusal(&mut place.serve()).contains("rotate-key"));
    place.key = new_key;
    assert_eq!(remaining(&place), 0);

    // The program that replaced the key does not have the service of the orders.
    let storage = place.storage().await;
    assert_eq!(orders::outdated(&storage).await, 18);
    orders::start(&storage).await;
    assert_eq!(orders::outdated(&storage).await, 0);
    drop(storage);
    fixture.expected.verify(&place, Some(Change::KeyRotation)).await;
}

#[tokio::test]
async fn the_old_key_opens_earlier_backups_and_makes_nothing_that_is_accepted() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let acme = server.operator().await.within("acme");
    create(&acme, "/v1/clients", json!({"id": "acme", "name": "Acme"})).await;
    for username in ["ada", "grace"] {
        create(&acme, "~/users", json!({"username": username, "password": PASSWORD})).await;
    }
    let (mut phone, _) =
        Authenticator::enroll(&acme.sign_in("acme", "grace", PASSWORD).await).await;
    let shop = RelyingParty::register(&acme, "acme", json!({})).await;
    let tokens = shop.tokens(&mut Browser::at(&acme, "acme"), "openid offline_access").await;
    let (earlier, old_key) = (acme.get("/v1/backup").await.expect(200), key_in(folder.path()));
    assert!(outcome(&mut rotate(folder.path())).unwrap_err().contains("in use"));
    let address = acme.url().replace("http://", "");
    let start = async |data_dir: &Path| {
        // The clients get a turn, to see that their connections to the last server are closed.
        tokio::time::sleep(Duration::from_millis(50)).await;
        Process::start(serve(data_dir).env("EBL_LISTEN", &address))
    };
    drop(server);

    // What the old key and that backup let anybody make.
    let copy = TempDir::new().unwrap();
    let restore = |backup: &[u8], key: &str, data_dir: &Path| {
        fs::write(data_dir.join("secret.key"), key).unwrap();
        fs::write(data_dir.join("backup"), backup).unwrap();
        outcome(ebl("restore", data_dir).arg(data_dir.join("backup")))
    };
    restore(earlier.bytes(), &old_key, copy.path()).unwrap();
    let server = start(copy.path()).await;
    let next_tokens = shop.refresh(&tokens).await.expect(200);
    let mut browser = Browser::at(&acme, "acme");
    browser.open(&shop.link(&[])).await;
    browser.sign_in("grace").await.expect(200);
    drop(server);

    outcome(&mut rotate(folder.path())).unwrap();
    assert_eq!(fs::read_to_string(folder.path().join("secret.key.old-1")).unwrap(), old_key);
    let _server = start(folder.path()).await;
    shop.userinfo(&next_tokens).await.expect(401);
    let with_old_ticket = browser.submit(&[("code", &phone.next())]).await;
    assert!(with_old_ticket.status() != 303 && browser.html.contains(r#"name="password""#));
    let true_tokens = shop.refresh(&tokens).await.expect(200);
    shop.refresh(&next_tokens).await.expect(400);
    shop.userinfo(&shop.refresh(&true_tokens).await.expect(200)).await.expect(200);
    let trail = column(&acme.within("system"), "~/events?pattern=*/rotated/*", "address").await;
    assert_eq!(trail, ["store/rotated/key", "authn/rotated/signing-key"]);

    let (later, copy) = (acme.get("/v1/backup").await.expect(200), TempDir::new().unwrap());
    let refused = restore(later.bytes(), &old_key, copy.path()).unwrap_err();
    assert!(refused.contains("another server key"));
    restore(later.bytes(), &key_in(folder.path()), copy.path()).unwrap();
}

#[tokio::test]
async fn the_keys_file_and_the_store_stay_together_at_any_crash() {
    let folder = TempDir::new().unwrap();
    let (folder, secret) = (folder.path(), "/v1/config/shop.password");
    let server = Process::start(&mut serve(folder));
    let operator = server.operator().await;
    operator.put(secret, json!({"value": "hunter2", "secret": true})).await.expect(201);
    drop(server);
    let reveals = async || {
        let server = Process::start(&mut serve(folder));
        let reveal = server.anonymous.with_token(operator.token());
        let revealed = reveal.request("POST", &format!("{secret}/reveal")).await.expect(200);
        assert_eq!(revealed["value"], "hunter2");
    };

    // The new key is on disk, and the store has not taken it.
    let old_key = key_in(folder);
    fs::write(folder.join("secret.key.new"), Vault::generate_key().unwrap()).unwrap();
    reveals().await;
    assert_eq!(key_in(folder), old_key);

    // The store has taken it, and its file is not renamed.
    let started = Instant::now();
    outcome(&mut rotate(folder)).unwrap();
    let (whole_run, new_key) = (started.elapsed(), key_in(folder));
    fs::rename(folder.join("secret.key"), folder.join("secret.key.new")).unwrap();
    fs::rename(folder.join("secret.key.old-1"), folder.join("secret.key")).unwrap();
    reveals().await;
    assert_eq!(key_in(folder), new_key);

    let rounds = std::env::var("ROUNDS").map_or(4, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let mut rotation = rotate(folder).stdout(Stdio::null()).spawn().unwrap();
        tokio::time::sleep(Duration::from_millis(1) + whole_run * round / rounds).await;
        rotation.kill().unwrap();
        rotation.wait().unwrap();
        reveals().await;
    }
    outcome(&mut ebl("check", folder)).unwrap();
}

#[test]
fn a_wrong_or_refused_key_changes_nothing_and_a_generated_one_is_saved() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    drop(Process::start(&mut serve(folder)));
    let (key, other) = (key_in(folder), Vault::generate_key().unwrap());
    let swapped =
        outcome(rotate(folder).env("EBL_SECRET_KEY", other).env("EBL_NEW_SECRET_KEY", key.trim()));
    assert!(swapped.unwrap_err().contains("is not the one"));
    let same = outcome(rotate(folder).env("EBL_NEW_SECRET_KEY", key.trim()));
    assert!(same.unwrap_err().contains("present one"));
    assert!(!folder.join("secret.key.new").exists());

    fs::rename(folder.join("secret.key"), folder.join("secret.key.first")).unwrap();
    outcome(&mut rotate(folder)).unwrap();
    assert_ne!(key_in(folder), key);
    outcome(&mut ebl("check", folder)).unwrap();
}

#[tokio::test]
async fn a_leaked_key_is_replaced_on_a_nearly_full_disk_too() {
    let folder = TempDir::new().unwrap();
    replace_key_on(folder.path(), |mut rotation| {
        rotation.env("EBL_MIN_FREE_DISK", "1000PiB").output().unwrap()
    })
    .await;
}

/// Returns what the command has logged. `run` runs it, once the server has stopped.
pub(super) async fn replace_key_on(data_dir: &Path, run: impl FnOnce(Command) -> Output) -> String {
    let (server, secret) = (Process::start(&mut serve(data_dir)), "/v1/config/shop.password");
    let operator = server.operator().await;
    operator.put(secret, json!({"value": "hunter2", "secret": true})).await.expect(201);
    drop(server);
    let old_key = key_in(data_dir);
    let output = run(rotate(data_dir));
    assert!(output.status.success() && key_in(data_dir) != old_key, "{output:?}");

    let server = Process::start(&mut serve(data_dir));
    let reveal = server.anonymous.with_token(operator.token());
    let revealed = reveal.request("POST", &format!("{secret}/reveal")).await.expect(200);
    assert_eq!(revealed["value"], "hunter2");
    String::from_utf8(output.stderr).unwrap()
}
