//! Settings: layers, schemas, secrets, history and watching.

use ebl::App;
use ebl::testing::{Session, TestApp, Value, json};

use crate::durability::fixtures::restore_settings;
use crate::support::{column, race, statuses};

/// The value of a setting, and its source.
async fn read(caller: &Session, path: &str) -> Value {
    let setting = caller.get(path).await.expect(200);
    json!([setting["value"], setting["source"]])
}

#[tokio::test]
async fn each_layer_holds_over_the_one_before() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let (default, own, mine) =
        ("/v1/config/ui.theme", "~/config/ui.theme", "/v1/me/config/ui.theme");
    acme.get(own).await.expect(404);
    acme.put(default, json!({"value": "light"})).await.expect(201);
    assert_eq!(read(&acme, own).await, json!(["light", "default"]));
    ada.get(mine).await.expect(404);
    ada.put(mine, json!({"value": "dark"})).await.expect_problem(403, "not_open");

    acme.put(default, json!({"value": "light", "open_to_users": true})).await.expect(200);
    acme.put(own, json!({"value": null})).await.expect(201);
    assert_eq!(read(&ada, mine).await, json!([null, "client"]));
    ada.put(mine, json!({"value": "dark"})).await.expect(201);
    assert_eq!(read(&ada, mine).await, json!(["dark", "user"]));
    assert_eq!(column(&ada, "/v1/me/config", "key").await, ["ui.theme"]);
    assert_eq!(read(&app.client("other").await, own).await, json!(["light", "default"]));

    ada.delete(mine).await.expect(204);
    acme.delete(own).await.expect(204);
    acme.delete(own).await.expect(404);
    assert_eq!(read(&ada, mine).await, json!(["light", "default"]));
}

#[tokio::test]
async fn only_an_operator_overrides_a_locked_default() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    boss.put("~/config/quota", json!({"value": 99})).await.expect(201);
    acme.put("/v1/config/quota", json!({"value": 1, "locked": true})).await.expect(201);
    assert_eq!(read(&boss, "~/config/quota").await, json!([1, "default"]));
    boss.put("~/config/quota", json!({"value": 99})).await.expect_problem(403, "locked");
    boss.post("~/config/quota/rollback", json!({"version": 1})).await.expect_problem(403, "locked");

    acme.put("~/config/quota", json!({"value": 5})).await.expect(200);
    assert_eq!(read(&boss, "~/config/quota").await, json!([5, "client"]));
    boss.delete("~/config/quota").await.expect_problem(403, "locked");
}

#[tokio::test]
async fn a_list_merges_the_layers_under_a_prefix_within_the_callers_reach() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    for path in [
        "/v1/config/shop.a",
        "/v1/config/shop.c",
        "~/config/shop.b",
        "~/config/shop.c",
        "~/config/shop.d",
        "~/config/shops",
    ] {
        acme.put(path, json!({"value": 1})).await.expect(201);
    }
    for limit in 1..=5 {
        let list = format!("~/config?prefix=shop.&limit={limit}");
        assert_eq!(column(&acme, &list, "source").await, ["default", "client", "client", "client"]);
    }
    let ada = app.user("acme", "ada").await;
    acme.grant(ada.id(), &["config/*/*"], Some("config/shop.d")).await;
    assert_eq!(column(&ada, "~/config?limit=1", "key").await, ["shop.d"]);
    ada.post("~/config", json!({"set": [{"key": "shop.b", "value": 2}]})).await.expect(403);
    ada.post("~/config", json!({"delete": ["shop.b"]})).await.expect(403);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_etag_of_an_inherited_value_guards_its_override() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    acme.put("/v1/config/a", json!({"value": 0})).await.expect(201);
    let inherited = acme.get("~/config/a").await.header("etag").unwrap().to_owned();
    let replies = race(
        [1, 2].map(|n| acme.put("~/config/a", json!({"value": n})).header("if-match", &inherited)),
    )
    .await;
    assert_eq!(statuses(&replies), [201, 412]);
    let winner = replies.iter().find(|reply| reply.status() == 201).unwrap();
    assert_eq!(acme.get("~/config/a").await.header("etag"), winner.header("etag"));

    let replies = race((10..30).map(|n| acme.put("~/config/a", json!({"value": n})))).await;
    assert_eq!(statuses(&replies), [200; 20]);
    assert_eq!(acme.list("~/config/a/history").await.len(), 21);
}

