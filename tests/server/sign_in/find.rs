use ebl::testing::json;

use super::allow_loopback;
use super::mock_provider::MockProvider;
use crate::authn::support::Acme;
use crate::oidc::support::{Browser, RelyingParty, returned};

#[tokio::test]
async fn an_address_leads_to_its_client_and_on_to_an_app_that_serves_all() {
    let acme = Acme::start().await;
    acme.admin.patch("~", json!({ "domains": ["example.com"] })).await.expect(200);
    let portal =
        RelyingParty::register(&acme.admin, "system", json!({ "all_clients": true })).await;
    let mut browser = Browser::at(&acme.guest, "system");
    browser.open(&portal.link(&[]).replace("/authorize", "/find")).await.expect(200);
    browser.submit(&[("email", "ada")]).await.expect(400);
    let nobody = browser.clone().submit(&[("email", "nobody@example.com")]).await.expect(303);
    let found = browser.submit(&[("email", " ada@EXAMPLE.com ")]).await.expect(303);
    assert_eq!(
        nobody.header("location").unwrap().replace("nobody%40example", "ada%40EXAMPLE"),
        found.header("location").unwrap()
    );

    browser.follow(found).await.expect(200);
    let back = browser.sign_in("ada").await;
    assert_eq!(returned(&back, "iss").unwrap(), format!("{}/oidc/acme", acme.app.url()));
    portal.at("acme").redeem(&returned(&back, "code").unwrap()).await.expect(200);
}

#[tokio::test]
async fn an_unknown_domain_asks_for_the_clients_id_and_an_only_provider_is_gone_on_to() {
    let (acme, provider) = (Acme::start().await, MockProvider::start().await);
    allow_loopback(&acme.admin).await;
    provider.connect(&acme.admin, "staff", json!({ "exclusive": true })).await.expect(201);
    let mut browser = Browser::at(&acme.guest, "system");
    browser.open("find").await.expect(200);
    browser.submit(&[("email", "ada@example.com")]).await.expect(200);
    for wrong in ["nobody", "../acme", "a b"] {
        browser.submit(&[("email", "ada@example.com"), ("client", wrong)]).await.expect(400);
        browser.shows("No company has this id.");
    }
    let found = browser.submit(&[("email", "ada@example.com"), ("client", " Acme")]).await;
    let away = browser.follow(found).await;
    assert!(away.header("location").unwrap().starts_with(&provider.issuer));
    assert_eq!(returned(&away, "login_hint").unwrap(), "ada@example.com");
}

#[tokio::test]
async fn only_an_operator_gives_a_domain_and_to_one_client() {
    let acme = Acme::start().await;
    let boss = acme.app.user_with("acme", "boss", &["*/*/*"]).await;
    boss.patch("~", json!({ "domains": ["example.com"] })).await.expect(403);
    acme.admin.patch("~", json!({ "domains": ["@example.com"] })).await.expect(422);
    acme.admin.patch("~", json!({ "domains": ["example.com"] })).await.expect(200);
    acme.app
        .client("other")
        .await
        .patch("~", json!({ "domains": ["Example.com"] }))
        .await
        .expect(409);
}
