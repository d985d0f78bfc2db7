//! Roles, grants, groups and checks.

use ebl::App;
use ebl::testing::{Session, TestApp, json};
use jiff::{SignedDuration, Timestamp};

use crate::support::{column, create, race, statuses};

pub(crate) async fn group_with(admin: &Session, name: &str, members: &[&str]) -> String {
    let group = create(admin, "~/groups", json!({"name": name})).await;
    for member in members {
        admin.put(&format!("~/groups/{group}/members/{member}"), json!({})).await.expect(201);
    }
    group
}

#[tokio::test]
async fn a_narrowed_grant_covers_its_path_and_lists_show_that_much() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let shared = create(&acme, "~/books", json!({"name": "Shared"})).await;
    let hidden = create(&acme, "~/books", json!({"name": "Hidden"})).await;
    acme.grant(ada.id(), &["address/*/*"], Some(&format!("books/{shared}"))).await;
    acme.grant(ada.id(), &["user/*/*"], Some(&format!("users/{}", ada.id()))).await;
    app.user("acme", "bob").await;

    ada.get(&format!("~/books/{shared}/contacts")).await.expect(200);
    ada.get(&format!("~/books/{hidden}")).await.expect(403);
    ada.get(&format!("~/books/{shared}%2F..%2F{hidden}")).await.expect(403);
    ada.post("~/books", json!({"name": "More"})).await.expect(403);
    assert_eq!(column(&ada, "~/books", "id").await, [shared]);
    assert_eq!(column(&ada, "~/users", "username").await, ["ada"]);
    assert!(ada.list("~/users?q=bob").await.is_empty());
    ada.get("~/users/export").await.expect(403);
}

#[tokio::test]
async fn a_check_names_the_grant_the_group_and_the_role() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = create(&acme, "~/users", json!({"username": "ada"})).await;
    let team = group_with(&acme, "Team", &[&ada]).await;
    let sales = group_with(&acme, "Sales", &[&team]).await;
    acme.put("~/roles/cashier", json!({"permissions": ["shop/*/order"]})).await.expect(201);
    let grant = create(
        &acme,
        "~/grants",
        json!({"subject": sales, "role": "cashier", "resource": "shops/4"}),
    )
    .await;

    let check = |resource: Option<&str>| json!({"subject": ada, "permission": "shop/refund/order", "resource": resource});
    let allowed = acme.post("~/checks", check(Some("shops/4/orders/1"))).await.expect(200);
    assert_eq!(
        json!([allowed["allowed"], allowed["grant"], allowed["group"], allowed["role"]]),
        json!([true, grant, sales, "cashier"])
    );
    let batch = json!({"checks": [check(Some("shops/42")), check(Some("shops/4")), check(None)]});
    let results = &acme.post("~/checks/batch", batch).await.expect(200)["results"];
    assert_eq!(
        json!([results[0]["allowed"], results[1]["allowed"], results[2]["allowed"]]),
        json!([false, true, false])
    );
    assert_eq!(results[0]["reason"], "no grant matches");

    assert_eq!(
        column(&acme, &format!("~/subjects/{ada}/rights"), "permission").await,
        ["shop/*/order"]
    );
    assert_eq!(column(&acme, &format!("~/groups?member={ada}"), "name").await, ["Team", "Sales"]);
    let holders = "~/holders?permission=shop/refund/order&resource=shops/4&limit=1";
    assert_eq!(column(&acme, holders, "subject").await, [&*team, &sales, &ada]);

    acme.patch(&format!("~/users/{ada}"), json!({"status": "disabled"})).await.expect(200);
    assert_eq!(acme.post("~/checks", check(Some("shops/4"))).await["allowed"], false);
}

#[tokio::test]
async fn each_way_of_taking_a_right_away_holds_from_the_next_request() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    for way in ["grant", "role", "member", "group"] {
        let group = group_with(&acme, way, &[ada.id()]).await;
        acme.put(&format!("~/roles/{way}"), json!({"permissions": ["user/list/user"]}))
            .await
            .expect(201);
        let grant = create(&acme, "~/grants", json!({"subject": group, "role": way})).await;
        ada.get("~/users").await.expect(200);
        match way {
            "grant" => acme.delete(&format!("~/grants/{grant}")).await.expect(204),
            "role" => acme.put("~/roles/role", json!({"permissions": []})).await.expect(200),
            "member" => {
                acme.delete(&format!("~/groups/{group}/members/{}", ada.id())).await.expect(204)
            }
            _ => acme.delete(&format!("~/groups/{group}")).await.expect(204),
        };
        ada.get("~/users").await.expect(403);
    }
}

