//! Acting as a user.

use data_encoding::BASE64URL_NOPAD;
use ebl::testing::{PASSWORD, Pending, Session, Value, json};

use super::support::{Acme, Authenticator, pass, status_of};
use crate::support::{column, create};

const HELPING: &[&str] = &["authn/impersonate/user", "authn/get/identity"];

fn ask(helper: &Session, user: &str) -> Pending {
    helper.post(&format!("~/users/{user}/impersonation"), json!({"reason": "Ticket 4711"}))
}

async fn act(helper: &Session, user: &str) -> Session {
    helper.with_token(&ask(helper, user).await.expect(200).text("token"))
}

fn claims(token: &str) -> Value {
    let payload = BASE64URL_NOPAD.decode(token.split('.').nth(1).unwrap().as_bytes()).unwrap();
    serde_json::from_slice(&payload).unwrap()
}

#[tokio::test]
async fn the_token_has_the_users_rights_and_everything_names_both() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    admin.grant(ada.id(), &["authz/create/group"], None).await;
    Authenticator::enroll(&ada).await;
    super::support::set(&admin, "ebl.authn.require_totp", true).await;
    let helper = app.user_with("system", "sam", HELPING).await.within("acme");
    let acting = act(&helper, ada.id()).await;

    let me = acting.get("/v1/me").await.expect(200);
    assert_eq!(
        json!([me["id"], me["username"], me["acted_by"]["username"]]),
        json!([ada.id(), "ada", "sam"])
    );
    let said = claims(acting.token());
    assert_eq!(json!([said["sub"], said["act"]["sub"]]), json!([ada.id(), helper.id()]));
    assert!(said["exp"].as_i64().unwrap() - said["iat"].as_i64().unwrap() <= 3600);
    assert_eq!(acting.get("/oidc/acme/userinfo").await.expect(200)["act"]["sub"], helper.id());
    create(&acting, "~/groups", json!({"name": "Sales"})).await;
    acting.get("~/users").await.expect(403);
    let event = &admin.list(&format!("~/events?actor={}&pattern=authz/*/*", helper.id())).await[0];
    assert_eq!(
        json!([event["actor"]["id"], event["actor"]["acted_by"]["name"]]),
        json!([ada.id(), "sam"])
    );

    assert_eq!(column(&ada, "/v1/me/sessions", "kind").await, ["token", "impersonation"]);
    acting.delete("/v1/me/session").await.expect(204);
    assert_eq!((status_of(&acting).await, status_of(&helper).await), (401, 200));
    let seen = &ada.list("/v1/me/impersonations").await[0];
    assert_eq!(json!([seen["reason"], seen["acted_by"]["name"]]), json!(["Ticket 4711", "sam"]));
    let begun = &admin.list("~/events?pattern=authn/created/impersonation").await[0];
    assert_eq!(
        json!([begun["actor"]["id"], begun["changes"][0]["after"]]),
        json!([helper.id(), "Ticket 4711"])
    );
}

#[tokio::test]
async fn it_needs_a_reason_and_what_setting_the_password_would() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    let helper = app.user_with("acme", "sam", HELPING).await;
    let path = format!("~/users/{}/impersonation", ada.id());
    for input in [
        json!({}),
        json!({"reason": " "}),
        json!({"reason": "x", "lifetime_seconds": 3601}),
        json!({"reason": "x", "app_id": "none"}),
    ] {
        helper.post(&path, input).await.expect(422);
    }
    ask(&helper, helper.id()).await.expect(403);
    let shop = create(&admin, "~/apps", json!({"name": "Shop"})).await;
    let brief = helper
        .post(&path, json!({"reason": "x", "lifetime_seconds": 1, "app_id": shop}))
        .await
        .expect(200);
    assert_eq!(claims(&brief.text("token"))["aud"][0], shop);
    pass(1.1).await;
    assert_eq!(status_of(&helper.with_token(&brief.text("token"))).await, 401);

    admin.grant(ada.id(), &["order/approve/order"], None).await;
    ask(&helper, ada.id()).await.expect_problem(403, "not_held");
    let staff = app.user_with("system", "staff", HELPING).await;
    ask(&staff, admin.id()).await.expect_problem(403, "not_held");
    super::support::set(&admin, "ebl.authn.allow_impersonation", false).await;
    ask(&admin, ada.id()).await.expect_problem(403, "impersonation_forbidden");
}

