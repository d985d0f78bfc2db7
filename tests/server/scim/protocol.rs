//! What RFC 7644 asks of any server.

use std::collections::BTreeSet;

use ebl::testing::{Value, json};

use super::{Directory, ENTERPRISE, expect_error, id};
use crate::user_import::import;

#[tokio::test]
async fn a_walk_of_pages_misses_nobody_while_users_go() {
    let (_app, directory) = Directory::start().await;
    import(
        &directory.admin,
        "",
        String::from_iter((0..1100).map(|n| format!("{{\"username\": \"u{n}\"}}\n"))),
    )
    .await
    .expect(200);
    let mut seen = BTreeSet::new();
    for start in [1, 501, 1001] {
        let page = directory
            .get(&format!("/Users?startIndex={start}&count=500&attributes=userName"))
            .await
            .expect(200);
        assert_eq!(json!([page["totalResults"], page["startIndex"]]), json!([1101, start]));
        seen.extend(
            page["Resources"].as_array().unwrap().iter().map(|it| it["userName"].to_string()),
        );
        directory
            .send(
                "DELETE",
                &format!("/Users/{}", page["Resources"][5]["id"].as_str().unwrap()),
                Value::Null,
            )
            .await
            .expect(204);
    }
    assert_eq!(seen.len(), 1101);
    let count = directory.get("/Users?count=0&startIndex=-3").await;
    assert_eq!(json!([count["totalResults"], count["Resources"]]), json!([1098, []]));
    assert_eq!(directory.find("/Users", r#"userName sw "u109""#).await.len(), 11);
}

#[tokio::test]
async fn an_etag_follows_changes_from_anywhere_and_guards_writes() {
    let (_app, directory) = Directory::start().await;
    let user = directory
        .create(
            "/Users",
            json!({"userName": "nora", "name": {"givenName": "Nora", "middleName": "M"}}),
        )
        .await;
    let group = directory.create("/Groups", json!({"displayName": "Buyers"})).await;
    let changes = [
        (
            &user,
            directory.admin.patch(
                &format!("~/users/{}", id(&user)),
                json!({"given_name": "Honora", "email": "n@quill.example"}),
            ),
        ),
        (
            &group,
            directory
                .admin
                .put(&format!("~/groups/{}/members/{}", id(&group), id(&user)), json!({})),
        ),
    ];
    for (path, change) in changes {
        let read = directory.get(path).await;
        let old = read.header("etag").unwrap();
        assert_eq!(read["meta"]["version"], old);
        directory.get(path).header("if-none-match", old).await.expect(304);
        assert!(change.await.status() < 300);
        let rename = || {
            directory.patch(path, json!([{"op": "replace", "path": "displayName", "value": "New"}]))
        };
        expect_error(rename().header("if-match", old).await, 412, None);
        expect_error(
            directory.send("DELETE", path, Value::Null).header("if-match", old).await,
            412,
            None,
        );
        let new = directory.get(path).header("if-none-match", old).await.expect(200);
        assert!(
            rename()
                .header("if-match", &format!("W/{}", new.header("etag").unwrap()))
                .await
                .status()
                < 300
        );
    }
    let shown = directory.get(&user).await;
    assert_eq!(
        json!([shown["name"], shown["emails"][0]["value"]]),
        json!([{"givenName": "Honora", "middleName": "M"}, "n@quill.example"])
    );
}

#[tokio::test]
async fn a_request_that_fails_changes_nothing_and_says_why() {
    let (_app, directory) = Directory::start().await;
    let user = directory.create("/Users", json!({"userName": "nora"})).await;
    let group = directory.create("/Groups", json!({"displayName": "Buyers"})).await;
    let events = directory.admin.list("~/events").await.len();
    let half = json!([{"op": "add", "path": "title", "value": "Buyer"}, {"op": "replace", "path": "userName", "value": "boss"}]);
    expect_error(directory.patch(&user, half).await, 409, Some("uniqueness"));
    let members = json!([{"value": id(&user)}, {"value": "usr_unknown"}]);
    expect_error(
        directory.patch(&group, json!([{"op": "add", "path": "members", "value": members}])).await,
        400,
        Some("invalidValue"),
    );
    expect_error(
        directory
            .send("POST", "/Groups", json!({"displayName": "Other", "members": members}))
            .await,
        400,
        Some("invalidValue"),
    );
    for body in [
        json!({}),
        json!({"userName": ["a", "b"]}),
        json!({"userName": "x", "emails": [{"value": "nobody"}]}),
    ] {
        expect_error(directory.send("POST", "/Users", body).await, 400, Some("invalidValue"));
    }
    expect_error(
        directory
            .send("POST", "/Users", json!({"userName": "x", "title": "x".repeat(70_000)}))
            .await,
        413,
        None,
    );
    expect_error(directory.send("POST", "/Users", json!([1])).await, 400, Some("invalidSyntax"));
    for filter in ["userName+eq".to_owned(), "(".repeat(3000)] {
        expect_error(
            directory.get(&format!("/Users?filter={filter}")).await,
            400,
            Some("invalidFilter"),
        );
    }
    expect_error(
        directory.patch(&group, json!([{"op": "replace", "path": "members"}])).await,
        400,
        Some("invalidValue"),
    );
    expect_error(directory.get(&format!("/Groups/{}", id(&user))).await, 404, None);
    directory.send("PUT", &user, directory.get(&user).await.json().clone()).await.expect(200);
    assert_eq!(directory.admin.list("~/events").await.len(), events);
}

#[tokio::test]
async fn what_a_directory_sent_is_exported_and_erased_with_its_user() {
    let (app, directory) = Directory::start().await;
    let user = directory
        .create("/Users", json!({"userName": "nora", ENTERPRISE: {"costCenter": "Lighthouse"}}))
        .await;
    let path = format!("~/users/{}", id(&user));
    assert_eq!(
        directory.admin.get(&format!("{path}/export")).await["scim"][ENTERPRISE]["costCenter"],
        "Lighthouse"
    );
    let is_known =
        async || json!(directory.admin.list("~/events").await).to_string().contains("Lighthouse");
    assert!(is_known().await);
    directory.admin.delete(&path).await.expect(204);
    app.settle().await;
    assert!(!is_known().await);
    assert_eq!(directory.admin.list("~/events?pattern=scim/deleted/resource").await.len(), 1);
}
