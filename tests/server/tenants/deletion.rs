//! A deleted client is out of reach at once, and can be brought back whole until it is purged.

use std::time::Duration;

use ebl::App;
use ebl::store::Storage;
use ebl::testing::{PASSWORD, TestApp, json};
use jiff::Timestamp;

use super::{Tenant, delete, require_sound};
use crate::authn::support::set;
use crate::support::column;

fn restore_path(uid: &str) -> String {
    format!("/v1/deleted-clients/{uid}/restore")
}

#[tokio::test]
async fn a_deleted_client_is_unreachable_and_comes_back_whole_under_any_slug() {
    let mut tenant = Tenant::start(App::new()).await;
    let (operator, before) = (tenant.app.operator(), tenant.contents(&tenant.acme).await);
    let other = tenant.app.client("other").await;
    other.grant(tenant.ada.id(), &["user/list/user"], None).await;
    let uid = delete(&tenant.acme, "").await;
    tenant.app.settle().await;

    tenant.acme.get("~").await.expect(404);
    tenant.acme.get("~/users").await.expect(404);
    operator.with_token(&tenant.key).get("/v1/me").await.expect(401);
    let proofs = json!({"username": "ada", "password": PASSWORD});
    tenant
        .app
        .anonymous()
        .within("acme")
        .post("~/sessions", proofs)
        .await
        .expect_problem(401, "invalid_credentials");
    assert!(operator.list("/v1/users?q=ada").await.is_empty());
    assert_eq!(column(&operator, "/v1/clients", "id").await, ["other", "system"]);
    assert_eq!(column(&operator, "/v1/deleted-clients", "uid").await, [&*uid]);

    tenant.app.client("acme").await;
    operator.post(&restore_path(&uid), json!({})).await.expect_problem(409, "already_exists");
    let restored = operator.post(&restore_path(&uid), json!({"id": "acme-old"})).await.expect(200);
    assert_eq!((restored.text("uid"), restored.text("status")), (uid.clone(), "suspended".into()));
    operator.post(&restore_path(&uid), json!({"id": "twice"})).await.expect(404);
    let back = operator.within("acme-old");
    back.patch("~", json!({"status": "active"})).await.expect(200);

    assert_eq!(tenant.contents(&back).await, before);
    assert_eq!(column(&operator, "/v1/users?q=ada", "client").await, ["acme-old"]);
    assert!(tenant.acme.list("~/users").await.is_empty());
    let ada = Tenant::sign_in(&tenant.app, "acme-old", &tenant.device.next()).await;
    ada.within("other").get("~/users").await.expect(200);
    ada.with_token(&tenant.key).get("~/users").await.expect(200);
    tenant.ada.get("/v1/me").await.expect(401);
    let life = column(&back, "~/events?pattern=client/*/client", "address").await;
    assert_eq!(life[2..4], ["client/trashed/client", "client/restored/client"]);
    require_sound(&tenant.app).await;
}

#[tokio::test]
async fn a_client_is_purged_on_request_or_when_its_time_is_over() {
    let app = TestApp::start(App::new()).await;
    let (operator, mut uids) = (app.operator(), Vec::new());
    for (id, query) in [("now", "?purge=true"), ("asked", ""), ("late", "")] {
        let client = app.client(id).await;
        app.user_with(id, "ada", &["*/*/*"]).await;
        uids.push(delete(&client, query).await);
    }
    operator.delete(&format!("/v1/deleted-clients/{}", uids[1])).await.expect(204);
    let clients = app.bus().context_of("client");
    for (days, left) in [(29, 1), (31, 0)] {
        Storage::remove_expired(Timestamp::now() + Duration::from_hours(24 * days), &clients)
            .await
            .unwrap();
        assert_eq!(operator.list("/v1/deleted-clients").await.len(), left);
    }
    set(&operator, "ebl.client.keep_deleted_seconds", 0).await;
    uids.push(delete(&app.client("never").await, "").await);

    app.settle().await;
    assert_eq!(
        column(&operator, "/v1/events?pattern=client/deleted/client", "client_uid").await,
        uids
    );
    let cells = app.bus().shared::<Storage>().unwrap().cells().await.unwrap();
    for uid in uids {
        operator.post(&restore_path(&uid), json!({})).await.expect(404);
        let is_its_record = |key: &str| key.contains(&uid) && key.contains("\0r\0");
        assert!(!cells.iter().any(|(key, _)| is_its_record(key)), "{uid}");
    }
}

#[tokio::test]
async fn a_server_wide_role_stays_while_a_deleted_client_grants_it() {
    let app = TestApp::start(App::new()).await;
    let (acme, role) = (app.client("acme").await, "/v1/roles/clerk");
    acme.put(role, json!({"permissions": []})).await.expect(201);
    acme.post("~/users", json!({"username": "ada", "roles": ["clerk"]})).await.expect(201);
    let uid = delete(&acme, "").await;
    acme.delete(role).await.expect_problem(409, "in_use");
    acme.delete(&format!("/v1/deleted-clients/{uid}")).await.expect(204);
    acme.delete(role).await.expect(204);
}
