use ebl::testing::{PASSWORD, Session, Value, json};
use jiff::{SignedDuration, Timestamp};

use super::support::{Acme, Authenticator, NEW_PASSWORD, pass, status_of};

async fn key(owner: &Session, path: &str, body: Value) -> Session {
    owner.with_token(&owner.post(path, body).await.expect(201).text("token"))
}

async fn any_key(maker: &Session, path: &str) -> Session {
    key(maker, path, json!({ "name": "Script" })).await
}

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

#[tokio::test]
async fn a_key_is_shown_once_notes_its_use_and_can_be_revoked() {
    let acme = Acme::start().await;
    let phone = key(&acme.ada, "/v1/me/keys", json!({ "name": "Phone" })).await;
    assert!(phone.token().starts_with("ebl_key_"));
    assert_eq!(acme.ada.list("/v1/me/keys").await[0]["last_used_at"], json!(null));
    assert_eq!(phone.get("/v1/me").await["id"], acme.ada.id());

    let listed = acme.ada.list("/v1/me/keys").await.remove(0);
    assert!(listed["last_used_at"].is_string() && listed["expires_at"].is_string());
    assert!(!listed.to_string().contains(phone.token()));
    let path = format!("/v1/me/keys/{}", listed["id"].as_str().unwrap());
    acme.app.user("acme", "eve").await.delete(&path).await.expect(404);
    acme.ada.delete(&path).await.expect(204);
    assert_eq!(status_of(&phone).await, 401);
}

#[tokio::test]
async fn a_key_stops_with_its_time_its_user_and_its_client() {
    let acme = Acme::start().await;
    let past = json!({ "name": "Past", "expires_at": in_seconds(-1) });
    acme.ada.post("/v1/me/keys", past).await.expect(422);
    let brief =
        key(&acme.ada, "/v1/me/keys", json!({ "name": "Brief", "expires_at": in_seconds(2) }))
            .await;
    let lasting = key(&acme.ada, "/v1/me/keys", json!({ "name": "Lasting" })).await;

    acme.set_ada("disabled").await;
    assert_eq!(status_of(&lasting).await, 401);
    acme.set_ada("active").await;
    acme.set_client("suspended").await;
    assert_eq!(status_of(&lasting).await, 401);
    acme.set_client("active").await;
    pass(2.0).await;
    assert_eq!((status_of(&brief).await, status_of(&lasting).await), (401, 200));
}

#[tokio::test]
async fn a_narrowed_key_has_no_more_than_it_says_and_its_owner_holds() {
    let acme = Acme::start().await;
    let narrowed = json!({ "name": "Reports", "permissions": ["user/list/*"] });
    let reports = key(&acme.ada, "/v1/me/keys", narrowed).await;
    reports.get("~/users").await.expect(403);
    acme.admin.grant(acme.ada.id(), &["user/*/*"], None).await;
    reports.get("~/users").await.expect(200);
    reports.get(&acme.of_ada("")).await.expect(403);
    reports.post("/v1/me/keys", json!({ "name": "More" })).await.expect(403);
}

#[tokio::test]
async fn a_key_cannot_make_a_wider_or_longer_lived_one() {
    let acme = Acme::start().await;
    acme.admin.grant(acme.ada.id(), &["*/*/*"], None).await;
    let (limits, end) = (["authn/create/*", "user/list/*"], in_seconds(3600));
    let parent = json!({ "name": "Parent", "permissions": limits, "expires_at": end });
    let parent = key(&acme.ada, "/v1/me/keys", parent).await;
    let plain = acme.app.user("acme", "grace").await;
    for path in ["/v1/me/keys".into(), acme.of_ada("/keys"), format!("~/users/{}/keys", plain.id())]
    {
        for wider in [
            json!({ "name": "All" }),
            json!({ "name": "More", "permissions": ["user/*/user"] }),
            json!({ "name": "Longer", "permissions": limits, "expires_at": in_seconds(7200) }),
        ] {
            parent.post(&path, wider).await.expect(403);
        }
    }
    let child = json!({ "name": "Child", "permissions": ["user/list/user"] });
    assert_eq!(parent.post("/v1/me/keys", child).await.expect(201)["expires_at"], json!(end));
}

