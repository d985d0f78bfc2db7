//! The requests of Okta.

use ebl::testing::{PASSWORD, json};

use super::{Directory, expect_error, id};
use crate::support::{column, create};

#[tokio::test]
async fn a_users_life() {
    let (app, okta) = Directory::start().await;
    let mut sent = json!({
        "schemas": ["urn:ietf:params:scim:schemas:core:2.0:User"], "userName": "nora@quill.example",
        "name": {"givenName": "Nora", "familyName": "Quill"}, "displayName": "Nora Quill", "locale": "en_US",
        "emails": [{"primary": true, "value": "nora@quill.example", "type": "work"}],
        "externalId": "00u1a2b3c4d5e6f7g8h9", "groups": [], "password": "1mz050nq", "active": true,
    });
    let created = okta.session.post("/scim/acme/v2/Users", sent.clone()).await.expect(201);
    assert_eq!(created.header("location"), created["meta"]["location"].as_str());
    let user = format!("/Users/{}", created.text("id"));
    assert!(created["password"].is_null() && okta.user(&user).await["locale"] == "en-US");
    expect_error(okta.send("POST", "/Users", sent.clone()).await, 409, Some("uniqueness"));
    sent["password"] = PASSWORD.into();
    sent["urn:ietf:params:scim:schemas:core:2.0:User:password"] = "1mz050nq".into();
    okta.send("PUT", &user, sent).await.expect(200);
    app.anonymous()
        .within("acme")
        .post("~/sessions", json!({"username": "nora@quill.example", "password": PASSWORD}))
        .await
        .expect(401);
    assert!(!json!(okta.admin.list("~/events").await).to_string().contains("1mz050nq"));

    let mut whole = okta.get(&user).await.json().clone();
    (whole["name"]["givenName"], whole["id"], whole["groups"]) =
        (json!("Honora"), json!("other"), json!([{"value": "grp_1"}]));
    let put = okta.send("PUT", &user, whole.clone()).await.expect(200);
    assert_eq!(
        json!([put["id"], put["name"]["givenName"], put["groups"]]),
        json!([id(&user), "Honora", null])
    );
    for is_active in [false, true] {
        okta.patch(&user, json!([{"op": "replace", "value": {"active": is_active}}]))
            .await
            .expect(200);
        assert_eq!(okta.user(&user).await["status"] == "active", is_active);
    }
    whole["active"] = false.into();
    assert_eq!(okta.send("PUT", &user, whole).await.expect(200)["active"], false);
    expect_error(okta.get("/Users/unknown").await, 404, None);
    expect_error(app.anonymous().get("/scim/acme/v2/Users").await, 401, None);
}

#[tokio::test]
async fn a_groups_life() {
    let (_app, okta) = Directory::start().await;
    let (nora, omar) = (
        okta.create("/Users", json!({"userName": "nora"})).await,
        okta.create("/Users", json!({"userName": "omar"})).await,
    );
    let [nora, omar] = [id(&nora), id(&omar)];
    let group = okta
        .create(
            "/Groups",
            json!({"displayName": "Buyers", "members": [{"value": nora, "display": "nora"}]}),
        )
        .await;
    okta.patch(
        &group,
        json!([{"op": "replace", "value": {"id": id(&group), "displayName": "Sellers"}}]),
    )
    .await
    .expect(204);
    assert_eq!(okta.get(&format!("/Users/{nora}")).await["groups"][0]["display"], "Sellers");
    let swap = json!([
        {"op": "remove", "path": format!("members[value eq \"{nora}\"]")},
        {"op": "add", "path": "members", "value": [{"value": omar, "display": "omar"}]},
    ]);
    okta.patch(&group, swap).await.expect(204);
    assert_eq!(okta.members(&group).await, [omar]);
    okta.patch(&group, json!([{"op": "replace", "path": "members", "value": [{"value": nora}]}]))
        .await
        .expect(204);
    assert_eq!(okta.members(&group).await, [nora]);

    let robot = create(&okta.admin, "~/apps", json!({"name": "Robot"})).await;
    okta.admin.put(&format!("~/groups/{}/members/{robot}", id(&group)), json!({})).await;
    okta.send("PUT", &group, json!({"displayName": "Sellers", "members": [{"value": omar}]}))
        .await
        .expect(200);
    let members = column(&okta.admin, &format!("~/groups/{}/members", id(&group)), "member").await;
    assert_eq!(members, [&*robot, omar]);
}
