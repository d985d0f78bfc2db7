//! What the migrations make of a backup of format 1.
//!
//! In it the administrators `stays` and `left` each made a key for `ada`, and `left` was deleted.
//! The user `old` has a bcrypt hash of cost 12.

use std::path::Path;
use std::time::Instant;

use ebl::testing::{Value, json};
use tempfile::TempDir;

use super::{ebl, outcome};
use crate::binary::{Process, serve};

#[tokio::test]
async fn keys_hashes_and_grants_of_format_1_come_under_todays_rules() {
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/upgrades/format-1-keys");
    let secrets = std::fs::read(fixture.with_extension("json")).unwrap();
    let secrets: Value = serde_json::from_slice(&secrets).unwrap();
    let (data_dir, key) = (TempDir::new().unwrap(), secrets["key"].as_str().unwrap());
    let mut restore = ebl("restore", data_dir.path());
    outcome(restore.arg(fixture.with_extension("backup")).env("EBL_SECRET_KEY", key)).unwrap();
    let server = Process::start(serve(data_dir.path()).env("EBL_SECRET_KEY", key));
    let acme = server.operator().await.within("acme");
    let made_by = |maker: &str| acme.with_token(secrets["tokens"][maker].as_str().unwrap());

    made_by("left").get("/v1/me").await.expect(401);
    let keys = made_by("stays").list("/v1/me/keys").await;
    let [key] = &keys[..] else { panic!("{keys:?}") };
    let (own, all) = (made_by("stays").get("/v1/me/usage").await, acme.get("~/usage").await);
    assert!(own["bytes"].as_u64() > Some(0) && own["bytes"] == own["kinds"]["authn/key"]);
    for kind in ["authn/key", "authz/grant", "client/client", "user/user"] {
        assert!(all["kinds"][kind].as_u64() > Some(0), "{kind} is not in {all:?}");
    }
    let maker = key["made_by"]["id"].as_str().unwrap();
    assert_eq!(acme.list(&format!("~/grants?subject={maker}")).await[0]["client"], "acme");
    acme.patch(&format!("~/users/{maker}"), json!({"status": "disabled"})).await.expect(200);
    made_by("stays").get("/v1/me").await.expect(401);

    let (guess, started) = (json!({"username": "nobody", "password": "a guess"}), Instant::now());
    server.anonymous.within("acme").post("~/sessions", guess).await.expect(401);
    assert!(started.elapsed().as_millis() >= 200);
}
