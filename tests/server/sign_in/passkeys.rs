use ebl::App;
use ebl::testing::{PASSWORD, TestApp, json};

use super::security_key::{PUBLIC_URL, SecurityKey};
use crate::authn::support::{Acme, Authenticator, status_of};
use crate::oidc::support::{Browser, RelyingParty, part, returned};
use crate::support::column;
use crate::tenants::{PASSPHRASE, back_up, restore};

async fn at_sign_in(acme: &Acme, client: &str) -> Browser {
    let mut browser = Browser::at(&acme.guest, client);
    browser.open("sign-in").await.expect(200);
    browser
}

#[tokio::test]
async fn a_passkey_alone_signs_in_and_counts_as_two_factors() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    let shop = RelyingParty::register(&acme.admin, "acme", json!({})).await;
    Authenticator::enroll(&acme.ada).await;
    let (mut key, id) = SecurityKey::add_to(&acme.ada).await;
    acme.set("ebl.authn.require_totp", true).await;
    let mut browser = Browser::at(&acme.guest, "acme");
    browser.open(&shop.link(&[])).await.expect(200);
    browser.shows(r#"autocomplete="username webauthn""#);
    let code = returned(&key.use_in(&mut browser, &[]).await, "code").unwrap();
    let claims = part(&shop.redeem(&code).await.text("id_token"), 1);
    assert_eq!((&claims["sub"], &claims["amr"]), (&json!(acme.ada.id()), &json!(["pop", "mfa"])));

    acme.ada
        .put(&format!("/v1/me/passkeys/{id}/name"), json!({ "name": "Phone" }))
        .await
        .expect(200);
    let listed = &acme.admin.list(&acme.of_ada("/passkeys")).await[0];
    assert!(
        listed["name"] == "Phone"
            && listed["host"] == "localhost"
            && listed["last_used_at"].is_string()
    );
    browser.open("passkeys").await.expect(200);
    let made = acme.ada.post("/v1/me/keys", json!({ "name": "Finder" })).await.expect(201);
    let finder = acme.ada.with_token(&made.text("token"));
    finder.get("/v1/me").await.expect(200);
    acme.admin.delete(&acme.of_ada(&format!("/passkeys/{id}"))).await.expect(204);
    browser.open("passkeys").await.expect(303);
    finder.get("/v1/me").await.expect(401);
    acme.app.settle().await;
    assert_eq!(acme.events("authn/deleted/key").await.len(), 1);
    // This is what tells the apps.
    assert_eq!(acme.events("authn/cleared/session").await.len(), 1);
    assert!(acme.admin.list(&acme.of_ada("/sessions")).await.is_empty());
    key.use_in(&mut at_sign_in(&acme, "acme").await, &[]).await.expect(400);
    assert_eq!(acme.events("authn/*/passkey").await.len(), 3);
}

#[tokio::test]
async fn a_passkey_is_refused_elsewhere_locked_replayed_or_cloned() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    acme.app.client("other").await;
    let (mut key, _) = SecurityKey::add_to(&acme.ada).await;
    let mut abroad = at_sign_in(&acme, "other").await;
    key.use_in(&mut abroad, &[]).await.expect(400);
    abroad.shows("That passkey is not accepted here");

    key.origin = "http://evil.localhost";
    key.use_in(&mut at_sign_in(&acme, "acme").await, &[]).await.expect(400);
    (key.origin, key.is_unlocked) = ("http://localhost", false);
    key.use_in(&mut at_sign_in(&acme, "acme").await, &[]).await.expect(400);

    key.is_unlocked = true;
    let mut browser = at_sign_in(&acme, "acme").await;
    let mut same_ceremony = browser.clone();
    key.use_in(&mut browser, &[]).await.expect(303);
    key.use_in(&mut same_ceremony, &[]).await.expect(400);
    key.counter = 1;
    key.use_in(&mut at_sign_in(&acme, "acme").await, &[]).await.expect(400);
    assert_eq!(acme.events("authn/refused/passkey").await.len(), 4);

    key.counter = 100;
    acme.set_ada("disabled").await;
    key.use_in(&mut at_sign_in(&acme, "acme").await, &[]).await.expect(400);
}

#[tokio::test]
async fn as_a_second_factor_only_ones_own_passkey_counts() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    let (mut own, _) = SecurityKey::add_to(&acme.ada).await;
    let (mut graces, _) = SecurityKey::add_to(&acme.app.user("acme", "grace").await).await;
    acme.set("ebl.authn.require_totp", true).await;
    assert_eq!(status_of(&acme.ada).await, 200);
    acme.try_sign_in("ada", PASSWORD).await.expect_problem(401, "passkey_required");
    acme.guest
        .post("~/sessions/totp", json!({ "username": "ada", "password": PASSWORD }))
        .await
        .expect(409);

    let mut browser = at_sign_in(&acme, "acme").await;
    browser.sign_in("ada").await.expect(200);
    browser.shows("Confirm that it is you");
    graces.use_in(&mut browser, &[]).await.expect(400);
    browser.submit(&[("code", "123456")]).await.expect(400);
    assert_eq!(browser.user().await, None);
    own.use_in(&mut browser, &[]).await.expect(303);
    assert_eq!(browser.user().await.unwrap(), "ada");
}

