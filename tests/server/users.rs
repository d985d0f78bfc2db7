//! Users: uniqueness, search, profiles, races, and all that goes with a person.

use ebl::App;
use ebl::testing::{PASSWORD, TestApp, json};

use crate::support::{column, create, race, statuses};

#[tokio::test]
async fn names_are_unique_whatever_their_case_or_form_and_keep_their_spelling() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let jose = json!({"username": "José", "email": "Jose@Example.com", "external_id": "7", "password": PASSWORD});
    let created = acme.post("~/users", jose.clone()).await.expect(201);
    assert_eq!((&created["username"], &created["email"]), (&jose["username"], &jose["email"]));
    for (field, clash) in [
        ("username", json!({"username": "JOSE\u{301}"})),
        ("email", json!({"username": "b", "email": "jose@example.COM"})),
        ("email", json!({"username": "jose@example.com"})),
        ("external_id", json!({"username": "b", "external_id": "7"})),
    ] {
        let refused = acme.post("~/users", clash).await.expect_problem(409, "already_exists");
        assert!(refused.text("detail").contains(field));
    }
    for login in ["jose\u{301}", "JOSE@example.com"] {
        assert_eq!(app.anonymous().sign_in("acme", login, PASSWORD).await.id(), created["id"]);
    }
    create(&app.client("other").await, "~/users", jose).await;

    acme.patch(&format!("~/users/{}", created.text("id")), json!({"username": "pepe"}))
        .await
        .expect(200);
    create(&acme, "~/users", json!({"username": "josé"})).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn fifty_creations_of_one_address_leave_one_user() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let spelling = |n: usize| {
        let name = if n.is_multiple_of(2) { "renée" } else { "rene\u{301}e" };
        let case =
            |(i, c): (usize, char)| if n >> (i + 1) & 1 == 1 { c.to_ascii_uppercase() } else { c };
        name.chars().enumerate().map(case).collect::<String>() + "@example.com"
    };
    let replies =
        race((0..50).map(|n| {
            acme.post("~/users", json!({"username": format!("u{n}"), "email": spelling(n)}))
        }))
        .await;
    assert_eq!(statuses(&replies), [&[201][..], &[409; 49]].concat());
    assert_eq!(acme.list("~/users").await.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writes_lose_nothing() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let path = format!("~/users/{}", create(&admin, "~/users", json!({"username": "ada"})).await);
    for round in 0..20 {
        let etag = admin.get(&path).await.header("etag").unwrap().to_owned();
        let rename = |name| {
            admin
                .patch(&path, json!({"display_name": format!("{name}{round}")}))
                .header("if-match", &etag)
        };
        assert_eq!(statuses(&race(["a", "b"].map(rename)).await), [200, 412]);

        let id = format!("x{round}");
        let patches = [json!({"external_id": id}), json!({"attributes": {"round": round}})];
        assert_eq!(
            statuses(&race(patches.map(|patch| admin.patch(&path, patch))).await),
            [200, 200]
        );
        let user = admin.get(&path).await;
        assert_eq!(
            (&user["external_id"], &user["attributes"]["round"]),
            (&json!(id), &json!(round))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn paging_while_others_write_shows_each_lasting_user_once() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let (mut lasting, mut doomed) = (Vec::new(), Vec::new());
    for n in 0..40 {
        lasting.push(create(&acme, "~/users", json!({"username": format!("staff m{n}")})).await);
        doomed.push(create(&acme, "~/users", json!({"username": format!("staff x{n}")})).await);
    }
    let writer = tokio::spawn({
        let (acme, lasting) = (acme.clone(), lasting.clone());
        async move {
            for (n, (stays, goes)) in lasting.iter().rev().zip(doomed).enumerate() {
                acme.patch(
                    &format!("~/users/{stays}"),
                    json!({"username": format!("staffer a{n}")}),
                )
                .await
                .expect(200);
                acme.delete(&format!("~/users/{goes}")).await.expect(204);
                create(&acme, "~/users", json!({"username": format!("staff new{n}")})).await;
            }
        }
    });
    for list in ["~/users?limit=3", "~/users?limit=3&q=staff"].iter().cycle() {
        let mut seen = column(&acme, list, "id").await;
        seen.retain(|id| lasting.contains(id));
        assert_eq!(seen, lasting);
        if writer.is_finished() {
            break;
        }
    }
    writer.await.unwrap();
}

#[tokio::test]
async fn search_finds_the_start_of_any_word_without_case_or_accents() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let soren = json!({"username": "sk", "display_name": "Søren Müller-Ørsted", "email": "s.k@mill.example", "external_id": "7"});
    create(&acme, "~/users", soren).await;
    create(&acme, "~/users", json!({"username": "mia"})).await;
    create(&app.client("other").await, "~/users", json!({"username": "müller"})).await;
    for (query, found) in [
        ("q=MULL", &["sk"][..]),
        ("q=orsted sör", &["sk"]),
        ("q=s.k@mill.ex", &["sk"]),
        ("q=m", &["sk", "mia"]),
        ("q=uller", &[]),
        ("q=mia soren", &[]),
        ("external_id=7", &["sk"]),
        ("status=disabled", &[]),
    ] {
        assert_eq!(column(&acme, &format!("~/users?{query}"), "username").await, found, "{query}");
    }
    assert_eq!(column(&acme, "/v1/users?q=mull", "client").await, ["acme", "other"]);
}

#[tokio::test]
async fn users_edit_their_profile_and_never_their_attributes() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let profile =
        json!({"display_name": "Ada", "locale": "en-GB", "preferences": {"theme": "dark"}});
    ada.patch("/v1/me/profile", profile).await.expect(200);
    assert_eq!(ada.get("/v1/me/profile").await["preferences"]["theme"], "dark");
    for field in ["attributes", "status", "email", "username"] {
        ada.patch("/v1/me/profile", json!({field: null}))
            .await
            .expect_problem(422, "unknown_field");
    }
}

