//! Texts over HTTP, and between two servers over Ivy.

use std::net::UdpSocket;
use std::time::Duration;

use ebl::App;
use ebl::testing::{Events, Session, TestApp, Value, json};

async fn listen(caller: &Session, regex: &str) -> Events {
    let regex: String = form_urlencoded::byte_serialize(regex.as_bytes()).collect();
    caller.get(&format!("~/texts?regex={regex}")).events().await
}

async fn publish(caller: &Session, text: &str) -> Value {
    caller.post("~/texts", json!({"text": text})).await.expect(200)["delivered"].clone()
}

async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("waited in vain until {what}");
}

#[tokio::test]
async fn a_listener_gets_the_captures_of_its_clients_texts_until_it_leaves() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let mut temperature = listen(&acme, "^.*temp:(.*)°C.*").await;
    let mut moisture = listen(&acme, "^.*moist:(.*)%.*").await;
    assert_eq!(publish(&app.operator(), "temp:99°C").await, 0);
    assert_eq!(publish(&acme, "temp:18°C").await, 1);
    assert_eq!(publish(&acme, "temp:15°C, moist:68%").await, 2);
    assert_eq!(temperature.next().await, Some(json!(["18"])));
    assert_eq!(temperature.next().await, Some(json!(["15"])));
    assert_eq!(moisture.next().await, Some(json!(["68"])));

    drop(moisture);
    until("the subscription ends", async || publish(&acme, "moist:1%").await == 0).await;
}

#[tokio::test]
async fn a_bad_regex_and_an_oversized_text_are_refused() {
    let app = TestApp::start(App::new()).await;
    app.operator().get("~/texts?regex=(").await.expect_problem(422, "bad_regex");
    app.operator().post("~/texts", json!({"text": "a".repeat(20_000)})).await.expect(413);
}

#[tokio::test]
async fn two_servers_share_a_clients_texts_over_ivy_while_that_client_is_active() {
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let flags = ["--ivy", &format!("127.255.255.255:{port}"), "--ivy-client", "acme"];
    let left = TestApp::start_with(App::new(), &flags).await;
    let right = TestApp::start_with(App::new(), &flags).await;
    let (sender, receiver) = (left.client("acme").await, right.client("acme").await);
    let mut heard = listen(&receiver, r"^sensor start (\d+)").await;
    until("the regex arrives", async || publish(&sender, "sensor start 5").await == 1).await;
    assert_eq!(publish(&left.operator(), "sensor start 6").await, 0);
    sender.post("~/ivy/agents/EBL/texts", json!({"text": "sensor start 7"})).await.expect(204);
    let mut numbers = [heard.next().await, heard.next().await].map(|n| n.unwrap().to_string());
    numbers.sort();
    assert_eq!(numbers, [r#"["5"]"#, r#"["7"]"#]);
    sender.post("~/ivy/agents/EBL/texts", json!({"text": "two\nlines"})).await.expect(422);
    sender.post("~/ivy/agents/nobody/texts", json!({"text": "hello"})).await.expect(404);
    left.operator().get("~/ivy/agents").await.expect(404);

    for (status, agents) in [("suspended", 0), ("active", 1)] {
        right.operator().patch("/v1/clients/acme", json!({"status": status})).await.expect(200);
        until(status, async || sender.list("~/ivy/agents").await.len() == agents).await;
    }
}