#[tokio::test]
async fn a_grant_ends_at_its_expiry() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let until = |end: Timestamp| json!({"subject": ada.id(), "role": "viewer", "expires_at": end});
    acme.post("~/grants", until(Timestamp::now())).await.expect(422);
    let end = Timestamp::now() + SignedDuration::from_secs(3);
    create(&acme, "~/grants", until(end)).await;
    let mut stream = ada.get("~/events?pattern=none/*/*").events().await;
    assert_eq!(stream.next().await.unwrap()["code"], "forbidden");
    assert!(Timestamp::now() >= end);
    ada.get("~/users").await.expect(403);
}

#[tokio::test]
async fn server_roles_reach_every_client_unless_it_has_its_own_and_built_ins_are_fixed() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    acme.put("/v1/roles/support", json!({"permissions": ["user/list/user"]})).await.expect(201);
    let grant = create(&acme, "~/grants", json!({"subject": ada.id(), "role": "support"})).await;
    ada.get("~/users").await.expect(200);
    acme.delete("/v1/roles/support").await.expect_problem(409, "in_use");

    acme.put("~/roles/support", json!({"permissions": ["client/get/client"]})).await.expect(201);
    ada.get("~/users").await.expect(403);
    ada.get("~").await.expect(200);
    assert_eq!(
        column(&acme, "~/roles?limit=1", "source").await,
        ["built_in", "client", "built_in"]
    );
    acme.delete("~/roles/support").await.expect_problem(409, "in_use");
    acme.delete("/v1/roles/support").await.expect(204);
    acme.delete(&format!("~/grants/{grant}")).await.expect(204);
    acme.delete("~/roles/support").await.expect(204);
    acme.post("~/grants", json!({"subject": ada.id(), "role": "support"})).await.expect(422);

    for path in ["~/roles/admin", "~/roles/viewer", "/v1/roles/admin", "/v1/roles/viewer"] {
        acme.put(path, json!({"permissions": []})).await.expect_problem(409, "built_in");
        acme.delete(path).await.expect_problem(409, "built_in");
    }
}

#[tokio::test]
async fn a_viewer_reaches_only_routes_that_read() {
    let app = TestApp::start(App::new()).await;
    let viewer = app.operator().get("/v1/roles/viewer").await;
    let patterns: Vec<ebl::bus::Pattern> =
        serde_json::from_value(viewer["permissions"].clone()).unwrap();
    let mut reached = 0;
    for entry in app
        .bus()
        .catalogue()
        .exposed()
        .filter(|entry| patterns.iter().any(|p| p.covers(entry.permission())))
    {
        let reads = entry.route().is_none_or(|route| route.method == ebl::bus::Method::Get);
        assert!(reads || entry.address().verb() == "check", "{}", entry.address());
        reached += 1;
    }
    assert!(reached > 30);
}

#[tokio::test]
async fn one_account_works_for_several_clients_by_an_operators_grant() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    app.client("agency").await;
    app.client("third").await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    let consultant = app.user("agency", "con").await;
    let grant = |subject: &str| json!({"subject": subject, "role": "viewer"});
    let foreign = boss.post("~/grants", grant(consultant.id())).await.expect(422);
    assert_eq!(foreign["detail"], boss.post("~/grants", grant("usr_0")).await["detail"]);

    let id = create(&acme, "~/grants", grant(consultant.id())).await;
    consultant.within("acme").get("~/users").await.expect(200);
    consultant.within("third").get("~/users").await.expect(403);
    assert_eq!(column(&consultant, "/v1/me/clients", "id").await, ["acme", "agency"]);
    acme.within("third").delete(&format!("~/grants/{id}")).await.expect(404);
}

