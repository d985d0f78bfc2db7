//! Webhooks, delivered to listeners that the tests start.

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use ebl::App;
use ebl::testing::{PASSWORD, Session, TestApp, Value, json};
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use crate::support::create;

const OWN_NETWORKS: &str = "~/config/ebl.webhook.allowed_networks";

/// A request that waits for the test to answer it.
struct Call {
    id: String,
    event: Value,
    answer: oneshot::Sender<(u16, HeaderMap)>,
}

pub(crate) struct Endpoint {
    pub(crate) url: String,
    calls: mpsc::UnboundedReceiver<Call>,
}

impl Endpoint {
    pub(crate) async fn start() -> Self {
        let (sender, calls) = mpsc::unbounded_channel();
        let handler = async move |headers: HeaderMap, Json(event): Json<Value>| {
            let (answer, answered) = oneshot::channel();
            let id = headers["webhook-id"].to_str().unwrap().into();
            sender.send(Call { id, event, answer }).unwrap();
            let (status, headers) = answered.await.unwrap_or((500, HeaderMap::new()));
            (StatusCode::from_u16(status).unwrap(), [("location", "/elsewhere")], headers)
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
    pub(crate) async fn answer(&mut self, status: u16) -> (String, Value) {
        let call = self.next().await;
        call.answer.send((status, HeaderMap::new())).unwrap();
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
    let (app, acme) = start().await;
    let endpoint = Endpoint::start().await;
    let webhook = endpoint.subscribe(&acme).await;
    acme.delete("/v1/config/ebl.webhook.allowed_networks").await.expect(204);
    let admin = app.user_with("acme", "boss", &["*/*/*"]).await;
    admin.put(OWN_NETWORKS, json!({"value": ["127.0.0.1/32"]})).await.expect_problem(403, "locked");
    acme.post("~/webhooks", json!({"url": endpoint.url, "pattern": "*/*/*"}))
        .await
        .expect_problem(422, "private_target");

    create(&acme, "~/users", json!({"username": "ada"})).await;
    let refused = delivery(&acme, &webhook, |delivery| delivery["attempts"][0].is_object()).await;
    assert!(refused["attempts"][0]["error"].as_str().unwrap().contains("loopback"));
    assert!(endpoint.calls.is_empty());
}

#[tokio::test]
async fn an_operator_opens_a_network_to_one_client_alone() {
    let app = TestApp::start(App::new()).await;
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    let mut endpoint = Endpoint::start().await;
    acme.put(OWN_NETWORKS, json!({"value": ["127.0.0.1/32"]})).await.expect(201);
    let admin = app.user_with("acme", "boss", &["*/*/*"]).await;
    admin.put(OWN_NETWORKS, json!({"value": ["127.0.0.0/8"]})).await.expect_problem(403, "locked");

    endpoint.subscribe(&admin).await;
    let id = create(&acme, "~/users", json!({"username": "ada"})).await;
    assert_eq!(endpoint.answer(200).await.1["record_id"], id);
    let webhook = json!({"url": endpoint.url, "pattern": "*/*/*"});
    other.post("~/webhooks", webhook).await.expect_problem(422, "private_target");
}

/// Asserts that the webhook withholds for this reason, until `heir` takes it over.
async fn assert_stopped(webhook: &str, status: &str, heir: &Session, endpoint: &mut Endpoint) {
    let path = format!("~/webhooks/{webhook}");
    let missed = create(heir, "~/users", json!({"username": "missed"})).await;
    let withheld = delivery(heir, webhook, |delivery| delivery["status"] == "withheld").await;
    assert!(endpoint.calls.is_empty());
    assert_eq!(heir.get(&path).await["status"], status);

    assert_eq!(heir.patch(&path, json!({})).await.expect(200)["status"], "active");
    let id = create(heir, "~/users", json!({"username": "later"})).await;
    assert_eq!(endpoint.answer(200).await.1["record_id"], id);
    let again = format!("{path}/deliveries/{}/redeliver", withheld["event_id"].as_str().unwrap());
    heir.post(&again, json!({})).await.expect(200);
    assert_eq!(endpoint.answer(200).await.1["record_id"], missed);
}

#[tokio::test]
async fn a_webhook_stops_with_the_key_that_made_it_until_it_is_taken_over() {
    let (_app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    let key = acme.post("/v1/me/keys", json!({"name": "Script"})).await.expect(201);
    let webhook = endpoint.subscribe(&acme.with_token(&key.text("token"))).await;
    create(&acme, "~/users", json!({"username": "ada"})).await;
    endpoint.answer(200).await;
    acme.delete(&format!("/v1/me/keys/{}", key.text("id"))).await.expect(204);
    assert_stopped(&webhook, "key_ended", &acme, &mut endpoint).await;
}

#[tokio::test]
async fn a_webhook_stops_with_a_reset_of_its_owners_password_and_not_with_a_change() {
    let (app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    let owner = app.user_with("acme", "owner", &["*/*/*"]).await;
    let webhook = endpoint.subscribe(&owner).await;
    let change = json!({"current_password": PASSWORD, "password": "another orchard at dawn"});
    owner.put("/v1/me/password", change).await.expect(204);
    create(&acme, "~/users", json!({"username": "ada"})).await;
    endpoint.answer(200).await;
    let reset = json!({"password": PASSWORD});
    acme.put(&format!("~/users/{}/password", owner.id()), reset).await.expect(204);
    let owner = app.anonymous().sign_in("acme", "owner", PASSWORD).await;
    assert_stopped(&webhook, "password_reset", &owner, &mut endpoint).await;
}

#[tokio::test]
async fn gone_disables_a_webhook_until_it_is_changed() {
    let (_app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    let webhook = endpoint.subscribe(&acme).await;
    create(&acme, "~/users", json!({"username": "ada"})).await;
    endpoint.answer(410).await;
    let ended = delivery(&acme, &webhook, |delivery| delivery["attempts"][0].is_object()).await;
    assert_eq!(ended["status"], "failed");
    let [logged] = &acme.list("~/events?pattern=event/updated/webhook").await[..] else { panic!() };
    assert_eq!(logged["changes"][0]["after"], "disabled");
    assert_stopped(&webhook, "disabled", &acme, &mut endpoint).await;
}

#[tokio::test]
async fn retry_after_holds_all_deliveries_across_a_restart_until_the_url_changes() {
    let (app, acme) = start().await;
    let (mut busy, mut idle) = (Endpoint::start().await, Endpoint::start().await);
    let webhook = busy.subscribe(&acme).await;
    let path = format!("~/webhooks/{webhook}");
    create(&acme, "~/users", json!({"username": "ada"})).await;
    let headers = HeaderMap::from_iter([("retry-after".parse().unwrap(), 3600.into())]);
    busy.next().await.answer.send((503, headers)).unwrap();
    let refused = delivery(&acme, &webhook, |delivery| delivery["attempts"][0].is_object()).await;
    let wait =
        time(&refused["next_attempt_at"]).duration_since(time(&refused["attempts"][0]["time"]));
    assert_eq!(wait.as_secs(), 3600);

    let _app = app.restart(App::new()).await;
    assert_eq!(acme.get(&path).await["throttled_until"], refused["next_attempt_at"]);
    let bob = create(&acme, "~/users", json!({"username": "bob"})).await;
    delivery(&acme, &webhook, |delivery| delivery["attempts"] == json!([])).await;
    acme.patch(&path, json!({"url": idle.url})).await.expect(200);
    assert_eq!(idle.answer(200).await.1["record_id"], bob);
    assert!(busy.calls.is_empty());
}

fn time(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn signs_of_load_slow_all_deliveries_more_and_more() {
    let (_app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    endpoint.subscribe(&acme).await;
    for name in ["ada", "bob", "cy"] {
        create(&acme, "~/users", json!({"username": name})).await;
    }
    let mut call = endpoint.next().await;
    for (status, least_seconds) in [(429, 1), (502, 2)] {
        let answered = Timestamp::now();
        call.answer.send((status, HeaderMap::new())).unwrap();
        call = endpoint.next().await;
        assert!(Timestamp::now().duration_since(answered).as_secs() >= least_seconds);
    }
}

#[tokio::test]
async fn a_backlog_of_one_client_is_overtaken_by_another_clients_event() {
    let (app, acme) = start().await;
    let other = app.client("other").await;
    let (hanging, mut alive) = (Endpoint::start().await, Endpoint::start().await);
    alive.subscribe(&other).await;
    let mut last = String::new();
    for _ in 0..100 {
        last = hanging.subscribe(&acme).await;
    }
    let rows = String::from_iter((0..300).map(|number| format!("user{number}\n")));
    let import =
        acme.request("POST", "~/users/import").body("text/csv", format!("username\n{rows}"));
    assert_eq!(import.await.expect(200)["created"], 300);

    create(&other, "~/users", json!({"username": "ada"})).await;
    alive.answer(200).await;
    let queued = acme.list(&format!("~/webhooks/{last}/deliveries")).await.len();
    assert!(queued < 300, "it waited for all 30,000 deliveries to be stored");
}

#[tokio::test]
async fn every_event_of_a_burst_is_delivered_in_order() {
    let (_app, acme) = start().await;
    let mut endpoint = Endpoint::start().await;
    endpoint.subscribe(&acme).await;
    let rows = String::from_iter((0..150).map(|number| format!("user{number}\n")));
    let import =
        acme.request("POST", "~/users/import").body("text/csv", format!("username\n{rows}"));
    import.await.expect(200);
    let events = acme.list("~/events?pattern=user/created/user").await;
    assert_eq!(events.len(), 150);
    for event in events {
        assert_eq!(endpoint.answer(200).await.1, event);
    }
}

#[tokio::test]
async fn the_etag_changes_with_the_status() {
    let (_app, acme) = start().await;
    let key = acme.post("/v1/me/keys", json!({"name": "Script"})).await.expect(201);
    let webhook = Endpoint::start().await.subscribe(&acme.with_token(&key.text("token"))).await;
    let path = format!("~/webhooks/{webhook}");
    let unless = |etag: &str| acme.get(&path).header("if-none-match", etag);
    let active = acme.get(&path).await.header("etag").unwrap().to_owned();
    unless(&active).await.expect(304);

    acme.delete(&format!("/v1/me/keys/{}", key.text("id"))).await.expect(204);
    let ended = unless(&active).await.expect(200);
    assert_eq!(ended["status"], "key_ended");
    let ended = ended.header("etag").unwrap();
    unless(ended).await.expect(304);
    acme.delete(&path).header("if-match", &active).await.expect(412);
    let taken_over = acme.patch(&path, json!({})).header("if-match", ended).await.expect(200);
    acme.delete(&path).header("if-match", taken_over.header("etag").unwrap()).await.expect(204);
}

#[tokio::test]
async fn a_change_of_what_is_wanted_skips_no_event_that_waits_to_be_queued() {
    let (app, acme) = start().await;
    let (system, endpoint) = (app.operator(), Endpoint::start().await);
    let all = json!({"url": endpoint.url, "pattern": "user/created/user", "all_clients": true});
    // So many deliveries keep the queue behind the log.
    let mut path = String::new();
    for _ in 0..30 {
        path = format!("~/webhooks/{}", create(&system, "~/webhooks", all.clone()).await);
    }
    let rows = String::from_iter((0..100).map(|number| format!("user{number}\n")));
    let import =
        acme.request("POST", "~/users/import").body("text/csv", format!("username\n{rows}"));
    import.await.expect(200);
    system.patch(&path, json!({"all_clients": false})).await.expect(200);
    create(&acme, "~/users", json!({"username": "unwanted"})).await;
    create(&system, "~/users", json!({"username": "own"})).await;
    system
        .patch(&path, json!({"all_clients": true, "pattern": "*/created/group"}))
        .await
        .expect(200);
    create(&acme, "~/groups", json!({"name": "Last"})).await;

    // The queue of all clients has passed every earlier event when it comes to the last.
    let last = acme.list("~/events?pattern=authz/created/group").await.remove(0);
    delivery(&system, &path["~/webhooks/".len()..], |it| it["event_id"] == last["id"]).await;
    assert_eq!(system.list(&format!("{path}/deliveries")).await.len(), 100 + 1 + 1);
}