#[tokio::test]
async fn history_says_who_and_when_and_rolls_back() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    for path in ["~/config/a", "/v1/config/b"] {
        for value in [1, 2, 2] {
            admin.put(path, json!({"value": value})).await;
        }
        admin.delete(path).await.expect(204);
        assert_eq!(
            admin.post(&format!("{path}/rollback"), json!({"version": 1})).await.expect(200)["value"],
            1
        );
        let history = admin.list(&format!("{path}/history?limit=3")).await;
        let versions: Vec<_> =
            history.iter().map(|v| json!([v["version"], v["setting"]["value"]])).collect();
        assert_eq!(json!(versions), json!([[4, 1], [3, null], [2, 2], [1, 1]]));
        assert!(history[0]["actor"]["id"] == admin.id() && history[0]["time"].is_string());
        admin.post(&format!("{path}/rollback"), json!({"version": 9})).await.expect(404);
    }
}

#[tokio::test]
async fn several_keys_change_all_or_none_under_their_schemas() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    acme.put(
        "/v1/config/k.vat",
        json!({"value": 19, "schema": {"type": "number", "maximum": 100}}),
    )
    .await
    .expect(201);
    acme.put("/v1/config/k.vat", json!({"value": "high"}))
        .await
        .expect_problem(422, "schema_violation");
    acme.put("~/config/k.old", json!({"value": 1})).await.expect(201);
    let write = |vat| json!({"set": [{"key": "k.new", "value": 1}, {"key": "k.vat", "value": vat}], "delete": ["k.old"]});
    acme.post("~/config", write(101)).await.expect_problem(422, "schema_violation");
    assert_eq!(column(&acme, "~/config?prefix=k.", "key").await, ["k.old", "k.vat"]);
    acme.post("~/config", write(8)).await.expect(200);
    assert_eq!(column(&acme, "~/config?prefix=k.", "key").await, ["k.new", "k.vat"]);
}

#[tokio::test]
async fn awkward_schemas_and_values_are_refused_or_survived() {
    let app = TestApp::start(App::new()).await;
    let put = |body| app.operator().put("~/config/a", body);
    put(json!({"value": 1, "schema": {"$ref": format!("{}/openapi.json", app.url())}}))
        .await
        .expect(422);
    put(json!({"value": "x".repeat(70_000)})).await.expect(413);
    let looping = [
        json!({"$ref": "#"}),
        json!({"allOf": [{"$ref": "#/$defs/a"}], "$defs": {"a": {"anyOf": [{"$ref": "#"}]}}}),
        json!({"not": {"$ref": "#"}}),
    ];
    for schema in looping {
        assert!(put(json!({"value": {"a": 1}, "schema": schema})).await.status() < 500);
    }
    // Whatever depth is taken must be readable again from every place that it is copied to.
    for depth in 118..128 {
        let nested =
            format!(r#"{{"schema": true, "value": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
        assert!(
            app.operator()
                .request("PUT", "~/config/a")
                .body("application/json", nested)
                .await
                .status()
                < 500
        );
    }
    for path in ["~/config", "~/config/a/history", "~/events"] {
        app.operator().get(path).await.expect(200);
    }
}

#[tokio::test]
async fn a_secret_shows_only_by_reveal_in_its_own_layer() {
    const SECRET: &str = "swordfish-4711";
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    let mut watch = boss.get("~/config-changes").events().await;
    acme.put("/v1/config/shared", json!({"value": SECRET, "secret": true})).await.expect(201);
    boss.put("~/config/own", json!({"value": "first", "secret": true})).await.expect(201);
    assert_eq!(
        boss.put("~/config/own", json!({"value": SECRET})).await.expect(200)["value"],
        "********"
    );
    boss.put("~/config/own", json!({"value": "********"})).await.expect(422);
    for key in ["~/config/own", "~/config/shared"] {
        boss.put(key, json!({"value": "********", "secret": false})).await.expect(422);
    }
    boss.put("~/config/stars", json!({"value": "********"})).await.expect(201);
    let refused = boss
        .put("~/config/own", json!({"value": SECRET, "schema": {"type": "number"}}))
        .await
        .expect(422);

    let mut seen = format!(
        "{} {:?}",
        refused.json(),
        [watch.next().await, watch.next().await, watch.next().await]
    );
    for path in [
        "~/config",
        "~/config/own",
        "~/config/shared",
        "~/config/own/history",
        "/v1/config",
        "/v1/events",
    ] {
        seen += &acme.get(path).await.expect(200).json().to_string();
    }
    assert!(!seen.contains(SECRET));
    assert!(!crate::durability::remains::Remains::of(app.data_dir()).has(SECRET));

    assert_eq!(boss.post("~/config/own/reveal", json!({})).await.expect(200)["value"], SECRET);
    assert_eq!(acme.post("/v1/config/shared/reveal", json!({})).await.expect(200)["value"], SECRET);
    boss.post("~/config/shared/reveal", json!({})).await.expect(404);
    let reader = app.user_with("acme", "reader", &["config/get/*"]).await;
    reader.post("~/config/own/reveal", json!({})).await.expect(403);
    assert_eq!(acme.list("~/events?pattern=config/revealed/*").await[0]["actor"]["id"], boss.id());
}

#[tokio::test]
async fn a_watch_hears_inherited_changes_and_resumes_without_a_gap() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let watch = || acme.get("~/config-changes?prefix=shop.");
    let mut changes = watch().events().await;
    acme.put("~/config/other", json!({"value": 0})).await.expect(201);
    app.operator().put("~/config/shop.theirs", json!({"value": 0})).await.expect(201);
    acme.put("~/config/shop.own", json!({"value": 1})).await.expect(201);
    acme.put("/v1/config/shop.own", json!({"value": 0})).await.expect(201);
    acme.put("/v1/config/shop.inherited", json!({"value": 2})).await.expect(201);
    assert_eq!(changes.next().await.unwrap()["key"], "shop.own");
    let last = changes.next().await.unwrap();
    assert_eq!((&last["key"], &last["setting"]["value"]), (&json!("shop.inherited"), &json!(2)));
    drop(changes);

    acme.delete("~/config/shop.own").await.expect(204);
    acme.delete("/v1/config/shop.inherited").await.expect(204);
    let mut changes = watch().header("last-event-id", last["id"].as_str().unwrap()).events().await;
    assert_eq!(changes.next().await.unwrap()["setting"]["source"], "default");
    assert_eq!(changes.next().await.unwrap()["setting"], Value::Null);
}