#[tokio::test]
async fn an_apps_key_is_made_only_by_somebody_who_holds_as_much_and_goes_with_the_app() {
    let acme = Acme::start().await;
    let id = acme.admin.post("~/apps", json!({ "name": "Shop" })).await.expect(201).text("id");
    let keys = format!("~/apps/{id}/keys");
    acme.admin.grant(&id, &["user/list/user"], None).await;
    acme.admin.grant(acme.ada.id(), &["authn/*/*"], None).await;
    acme.ada.post(&keys, json!({ "name": "Mine" })).await.expect(403);
    acme.app.client("other").await.post(&keys, json!({ "name": "Theirs" })).await.expect(404);

    let shop = key(&acme.admin, &keys, json!({ "name": "Backend" })).await;
    assert_eq!(shop.get("/v1/me").await["kind"], "app");
    shop.get("~/users").await.expect(200);
    assert_eq!(acme.admin.list(&keys).await.len(), 1);
    acme.admin.delete(&format!("~/apps/{id}")).await.expect(204);
    assert_eq!(status_of(&shop).await, 401);
}

#[tokio::test]
async fn events_name_the_key_and_whoever_made_it_for_another() {
    let acme = Acme::start().await;
    acme.admin.grant(acme.ada.id(), &["*/*/*"], None).await;
    let own = any_key(&acme.ada, "/v1/me/keys").await;
    let given = any_key(&acme.admin, &acme.of_ada("/keys")).await;
    let laundered = any_key(&given, "/v1/me/keys").await;
    for (name, caller) in [("a", &acme.ada), ("b", &own), ("c", &given), ("d", &laundered)] {
        caller.post("~/groups", json!({ "name": name })).await.expect(201);
    }
    let keys = acme.ada.list("/v1/me/keys").await;
    let maker = json!({ "id": acme.admin.id(), "kind": "user", "client": "system" });
    assert_eq!([&keys[0]["made_by"], &keys[1]["made_by"]], [&json!(null), &maker]);
    let events = acme.events("authz/created/group").await;
    assert!(events.iter().all(|event| event["actor"]["id"] == acme.ada.id()));
    assert_eq!(
        Vec::from_iter(events.iter().map(|event| event["actor"]["key"].clone())),
        [
            json!(null),
            json!({ "id": keys[0]["id"] }),
            json!({ "id": keys[1]["id"], "made_by": maker }),
            json!({ "id": keys[2]["id"], "made_by": maker }),
        ]
    );
    let by_maker = format!("~/events?pattern=authz/created/group&actor={}", acme.admin.id());
    assert_eq!(acme.admin.list(&by_maker).await, events[2..]);
}

#[tokio::test]
async fn a_users_key_ends_for_good_with_its_maker_and_an_apps_key_does_not() {
    let acme = Acme::start().await;
    let app = acme.admin.post("~/apps", json!({ "name": "Shop" })).await.expect(201).text("id");
    let own = any_key(&acme.ada, "/v1/me/keys").await;
    for (home, how) in [("acme", "disable"), ("system", "delete"), ("acme", "reset")] {
        let maker = acme.app.user_with(home, how, &["*/*/*"]).await.within("acme");
        let given = any_key(&maker, &acme.of_ada("/keys")).await;
        let laundered = any_key(&given, "/v1/me/keys").await;
        let of_app = any_key(&maker, &format!("~/apps/{app}/keys")).await;
        assert_eq!((status_of(&given).await, status_of(&laundered).await), (200, 200));

        let path = format!("/v1/clients/{home}/users/{}", maker.id());
        let new = json!({ "password": NEW_PASSWORD });
        match how {
            "disable" => {
                acme.admin.patch(&path, json!({ "status": "disabled" })).await.expect(200);
                acme.admin.patch(&path, json!({ "status": "active" })).await.expect(200)
            }
            "delete" => acme.admin.delete(&path).await.expect(204),
            _ => acme.admin.put(&format!("{path}/password"), new).await.expect(204),
        };
        for (key, status) in [(&given, 401), (&laundered, 401), (&of_app, 200), (&own, 200)] {
            assert_eq!(status_of(key).await, status, "{how}");
        }
        assert_eq!(acme.ada.list("/v1/me/keys").await.len(), 1);
    }
    acme.app.settle().await;
    assert_eq!(acme.events("authn/deleted/key").await.len(), 6);
}

