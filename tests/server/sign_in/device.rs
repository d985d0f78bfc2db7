use ebl::testing::{Pending, Reply, json};

use crate::oidc::support::{Browser, RelyingParty, expect_error, part, shop};

fn poll(app: &RelyingParty, codes: &Reply) -> Pending {
    let grant_type = "urn:ietf:params:oauth:grant-type:device_code";
    app.post("token", &[("grant_type", grant_type), ("device_code", &codes.text("device_code"))])
}

#[tokio::test]
async fn a_device_gets_tokens_once_its_user_has_allowed_it() {
    let (acme, app, mut browser) = shop(json!({})).await;
    let codes = app.post("device_authorization", &[("scope", "openid")]).await.expect(200);
    expect_error(poll(&app, &codes).await, 400, "authorization_pending");
    expect_error(poll(&app, &codes).await, 400, "slow_down");

    let typed = codes.text("user_code").to_lowercase().replace('-', "+");
    let to_sign_in =
        browser.open(&format!("{}?user_code={typed}", codes.text("verification_uri"))).await;
    browser.follow(to_sign_in).await.expect(200);
    let back = browser.sign_in("ada").await;
    browser.follow(back).await.expect(200);
    browser.shows("Shop asks to sign in as ada, from the network address 127.0.0.1.");
    browser.form(&[("allow", "1"), ("csrf", "forged")]).await.expect(403);
    assert!(
        browser.submit_thrice(&[("allow", "1")]).await.iter().all(|reply| reply.status() == 200)
    );

    let other = RelyingParty::register(&acme.admin, "acme", json!({})).await;
    expect_error(poll(&other, &codes).await, 400, "expired_token");
    let tokens = poll(&app, &codes).await.expect(200);
    assert_eq!(part(&tokens.text("id_token"), 1)["sub"], acme.ada.id());
    app.refresh(&tokens).await.expect(200);
    expect_error(poll(&app, &codes).await, 400, "expired_token");
}

#[tokio::test]
async fn a_denied_wrong_or_foreign_code_lets_nothing_in() {
    let (acme, app, mut browser) = shop(json!({})).await;
    app.code(&mut browser, &[]).await;
    let codes = app.post("device_authorization", &[]).await.expect(200);
    browser.open("device?user_code=BBBB-BBBB").await.expect(400);
    browser.shows("That code is wrong or has expired");

    acme.app.client("other").await;
    acme.app.user("other", "eve").await;
    let mut abroad = Browser::at(&acme.guest, "other");
    abroad.open("sign-in").await;
    abroad.sign_in("eve").await.expect(303);
    abroad.open(&format!("device?user_code={}", codes.text("user_code"))).await.expect(400);

    browser.open(&codes.text("verification_uri_complete")).await.expect(200);
    browser.submit(&[]).await.expect(200);
    expect_error(poll(&app, &codes).await, 400, "access_denied");
}

#[tokio::test]
async fn a_browser_app_must_opt_in_as_anybody_can_ask_in_its_name() {
    let (acme, app, _) = shop(json!({ "public": true })).await;
    expect_error(app.post("device_authorization", &[]).await, 400, "unauthorized_client");
    acme.admin
        .patch(&format!("~/apps/{}", app.id), json!({ "device_flow": true }))
        .await
        .expect(200);
    app.post("device_authorization", &[]).await.expect(200);
}
