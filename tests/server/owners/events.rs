use ebl::testing::{Value, json};

use super::{Shop, order};
use crate::support::{column, create};
use crate::webhooks::Endpoint;

fn has_values(event: &Value) -> bool {
    event["changes"].as_array().unwrap().iter().any(|change| change.get("after").is_some())
}

#[tokio::test]
async fn the_trail_shows_a_buyer_their_own_orders() {
    let Shop { app: _app, acme, ada, bob, .. } = Shop::open().await;
    acme.put("~/orders/o1", json!({"buyer": bob.id(), "title": "red apples"})).await.expect(200);
    assert_eq!(column(&ada, "~/events", "record_id").await, ["o1", "o3"]);
    assert_eq!(column(&bob, "~/events", "record_id").await, ["o2", "o1"]);
    assert!(ada.list("~/events").await.iter().all(has_values));
    assert!(ada.list("~/events?record_id=o2").await.is_empty());
    ada.get("/v1/events").await.expect(403);

    acme.grant(ada.id(), &["event/list/event"], None).await;
    let all = ada.list("~/events?pattern=order/created/order").await;
    assert_eq!(Vec::from_iter(all.iter().map(has_values)), [true, false, true]);
}

#[tokio::test]
async fn a_stream_carries_own_events_until_the_grant_goes() {
    let Shop { app: _app, acme, ada, bob, grant, .. } = Shop::open().await;
    let whole = acme.grant(bob.id(), &["event/list/event"], None).await;
    let mut of_all = bob.get("~/events?pattern=order/*/*").events().await;
    let mut own = ada.get("~/events").header("last-event-id", "0").events().await;
    order(&bob, "o4", "rice").await.expect(201);
    ada.delete("~/orders/o1").await.expect(200);
    for id in ["o1", "o3", "o1"] {
        assert_eq!(own.next().await.unwrap()["record_id"], id);
    }
    for id in ["o4", "o1"] {
        assert_eq!(of_all.next().await.unwrap()["record_id"], id);
    }

    acme.delete(&format!("~/grants/{whole}")).await.expect(204);
    while let Some(last) = of_all.next().await {
        assert!(last.get("record_id").is_none(), "{last}");
    }
    acme.delete(&format!("~/grants/{grant}")).await.expect(204);
    while let Some(last) = own.next().await {
        assert!(last.get("record_id").is_none(), "{last}");
    }
}

#[tokio::test]
async fn a_buyers_webhook_gets_their_own_orders() {
    let Shop { app: _app, acme, ada, bob, .. } = Shop::open().await;
    let loopback = json!({"value": ["127.0.0.1/32"]});
    acme.put("/v1/config/ebl.webhook.allowed_networks", loopback).await.expect(201);
    acme.grant(ada.id(), &["event/create/webhook"], None).await;
    let mut endpoint = Endpoint::start().await;
    create(&ada, "~/webhooks", json!({"url": endpoint.url, "pattern": "*/*/*"})).await;

    order(&bob, "o4", "rice").await.expect(201);
    order(&ada, "o5", "oats").await.expect(201);
    let (_, event) = endpoint.answer(204).await;
    assert_eq!(event["record_id"], "o5");
    assert!(has_values(&event));
}
