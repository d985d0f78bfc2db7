//! The token endpoint, and the life of what it issues.

use data_encoding::BASE64URL_NOPAD;
use ebl::testing::json;
use futures_util::{StreamExt, stream};

use super::support::{RelyingParty, expect_error, part, returned, shop};
use crate::authn::support::{Authenticator, at_once, count, pass, status_of};

#[tokio::test]
async fn a_code_works_once_and_its_reuse_ends_what_it_gave() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    let code = shop.code(&mut browser, &[]).await;
    let replies = at_once((0..4).map(|_| shop.redeem(&code))).await;
    assert_eq!((count(&replies, 200), count(&replies, 400)), (1, 3));
    let tokens = replies.iter().find(|reply| reply.status() == 200).unwrap();
    expect_error(shop.refresh(tokens).await, 400, "invalid_grant");
    expect_error(shop.userinfo(tokens).await, 401, "invalid_token");
}

#[tokio::test]
async fn a_code_expires() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    acme.set("ebl.oidc.code_lifetime_seconds", 1).await;
    let code = shop.code(&mut browser, &[]).await;
    pass(1.1).await;
    expect_error(shop.redeem(&code).await, 400, "invalid_grant");
}

#[tokio::test]
async fn a_code_is_bound_to_its_app_its_uri_and_its_verifier() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let wrong = "x".repeat(43);
    for change in [
        ("code_verifier", &*wrong),
        ("code_verifier", ""),
        ("redirect_uri", "https://shop.example/"),
    ] {
        let code = shop.code(&mut browser, &[]).await;
        expect_error(shop.redeem_with(&code, &[change]).await, 400, "invalid_grant");
        expect_error(shop.redeem(&code).await, 400, "invalid_grant");
    }
    let code = shop.code(&mut browser, &[]).await;
    let other = RelyingParty::register(&acme.admin, "acme", json!({})).await;
    expect_error(other.redeem(&code).await, 400, "invalid_grant");
    expect_error(shop.with_secret("").redeem(&code).await, 401, "invalid_client");
    expect_error(shop.with_secret(&other.secret).redeem(&code).await, 401, "invalid_client");
    let as_refresh = [("grant_type", "refresh_token"), ("refresh_token", &code)];
    expect_error(shop.post("token", &as_refresh).await, 400, "invalid_grant");
    expect_error(shop.redeem(&code.replace("_0.", "_1.")).await, 400, "invalid_grant");

    let tokens = shop.redeem(&code).await.expect(200);
    expect_error(other.refresh(&tokens).await, 400, "invalid_grant");
    shop.refresh(&tokens).await.expect(200);
}

#[tokio::test]
async fn there_is_no_password_grant_and_a_public_app_only_acts_for_users() {
    let (_acme, spa, mut browser) = shop(json!({ "public": true })).await;
    let password = [("grant_type", "password"), ("username", "ada"), ("password", "x")];
    expect_error(spa.post("token", &password).await, 400, "unsupported_grant_type");
    expect_error(spa.post("token", &[]).await, 400, "invalid_request");
    expect_error(spa.as_itself("").await, 400, "unauthorized_client");
    let tokens = spa.tokens(&mut browser, "openid").await;
    expect_error(
        spa.post("introspect", &[("token", &tokens.text("access_token"))]).await,
        401,
        "invalid_client",
    );
    let from_a_page = spa.refresh(&tokens).header("origin", "https://shop.example").await;
    assert_eq!(from_a_page.expect(200).header("access-control-allow-origin"), Some("*"));
}

#[tokio::test]
async fn a_refresh_can_be_retried_but_a_later_reuse_ends_the_family() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let first = shop.tokens(&mut browser, "openid email").await;
    let retries = at_once((0..3).map(|_| shop.refresh(&first))).await;
    assert!(retries.iter().all(|it| it.text("refresh_token") == retries[0].text("refresh_token")));
    assert_ne!(retries[0]["refresh_token"], first["refresh_token"]);

    let token = retries[0].text("refresh_token");
    let with_scope = |scope| {
        shop.post(
            "token",
            &[("grant_type", "refresh_token"), ("refresh_token", &token), ("scope", scope)],
        )
    };
    expect_error(with_scope("openid profile").await, 400, "invalid_scope");
    let third = with_scope("openid").await.expect(200);
    assert_eq!(third["scope"], "openid");
    expect_error(shop.refresh(&first).await, 400, "invalid_grant");
    expect_error(shop.refresh(&third).await, 400, "invalid_grant");
    shop.userinfo(&third).await.expect(401);

    acme.set("ebl.oidc.refresh_grace_seconds", 0).await;
    let first = shop.tokens(&mut browser, "openid offline_access").await;
    let second = shop.refresh(&first).await.expect(200);
    expect_error(shop.refresh(&first).await, 400, "invalid_grant");
    expect_error(shop.refresh(&second).await, 400, "invalid_grant");
    assert_eq!(acme.events("authn/reused/refresh-token").await.len(), 2);
}

