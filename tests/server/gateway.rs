//! The conventions that hold on every route.

use ebl::App;
use ebl::testing::{Session, TestApp, json};

#[tokio::test]
async fn every_error_is_a_problem_with_the_request_id() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let post = |media_type, body: &str| admin.request("POST", "~/users").body(media_type, body);
    let json = "application/json";
    let cases = [
        (admin.get("/nowhere"), 404, "not_found"),
        (admin.get("/docs/nothing.js"), 404, "not_found"),
        (admin.delete("/v1/clients"), 405, "method_not_allowed"),
        (admin.delete("/healthz"), 405, "method_not_allowed"),
        (admin.get("~/users/%FF"), 400, "unreadable"),
        (admin.with_token("nonsense").get("/v1/me"), 401, "unauthenticated"),
        (app.anonymous().get("/v1/me"), 401, "unauthenticated"),
        (post(json, "{"), 400, "unreadable"),
        (post(json, &"[".repeat(10_000)), 422, "invalid"),
        (post(json, &format!(r#"{{"attributes":{}"#, "[".repeat(10_000))), 400, "unreadable"),
        (post(json, &" ".repeat((1 << 20) + 1)), 413, "too_large"),
        (post("text/plain", "{}"), 415, "unsupported_media"),
        (post(json, r#"{"username":"a","username":"b"}"#), 422, "repeated_field"),
        (admin.post("~/users?username=a", json!({"username": "b"})), 422, "repeated_field"),
        (admin.get("~/users?limit=1&limit=2"), 422, "repeated_field"),
        (admin.post("~/bus/user/find/account", json!({})), 404, "unknown_address"),
    ];
    for (request, status, code) in cases {
        let problem = request.await.expect_problem(status, code);
        assert_eq!(problem["request_id"].as_str(), problem.header("x-request-id"));
        assert_eq!(problem["status"], status);
    }
    assert_eq!(admin.delete("/v1/clients").await.header("allow"), Some("GET,HEAD,POST"));
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let nested = json!({"checks": [{"subject": "x", "permission": "a/b/c", "colour": 1}]});
    let cases = [
        (admin.post("~/users", json!({"username": "ada", "nickname": "a"})), "`nickname`"),
        (admin.post("~/users", json!({"username": 7})), "`username` must be a string"),
        (admin.post("~/users", json!({})), "`username`"),
        (admin.post("~/users", json!({"username": "ada", "email": "nope"})), "`email`"),
        (admin.post("~/users", json!({"username": "ada", "display_name": ""})), "`display_name`"),
        (admin.post("~/users", json!({"username": "ada", "status": "gone"})), "`status`"),
        (admin.post("/v1/clients", json!({"id": "Not A Slug", "name": "x"})), "`id`"),
        (admin.post("~/checks/batch", nested), "`checks[0].colour`"),
        (admin.get("~/users?limit=many"), "`limit`"),
        (admin.get("~/users?limit=1001"), "`limit`"),
        (admin.get("~/users?cursor=!"), "`cursor`"),
        (admin.get("~/users?colour=red"), "`colour`"),
    ];
    for (request, named) in cases {
        let detail = request.await.expect(422).text("detail");
        assert!(detail.contains(named), "{detail} does not name {named}");
    }
}

#[tokio::test]
async fn a_request_id_from_a_proxy_reaches_the_audit_trail() {
    let app = TestApp::start(App::new()).await;
    let create = app.operator().post("~/users", json!({"username": "ada"}));
    assert_eq!(
        create.header("x-request-id", "edge-7").await.header("x-request-id"),
        Some("edge-7")
    );
    let events = app.operator().list("~/events?pattern=user/created/user").await;
    assert_eq!(events.last().unwrap()["request_id"], "edge-7");
}

#[tokio::test]
async fn the_generic_route_answers_200_with_the_reply() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = acme.post("~/bus/user/create/user", json!({"username": "ada"})).await.expect(200);
    let id = json!({"id": ada["id"]});
    assert_eq!(acme.post("~/bus/user/get/user", id.clone()).await.expect(200).json(), ada.json());
    assert_eq!(acme.post("~/bus/user/delete/user", id).await.expect(200).bytes(), b"null");
}

#[tokio::test]
async fn writes_honour_etags() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let created = admin.post("~/users", json!({"username": "ada"})).await.expect(201);
    let (path, etag) = (format!("~/users/{}", created.text("id")), created.header("etag").unwrap());
    assert_eq!(admin.get(&path).await.header("etag"), Some(etag));
    admin.get(&path).header("if-none-match", etag).await.expect(304);
    assert_eq!(admin.patch(&path, json!({})).await.expect(200).header("etag"), Some(etag));

    let rename = |name| admin.patch(&path, json!({"display_name": name}));
    let renamed = rename("Ada").header("if-match", etag).await.expect(200);
    for stale in [etag, "nonsense", &format!("W/{}", renamed.header("etag").unwrap())] {
        rename("Eve").header("if-match", stale).await.expect_problem(412, "stale");
        admin.delete(&path).header("if-match", stale).await.expect(412);
    }
    admin.delete(&path).header("if-match", renamed.header("etag").unwrap()).await.expect(204);
}

#[tokio::test]
async fn a_patch_merges_and_null_removes() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let ada =
        json!({"username": "ada", "display_name": "Ada", "attributes": {"a": {"b": 1, "c": 2}}});
    let path = format!("~/users/{}", admin.post("~/users", ada).await.text("id"));
    let patch = json!({"display_name": null, "attributes": {"a": {"b": null, "d": 3}}}).to_string();
    let patched =
        admin.request("PATCH", &path).body("application/merge-patch+json", patch).await.expect(200);
    assert_eq!(patched["attributes"], json!({"a": {"c": 2, "d": 3}}));
    assert_eq!((&patched["username"], &patched["display_name"]), (&json!("ada"), &json!(null)));
    admin.patch(&path, json!({"username": null})).await.expect(422);
    admin.patch(&path, json!({"created_at": "2020-01-01T00:00:00Z"})).await.expect(422);
}

#[tokio::test]
async fn health_and_docs_are_open_to_all() {
    let app = TestApp::start(App::new()).await;
    for path in ["/healthz", "/readyz", "/openapi.json", "/docs", "/docs/swagger-ui-bundle.js"] {
        app.anonymous().get(path).await.expect(200);
    }
    assert_eq!(app.anonymous().get("/").await.header("location"), Some("console"));
}

#[tokio::test]
async fn an_answer_that_leaves_the_body_unread_says_that_the_connection_closes() {
    let app = TestApp::start(App::new()).await;
    let post = |caller: Session| caller.post("~/users", json!({ "username": "" }));
    assert_eq!(post(app.anonymous()).await.expect(401).header("connection"), Some("close"));
    assert_eq!(post(app.operator()).await.expect(422).header("connection"), None);
}

#[tokio::test]
async fn a_download_keeps_the_accents_of_its_name_and_is_no_path() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let book = acme.post("~/books", json!({ "name": "Zoë/\"B\"" })).await.expect(201).text("id");
    let file = acme.get(&format!("~/books/{book}/export")).await.expect(200);
    let named = "attachment; filename=\"Zo_--B-.vcf\"; filename*=UTF-8''Zo%C3%AB--B-.vcf";
    assert_eq!(file.header("content-disposition"), Some(named));
}
