//! Authorization requests and logout.

use ebl::testing::json;

use super::support::{Browser, CALLBACK, encoded, expect_error, part, returned, shop, with_form};
use crate::authn::support::pass;

#[tokio::test]
async fn the_code_flow_returns_the_state_the_nonce_and_the_claims_asked_for() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let group =
        acme.admin.post("~/groups", json!({ "name": "Staff" })).await.expect(201).text("id");
    acme.admin
        .put(&format!("~/groups/{group}/members/{}", acme.ada.id()), json!({}))
        .await
        .expect(201);
    acme.admin.post("~/grants", json!({ "subject": group, "role": "viewer" })).await.expect(201);
    acme.admin.grant(acme.ada.id(), &["address/*/*"], Some("books/1")).await;

    let scope = "openid profile email groups roles";
    browser
        .open(&shop.link(&[("scope", scope), ("state", "a&b=c é"), ("nonce", "n-1")]))
        .await
        .expect(200);
    let back = browser.sign_in("ada").await.expect(303);
    let issuer = format!("{}/oidc/acme", acme.app.url());
    assert!(back.header("location").unwrap().starts_with(&format!("{CALLBACK}&code=")));
    assert_eq!(
        [returned(&back, "state").unwrap(), returned(&back, "iss").unwrap()],
        ["a&b=c é", &issuer]
    );

    let tokens = shop.redeem(&returned(&back, "code").unwrap()).await.expect(200);
    assert_eq!(tokens.header("cache-control"), Some("no-store"));
    let (id, access) = (tokens.text("id_token"), tokens.text("access_token"));
    assert_eq!(
        [&part(&id, 0)["alg"], &part(&access, 0)["alg"], &part(&access, 0)["typ"]],
        ["RS256", "ES256", "at+jwt"]
    );
    let uid = acme.admin.get("~").await.text("uid");
    for claims in [part(&id, 1), part(&access, 1)] {
        let named = ["iss", "sub", "aud", "client", "client_uid"].map(|name| claims[name].clone());
        assert_eq!(named, [&issuer, acme.ada.id(), &shop.id, "acme", &uid]);
    }
    assert_eq!(part(&id, 1)["nonce"], "n-1");
    for claims in [part(&id, 1), shop.userinfo(&tokens).await.json().clone()] {
        let asked =
            ["preferred_username", "email", "groups", "roles"].map(|name| claims[name].clone());
        assert_eq!(json!(asked), json!(["ada", "ada@example.com", ["Staff"], ["viewer"]]));
    }
    let bare = part(&shop.tokens(&mut browser, "openid").await.text("id_token"), 1);
    assert!(bare.get("email").is_none() && bare.get("roles").is_none());
}

#[tokio::test]
async fn nothing_is_sent_to_a_uri_that_is_not_exactly_the_apps() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    shop.code(&mut browser, &[]).await;
    for uri in [
        "",
        "https://shop.example/callback",
        "https://shop.example/callback?shop=1&more",
        "https://shop.example/callback/../callback?shop=1",
        "https://SHOP.example/callback?shop=1",
        "https://shop.example.evil.example/callback?shop=1",
    ] {
        let reply = browser.open(&shop.link(&[("redirect_uri", uri)])).await.expect(400);
        assert_eq!(reply.header("location"), None);
    }
    browser.open(&shop.link(&[("client_id", "app_0")])).await.expect(400);
    browser.open(&(shop.link(&[]) + "&redirect_uri=https://evil.example")).await.expect(400);
}

#[tokio::test]
async fn a_malformed_request_or_one_for_another_flow_is_refused_to_the_app() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    shop.code(&mut browser, &[]).await;
    for (name, value, error) in [
        ("response_type", "token", "unsupported_response_type"),
        ("response_type", "code id_token", "unsupported_response_type"),
        ("response_mode", "web_message", "invalid_request"),
        ("code_challenge", "short", "invalid_request"),
        ("code_challenge_method", "plain", "invalid_request"),
        ("code_challenge_method", "", "invalid_request"),
        ("prompt", "none login", "invalid_request"),
        ("max_age", "soon", "invalid_request"),
        ("request_uri", "https://shop.example/request", "request_uri_not_supported"),
        ("scope", "openid ebl", "invalid_scope"),
    ] {
        let back = browser.open(&shop.link(&[(name, value), ("state", "s")])).await.expect(303);
        let answer = ["error", "state", "code"].map(|name| returned(&back, name));
        assert_eq!(json!(answer), json!([error, "s", null]), "{name}={value}");
    }
}