#[tokio::test]
async fn a_narrowed_grant_in_system_reaches_no_other_client() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let ada = app.user("system", "ada").await;
    app.operator().grant(ada.id(), &["*/*/*"], Some("users")).await;
    ada.get("~/users").await.expect(200);
    ada.within("acme").get("~/users").await.expect(403);
    ada.get("/v1/users?q=a").await.expect(403);
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_cannot_come_to_contain_themselves_even_in_a_race() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let nest = |outer: &str, inner: &str| {
        acme.put(&format!("~/groups/{outer}/members/{inner}"), json!({}))
    };
    let inner = group_with(&acme, "inner", &[]).await;
    let outer = group_with(&acme, "outer", &[&group_with(&acme, "middle", &[&inner]).await]).await;
    nest(&inner, &outer).await.expect_problem(409, "cycle");
    nest(&inner, &inner).await.expect_problem(409, "cycle");
    nest(&inner, app.operator().id()).await.expect(404);
    for round in 0..10 {
        let (a, b) = (
            group_with(&acme, &format!("a{round}"), &[]).await,
            group_with(&acme, &format!("b{round}"), &[]).await,
        );
        assert_eq!(statuses(&race([nest(&a, &b), nest(&b, &a)]).await), [201, 409]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_role_is_never_deleted_under_a_grant_that_races_with_it() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    for round in 0..20 {
        let role = format!("r{round}");
        admin.put(&format!("~/roles/{role}"), json!({"permissions": []})).await.expect(201);
        let grant = admin.post("~/grants", json!({"subject": admin.id(), "role": role}));
        let outcome = statuses(&race([grant, admin.delete(&format!("~/roles/{role}"))]).await);
        assert!(outcome == [201, 409] || outcome == [204, 422], "{outcome:?}");
    }
}

#[tokio::test]
async fn groups_nest_32_levels_deep_from_whichever_end_they_are_joined() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let mut groups = Vec::new();
    for level in 0..34 {
        groups.push(create(&acme, "~/groups", json!({"name": format!("Level {level}")})).await);
    }
    let join = |outer: usize, inner: &str| {
        acme.request("PUT", &format!("~/groups/{}/members/{inner}", groups[outer]))
    };
    for outer in (1..16).chain(17..32) {
        assert!(join(outer, &groups[outer + 1]).await.status() < 300);
    }
    // Two chains of 16 make one of 32, which takes no more at either end.
    assert!(join(16, &groups[17]).await.status() < 300);
    join(0, &groups[1]).await.expect_problem(409, "nested_too_deep");
    join(32, &groups[33]).await.expect_problem(409, "nested_too_deep");
    join(32, &groups[1]).await.expect_problem(409, "cycle");

    let ada = app.user("acme", "ada").await;
    assert!(join(32, ada.id()).await.status() < 300);
    acme.grant(&groups[1], &["user/list/user"], None).await;
    ada.get("~/users").await.expect(200);
}

#[tokio::test]
async fn a_walk_through_the_holders_names_each_once_and_nobody_who_has_lost_the_right() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let group = create(&acme, "~/groups", json!({"name": "Sales"})).await;
    let grant = acme.post("~/grants", json!({"subject": group, "role": "viewer"})).await;
    assert_eq!(grant.expect(201)["client"], "acme");
    let mut holders = vec![group.clone()];
    for number in 0..5 {
        let user = create(&acme, "~/users", json!({"username": format!("user{number}")})).await;
        acme.request("PUT", &format!("~/groups/{group}/members/{user}")).await;
        holders.push(user);
    }
    acme.grant(&holders[2], &["user/list/user"], None).await;
    let path = "~/holders?permission=user/list/user&limit=2";
    assert_eq!(column(&acme, path, "subject").await, holders);

    let second = format!("{path}&cursor={}", acme.get(path).await.text("next_cursor"));
    for user in &holders[2..4] {
        acme.delete(&format!("~/groups/{group}/members/{user}")).await.expect(204);
    }
    let page = acme.get(&second).await.expect(200);
    let [right] = &page["items"].as_array().unwrap()[..] else { panic!("{page:?}") };
    assert!(right["subject"] == holders[2] && right["group"].is_null());
}

#[tokio::test]
async fn many_narrowed_grants_reach_what_each_does_and_a_change_holds_at_once() {
    let app = TestApp::start(App::new()).await;
    let (acme, ada) = (app.client("acme").await, app.user("acme", "ada").await);
    let (mut granted, mut grants) = (Vec::new(), Vec::new());
    for number in 0..140 {
        let user = create(&acme, "~/users", json!({"username": format!("user{number}")})).await;
        if number % 2 == 0 {
            let resource = format!("users/{user}");
            let grant = json!({"subject": ada.id(), "role": "viewer", "resource": resource});
            grants.push(create(&acme, "~/grants", grant).await);
            granted.push(user);
        }
    }
    assert_eq!(column(&ada, "~/users?limit=30", "id").await, granted);
    acme.delete(&format!("~/grants/{}", grants[0])).await.expect(204);
    assert_eq!(column(&ada, "~/users?limit=30", "id").await, granted[1..]);

    let rights = format!("~/subjects/{}/rights", ada.id());
    assert_eq!(acme.list(&format!("{rights}?limit=1000")).await.len(), 69 * 6);
    assert_eq!(acme.list(&format!("{rights}?limit=50")).await, acme.list(&rights).await);
}

#[tokio::test]
async fn pages_of_roles_merge_the_built_in_the_servers_and_the_clients_own() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    for path in ["/v1/roles/b", "/v1/roles/c", "/v1/roles/w", "~/roles/a", "~/roles/c", "~/roles/d"]
    {
        acme.put(path, json!({"permissions": []})).await.expect(201);
    }
    for limit in [1, 2, 50] {
        let path = format!("~/roles?limit={limit}");
        assert_eq!(
            column(&acme, &path, "name").await,
            ["a", "admin", "b", "c", "d", "viewer", "w"]
        );
        assert_eq!(column(&acme, &path, "source").await[3], "client");
    }
}
