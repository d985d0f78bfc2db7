//! The audit trail.

use ebl::App;
use ebl::testing::{PASSWORD, TestApp, json};

use crate::support::{column, create, race};

#[tokio::test]
async fn an_event_says_who_did_what_with_values_for_those_who_may_get_the_record() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let id = create(&acme, "~/users", json!({"username": "ada", "password": PASSWORD})).await;
    let patched =
        acme.patch(&format!("~/users/{id}"), json!({"status": "disabled"})).await.expect(200);
    let updates = "~/events?pattern=user/updated/user";
    let event = &acme.list(updates).await[0];
    assert_eq!(
        event["actor"],
        json!({"id": acme.id(), "kind": "user", "client": "system", "name": "admin", "username": "admin"})
    );
    assert_eq!(
        (&event["client"], &event["resource"]),
        (&json!("acme"), &json!(format!("users/{id}")))
    );
    assert_eq!(event["request_id"].as_str(), patched.header("x-request-id"));
    assert_eq!(
        event["changes"],
        json!([{"field": "status", "before": "active", "after": "disabled"}])
    );

    let auditor = app.user_with("acme", "auditor", &["event/list/event"]).await;
    assert_eq!(auditor.list(updates).await[0]["changes"], json!([{"field": "status"}]));
    acme.grant(auditor.id(), &["user/get/user"], Some(&format!("users/{id}"))).await;
    assert_eq!(auditor.list(updates).await[0], *event);

    let all = json!(acme.list("/v1/events").await).to_string();
    assert!(![PASSWORD, auditor.token(), "$argon2"].iter().any(|secret| all.contains(secret)));
}

#[tokio::test]
async fn filters_and_narrowed_grants_select_events() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let clerk = app.user_with("acme", "clerk", &["user/*/*"]).await;
    let ada = create(&clerk, "~/users", json!({"username": "ada"})).await;
    let bob = create(&acme, "~/users", json!({"username": "bob"})).await;
    let eve = create(&app.client("other").await, "~/users", json!({"username": "eve"})).await;
    let time = column(&acme, &format!("~/events?record_id={ada}"), "time").await.remove(0);
    for (path, found) in [
        (format!("~/events?actor={}", clerk.id()), vec![&*ada]),
        (format!("~/events?resource=users/{bob}"), vec![&bob]),
        (format!("~/events?since={time}"), vec![&ada, &bob]),
        (format!("~/events?until={time}"), vec![clerk.id()]),
        (format!("/v1/events?since={time}&newest_first=true"), vec![&eve, &bob, &ada]),
    ] {
        assert_eq!(
            column(&acme, &format!("{path}&pattern=user/*/*&limit=1"), "record_id").await,
            found,
            "{path}"
        );
    }
    acme.grant(clerk.id(), &["event/list/event"], Some(&format!("users/{bob}"))).await;
    assert_eq!(column(&clerk, "~/events?pattern=user/*/*", "record_id").await, [bob]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_resumes_without_a_gap_while_others_write() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let created = "~/events?pattern=user/created/user";
    let mut stream = acme.get(created).events().await;
    let writers = tokio::spawn(race(
        (0..60)
            .map(|n| acme.post("~/users", json!({"username": format!("u{n}")})))
            .collect::<Vec<_>>(),
    ));
    let mut seen: Vec<String> = Vec::new();
    for count in 1..=60 {
        seen.push(stream.next().await.unwrap()["id"].as_str().unwrap().into());
        if count % 7 == 0 {
            stream = acme.get(created).header("last-event-id", &seen[count - 1]).events().await;
        }
    }
    writers.await.unwrap();
    assert_eq!(seen, column(&acme, created, "id").await);
}

#[tokio::test]
async fn a_stream_ends_when_its_caller_loses_the_right_or_signs_out() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let grant = acme.grant(ada.id(), &["event/list/event"], None).await;
    let mut stream = ada.get("~/events").events().await;
    acme.delete(&format!("~/grants/{grant}")).await.expect(204);
    assert_eq!(stream.next().await.unwrap()["code"], "forbidden");
    assert_eq!(stream.next().await, None);

    let mut stream = acme.get("~/events").events().await;
    acme.delete("/v1/me/session").await.expect(204);
    assert_eq!(stream.next().await.unwrap()["status"], 401);
}

#[tokio::test]
async fn deleting_a_user_erases_their_details_keeps_the_facts_and_shows_nothing_internal() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let id = create(&acme, "~/users", json!({"username": "ada", "email": "ada@example.com"})).await;
    let mut stream = acme.get("~/events").events().await;
    assert!(json!(acme.list("~/events").await).to_string().contains("ada@example.com"));
    acme.delete(&format!("~/users/{id}")).await.expect(204);

    assert_eq!(stream.next().await.unwrap()["address"], "user/deleted/user");
    assert_eq!(
        column(&acme, &format!("/v1/events?record_id={id}"), "address").await,
        ["user/created/user", "user/deleted/user"]
    );
    assert!(!json!(acme.list("/v1/events").await).to_string().contains("ada@example.com"));
}

#[tokio::test]
async fn a_reader_who_fell_behind_retention_is_told() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    create(&acme, "~/users", json!({"username": "ada"})).await;
    let ids = column(&acme, "~/events", "id").await;
    app.settle().await;
    acme.put("/v1/config/ebl.event.retention_seconds", json!({"value": 0})).await.expect(201);
    app.settle().await;

    assert!(acme.list("~/events").await.is_empty());
    acme.get(&format!("~/events?cursor={}", ids[0])).await.expect_problem(409, "log_trimmed");
    for stream in ["~/events?live=true", "~/config-changes"] {
        acme.get(stream).header("last-event-id", &ids[0]).await.expect_problem(409, "log_trimmed");
    }
    acme.get(&format!("~/events?cursor={}", ids.last().unwrap())).await.expect(200);
}