#[tokio::test]
async fn policies_are_listed_checked_and_changed_only_with_full_rights() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let policies = acme.list("~/config?prefix=ebl.").await;
    assert!(policies.len() > 5);
    let clerk = app.user_with("acme", "clerk", &["config/*/*"]).await;
    for policy in policies {
        let path = format!("~/config/{}", policy["key"].as_str().unwrap());
        assert!(policy["description"].is_string());
        clerk.put(&path, json!({"value": policy["value"]})).await.expect(403);
        acme.put(&path, json!({"value": -0.5})).await.expect_problem(422, "schema_violation");
        acme.put(&path, json!({"value": policy["value"]})).await.expect(201);
        clerk.delete(&path).await.expect(403);
    }
    acme.put("~/config/ebl.mistyped", json!({"value": 1})).await.expect(422);
}

#[tokio::test]
async fn a_setting_of_the_whole_server_is_only_in_system() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let (system, in_acme) = (acme.within("system"), acme.list("~/config?prefix=ebl.").await);
    let mut policies = system.list("~/config?prefix=ebl.").await;
    policies.retain(|policy| in_acme.iter().all(|other| other["key"] != policy["key"]));
    assert_eq!(policies.len(), 6);
    for policy in policies {
        let (key, value) = (policy["key"].as_str().unwrap(), json!({"value": policy["value"]}));
        let path = format!("~/config/{key}");
        assert_eq!(policy["server_wide"], true);
        system.put(&path, value.clone()).await.expect(201);
        system.put(&format!("/v1/config/{key}"), value.clone()).await.expect(201);
        for refusal in [acme.put(&path, value).await.expect(422), acme.get(&path).await.expect(404)]
        {
            assert!(refusal.text("detail").contains("the client `system`"));
        }
    }
}

#[tokio::test]
async fn a_new_value_leaves_a_default_locked() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    acme.put("~/config/fee", json!({ "value": 0 })).await;
    for (default, in_effect) in [
        (json!({ "value": 5, "locked": true }), 5),
        (json!({ "value": 6 }), 6),
        (json!({ "value": 7, "open_to_users": true }), 0),
    ] {
        acme.put("/v1/config/fee", default).await;
        assert_eq!(acme.get("~/config/fee").await["value"], in_effect);
    }
}

#[tokio::test]
async fn the_etag_changes_when_another_layer_comes_to_answer() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    acme.put("~/config/fee", json!({ "value": "own" })).await;
    acme.put("/v1/config/fee", json!({ "value": "default" })).await;
    let own = acme.get("~/config/fee").await.expect(200);
    acme.delete("~/config/fee").await.expect(204);
    acme.get("~/config/fee").header("if-none-match", own.header("etag").unwrap()).await.expect(200);
}

#[tokio::test]
async fn the_first_change_is_rolled_back_as_a_deletion_is() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let back_to = |caller: &Session, version: u64| {
        caller.post("~/config/fee/rollback", json!({"version": version}))
    };
    back_to(&acme, 0).await.expect(404);
    acme.put("/v1/config/fee", json!({"value": "default"})).await.expect(201);
    acme.put("~/config/fee", json!({"value": "own"})).await.expect(201);
    back_to(&app.user_with("acme", "clerk", &["config/set/setting"]).await, 0).await.expect(403);
    for (version, value) in [(0, "default"), (1, "own"), (2, "default")] {
        assert_eq!(back_to(&acme, version).await.expect(200)["value"], value);
        assert_eq!(acme.get("~/config/fee").await["value"], value);
    }
    acme.post("/v1/config/fee/rollback", json!({"version": 0})).await.expect(200);
    acme.get("~/config/fee").await.expect(404);
}

