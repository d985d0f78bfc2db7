//! JSON, whose tree is many times larger than its text.

use ebl::testing::{Value, json};

use super::Capped;
use crate::support::{race, statuses};

/// About `count` values in the shape that takes the most memory.
fn heavy(count: usize) -> Value {
    let nested = (0..9).fold(json!(0), |inner, _| json!([inner]));
    vec![nested; count / 10].into()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_bodies_of_many_values_at_once_cost_little() {
    let server = Capped::start().await;
    let ada = server.user("ada").await;
    for (values, limit) in [(500_000, "65536 values"), (65_000, "10000 values")] {
        let body = json!({"preferences": {"a": heavy(values)}}).to_string();
        let patch = || ada.request("PATCH", "/v1/me/profile").body("application/json", &*body);
        for reply in race((0..24).map(|_| patch())).await {
            assert!(reply.expect(413).text("detail").contains(limit));
        }
    }
    let allowed = json!({"preferences": {"a": heavy(9_990)}});
    let replies = race((0..8).map(|_| ada.patch("/v1/me/profile", allowed.clone()))).await;
    assert_eq!(statuses(&replies), [200; 8]);
    server.assert_unharmed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_of_many_values_are_read_and_listed_in_little_memory() {
    let server = Capped::start().await;
    let body = json!({"value": heavy(30_000)}).to_string();
    for key in 0..40 {
        let path = format!("~/config/big.{key}");
        server.acme.request("PUT", &path).body("application/json", &*body).await.expect(201);
        server.acme.get(&path).await.expect(200);
    }
    assert_eq!(server.acme.list("~/config?prefix=big.&limit=1000").await.len(), 40);
    assert_eq!(server.acme.list("~/events?pattern=config/*/*&limit=1000").await.len(), 40);
    server.assert_unharmed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn users_of_many_values_are_imported_listed_and_exported_in_little_memory() {
    let server = Capped::start().await;
    let attributes = json!({"a": heavy(9_990)});
    let row =
        |n| format!("{}\n", json!({"username": format!("user {n}"), "attributes": attributes}));
    let import = server.acme.request("POST", "~/users/import");
    let report = import.body("application/jsonl", String::from_iter((0..120).map(row))).await;
    assert_eq!(report.expect(200)["created"], 120);
    for list in ["~/users?limit=1000", "~/users?q=user&limit=1000"] {
        assert_eq!(server.acme.list(list).await.len(), 120);
    }
    server.acme.get("~/users/export").await.expect(200);
    server.assert_unharmed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn large_files_of_users_are_not_held_whole_or_as_trees() {
    let server = Capped::start().await;
    let import = |file: &str| server.acme.request("POST", "~/users/import").body("text/csv", file);
    for values in [400_000, 4_000_000] {
        let file = format!("username,attributes\nada,\"{{\"\"a\"\": {}}}\"\n", heavy(values));
        assert!(
            import(&file).await["problems"][0]["message"].as_str().unwrap().contains("at most")
        );
    }
    let long_rows = format!("{{{}\n", "x".repeat(4 << 20)).repeat(22);
    assert_eq!(statuses(&race((0..4).map(|_| import(&long_rows))).await), [200; 4]);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_long_search_or_query_is_refused() {
    let server = Capped::start().await;
    // Each of these letters unfolds to 18.
    let search = json!({"q": "\u{fdfa}".repeat(300_000)});
    let refusal = server.acme.post("~/bus/user/list/user", search).await.expect(422);
    assert!(refusal.text("detail").contains("1024 bytes"));
    let query = String::from_iter((0..300).map(|n| format!("a{n}=&")));
    let refusal = server.acme.get(&format!("~/users?{query}")).await.expect(422);
    assert!(refusal.text("detail").contains("256 parameters"));
    server.assert_unharmed().await;
}
