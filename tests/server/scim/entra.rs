//! The requests of Entra ID, in both of its dialects.

use ebl::testing::{Value, json};

use super::{Directory, ENTERPRISE, expect_error, id};

#[tokio::test]
async fn a_users_life_in_either_dialect() {
    let (_app, entra) = Directory::start().await;
    let manager = entra.create("/Users", json!({"userName": "omar"})).await;
    let by_default = json!([
        {"op": "Replace", "path": "emails[type eq \"work\"].value", "value": "n.vance@quill.example"},
        {"op": "Replace", "path": "name.familyName", "value": "Vance"},
        {"op": "Add", "path": "phoneNumbers[type eq \"mobile\"].value", "value": "555-0102"},
        {"op": "Add", "path": format!("{ENTERPRISE}:manager"), "value": id(&manager)},
        {"op": "Remove", "path": "title"},
        {"op": "Replace", "path": "active", "value": "False"},
    ]);
    let with_the_flag = json!([
        {"op": "replace", "path": "emails[type eq \"work\"].value", "value": "n.vance@quill.example"},
        {"op": "replace", "path": "phoneNumbers[type eq \"mobile\"].value", "value": "555-0102"},
        {"op": "remove", "path": "title"},
        {"op": "replace", "value": {"name.familyName": "Vance", format!("{ENTERPRISE}:manager"): {"value": id(&manager)}, "active": false}},
    ]);
    for (query, operations) in [("", by_default), ("?aadOptscim062020", with_the_flag)] {
        assert!(entra.find("/Users", r#"userName eq "Nora@Quill.example""#).await.is_empty());
        let sent = json!({
            "schemas": ["urn:ietf:params:scim:schemas:core:2.0:User", ENTERPRISE],
            "externalId": "nquill", "userName": "Nora@Quill.example", "active": true, "title": "Buyer",
            "emails": [{"primary": true, "type": "work", "value": "N.Quill@quill.example"}, {"type": "home", "value": "nora@home.example"}],
            "name": {"formatted": "Nora  Quill ", "familyName": "Quill", "givenName": "Nora"},
            "addresses": [{"type": "work", "postalCode": "01067"}],
            ENTERPRISE: {"department": "Sales"},
        });
        let mut body = sent.clone();
        (body["meta"], body["roles"]) = (json!({"resourceType": "User"}), json!([]));
        let user = entra.create("/Users", body).await;
        let shown = entra.get(&format!("{user}{query}")).await.expect(200);
        sent.as_object()
            .unwrap()
            .iter()
            .for_each(|(name, value)| assert_eq!(shown[name.as_str()], *value));
        for filter in [
            r#"username eq "nora@quill.example""#,
            r#"externalId eq "nquill""#,
            r#"emails[type eq "work"].value eq "n.quill@quill.example""#,
            r#"emails[type eq "home"].value eq "nora@home.example" and active eq true"#,
        ] {
            assert_eq!(entra.find("/Users", filter).await, [&*user], "{filter}");
        }

        let changed = entra.patch(&format!("{user}{query}"), operations).await.expect(200);
        assert_eq!(
            json!([
                changed["active"],
                changed["title"],
                changed["phoneNumbers"],
                changed[ENTERPRISE]
            ]),
            json!([false, null, [{"type": "mobile", "value": "555-0102"}], {"department": "Sales", "manager": {"value": id(&manager)}}])
        );
        let stored = entra.user(&user).await;
        assert_eq!(
            json!([
                stored["status"],
                stored["email"],
                stored["family_name"],
                stored["external_id"]
            ]),
            json!(["disabled", "n.vance@quill.example", "Vance", "nquill"])
        );
        let filter = format!(r#"id eq "{}" and manager eq "{}""#, id(&user), id(&manager));
        assert_eq!(entra.find("/Users", &filter).await, [&*user]);
        entra.send("DELETE", &user, Value::Null).await.expect(204);
        expect_error(entra.get(&user).await, 404, None);
    }
}

#[tokio::test]
async fn a_groups_life_in_either_dialect() {
    let (_app, entra) = Directory::start().await;
    let mut users = Vec::new();
    for name in ["nora", "omar", "pia"] {
        users.push(id(&entra.create("/Users", json!({"userName": name})).await).to_owned());
    }
    let group = entra
        .create("/Groups", json!({"externalId": "8aa1", "displayName": "Buyers", "members": []}))
        .await;
    expect_error(
        entra.send("POST", "/Groups", json!({"displayName": "BUYERS"})).await,
        409,
        Some("uniqueness"),
    );
    let all = Vec::from_iter(users.iter().map(|id| json!({"$ref": null, "value": id})));
    for _ in 0..2 {
        entra
            .patch(&group, json!([{"op": "Add", "path": "members", "value": all}]))
            .await
            .expect(204);
    }
    entra
        .patch(&group, json!([{"op": "Remove", "path": "members", "value": [all[0]]}]))
        .await
        .expect(204);
    assert_eq!(entra.members(&group).await, users[1..]);
    entra
        .patch(
            &group,
            json!([{"op": "remove", "path": format!("members[value eq \"{}\"]", users[1])}]),
        )
        .await
        .expect(204);
    entra
        .patch(&group, json!([{"op": "Replace", "path": "displayName", "value": "Sellers"}]))
        .await
        .expect(204);
    assert_eq!(entra.members(&group).await, users[2..]);

    let is_member = |user| format!(r#"id eq "{}" and members[value eq "{user}"]"#, id(&group));
    for filter in [r#"displayName eq "sellers""#, r#"externalId eq "8aa1""#, &is_member(&users[2])]
    {
        assert_eq!(entra.find("/Groups", filter).await, [&*group], "{filter}");
    }
    assert!(entra.find("/Groups", &is_member(&users[0])).await.is_empty());
    let bare = entra.get(&format!("{group}?excludedAttributes=members")).await.expect(200);
    assert_eq!(
        json!([bare["displayName"], bare["externalId"], bare["members"]]),
        json!(["Sellers", "8aa1", null])
    );
    entra.send("DELETE", &group, Value::Null).await.expect(204);
    assert!(entra.admin.list("~/groups").await.is_empty());
}
