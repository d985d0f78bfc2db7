//! Clients: their life from creation to deletion, and their apps.

use ebl::App;
use ebl::store::Stored;
use ebl::testing::{PASSWORD, TestApp, json};
use tempfile::TempDir;

use crate::binary::{Process, serve};
use crate::support::{column, create};

#[tokio::test]
async fn ids_and_external_ids_are_unique_and_find_a_client() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    create(&admin, "/v1/clients", json!({"id": "acme", "name": "Über Tools", "external_id": "7"}))
        .await;
    for clash in
        [json!({"id": "acme", "name": "x"}), json!({"id": "b", "name": "x", "external_id": "7"})]
    {
        admin.post("/v1/clients", clash).await.expect_problem(409, "already_exists");
    }
    assert_eq!(column(&admin, "/v1/clients", "id").await, ["acme", "system"]);
    assert_eq!(column(&admin, "/v1/clients?external_id=7", "id").await, ["acme"]);
    assert_eq!(column(&admin, "/v1/clients?q=uber", "id").await, ["acme"]);
}

#[tokio::test]
async fn a_schema_constrains_attributes() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let schema = json!({"required": ["plan"], "properties": {"plan": {"enum": ["free", "paid"]}}});
    admin
        .put("/v1/config/ebl.client.attributes_schema", json!({"value": schema}))
        .await
        .expect(201);
    admin
        .post("/v1/clients", json!({"id": "acme", "name": "A"}))
        .await
        .expect_problem(422, "schema_violation");
    create(
        &admin,
        "/v1/clients",
        json!({"id": "acme", "name": "A", "attributes": {"plan": "free"}}),
    )
    .await;
    let refused =
        admin.patch("/v1/clients/acme", json!({"attributes": {"plan": "gold"}})).await.expect(422);
    assert!(refused.text("detail").contains("`attributes.plan`"));
}

#[tokio::test]
async fn a_clients_administrator_renames_it_and_no_more() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    assert_eq!(boss.patch("~", json!({"name": "Acme Two"})).await.expect(200)["name"], "Acme Two");
    for patch in [
        json!({"status": "suspended"}),
        json!({"attributes": {"plan": "paid"}}),
        json!({"external_id": "1"}),
    ] {
        boss.patch("~", patch).await.expect(403);
    }
    boss.delete("~").await.expect(403);
}

#[tokio::test]
async fn suspending_ends_access_for_members_and_guests_and_resuming_revives_no_session() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    app.client("other").await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    let guest = app.user("other", "guest").await.within("acme");
    acme.grant(guest.id(), &["user/list/user"], None).await;

    acme.patch("~", json!({"status": "suspended"})).await.expect(200);
    boss.get("/v1/me").await.expect(401);
    guest.get("~/users").await.expect(403);
    boss.post("~/sessions", json!({"username": "boss", "password": PASSWORD})).await.expect(401);
    acme.get("~/users").await.expect(200);

    acme.patch("~", json!({"status": "active"})).await.expect(200);
    boss.get("/v1/me").await.expect(401);
    guest.get("~/users").await.expect(200);
}

#[tokio::test]
async fn system_stays_and_only_a_suspended_client_goes() {
    let app = TestApp::start(App::new()).await;
    app.operator().patch("~", json!({"status": "suspended"})).await.expect_problem(409, "built_in");
    app.operator().delete("~").await.expect_problem(409, "built_in");
    app.client("acme").await.delete("~").await.expect_problem(409, "not_suspended");
}

#[tokio::test]
async fn a_deleted_client_leaves_nothing_and_its_successor_inherits_nothing() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let other = app.client("other").await;
    let uid = acme.get("~").await.text("uid");
    let ada = app.user_with("acme", "ada", &["*/*/*"]).await;
    other.grant(ada.id(), &["user/list/user"], None).await;
    create(&acme, "~/groups", json!({"name": "Sales"})).await;
    create(&acme, "~/books", json!({"name": "Friends"})).await;
    acme.put("~/config/a", json!({"value": 1})).await.expect(201);

    acme.patch("~", json!({"status": "suspended"})).await.expect(200);
    acme.delete("~?purge=true").await.expect(204);
    acme.get("~").await.expect(404);
    assert!(acme.list("/v1/users?q=ada").await.is_empty());
    let acme = app.client("acme").await;
    assert_ne!(acme.get("~").await["uid"], uid);
    for list in ["~/users", "~/grants", "~/groups", "~/books", "~/config?prefix=a"] {
        assert!(acme.list(list).await.is_empty(), "{list}");
    }
    ada.get("/v1/me").await.expect(401);

    app.settle().await;
    assert!(other.list("~/grants").await.is_empty());
    let cx = app.bus().context();
    assert!(
        cx.storage()
            .unwrap()
            .log()
            .after(Some(&uid), 0, 1)
            .await
            .unwrap()
            .iter()
            .all(|entry| entry.event.address.context() == "authz")
    );
}