#[tokio::test]
async fn a_clients_schema_constrains_its_users_attributes() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let set_schema =
        |schema| acme.put("~/config/ebl.user.attributes_schema", json!({"value": schema}));
    set_schema(json!({"type": "nonsense"})).await.expect(422);
    set_schema(json!({"properties": {"age": {"type": "integer"}}})).await.expect(201);
    let aged = |age| json!({"username": "ada", "attributes": {"age": age}});
    acme.post("~/users", aged(json!("old"))).await.expect_problem(422, "schema_violation");
    let id = create(&acme, "~/users", aged(json!(36))).await;
    acme.patch(&format!("~/users/{id}"), aged(json!("old"))).await.expect(422);
    create(&app.operator(), "~/users", aged(json!("old"))).await;
}

#[tokio::test]
async fn disabling_ends_access_with_the_next_request() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    for status in ["disabled", "active"] {
        acme.patch(&format!("~/users/{}", ada.id()), json!({"status": status})).await.expect(200);
        ada.get("/v1/me").await.expect(401);
    }
}

#[tokio::test]
async fn a_person_is_exported_from_every_service_and_deleted_from_every_service() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user_with("acme", "ada", &["user/get/user"]).await;
    let group = create(&acme, "~/groups", json!({"name": "Sales"})).await;
    acme.put(&format!("~/groups/{group}/members/{}", ada.id()), json!({})).await.expect(201);
    acme.put("~/config/ui.theme", json!({"value": "light", "open_to_users": true}))
        .await
        .expect(201);
    ada.put("/v1/me/config/ui.theme", json!({"value": "sepia"})).await.expect(201);
    create(&ada, "/v1/me/books", json!({"name": "Pen friends"})).await;

    let path = format!("~/users/{}", ada.id());
    let export = acme.get(&format!("{path}/export")).await.expect(200);
    assert_eq!(export["user"]["username"], "ada");
    assert_eq!(export["authz"]["groups"], json!([group]));
    assert_eq!(export["config"]["settings"][0]["value"], "sepia");
    assert!(export["address"].to_string().contains("Pen friends"));
    assert!(export["authn"].is_object() && !export.json().to_string().contains("argon2"));

    acme.delete(&path).await.expect(204);
    ada.get("/v1/me").await.expect(401);
    app.settle().await;
    for list in ["~/grants", "~/books", &format!("~/groups/{group}/members")] {
        assert!(acme.list(list).await.is_empty(), "{list}");
    }
    assert_eq!(acme.get(&format!("~/config/ui.theme?user={}", ada.id())).await["source"], "client");
    let trail = json!(acme.list("~/events").await).to_string();
    for detail in ["\"ada\"", "sepia", "Pen friends"] {
        assert!(!trail.contains(detail), "{detail} is still in the audit trail");
    }
}