#[tokio::test]
async fn a_disabled_user_a_suspended_client_and_a_deleted_app_get_nothing() {
    let (acme, shop, mut browser) = shop(json!({ "permissions": ["*/*/*"] })).await;
    for what in ["user", "client", "app"] {
        let tokens = shop.tokens(&mut browser, "openid offline_access ebl").await;
        let (own, code) =
            (shop.as_itself("").await.expect(200), shop.code(&mut browser, &[]).await);
        assert_eq!(status_of(&shop.bearer(&tokens)).await, 200);
        match what {
            "user" => acme.set_ada("disabled").await,
            "client" => acme.set_client("suspended").await,
            _ => _ = acme.admin.delete(&format!("~/apps/{}", shop.id)).await.expect(204),
        }
        let (grants, for_itself) = if what == "user" { (400, 200) } else { (401, 401) };
        shop.as_itself("").await.expect(for_itself);
        shop.refresh(&tokens).await.expect(grants);
        shop.redeem(&code).await.expect(grants);
        assert_ne!(browser.open(&shop.link(&[])).await.status(), 303, "{what}");
        for _ in ["at once", "and when all is active again"] {
            assert_eq!(status_of(&shop.bearer(&tokens)).await, 401, "{what}");
            assert_eq!(status_of(&shop.bearer(&own)).await, for_itself, "{what}");
            shop.userinfo(&tokens).await.expect(401);
            acme.set_client("active").await;
            acme.set_ada("active").await;
        }
    }
}

#[tokio::test]
async fn tokens_are_introspected_and_revoked_by_their_own_app() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let api = RelyingParty::register(&acme.admin, "acme", json!({})).await;
    let revoke = async |app: &RelyingParty, token: String| {
        _ = app.post("revoke", &[("token", &token)]).await.expect(200)
    };
    let first = shop.tokens(&mut browser, "openid").await;
    assert!(
        api.is_active(&first, "access_token").await
            && shop.is_active(&first, "refresh_token").await
    );
    assert!(
        !api.is_active(&first, "refresh_token").await && !shop.is_active(&first, "id_token").await
    );
    for name in ["access_token", "refresh_token", "id_token"] {
        revoke(&api, first.text(name)).await;
    }
    shop.userinfo(&first).await.expect(200);

    revoke(&shop, first.text("access_token")).await;
    shop.userinfo(&first).await.expect(401);
    let second = shop.refresh(&first).await.expect(200);
    assert!(!shop.is_active(&first, "refresh_token").await);
    revoke(&shop, second.text("refresh_token")).await;
    assert!(!shop.is_active(&second, "access_token").await);
    expect_error(shop.refresh(&second).await, 400, "invalid_grant");
}

#[tokio::test]
async fn an_app_has_power_in_a_users_name_only_as_far_as_it_is_allowed() {
    let (acme, shop, mut browser) =
        shop(json!({ "permissions": ["user/list/*", "user/get/*"] })).await;
    let app = format!("~/apps/{}", shop.id);
    acme.admin.grant(acme.ada.id(), &["user/*/*", "client/*/app"], None).await;
    acme.ada.patch(&app, json!({ "permissions": ["*/*/*"] })).await.expect(403);
    acme.ada.post("~/apps", json!({ "name": "Mine", "permissions": ["*/*/*"] })).await.expect(403);
    shop.bearer(&shop.tokens(&mut browser, "openid").await).get("~/users").await.expect(401);

    let lister = shop.bearer(&shop.tokens(&mut browser, "user/list/user").await);
    lister.get("~/users").await.expect(200);
    lister.get(&acme.of_ada("")).await.expect(403);
    let tokens = shop.tokens(&mut browser, "ebl").await;
    assert_eq!(part(&tokens.text("access_token"), 1)["aud"], json!([shop.id, acme.app.url()]));
    expect_error(shop.userinfo(&tokens).await, 403, "insufficient_scope");
    let all = shop.bearer(&tokens);
    all.get(&acme.of_ada("")).await.expect(200);
    all.delete(&acme.of_ada("")).await.expect(403);
    all.post("/v1/me/keys", json!({ "name": "For good" })).await.expect(403);

    acme.admin.patch(&app, json!({ "permissions": [] })).await.expect(200);
    all.get("~/users").await.expect(403);
}

#[tokio::test]
async fn a_key_that_an_app_makes_in_a_users_name_names_the_app_and_ends_with_it() {
    let (acme, shop, mut browser) = shop(json!({ "permissions": ["*/*/*"] })).await;
    let as_ada = shop.bearer(&shop.tokens(&mut browser, "ebl").await);
    let made = as_ada.post("/v1/me/keys", json!({ "name": "Sync" })).await.expect(201);
    assert_eq!(made["made_by"], json!({ "id": shop.id, "kind": "app", "client": "acme" }));
    let key = as_ada.with_token(&made.text("token"));
    assert_eq!(status_of(&key).await, 200);
    acme.admin.delete(&format!("~/apps/{}", shop.id)).await.expect(204);
    assert_eq!(status_of(&key).await, 401);
}

