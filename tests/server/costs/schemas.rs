//! JSON Schemas, which are compiled, and whose references multiply.

use ebl::testing::{Reply, Value, json};

use super::Capped;
use crate::durability::fixtures::restore_settings;
use crate::support::{race, statuses};

const ATTRIBUTES_SCHEMA: &str = "~/config/ebl.user.attributes_schema";

#[track_caller]
fn assert_past(reply: Reply, limit: &str) {
    let detail = reply.expect_problem(422, "schema_too_costly").text("detail");
    assert!(detail.contains(limit), "{detail}");
}

#[tokio::test]
async fn a_schema_that_expands_or_compiles_to_much_is_refused() {
    let server = Capped::start().await;
    let to = |n| json!({"$ref": format!("#/$defs/{n}")});
    let links = (0..30).map(|n| (n.to_string(), json!({"anyOf": [to(n + 1), to(n + 1)]})));
    let defs = Value::from_iter(links.chain([("30".into(), json!({"type": "string"}))]));
    let patterns = (0..1500).map(|n| json!({"pattern": format!(r"\p{{L}}{{150}}{n}")}));
    for (schema, limit) in [
        (json!({"$ref": "#/$defs/0", "$defs": defs}), "expanded size"),
        (json!({"allOf": Value::from_iter(patterns)}), "compiled size"),
    ] {
        let setting = json!({"value": "fine", "schema": schema});
        assert_past(server.acme.put("~/config/a", setting).await, limit);
        assert_past(server.acme.put(ATTRIBUTES_SCHEMA, json!({"value": schema})).await, limit);
    }
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_costly_schema_that_is_already_stored_hurts_nobody_and_can_be_lifted() {
    let (folder, process) = restore_settings();
    let server = Capped::of(process, folder).await;
    let eve = server.user("eve").await;
    assert_past(eve.put("/v1/me/config/costly", json!({"value": 1})).await, "expanded size");
    assert_eq!(eve.get("/v1/me/config/costly").await["value"], "fine");
    server.acme.put("~/config/costly", json!({"value": "fine", "schema": true})).await.expect(200);
    eve.put("/v1/me/config/costly", json!({"value": 1})).await.expect(201);
    server.assert_unharmed().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn checks_that_are_each_within_the_limits_do_not_add_up() {
    let server = Capped::start().await;
    let branches = vec![json!({"items": {"type": "string"}}); 40];
    let schema = json!({"properties": {"a": {"anyOf": branches}}});
    server.acme.put(ATTRIBUTES_SCHEMA, json!({"value": schema})).await.expect(201);
    let wrong = json!({"username": "ada", "attributes": {"a": vec![0; 1000]}});
    let replies = race((0..40).map(|_| server.acme.post("~/users", wrong.clone()))).await;
    assert_eq!(statuses(&replies), [422; 40]);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn one_subschema_under_many_spellings_costs_little() {
    let server = Capped::start().await;
    let spelling = |n: usize| {
        String::from_iter((0..10).map(|bit| if n >> bit & 1 == 1 { "%61" } else { "a" }))
    };
    let to = |n| json!({"$ref": format!("#/$defs/{}", spelling(n))});
    let large = json!({"items": {"prefixItems": vec![json!({"minimum": 1}); 1500]}});
    let schema =
        json!({"prefixItems": Value::from_iter((0..1000).map(to)), "$defs": {spelling(0): large}});
    server.acme.put("~/config/a", json!({"value": [], "schema": schema})).await.expect(201);
    server.assert_unharmed().await;
}