#[tokio::test]
async fn it_changes_no_credential_makes_no_key_and_reads_no_personal_book() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    admin.grant(ada.id(), &["*/*/*"], None).await;
    let (bob, shop) =
        (app.user("acme", "bob").await, create(&admin, "~/apps", json!({"name": "Shop"})).await);
    let book = create(&ada, "/v1/me/books", json!({"name": "Friends"})).await;
    let contacts = format!("~/books/{book}/contacts");
    let add = |caller: &Session| {
        caller.post(&contacts, json!({"full_name": "Mary"})).header("Idempotency-Key", "1")
    };
    add(&ada).await.expect(201);
    let group = create(&admin, "~/groups", json!({"name": "Sales"})).await;
    let acting = act(&admin, ada.id()).await;

    let (named, of_bob) = (json!({"name": "Mine"}), format!("~/users/{}", bob.id()));
    for (method, path, body) in [
        (
            "PUT",
            "/v1/me/password",
            json!({"current_password": PASSWORD, "password": "quince hedge at dawn"}),
        ),
        ("PUT", "/v1/me/email", json!({"email": "mine@example.com", "password": PASSWORD})),
        ("POST", "/v1/me/totp", json!({"password": PASSWORD})),
        ("POST", "/v1/me/keys", named.clone()),
        ("POST", "/v1/me/books", named.clone()),
        ("GET", "/v1/me/books", json!({})),
        ("PUT", &format!("{of_bob}/password"), json!({"password": PASSWORD})),
        ("PATCH", &of_bob, json!({"email": "mine@example.com"})),
        ("POST", &format!("{of_bob}/keys"), named.clone()),
        ("POST", &format!("{of_bob}/impersonation"), json!({"reason": "x"})),
        ("GET", &format!("~/users/{}/export", ada.id()), json!({})),
        ("GET", "~/archive", json!({})),
        ("POST", "~/users", json!({"username": "mine", "password": PASSWORD})),
        ("POST", "~/invitations", json!({"email": "mine@example.com"})),
        ("POST", "~/apps", named.clone()),
        ("POST", "~/grants", json!({"subject": bob.id(), "role": "admin"})),
        ("POST", "~/users", json!({"username": "mine", "roles": ["admin"]})),
        ("PUT", &format!("~/groups/{group}/members/{}", bob.id()), json!({})),
        ("PUT", "~/roles/wider", json!({"permissions": ["*/*/*"]})),
        ("PUT", "~/config/ebl.authn.self_registration", json!({"value": true})),
        (
            "PUT",
            "~/config/ebl.mail.template.reset",
            json!({"value": {"subject": "x", "text": "x"}}),
        ),
        ("DELETE", &format!("{of_bob}/sessions"), json!({})),
        ("POST", &format!("~/apps/{shop}/secret"), json!({})),
        ("POST", &format!("~/apps/{shop}/keys"), named.clone()),
        ("POST", "~/webhooks", json!({"url": "https://example.com/", "pattern": "*/*/*"})),
    ] {
        acting.request(method, path).json(&body).await.expect_problem(403, "impersonating");
    }
    acting.get(&contacts).await.expect(404);
    add(&acting).await.expect(404);
    acting.patch(&of_bob, json!({"display_name": "Bob"})).await.expect(200);
}

#[tokio::test]
async fn it_ends_with_whatever_it_rests_on() {
    let acme = Acme::start().await;
    let Acme { app, admin, ada, .. } = &acme;
    for place in 0..6 {
        let helper = app.user("acme", &format!("sam{place}")).await;
        let right = admin.grant(helper.id(), HELPING, None).await;
        let acting = act(&helper, ada.id()).await;
        assert_eq!(status_of(&acting).await, 200);
        let ending = match place {
            0 => helper.delete("/v1/me/session"),
            1 => admin.delete(&format!("~/grants/{right}")),
            2 => admin.patch(&format!("~/users/{}", helper.id()), json!({"status": "disabled"})),
            3 => ada.delete(&format!(
                "/v1/me/sessions/{}",
                claims(acting.token())["act"]["sid"].as_str().unwrap()
            )),
            4 => admin.put("~/config/ebl.authn.allow_impersonation", json!({"value": false})),
            _ => admin.post("~/grants", json!({"subject": ada.id(), "role": "viewer"})),
        };
        assert!(ending.await.status() < 300);
        assert_eq!(status_of(&acting).await, 401, "{place}");
        acting.get("/oidc/acme/userinfo").await.expect(401);
        acme.set("ebl.authn.allow_impersonation", true).await;
        assert_eq!(status_of(&acting).await, 401, "{place} revives");
    }
}
