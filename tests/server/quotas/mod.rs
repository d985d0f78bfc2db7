//! Storage quotas, and what must work without room.

mod imports;
pub(crate) mod no_room;
mod own_services;
mod personal;

use ebl::App;
use ebl::testing::{Session, TestApp, json};

use crate::authn::support::set;
use crate::support::create;

const QUOTA: &str = "ebl.store.quota_bytes";
const USER_QUOTA: &str = "ebl.store.user_quota_bytes";

async fn used(caller: &Session, path: &str) -> u64 {
    caller.get(path).await.expect(200)["bytes"].as_u64().unwrap()
}

/// Leaves the client room for so many more bytes.
async fn leave_room(operator: &Session, bytes: u64) {
    set(operator, QUOTA, used(operator, "~/usage").await + 1500 + bytes).await;
}

#[tokio::test]
async fn a_full_client_is_refused_alone_until_it_deletes_or_gets_more() {
    let app = TestApp::start(App::new()).await;
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    leave_room(&acme, 5000).await;
    let (group, mut groups) = (|n: usize| json!({"name": format!("Team {n:02}")}), Vec::new());
    let refused = loop {
        match acme.post("~/groups", group(groups.len())).await {
            reply if reply.status() == 201 && groups.len() < 30 => groups.push(reply.text("id")),
            reply => break reply.expect_problem(409, "quota_exceeded"),
        }
    };
    assert!(groups.len() > 5 && refused.text("detail").contains(QUOTA), "{refused:?}");
    let usage = acme.get("~/usage").await.expect(200);
    assert!(usage["bytes"].as_u64() <= usage["quota_bytes"].as_u64());
    assert!(usage["kinds"]["authz/group"].as_u64() > Some(4000));
    assert_eq!(acme.list("~/groups").await.len(), groups.len());
    create(&other, "~/groups", group(0)).await;

    acme.delete(&format!("~/groups/{}", groups[0])).await.expect(204);
    acme.delete(&format!("~/groups/{}", groups[1])).await.expect(204);
    create(&acme, "~/groups", group(0)).await;
    let large = json!({"value": "x".repeat(3000)});
    acme.put("~/config/shop.motto", large.clone()).await.expect_problem(409, "quota_exceeded");
    leave_room(&acme, 10_000).await;
    acme.put("~/config/shop.motto", large).await.expect(201);
}

#[tokio::test]
async fn only_operators_change_quotas_and_the_settings_show_what_holds() {
    let app = TestApp::start(App::new()).await;
    let (acme, admin) = (app.client("acme").await, app.user_with("acme", "ada", &["*/*/*"]).await);
    for (key, path, field) in [
        (QUOTA, "~/usage", "quota_bytes"),
        (USER_QUOTA, "/v1/me/usage", "quota_bytes"),
        ("ebl.store.monthly_quota_bytes", "~/usage", "monthly_quota_bytes"),
        ("ebl.store.user_monthly_quota_bytes", "/v1/me/usage", "monthly_quota_bytes"),
    ] {
        let (own, default) = (format!("~/config/{key}"), format!("/v1/config/{key}"));
        let holds = async |bytes: u64| assert_eq!(admin.get(path).await.expect(200)[field], bytes);
        let built_in = admin.get(&own).await.expect(200)["value"].as_u64().unwrap();
        holds(built_in).await;
        admin.put(&own, json!({"value": 1})).await.expect_problem(403, "locked");
        acme.put(&own, json!({"value": -1})).await.expect(422);

        acme.put(&default, json!({"value": 7e6})).await.expect(201);
        holds(7_000_000).await;
        acme.put(&own, json!({"value": 0})).await.expect(201);
        holds(0).await;
        admin.delete(&own).await.expect_problem(403, "locked");
        acme.delete(&own).await.expect(204);
        holds(7_000_000).await;
        acme.delete(&default).await.expect(204);
        holds(built_in).await;
    }
}