#[tokio::test]
async fn a_client_that_requires_passkeys_has_one_made_after_the_other_factors() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    let (mut device, _) = Authenticator::enroll(&acme.ada).await;
    let api_key = acme
        .ada
        .with_token(&acme.ada.post("/v1/me/keys", json!({ "name": "Job" })).await.text("token"));
    let boss = acme.app.user_with("acme", "boss", &["*/*/*"]).await;
    let require = || boss.put("~/config/ebl.authn.require_passkey", json!({ "value": true }));
    require().await.expect_problem(409, "would_lock_out");
    SecurityKey::add_to(&boss).await;
    require().await.expect(201);
    assert_eq!(
        [status_of(&boss).await, status_of(&acme.ada).await, status_of(&api_key).await],
        [200, 401, 401]
    );

    let (mut browser, mut key) = (at_sign_in(&acme, "acme").await, SecurityKey::new());
    browser.sign_in("ada").await.expect(200);
    assert!(!browser.html.contains("data-options"));
    browser.submit(&[("code", &device.next())]).await.expect(200);
    browser.shows("Create your passkey");
    key.use_in(&mut browser, &[]).await.expect(303);
    assert_eq!(status_of(&api_key).await, 200);

    browser.open("passkeys").await.expect(200);
    let id = browser.between(r#"name="id" value=""#, "\"").unwrap();
    browser.submit(&[("id", &id), ("remove", "1")]).await.expect(409);
    browser.shows("You could not sign in without this passkey");
}

#[tokio::test]
async fn an_invited_user_never_needs_a_password() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    let mut mailbox = acme.mailbox().await;
    acme.admin
        .post("~/invitations", json!({ "email": "grace@example.com", "username": "grace" }))
        .await
        .expect(201);
    let (mail, mut key) = (mailbox.next().await, SecurityKey::new());
    let mut browser = Browser::at(&acme.guest, "acme");
    browser.open(mail.link()).await.expect(200);
    key.use_in(&mut browser, &[]).await.expect(200);
    browser.clone().open(mail.link()).await.expect(400);
    for username in ["grace", "ada"] {
        acme.guest.post("~/password-resets", json!({ "username": username })).await.expect(204);
    }
    assert!(mailbox.next().await.header("To").contains("ada@"));

    let shop =
        RelyingParty::register(&acme.admin, "acme", json!({ "permissions": ["*/*/*"] })).await;
    browser.open(&shop.link(&[("scope", "openid */*/*")])).await.expect(200);
    let code = returned(&key.use_in(&mut browser, &[]).await, "code").unwrap();
    assert_eq!(
        shop.bearer(&shop.redeem(&code).await).get("/v1/me").await.expect(200)["username"],
        "grace"
    );

    browser.open("passkeys").await.expect(200);
    let first = browser.between(r#"name="id" value=""#, "\"").unwrap();
    browser.clone().submit(&[("id", &first), ("remove", "1")]).await.expect(409);
    SecurityKey::new().use_in(&mut browser, &[("name", "<b>Spare")]).await.expect(303);
    browser.open("passkeys").await.expect(200);
    browser.submit(&[("id", &first), ("remove", "1")]).await.expect(303);
    browser.open("passkeys").await.expect(200);
    browser.shows(r#"value="&lt;b&gt;Spare""#);
    assert_eq!(browser.html.matches(r#"name="remove""#).count(), 1);
}

#[tokio::test]
async fn a_sign_in_by_passkey_is_a_fresh_proof_and_a_bare_token_is_none() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    let (mut key, id) = SecurityKey::add_to(&acme.ada).await;
    for path in ["/v1/me/passkey-options", "/v1/me/totp", &format!("/v1/me/passkeys/{id}/remove")] {
        acme.ada.post(path, json!({})).await.expect_problem(403, "fresh_proof_required");
        acme.ada.post(path, json!({ "password": "a guess" })).await.expect(403);
    }
    let docs = RelyingParty::moved_to(&acme.guest, "acme", "ebl-docs", "");
    let back = [("redirect_uri", "http://localhost/docs/oauth2-redirect.html"), ("scope", "*/*/*")];
    let mut browser = Browser::at(&acme.guest, "acme");
    browser.open(&docs.link(&back)).await.expect(200);
    let code = returned(&key.use_in(&mut browser, &[]).await, "code").unwrap();
    let ada = docs.bearer(&docs.redeem_with(&code, &back[..1]).await.expect(200));
    ada.post("/v1/me/totp", json!({})).await.expect(201);
    ada.post(&format!("/v1/me/passkeys/{id}/remove"), json!({})).await.expect(204);
    assert!(column(&ada, "/v1/me/passkeys", "id").await.is_empty());
    acme.ada.get("/v1/me").await.expect(401);
}

#[tokio::test]
async fn a_passkey_of_another_host_name_does_not_let_its_user_require_passkeys() {
    let acme = Acme::start_with(&[PUBLIC_URL]).await;
    SecurityKey::add_to(&acme.app.user_with("acme", "boss", &["*/*/*"]).await).await;
    let file = back_up(&acme.admin, Some(PASSPHRASE)).await;
    let moved = TestApp::start_with(App::new(), &["--public-url=http://portal.example"]).await;
    restore(&moved.operator(), &file, "", Some(PASSPHRASE)).await.expect(200);
    let boss = moved.anonymous().sign_in("acme", "boss", PASSWORD).await;
    assert_eq!(boss.list("/v1/me/passkeys").await.len(), 1);
    for key in ["require_passkey", "require_totp"] {
        let required = boss.put(&format!("~/config/ebl.authn.{key}"), json!({ "value": true }));
        required.await.expect_problem(409, "would_lock_out");
    }
}

#[tokio::test]
async fn without_a_host_name_the_pages_say_why_there_are_no_passkeys() {
    let acme = Acme::start().await;
    acme.ada
        .post("/v1/me/passkey-options", json!({ "password": PASSWORD }))
        .await
        .expect_problem(409, "no_host_name");
    let mut browser = at_sign_in(&acme, "acme").await;
    assert!(!browser.html.contains("<script"));
    browser.sign_in("ada").await.expect(303);
    browser.open("passkeys").await.expect(200);
    browser.shows("Passkeys need a host name");
}