#[tokio::test]
async fn prompt_and_max_age_decide_whether_the_user_is_asked() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let silent = shop.link(&[("prompt", "none")]);
    assert_eq!(returned(&browser.open(&silent).await, "error").unwrap(), "login_required");
    let first = shop.tokens(&mut browser, "openid").await;
    assert!(returned(&browser.open(&silent).await, "code").is_some());
    browser.open(&shop.link(&[("max_age", "1000")])).await.expect(303);
    browser.open(&shop.link(&[("prompt", "login")])).await.expect(200);

    pass(1.0).await;
    let old_cookie = browser.cookie("ebl_session");
    browser.open(&shop.link(&[("max_age", "1")])).await.expect(200);
    let code = returned(&browser.sign_in("ada").await, "code").unwrap();
    let second = shop.redeem(&code).await.expect(200);
    let auth_time =
        |tokens: &ebl::testing::Reply| part(&tokens.text("id_token"), 1)["auth_time"].as_i64();
    assert!(auth_time(&second) > auth_time(&first));
    assert_ne!(browser.cookie("ebl_session"), old_cookie);
    shop.userinfo(&first).await.expect(200);

    acme.app.user("acme", "grace").await;
    browser.open(&shop.link(&[("prompt", "select_account")])).await.expect(200);
    browser.sign_in("grace").await.expect(303);
    shop.userinfo(&first).await.expect(401);
    let for_ada = shop.link(&[("prompt", "none"), ("id_token_hint", &first.text("id_token"))]);
    assert_eq!(returned(&browser.open(&for_ada).await, "error").unwrap(), "login_required");

    let posted =
        with_form(acme.guest.request("POST", "/oidc/acme/authorize"), &[("a", "b c")]).await;
    assert_eq!(posted.expect(303).header("location"), Some("authorize?a=b+c"));
}

#[tokio::test]
async fn logout_ends_the_session_and_its_tokens_but_not_offline_access() {
    let bye = "https://shop.example/bye";
    let (acme, shop, mut browser) = shop(json!({ "post_logout_redirect_uris": [bye] })).await;
    let tokens = shop.tokens(&mut browser, "openid").await;
    let offline = shop.tokens(&mut browser, "openid offline_access").await;
    let hint = tokens.text("id_token");
    let logout = |uri| {
        let query = [("id_token_hint", &*hint), ("post_logout_redirect_uri", uri), ("state", "s")];
        format!("logout?{}", encoded(&query))
    };
    browser.open(&logout("https://evil.example/")).await.expect(400);
    browser.open(&(logout(bye) + "&client_id=app_0")).await.expect(400);
    shop.userinfo(&tokens).await.expect(200);

    let mut with_copied_cookie = browser.clone();
    assert_eq!(
        browser.open(&logout(bye)).await.header("location"),
        Some("https://shop.example/bye?state=s")
    );
    with_copied_cookie.open(&shop.link(&[])).await.expect(200);
    shop.userinfo(&tokens).await.expect(401);
    expect_error(shop.refresh(&tokens).await, 400, "invalid_grant");

    let offline = shop.refresh(&offline).await.expect(200);
    assert_eq!(acme.ada.list("/v1/me/sessions").await[1]["app_id"], shop.id);
    acme.ada.delete("/v1/me/sessions").await.expect(204);
    expect_error(shop.refresh(&offline).await, 400, "invalid_grant");
}

#[tokio::test]
async fn a_logout_that_anybody_could_have_linked_to_asks_first() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let of_another_browser = shop.tokens(&mut Browser::at(&acme.guest, "acme"), "openid").await;
    let tokens = shop.tokens(&mut browser, "openid").await;
    for hint in [String::new(), tokens.text("access_token"), of_another_browser.text("id_token")] {
        browser.open(&format!("logout?id_token_hint={hint}")).await.expect(200);
        browser.form(&[("csrf", "forged")]).await.expect(403);
        shop.userinfo(&tokens).await.expect(200);
    }
    browser.submit(&[]).await.expect(200);
    shop.userinfo(&tokens).await.expect(401);
}
