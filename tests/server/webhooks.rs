//! Webhooks, delivered to listeners that the tests start.

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use ebl::App;
use ebl::testing::{Session, TestApp, Value, json};
use tokio::sync::{mpsc, oneshot};

use crate::support::create;

/// A request that waits for the test to answer it.
struct Call {
    id: String,
    event: Value,
    status: oneshot::Sender<u16>,
}

struct Endpoint {
    url: String,
    calls: mpsc::UnboundedReceiver<Call>,
}

impl Endpoint {
    async fn start() -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let handler = async move |headers: HeaderMap, Json(event): Json<Value>| {
            let (status, answer) = oneshot::channel();
            sender
                .send(Call { id: headers["webhook-id"].to_str().unwrap().into(), event, status })
                .unwrap();
            (
                StatusCode::from_u16(answer.await.unwrap_or(500)).unwrap(),
                [("location", "/elsewhere")],
            )
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        Self { url, calls }
    }

    async fn next(&mut self) -> Call {
        tokio::time::timeout(std::time::Duration::from_secs(60), self.calls.recv())
            .await
            .unwrap()
            .unwrap()
    }

    /// Answers the next request, and returns its id and its event.
    async fn answer(&mut self, status: u16) -> (String, Value) {
        let call = self.next().await;
        call.status.send(status).unwrap();
        (call.id, call.event)
    }

    async fn subscribe(&self, owner: &Session) -> String {
        create(owner, "~/webhooks", json!({"url": self.url, "pattern": "user/created/user"})).await
    }
}

async fn start() -> (TestApp, Session) {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    acme.put("/v1/config/ebl.webhook.allowed_networks", json!({"value": ["127.0.0.1/32"]}))
        .await
        .expect(201);
    acme.put("/v1/config/ebl.webhook.retry_seconds", json!({"value": [1, 1]})).await.expect(201);
    (app, acme)
}

/// The newest delivery, once it is as wanted. Deliveries log no event to wait for.
async fn delivery(caller: &Session, webhook: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    for _ in 0..3000 {
        let deliveries = caller.list(&format!("~/webhooks/{webhook}/deliveries")).await;
        if let Some(newest) = deliveries.into_iter().next().filter(&is_wanted) {
            return newest;
        }
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
    }
    panic!("the delivery never got there");
}

#[tokio::test]
async fn a_failed_delivery_is_retried_across_a_restart_and_can_be_repeated() {
    let (app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    let webhook = endpoint.subscribe(&acme).await;
    create(&acme, "~/users", json!({"username": "ada"})).await;
    let first = endpoint.answer(307).await;
    assert_eq!(first.1, acme.list("~/events?pattern=user/created/user").await[0]);
    delivery(&acme, &webhook, |delivery| delivery["attempts"][0]["http_status"] == 307).await;

    let unanswered = endpoint.next().await;
    let _app = app.restart(App::new()).await;
    drop(unanswered);
    assert_eq!(endpoint.answer(500).await, first);
    assert_eq!(endpoint.answer(500).await, first);
    let failed = delivery(&acme, &webhook, |delivery| delivery["status"] == "failed").await;
    assert_eq!(failed["attempts"].as_array().unwrap().len(), 3);

    let again = format!(
        "~/webhooks/{webhook}/deliveries/{}/redeliver",
        failed["event_id"].as_str().unwrap()
    );
    acme.post(&again, json!({})).await.expect(200);
    assert_eq!(endpoint.answer(204).await, first);
    delivery(&acme, &webhook, |delivery| delivery["status"] == "delivered").await;
}

#[tokio::test]
async fn a_dead_endpoint_delays_no_other() {
    let (_app, acme) = start().await;
    let (mut dead, mut alive) = (Endpoint::start().await, Endpoint::start().await);
    let stuck = dead.subscribe(&acme).await;
    alive.subscribe(&acme).await;
    let mut hanging = None;
    for name in ["ada", "bob", "cy"] {
        let id = create(&acme, "~/users", json!({"username": name})).await;
        assert_eq!(alive.answer(200).await.1["record_id"], id);
        if hanging.is_none() {
            hanging = Some(dead.next().await);
        }
    }
    let deliveries = acme.list(&format!("~/webhooks/{stuck}/deliveries")).await;
    assert!(
        deliveries.len() == 3
            && deliveries.iter().all(|delivery| delivery["attempts"] == json!([]))
    );
}

#[tokio::test]
async fn a_webhook_delivers_what_its_owner_may_see_at_the_time() {
    let (app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    let owner = app.user_with("acme", "owner", &["event/*/webhook"]).await;
    owner.post("~/webhooks", json!({"url": endpoint.url, "pattern": "*/*/*"})).await.expect(403);
    let grant = acme.grant(owner.id(), &["event/list/event"], None).await;
    let webhook = endpoint.subscribe(&owner).await;

    create(&app.operator(), "~/users", json!({"username": "elsewhere"})).await;
    let id = create(&acme, "~/users", json!({"username": "ada"})).await;
    let (_, event) = endpoint.answer(200).await;
    assert_eq!(
        (&event["record_id"], &event["changes"][0]),
        (&json!(id), &json!({"field": "username"}))
    );

    acme.delete(&format!("~/grants/{grant}")).await.expect(204);
    create(&acme, "~/users", json!({"username": "bob"})).await;
    delivery(&acme, &webhook, |delivery| delivery["status"] == "withheld").await;
    assert!(endpoint.calls.is_empty());
}

#[tokio::test]
async fn an_operators_webhook_takes_all_clients_and_nothing_internal() {
    let (app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    let id = create(&acme, "~/users", json!({"username": "ada"})).await;
    let everything = json!({"url": endpoint.url, "pattern": "*/*/*", "all_clients": true});
    acme.post("~/webhooks", everything.clone()).await.expect(422);
    create(&app.operator(), "~/webhooks", everything).await;
    assert_eq!(endpoint.answer(200).await.1["address"], "event/created/webhook");
    acme.delete(&format!("~/users/{id}")).await.expect(204);
    let (_, event) = endpoint.answer(200).await;
    assert_eq!(
        (&event["address"], &event["client"]),
        (&json!("user/deleted/user"), &json!("acme"))
    );
}

#[tokio::test]
async fn loopback_is_reached_only_while_an_operator_allows_it() {
    let (_app, acme) = start().await;
    let endpoint = Endpoint::start().await;
    let webhook = endpoint.subscribe(&acme).await;
    acme.delete("/v1/config/ebl.webhook.allowed_networks").await.expect(204);
    acme.put("~/config/ebl.webhook.allowed_networks", json!({"value": ["127.0.0.1/32"]}))
        .await
        .expect(201);
    acme.post("~/webhooks", json!({"url": endpoint.url, "pattern": "*/*/*"}))
        .await
        .expect_problem(422, "private_target");

    create(&acme, "~/users", json!({"username": "ada"})).await;
    let refused = delivery(&acme, &webhook, |delivery| delivery["attempts"][0].is_object()).await;
    assert!(refused["attempts"][0]["error"].as_str().unwrap().contains("loopback"));
    assert!(endpoint.calls.is_empty());
}
