//! The webhooks that release 0.1.0 stored.

use std::path::Path;

use ebl::testing::json;
use tempfile::TempDir;

use super::{ebl, outcome};
use crate::binary::{Process, serve};
use crate::support::{column, create};

/// It protects nothing but these backups.
const SERVER_KEY: &str = "dGhlIGtleSBvZiBFQkwncyB0ZXN0IHNlcnZlcnMuLi4=";

/// A server on one of the backups in `tests/fixtures/upgrades`.
pub(super) fn restore(name: &str) -> (TempDir, Process) {
    let data_dir = TempDir::new().unwrap();
    let backup = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/upgrades").join(name);
    outcome(ebl("restore", data_dir.path()).arg(backup).env("EBL_SECRET_KEY", SERVER_KEY)).unwrap();
    let server = Process::start(serve(data_dir.path()).env("EBL_SECRET_KEY", SERVER_KEY));
    (data_dir, server)
}

/// The administrator made one webhook with a key that is limited to `event/*/*`, and one with a
/// session. Then a user was created, and after that both patterns became `user/created/user`.
#[tokio::test]
async fn they_stop_with_their_key_and_take_no_earlier_event() {
    let (_folder, server) = restore("format-1-webhooks.backup");
    let admin = server.operator().await;
    assert_eq!(column(&admin, "~/webhooks", "status").await, ["active", "active"]);
    let key = &column(&admin, "/v1/me/keys", "id").await[0];
    admin.delete(&format!("/v1/me/keys/{key}")).await.expect(204);
    assert_eq!(column(&admin, "~/webhooks", "status").await, ["key_ended", "active"]);

    let bob = create(&admin, "~/users", json!({"username": "bob"})).await;
    let event = column(&admin, &format!("~/events?record_id={bob}"), "id").await;
    let deliveries =
        format!("~/webhooks/{}/deliveries", column(&admin, "~/webhooks", "id").await[1]);
    let first_queued = async { while admin.list(&deliveries).await.is_empty() {} };
    tokio::time::timeout(std::time::Duration::from_secs(60), first_queued).await.unwrap();
    assert_eq!(column(&admin, &deliveries, "event_id").await, event);
}