#[tokio::test]
async fn a_deletion_is_completed_after_the_server_is_killed_halfway() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let admin = server.operator().await;
    for id in ["acme", "other"] {
        create(&admin, "/v1/clients", json!({"id": id, "name": id})).await;
    }
    let acme = admin.within("acme");
    let users: String = (0..400).map(|n| format!("user{n}\n")).collect();
    let report = acme
        .request("POST", "~/users/import")
        .body("text/csv", format!("username\n{users}"))
        .await
        .expect(200);
    let grants = report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!({"subject": row["id"], "role": "viewer"}));
    for grant in grants {
        create(&admin, "/v1/clients/other/grants", grant).await;
    }
    acme.patch("~", json!({"status": "suspended"})).await.expect(200);
    acme.delete("~?purge=true").await.expect(204);
    drop(server);

    let server = Process::start(&mut serve(folder.path()));
    let other = server.operator().await.within("other");
    let mut revoked =
        other.get("~/events?pattern=authz/deleted/grant&last_event_id=0").events().await;
    for _ in 0..400 {
        revoked.next().await.unwrap();
    }
    assert!(other.list("~/grants").await.is_empty());
    assert!(other.list("/v1/users?q=user").await.is_empty());
}

#[tokio::test]
async fn an_apps_secret_is_shown_once_and_its_redirects_need_full_rights() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let clerk = app.user_with("acme", "clerk", &["client/*/app", "client/rotate/secret"]).await;
    let shop = clerk.post("~/apps", json!({"name": "Shop"})).await.expect(201);
    let path = format!("~/apps/{}", shop.text("id"));
    let secret = shop.text("secret");
    for read in [&path, "~/apps", "~/events"] {
        assert!(!acme.get(read).await.expect(200).json().to_string().contains(&secret));
    }
    let redirects = json!({"redirect_uris": ["https://shop.example.com/back"]});
    clerk.patch(&path, redirects.clone()).await.expect(403);
    acme.patch(&path, redirects).await.expect(200);
    acme.patch(&path, json!({"redirect_uris": ["javascript:alert(1)"]})).await.expect(422);

    assert_ne!(
        clerk.post(&format!("{path}/secret"), json!({})).await.expect(200).text("secret"),
        secret
    );
    acme.grant(&shop.text("id"), &["user/*/*"], None).await;
    clerk.post(&format!("{path}/secret"), json!({})).await.expect_problem(403, "not_held");
    acme.delete(&path).await.expect(204);
    app.settle().await;
    assert!(acme.list(&format!("~/grants?subject={}", shop.text("id"))).await.is_empty());
}

#[tokio::test]
async fn a_server_with_tls_sends_no_sign_in_over_the_network_in_clear() {
    let app = TestApp::start_with(App::new(), &["--public-url=https://id.example"]).await;
    for (uri, status) in [
        ("http://shop.example/cb", 422),
        ("http://localhost.shop.example/cb", 422),
        ("http://localhost:3000/cb", 201),
        ("http://[::1]/cb", 201),
        ("com.example.shop:/cb", 201),
    ] {
        let fields = json!({ "name": "Shop", "redirect_uris": [uri] });
        app.operator().post("~/apps", fields).await.expect(status);
    }
}

#[tokio::test]
async fn a_null_status_and_an_empty_search_change_nothing() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = format!("~/users/{}", app.user("acme", "ada").await.id());
    for path in ["~", &ada] {
        acme.patch(path, json!({ "status": null })).await.expect(422);
    }
    assert_eq!(acme.list("/v1/clients?q=").await.len(), 2);
}