#[tokio::test]
async fn a_users_key_ends_with_the_key_or_the_app_that_made_it() {
    let acme = Acme::start().await;
    let mut chain = vec![any_key(&acme.ada, "/v1/me/keys").await];
    for link in 0..8 {
        chain.push(any_key(&chain[link], "/v1/me/keys").await);
    }
    chain[8].post("/v1/me/keys", json!({ "name": "Too far" })).await.expect(403);
    let second = acme.ada.list("/v1/me/keys").await.remove(1);
    acme.ada.delete(&format!("/v1/me/keys/{}", second["id"].as_str().unwrap())).await.expect(204);
    assert_eq!((status_of(&chain[0]).await, status_of(&chain[8]).await), (200, 401));

    let app = acme.admin.post("~/apps", json!({ "name": "Shop" })).await.expect(201).text("id");
    acme.admin.grant(&app, &["*/*/*"], None).await;
    let shop = any_key(&acme.admin, &format!("~/apps/{app}/keys")).await;
    let given = any_key(&shop, &acme.of_ada("/keys")).await;
    assert_eq!(status_of(&given).await, 200);
    acme.admin.delete(&format!("~/apps/{app}")).await.expect(204);
    assert_eq!(status_of(&given).await, 401);
}

#[tokio::test]
async fn a_reset_ends_a_users_keys_and_their_own_change_of_password_does_not() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let stolen = any_key(&acme.ada, "/v1/me/keys").await;
    let change = json!({ "current_password": PASSWORD, "password": NEW_PASSWORD });
    acme.ada.put("/v1/me/password", change).await.expect(204);
    assert_eq!(status_of(&stolen).await, 200);
    acme.admin.put(&acme.of_ada("/password"), json!({ "password": PASSWORD })).await.expect(204);
    assert_eq!(status_of(&stolen).await, 401);

    let stolen = any_key(&acme.ada_again().await, "/v1/me/keys").await;
    assert_eq!(status_of(&stolen).await, 200);
    acme.guest.post("~/password-resets", json!({ "username": "ada" })).await.expect(204);
    let reset = json!({ "token": mailbox.next().await.token(), "password": NEW_PASSWORD });
    acme.guest.post("~/password-resets/confirm", reset).await.expect(204);
    assert_eq!(status_of(&stolen).await, 401);
    assert!(acme.admin.list(&acme.of_ada("/keys")).await.is_empty());
}

#[tokio::test]
async fn where_a_second_factor_is_required_a_users_keys_rest_until_they_have_one() {
    let acme = Acme::start().await;
    let app = acme.admin.post("~/apps", json!({ "name": "Shop" })).await.expect(201).text("id");
    let of_app = any_key(&acme.admin, &format!("~/apps/{app}/keys")).await;
    let phone = any_key(&acme.ada, "/v1/me/keys").await;
    acme.set("ebl.authn.require_totp", true).await;
    phone.get("/v1/me").await.expect_problem(401, "mfa_enrollment_required");
    assert_eq!(status_of(&of_app).await, 200);

    let mut ada = json!({ "username": "ada", "password": PASSWORD });
    let secret = acme.guest.post("~/sessions/totp", ada.clone()).await.expect(200).text("secret");
    assert_eq!(status_of(&phone).await, 401);
    ada["code"] = Authenticator::new(&secret).next().into();
    acme.guest.post("~/sessions", ada).await.expect(201);
    assert_eq!(status_of(&phone).await, 200);
}