#[tokio::test]
async fn an_app_acts_as_itself_with_its_own_grants_until_its_token_expires() {
    let (acme, shop, _) = shop(json!({})).await;
    let tokens = shop.as_itself("").await.expect(200);
    assert!(tokens["refresh_token"].is_null() && tokens["id_token"].is_null());
    shop.bearer(&tokens).get("~/users").await.expect(403);
    acme.admin.grant(&shop.id, &["user/*/*"], None).await;
    shop.bearer(&tokens).get("~/users").await.expect(200);
    shop.bearer(&shop.as_itself("user/get/*").await).get("~/users").await.expect(403);

    acme.set("ebl.oidc.access_token_lifetime_seconds", 1).await;
    let brief = shop.bearer(&shop.as_itself("").await);
    pass(1.0).await;
    assert_eq!(status_of(&brief).await, 401);
}

#[tokio::test]
async fn issuing_and_using_an_apps_own_tokens_writes_nothing() {
    let (acme, shop, _) = shop(json!({})).await;
    shop.as_itself("").await.expect(200);
    let issue_and_use =
        async |_| assert_eq!(status_of(&shop.bearer(&shop.as_itself("roles").await)).await, 200);
    assert!(acme.takes_commits(0, issue_and_use).await);
}

#[tokio::test]
async fn nothing_but_a_signed_access_token_passes_for_one() {
    let (acme, shop, mut browser) = shop(json!({ "permissions": ["*/*/*"] })).await;
    let tokens = shop.tokens(&mut browser, "openid ebl").await;
    let access = tokens.text("access_token");
    let [header, claims, signature] = Vec::from_iter(access.split('.'))[..] else { panic!() };
    let changed = |place, name: &str, value: &str| {
        let mut json = part(&access, place);
        json[name] = value.into();
        BASE64URL_NOPAD.encode(json.to_string().as_bytes())
    };
    for token in [
        format!("{}.{claims}.", changed(0, "alg", "none")),
        format!("{header}.{}.{signature}", changed(1, "jti", "another")),
        format!("{header}.{claims}."),
        tokens.text("id_token"),
        tokens.text("refresh_token"),
        browser.cookie("ebl_session"),
    ] {
        assert_eq!(status_of(&acme.guest.with_token(&token)).await, 401, "{token}");
    }
    assert_eq!(status_of(&shop.bearer(&tokens)).await, 200);
}

#[tokio::test]
async fn a_mistyped_scope_does_not_leave_an_app_all_its_rights() {
    let (_acme, shop, _) = shop(json!({})).await;
    for scope in ["address/*", "address:read", "address/*/*,user/get/user"] {
        expect_error(shop.as_itself(scope).await, 400, "invalid_scope");
    }
}

#[tokio::test]
async fn what_has_shown_a_second_factor_lasts_when_one_is_required() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let without = shop.tokens(&mut browser, "offline_access").await;
    let code_without = shop.code(&mut browser, &[("scope", "offline_access")]).await;
    let (mut device, _) = Authenticator::enroll(&acme.ada).await;
    browser.open(&shop.link(&[("prompt", "login"), ("scope", "offline_access")])).await;
    browser.sign_in("ada").await.expect(200);
    let code = returned(&browser.submit(&[("code", &device.next())]).await, "code").unwrap();
    let with = shop.redeem(&code).await.expect(200);
    let redeemed_late = shop.redeem(&code_without).await.expect(200);

    acme.set("ebl.authn.require_totp", true).await;
    assert_eq!(status_of(&acme.ada).await, 200);
    shop.refresh(&with).await.expect(200);
    for tokens in [without, redeemed_late] {
        expect_error(shop.refresh(&tokens).await, 400, "invalid_grant");
    }
}

#[tokio::test]
async fn groups_are_claimed_up_to_a_thousand_and_never_cut_short() {
    let (acme, shop, _) = shop(json!({})).await;
    let join = async |number: usize| {
        let name = json!({"name": number.to_string()});
        let group = acme.admin.post("~/groups", name).await.expect(201).text("id");
        let member = format!("~/groups/{group}/members/{}", shop.id);
        acme.admin.request("PUT", &member).await.expect(201);
    };
    // In turn, as changes of one client's rights conflict with each other.
    stream::iter(0..1000).for_each(join).await;
    let token = shop.as_itself("groups").await.expect(200).text("access_token");
    assert_eq!(part(&token, 1)["groups"].as_array().unwrap().len(), 1000);
    join(1000).await;
    expect_error(shop.as_itself("groups").await, 400, "invalid_scope");
}