/// All that the histories of these settings and the audit trail show.
async fn past(operator: &Session, paths: &[&str]) -> String {
    let mut shown = operator.list("/v1/events").await;
    for path in paths {
        shown.extend(operator.list(&format!("{path}/history")).await);
    }
    json!(shown).to_string()
}

#[tokio::test]
async fn making_a_setting_secret_erases_its_clear_values() {
    let app = TestApp::start(App::new()).await;
    let (acme, ada) = (app.client("acme").await, app.user("acme", "ada").await);
    let paths = ["/v1/config/a", "~/config/b", "~/config/again", "~/config/b.c"];
    acme.put(paths[3], json!({"value": "harmless", "open_to_users": true})).await.expect(201);
    let own = "/v1/me/config/b.c";
    for (caller, path) in [(&acme, paths[0]), (&acme, paths[1]), (&acme, paths[2]), (&ada, own)] {
        caller.put(path, json!({"value": "swordfish-1"})).await.expect(201);
        caller.put(path, json!({"value": "swordfish-2"})).await.expect(200);
        assert!(past(&acme, &paths).await.contains("swordfish"));
        if path.ends_with("again") {
            caller.delete(path).await.expect(204);
        }
        caller.put(path, json!({"value": "swordfish-2", "secret": true})).await;
        assert!(!past(&acme, &paths).await.contains("swordfish"), "{path}");
        assert_eq!(caller.post(&format!("{path}/reveal"), json!({})).await["value"], "swordfish-2");
    }
    assert!(past(&acme, &[]).await.contains("harmless"));
    assert_eq!(acme.list("~/config/b/history").await.len(), 3);
    acme.post("~/config/b/rollback", json!({"version": 1})).await.expect(422);
    acme.post("~/config/b/rollback", json!({"version": 3})).await.expect(200);
}

#[tokio::test]
async fn making_a_setting_secret_erases_nothing_of_another_layer_or_of_a_grant() {
    let app = TestApp::start(App::new()).await;
    let system = app.operator();
    for (key, secret, other) in [("a", "/v1/config", "~/config"), ("b", "~/config", "/v1/config")] {
        let (secret, other) = (format!("{secret}/{key}"), format!("{other}/{key}"));
        system.put(&other, json!({"value": format!("stays-{key}")})).await.expect(201);
        system.put(&secret, json!({"value": "swordfish"})).await.expect(201);
        let resource = format!("config/{key}");
        let grant = json!({"subject": system.id(), "role": "viewer", "resource": resource});
        system.post("~/grants", grant).await.expect(201);
        system.put(&secret, json!({"value": "swordfish", "secret": true})).await.expect(200);

        let trail = past(&system, &[]).await;
        assert!(trail.contains(&format!("stays-{key}")) && !trail.contains("swordfish"));
        assert!(trail.contains(&format!(r#""after":"{resource}""#)), "{trail}");
    }
}

#[tokio::test]
async fn an_upgrade_erases_the_clear_values_of_earlier_secrets() {
    let (_folder, server) = restore_settings();
    let acme = server.operator().await.within("acme");
    let shown =
        past(&acme, &["/v1/config/mail.key", "~/config/shop.key", "~/config/gone.key"]).await;
    assert!(!shown.contains("swordfish") && shown.contains("nineteen"), "{shown}");
    assert_eq!(acme.post("~/config/shop.key/reveal", json!({})).await["value"], "swordfish-2");
}

#[tokio::test]
async fn a_number_is_kept_exactly_or_refused() {
    let app = TestApp::start(App::new()).await;
    let put = |number| {
        let body = format!(r#"{{"value": [{number}]}}"#);
        app.operator().request("PUT", "~/config/n").body("application/json", body)
    };
    for rounded in ["123456789012345678901", "0.12345678901234567890123", "1e-400"] {
        assert!(
            put(rounded)
                .await
                .expect_problem(422, "inexact_number")
                .text("detail")
                .contains("`value`")
        );
    }
    for exact in ["18446744073709551615", "-9007199254740993", "0.1", "1.7976931348623157e+308"] {
        put(exact).await;
        let stored = app.operator().get("~/config/n").await;
        assert!(String::from_utf8_lossy(stored.bytes()).contains(&format!("[{exact}]")), "{exact}");
    }
}

#[tokio::test]
async fn a_secret_in_place_of_a_deleted_value_is_created_and_has_its_own_etag() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    for secret in [false, true, true] {
        let put = acme.put("~/config/key", json!({"value": 1, "secret": secret})).await.expect(201);
        assert_eq!(put.header("etag"), acme.get("~/config/key").await.header("etag"));
        acme.delete("~/config/key").await.expect(204);
    }
}
