use ebl::store::StoreMetrics;
use ebl::testing::json;

use super::{Shop, ids, order, own_only};
use crate::support::{create, race};

#[tokio::test]
async fn anothers_record_answers_as_a_missing_one() {
    let Shop { app: _app, acme, ada, bob, .. } = Shop::open().await;
    let answers = async |id: &str| {
        let path = format!("~/orders/{id}");
        let rename = || ada.post(&format!("{path}/title"), json!({"title": "mine"}));
        let mut answers = Vec::new();
        for request in
            [ada.get(&path), rename().header("if-match", "\"1\""), rename(), ada.delete(&path)]
        {
            let reply = request.await;
            answers
                .push((reply.status(), reply.json().get("detail").unwrap_or(reply.json()).clone()));
        }
        answers
    };
    assert_eq!(answers("o2").await, answers("o9").await);
    let statuses = Vec::from_iter(answers("o1").await.into_iter().map(|(status, _)| status));
    assert_eq!(statuses, [200, 412, 200, 200]);

    order(&ada, "o2", "taken over").await.expect_problem(409, "already_exists");
    for id in ["o3", "o4"] {
        let for_bob = json!({"buyer": bob.id(), "title": "a gift"});
        ada.put(&format!("~/orders/{id}"), for_bob).await.expect_problem(403, "own_only");
    }
    ada.delete("~/orders").await.expect(204);
    assert_eq!(
        acme.list("~/orders").await,
        [json!({"id": "o2", "buyer": bob.id(), "title": "red beans"})]
    );
}

#[tokio::test]
async fn no_way_of_reading_shows_anothers_record() {
    let Shop { app: _app, acme, ada, bob, .. } = Shop::open().await;
    assert_eq!(acme.get("~/order-survey").await["cached"], json!(["o1", "o2", "o3"]));
    let of_ada = json!({
        "ids": ["o1", "o3"], "beyond": ["o3"], "first": "o1", "found": "o1", "anywhere": ["o3", "o1"],
        "tallies": [["g", 1], ["r", 1]], "cached": ["o1", "o3"], "as_service": 3,
    });
    let of_bob = json!({
        "ids": ["o2"], "beyond": ["o2"], "first": "o2", "found": null, "anywhere": ["o2"],
        "tallies": [["r", 1]], "cached": ["o2"], "as_service": 3,
    });
    assert_eq!(*ada.get("~/order-survey").await.json(), of_ada);
    assert_eq!(*bob.get("~/order-survey").await.json(), of_bob);

    for (query, expected) in [
        ("", &["o1", "o3"][..]),
        ("by=title", &["o1", "o3"]),
        ("by=initial", &["o1", "o3"]),
        ("q=app", &["o1", "o3"]),
        ("q=red", &["o1"]),
        ("q=beans", &[]),
    ] {
        assert_eq!(ids(&ada, &format!("~/orders?limit=1&{query}")).await, expected, "{query}");
    }

    acme.put("~/orders/o1", json!({"buyer": bob.id(), "title": "red apples"})).await.expect(200);
    assert_eq!(ids(&ada, "~/orders?q=app").await, ["o3"]);
    assert_eq!(ids(&bob, "~/orders?q=red").await, ["o1", "o2"]);
}

#[tokio::test]
async fn grants_on_paths_add_to_ones_own_records_or_narrow_them() {
    let Shop { app: _app, acme, ada, grant, .. } = Shop::open().await;
    acme.grant(ada.id(), &["order/get/*", "order/list/*"], Some("orders/o2")).await;
    assert_eq!(ids(&ada, "~/orders?limit=1").await, ["o1", "o2", "o3"]);
    ada.get("~/orders/o2").await.expect(200);
    ada.post("~/orders/o2/title", json!({"title": "mine"})).await.expect(404);

    acme.delete(&format!("~/grants/{grant}")).await.expect(204);
    let mut narrowed = own_only(ada.id(), "buyer");
    narrowed["resource"] = "orders/o3".into();
    create(&acme, "~/grants", narrowed).await;
    assert_eq!(ids(&ada, "~/orders").await, ["o2", "o3"]);
    ada.get("~/orders/o3").await.expect(200);
    ada.get("~/orders/o1").await.expect(403);
    ada.delete("~/orders").await.expect(403);
}

#[tokio::test]
async fn a_list_reads_no_more_when_others_have_more() {
    let Shop { app, acme, ada, bob, .. } = Shop::open().await;
    for round in 0..100 {
        let others = (8 * round..8 * round + 8).map(|n| {
            let order = json!({"buyer": bob.id(), "title": format!("red apples {n}")});
            acme.put(&format!("~/orders/o2-{n}"), order)
        });
        assert!(race(others).await.iter().all(|reply| reply.status() == 201));
    }
    app.settle().await;
    let metrics = app.bus().shared::<StoreMetrics>().unwrap();
    // Up to 256 events, which are not indexed yet, are read one by one. All would take over 1,600.
    for (path, bound) in
        [("orders", 100), ("orders?by=title", 100), ("orders?q=apples", 100), ("events", 900)]
    {
        // The fewest of several, as the server's own work reads too.
        let mut fewest = u64::MAX;
        for _ in 0..3 {
            let before = metrics.reads();
            assert_eq!(ada.list(&format!("~/{path}")).await.len(), 2);
            fewest = fewest.min(metrics.reads() - before);
        }
        assert!(fewest < bound, "{path} took {fewest} reads");
    }
}
