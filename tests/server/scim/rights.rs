//! What a directory's credential can do, and what it cannot.

use ebl::testing::{PASSWORD, Value, json};

use super::{Directory, expect_error, id};
use crate::authn::support::set;
use crate::oidc::support::RelyingParty;
use crate::support::create;

fn replace(path: &str, value: Value) -> Value {
    json!([{"op": "replace", "path": path, "value": value}])
}

fn new_address(address: &str) -> Value {
    replace("emails", json!([{"value": address}]))
}

#[tokio::test]
async fn the_token_provisions_its_client_and_does_nothing_else() {
    let (app, directory) = Directory::start().await;
    let stranger = app.client("other").await;
    let outsider = create(&stranger, "~/users", json!({"username": "eve"})).await;
    for path in [
        "~/users",
        "~/groups",
        "~/events",
        "/v1/me/keys",
        "/scim/other/v2/Users",
        "/scim/nowhere/v2/Users",
    ] {
        directory.session.get(path).await.expect(403);
    }
    directory.session.post("~/scim-tokens", json!({})).await.expect(403);
    expect_error(
        directory.patch(&format!("/Users/{outsider}"), replace("active", json!(false))).await,
        404,
        None,
    );
    directory
        .send("POST", "/Groups", json!({"displayName": "A", "members": [{"value": outsider}]}))
        .await
        .expect(400);
    let helper = app
        .user_with("acme", "helper", &["scim/*/*", "client/*/*", "authz/*/*", "authn/*/*"])
        .await;
    helper.post("~/scim-tokens", json!({})).await.expect(403);
    expect_error(app.user("acme", "ada").await.get("/scim/acme/v2/Users").await, 403, None);

    let editor = app.user_with("acme", "editor", &["*/update/*"]).await;
    let deactivation = json!({"Operations": replace("active", json!(false))});
    editor
        .patch(&format!("/scim/acme/v2/Users/{}", directory.admin.id()), deactivation)
        .await
        .expect(403);

    let of_staff = app.operator().post("~/scim-tokens", json!({})).await.text("token");
    for (client, status) in [("system", 200), ("acme", 403)] {
        editor.with_token(&of_staff).get(&format!("/scim/{client}/v2/Users")).await.expect(status);
    }

    let party = RelyingParty::register(&directory.admin, "acme", json!({})).await;
    create(&directory.admin, "~/grants", json!({"subject": party.id, "role": "scim-provisioning"}))
        .await;
    party.bearer(&party.as_itself("").await).get("/scim/acme/v2/Users").await.expect(200);
    let second = directory.admin.post("~/scim-tokens", json!({"name": "Okta"})).await.expect(201);
    directory.admin.delete(&format!("~/apps/{}", second.text("app_id"))).await.expect(204);
    directory
        .session
        .with_token(&second.text("token"))
        .get("/scim/acme/v2/Users")
        .await
        .expect(401);
}

#[tokio::test]
async fn a_leaver_is_deactivated_at_once_whatever_they_hold_and_whatever_else_is_wrong() {
    let (app, directory) = Directory::start().await;
    let admin = app.operator().within("acme");
    let boss = format!("/Users/{}", directory.admin.id());
    let whole =
        json!({"userName": "boss", "active": false, "emails": [{"value": "thief@quill.example"}]});
    let requests = [
        (directory.patch(&boss, replace("active", json!("False"))), 200),
        (directory.send("PUT", &boss, whole), 200),
        (directory.patch(&boss, json!([{"op": "add", "path": "shoeSize", "value": 5}, {"op": "add", "value": {"active": false}}])), 200),
        (directory.send("DELETE", &boss, Value::Null), 403),
    ];
    for (request, status) in requests {
        let session = app.anonymous().sign_in("acme", "boss", PASSWORD).await;
        request.await.expect(status);
        session.get("/v1/me").await.expect(401);
        assert!(admin.get(&format!("~/users/{}", id(&boss))).await["email"].is_null());
        directory.patch(&boss, replace("active", json!(true))).await.expect(200);
    }

    let clerk = format!("/Users/{}", create(&admin, "~/users", json!({"username": "clerk"})).await);
    set(&admin, "ebl.store.quota_bytes", 1).await;
    directory.send("POST", "/Users", json!({"userName": "new"})).await.expect(409);
    assert_eq!(
        directory.patch(&clerk, replace("active", json!(false))).await.expect(200)["active"],
        false
    );
}

#[tokio::test]
async fn a_directory_gives_only_what_an_administrator_has_put_on_its_groups() {
    let (app, directory) = Directory::start().await;
    let (admin, boss) = (app.operator().within("acme"), format!("/Users/{}", directory.admin.id()));
    let nora = directory.create("/Users", json!({"userName": "nora"})).await;
    let add = json!([{"op": "add", "path": "members", "value": [{"value": id(&nora)}]}]);
    let (local, plain) = (
        create(&admin, "~/groups", json!({"name": "Admins"})).await,
        create(&admin, "~/groups", json!({"name": "Choir"})).await,
    );
    create(&admin, "~/grants", json!({"subject": local, "role": "admin"})).await;
    expect_error(directory.patch(&format!("/Groups/{local}"), add.clone()).await, 403, None);
    expect_error(
        directory.send("DELETE", &format!("/Groups/{local}"), Value::Null).await,
        403,
        None,
    );
    directory.patch(&format!("/Groups/{plain}"), add.clone()).await.expect(204);
    expect_error(directory.patch(&boss, new_address("thief@quill.example")).await, 403, None);
    directory.patch(&boss, replace("title", json!("Owner"))).await.expect(200);
    expect_error(directory.patch(&boss, replace("userName", json!("gone"))).await, 403, None);
    directory.patch(&boss, replace("userName", json!("Boss"))).await.expect(200);
    expect_error(directory.patch(&boss, replace("externalId", json!("b1"))).await, 403, None);

    let own = directory.create("/Groups", json!({"displayName": "IT"})).await;
    admin.put(&format!("~/groups/{local}/members/{}", id(&own)), json!({})).await;
    directory.patch(&own, add).await.expect(204);
    assert!(!admin.list(&format!("~/subjects/{}/rights", id(&nora))).await.is_empty());
    directory.patch(&nora, new_address("nora@quill.example")).await.expect(200);
    app.client("other").await.grant(id(&nora), &["user/list/user"], None).await;
    expect_error(directory.patch(&nora, new_address("thief@quill.example")).await, 403, None);

    admin.patch(&format!("~/users/{}", id(&boss)), json!({"status": "disabled"})).await.expect(200);
    directory.patch(&boss, replace("active", json!(false))).await.expect(200);
    expect_error(directory.patch(&boss, replace("active", json!(true))).await, 403, None);
}
