use ebl::testing::{PASSWORD, Session, json};

use super::{Shop, ids, own_only, with_key};
use crate::support::create;

#[tokio::test]
async fn where_no_record_has_an_owner_the_grant_gives_nothing() {
    let Shop { app, acme, ada, .. } = Shop::open().await;
    ada.get("~/takings").await.expect_problem(403, "own_only");
    acme.get("~/takings").await.expect(200);

    create(&acme, "~/grants", own_only(ada.id(), "admin")).await;
    for path in ["~/users", &format!("~/users/{}", ada.id()), "~/grants", "~/config", "~/webhooks"]
    {
        ada.get(path).await.expect(403);
    }
    for (permission, allowed) in [("user/get/user", false), ("order/get/order", true)] {
        let check = json!({"subject": ada.id(), "permission": permission, "owner": ada.id()});
        assert_eq!(acme.post("~/checks", check).await["allowed"], allowed);
    }
    let rights = acme.list(&format!("~/subjects/{}/rights", ada.id())).await;
    assert_eq!(Vec::from_iter(rights.iter().map(|right| &right["own_only"])), [true; 3]);

    let (operator, eve) = (app.operator(), app.user("system", "eve").await);
    create(&operator, "~/grants", own_only(eve.id(), "admin")).await;
    eve.get("~/orders").await.expect(200);
    eve.within("acme").get("~/orders").await.expect(403);
    eve.get("/v1/clients").await.expect(403);
    operator
        .delete(&format!("~/users/{}", operator.id()))
        .await
        .expect_problem(409, "last_operator");
}

#[tokio::test]
async fn a_key_keeps_to_its_limits_and_to_its_owners_records() {
    let Shop { app, ada, .. } = Shop::open().await;
    let lister = with_key(&ada, &["order/list/order"]).await;
    assert_eq!(ids(&lister, "~/orders").await, ["o1", "o3"]);
    lister.get("~/orders/o1").await.expect(403);

    let clerk = app.user_with("acme", "clerk", &["order/*/*"]).await;
    let may = async |caller: &Session, id: &str| {
        caller.get(&format!("~/orders/{id}/rights")).await.expect(200).json().clone()
    };
    assert_eq!(may(&clerk, "o1").await, json!([true, true]));
    assert_eq!(
        may(&with_key(&clerk, &["order/list/order"]).await, "o1").await,
        json!([false, false])
    );
    assert_eq!(may(&ada, "o1").await, json!([false, true]));
    assert_eq!(may(&ada, "o2").await, json!([false, false]));
    assert_eq!(may(&lister, "o1").await, json!([false, false]));
}

#[tokio::test]
async fn ones_own_records_are_no_way_to_anothers() {
    let Shop { app, acme, ada, bob, buyers, .. } = Shop::open().await;
    let eve = app.user("acme", "eve").await;
    acme.grant(ada.id(), &["authz/*/*", "authn/*/*", "user/*/*"], None).await;
    let attempts = || {
        [
            ada.post("~/grants", own_only(eve.id(), "buyer")),
            ada.post("~/grants", json!({"subject": ada.id(), "role": "buyer"})),
            ada.put("~/roles/reader", json!({"permissions": ["order/get/order"]})),
            ada.put(&format!("~/groups/{buyers}/members/{}", eve.id()), json!({})),
            ada.put(&format!("~/users/{}/password", bob.id()), json!({"password": PASSWORD})),
            ada.delete(&format!("~/users/{}", bob.id())),
        ]
    };
    for attempt in attempts() {
        attempt.await.expect_problem(403, "not_held");
    }
    create(&ada, "~/grants", own_only(ada.id(), "buyer")).await;

    create(&acme, "~/grants", json!({"subject": ada.id(), "role": "buyer"})).await;
    for attempt in attempts() {
        assert!(attempt.await.status() < 300);
    }
}