#[tokio::test]
async fn an_address_is_marked_verified_by_whoever_may_change_it() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let clerk = app.user_with("acme", "clerk", &["user/*/user"]).await;
    clerk.post("~/users", json!({"username": "ada", "email_verified": true})).await.expect(422);
    let ada = json!({"username": "ada", "email": "ada@example.com", "email_verified": true});
    let ada = create(&clerk, "~/users", ada).await;
    let path = format!("~/users/{ada}");
    for (patch, is_verified) in [
        (json!({"display_name": "Ada"}), true),
        (json!({"email": "king@example.com"}), false),
        (json!({"email_verified": true}), true),
        (json!({"email": "ada@example.org", "email_verified": true}), true),
        (json!({"email_verified": false}), false),
    ] {
        assert_eq!(clerk.patch(&path, patch).await.expect(200)["email_verified"], is_verified);
    }
    let verified = || json!({"email_verified": true});
    acme.grant(&ada, &["*/*/*"], None).await;
    clerk.patch(&path, verified()).await.expect_problem(403, "not_held");
    let own = format!("~/users/{}", clerk.id());
    acme.patch(&own, json!({"email": "clerk@example.com"})).await.expect(200);
    clerk.patch(&own, verified()).await.expect_problem(403, "password_required");
    clerk.patch("/v1/me/profile", verified()).await.expect_problem(422, "unknown_field");
}

#[tokio::test]
async fn given_and_family_names_are_edited_and_found() {
    let app = TestApp::start(App::new()).await;
    let (acme, ada) = (app.client("acme").await, app.user("acme", "ada").await);
    create(
        &acme,
        "~/users",
        json!({"username": "gh", "given_name": "Grace", "family_name": "Hopper"}),
    )
    .await;
    ada.patch("/v1/me/profile", json!({"family_name": "Lovelace"})).await.expect(200);
    assert_eq!(column(&acme, "~/users?q=hop gra", "given_name").await, ["Grace"]);
    assert_eq!(column(&acme, "/v1/users?q=love", "username").await, ["ada"]);
}

#[tokio::test]
async fn an_export_has_the_events_about_and_by_the_person_with_their_own_values_alone() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user_with("acme", "ada", &["user/*/user"]).await;
    let path = format!("~/users/{}", ada.id());
    for name in ["Miss Byron", "Countess"] {
        acme.patch(&path, json!({"display_name": name})).await.expect(200);
    }
    let bob = create(&ada, "~/users", json!({"username": "bob", "display_name": "Babbage"})).await;
    let stranger = create(&acme, "~/users", json!({"username": "cy"})).await;

    let trail = acme.get(&format!("{path}/export")).await.expect(200)["event"].clone();
    let text = trail.to_string();
    assert!(text.contains("Miss Byron") && text.contains(&bob), "{text}");
    assert!(!text.contains("Babbage") && !text.contains(&stranger), "{text}");
    assert!(trail["omitted_before"].is_null());
    assert_eq!(
        column(&acme, "~/events?pattern=user/revealed/person", "record_id").await,
        [ada.id()]
    );

    for n in 0..15 {
        let preferences = json!({"a": vec![n; 9000]});
        ada.patch("/v1/me/profile", json!({"preferences": preferences})).await.expect(200);
    }
    let trail = acme.get(&format!("{path}/export")).await.expect(200)["event"].clone();
    assert_eq!(trail["omitted_before"], trail["events"].as_array().unwrap().last().unwrap()["id"]);
}
