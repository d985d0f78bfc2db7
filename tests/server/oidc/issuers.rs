//! One issuer for each client, and one key set for all.

use ebl::testing::{Session, Value, json};

use super::support::{Browser, RelyingParty, expect_error, part, shop};
use crate::authn::support::status_of;

async fn kids(guest: &Session, client: &str) -> Vec<Value> {
    let set = guest.get(&format!("/oidc/{client}/jwks")).await.expect(200);
    let keys = set["keys"].as_array().unwrap();
    assert!(keys.iter().all(|key| key.get("d").is_none()));
    keys.iter().map(|key| key["kid"].clone()).collect()
}

#[tokio::test]
async fn discovery_names_the_public_url_and_only_active_clients() {
    let (acme, ..) = shop(json!({})).await;
    let discover =
        |client| acme.guest.get(&format!("/oidc/{client}/.well-known/openid-configuration"));
    let document = discover("acme").header("host", "evil.example").await.expect(200);
    assert_eq!(document["issuer"], format!("{}/oidc/acme", acme.app.url()));
    discover("nowhere").await.expect(404);
    acme.set_client("suspended").await;
    discover("acme").await.expect(404);
}

#[tokio::test]
async fn one_clients_app_and_tokens_mean_nothing_at_anothers_issuer() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let other = acme.app.client("other").await;
    let theirs = RelyingParty::register(&other, "other", json!({})).await;
    let tokens = shop.tokens(&mut browser, "openid").await;
    browser.open(&shop.at("other").link(&[])).await.expect(400);
    expect_error(shop.at("other").as_itself("").await, 401, "invalid_client");
    shop.at("other").userinfo(&tokens).await.expect(401);
    assert!(!theirs.is_active(&tokens, "access_token").await);
    browser.open(&theirs.link(&[])).await.expect(200);
    acme.admin
        .patch(&format!("~/apps/{}", shop.id), json!({ "all_clients": true }))
        .await
        .expect(422);
}

#[tokio::test]
async fn an_app_of_system_can_be_opened_to_all_clients() {
    let (acme, ..) = shop(json!({})).await;
    let operator = acme.app.operator();
    let portal = RelyingParty::register(&operator, "system", json!({})).await.at("acme");
    let open =
        |to_all| operator.patch(&format!("~/apps/{}", portal.id), json!({ "all_clients": to_all }));
    let mut browser = Browser::at(&acme.guest, "acme");
    browser.open(&portal.link(&[])).await.expect(400);

    open(true).await.expect(200);
    let tokens = portal.tokens(&mut browser, "openid").await;
    let claims = part(&tokens.text("id_token"), 1);
    assert_eq!([&claims["aud"], &claims["client"]], [&portal.id, "acme"]);
    expect_error(portal.at("system").refresh(&tokens).await, 400, "invalid_grant");
    assert_eq!(kids(&acme.guest, "acme").await, kids(&acme.guest, "system").await);

    open(false).await.expect(200);
    portal.userinfo(&tokens).await.expect(401);
}

#[tokio::test]
async fn keys_are_published_before_they_sign_and_after_unless_they_are_revoked() {
    let (acme, shop, _) = shop(json!({})).await;
    let rotate = |body| acme.admin.post("/v1/signing-keys/rotate", body);
    let known = kids(&acme.guest, "acme").await;
    let old = shop.as_itself("").await;
    rotate(json!({})).await.expect(200);
    let new = shop.as_itself("").await;
    let [old_kid, new_kid] =
        [&old, &new].map(|it| part(&it.text("access_token"), 0)["kid"].clone());
    assert!(old_kid != new_kid && known.contains(&new_kid));
    assert!(kids(&acme.guest, "acme").await.contains(&old_kid));
    assert_eq!(status_of(&shop.bearer(&old)).await, 200);

    let known = kids(&acme.guest, "acme").await;
    rotate(json!({ "revoke": true })).await.expect(200);
    assert!(kids(&acme.guest, "acme").await.iter().all(|kid| !known.contains(kid)));
    assert_eq!(status_of(&shop.bearer(&new)).await, 401);
    assert_eq!(status_of(&shop.bearer(&shop.as_itself("").await)).await, 200);
}
