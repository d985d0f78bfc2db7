//! What libraries send with their default settings.

use data_encoding::BASE64URL_NOPAD;
use ebl::testing::{Reply, json};

use super::support::{Browser, Pairs, RelyingParty, expect_error, part, returned, shop, with_form};
use crate::authn::support::{Acme, status_of};

const NO_PKCE: &Pairs = &[("code_challenge", ""), ("code_challenge_method", "")];

#[tokio::test]
async fn an_app_with_a_secret_may_leave_pkce_out_unless_it_is_set_to_require_it() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let code = shop.code(&mut browser, NO_PKCE).await;
    shop.redeem_with(&code, &[("code_verifier", "")]).await.expect(200);
    let downgraded = shop.code(&mut browser, NO_PKCE).await;
    expect_error(shop.redeem(&downgraded).await, 400, "invalid_grant");

    let app = format!("~/apps/{}", shop.id);
    acme.admin.patch(&app, json!({ "require_pkce": true })).await.expect(200);
    let public = RelyingParty::register(&acme.admin, "acme", json!({ "public": true })).await;
    for strict in [&shop, &public] {
        let back = browser.open(&strict.link(NO_PKCE)).await;
        assert_eq!(returned(&back, "error").unwrap(), "invalid_request");
        strict.tokens(&mut browser, "openid").await;
    }
    acme.admin.grant(acme.ada.id(), &["client/*/app"], None).await;
    acme.ada.patch(&app, json!({ "require_pkce": false })).await.expect(403);
}

#[tokio::test]
async fn a_loopback_redirect_matches_on_any_port_and_in_nothing_else() {
    let (acme, native, mut browser) = shop(json!({ "public": true })).await;
    let uris = [
        "http://127.0.0.1/back",
        "http://[::1]:80/back?a",
        "http://localhost",
        "https://shop.example/",
    ];
    acme.admin
        .patch(&format!("~/apps/{}", native.id), json!({ "redirect_uris": uris }))
        .await
        .expect(200);
    for uri in ["http://127.0.0.1:51004/back", "http://[::1]:9/back?a", "http://localhost:8400/"] {
        let code = native.code(&mut browser, &[("redirect_uri", uri)]).await;
        native.redeem_with(&code, &[("redirect_uri", uri)]).await.expect(200);
    }
    let code = native.code(&mut browser, &[("redirect_uri", "http://127.0.0.1:1/back")]).await;
    let at_another_port = native.redeem_with(&code, &[("redirect_uri", "http://127.0.0.1:2/back")]);
    expect_error(at_another_port.await, 400, "invalid_grant");
    for uri in [
        "http://127.0.0.1:51004/other",
        "http://127.0.0.1:51004/back#",
        "http://127.0.0.1:70000/back",
        "http://127.0.0.1:1@evil.example/back",
        "http://127.0.0.1.evil.example/back",
        "http://127.0.0.10/back",
        "http://localhost:8400/back",
        "https://shop.example:8443/",
    ] {
        browser.open(&native.link(&[("redirect_uri", uri)])).await.expect(400);
    }
    for (origin, status) in [(acme.app.url(), 303), ("http://127.0.0.1:1", 400)] {
        let uri = format!("{origin}/docs/oauth2-redirect.html");
        browser
            .open(&native.link(&[("client_id", "ebl-docs"), ("redirect_uri", &uri)]))
            .await
            .expect(status);
    }
    let logout =
        format!("logout?client_id={}&post_logout_redirect_uri=http://localhost:9", native.id);
    Browser::at(&acme.guest, "acme").open(&logout).await.expect(303);
}

fn posted(browser: &Browser, name: &str) -> Option<String> {
    browser.between(&format!(r#"name="{name}" value=""#), "\"")
}

fn fragment(reply: &Reply) -> &str {
    reply.header("location").unwrap().split_once('#').unwrap().1
}

#[tokio::test]
async fn the_answer_comes_in_the_response_mode_that_was_asked_for() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    browser.open(&shop.link(&[("response_mode", "form_post"), ("state", "\"><b>")])).await;
    browser.sign_in("ada").await.expect(200);
    assert_eq!(posted(&browser, "state").unwrap(), "&quot;&gt;&lt;b&gt;");
    shop.redeem(&posted(&browser, "code").unwrap()).await.expect(200);

    let back = browser.open(&shop.link(&[("response_mode", "fragment")])).await;
    assert!(fragment(&back).starts_with("code=") && returned(&back, "code").is_none());
}

#[tokio::test]
async fn a_library_of_the_implicit_flow_is_told_what_to_set_where_it_listens() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    let back = browser.open(&shop.link(&[("response_type", "id_token token")])).await;
    assert!(fragment(&back).contains("set+response_type"));
    browser
        .open(&shop.link(&[("response_type", "id_token"), ("response_mode", "form_post")]))
        .await;
    assert_eq!(posted(&browser, "error").unwrap(), "unsupported_response_type");
    assert!(posted(&browser, "error_description").unwrap().contains("set response_type"));
}

#[tokio::test]
async fn a_page_of_any_origin_may_call_the_endpoints_but_not_the_pages() {
    let acme = Acme::start().await;
    let preflight = |path: &str| {
        let request = acme.guest.request("OPTIONS", &format!("/oidc/acme/{path}"));
        let request = request.header("origin", "https://shop.example");
        let request = request.header("access-control-request-method", "POST");
        request.header("access-control-request-headers", "authorization,x-library")
    };
    for path in ["userinfo", "token", "revoke", "jwks", ".well-known/openid-configuration"] {
        let reply = preflight(path).await.expect(200);
        assert_eq!(reply.header("access-control-allow-origin"), Some("*"));
        assert_eq!(reply.header("access-control-allow-headers"), Some("authorization,x-library"));
    }
    preflight("sign-in").await.expect_problem(405, "method_not_allowed");
    acme.guest.get("/oidc/acme/token").await.expect_problem(405, "method_not_allowed");
}

#[tokio::test]
async fn userinfo_takes_its_token_in_the_form_too() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let token = shop.tokens(&mut browser, "openid").await.text("access_token");
    let post = || {
        with_form(acme.guest.request("POST", "/oidc/acme/userinfo"), &[("access_token", &token)])
    };
    assert_eq!(post().await.expect(200)["sub"], acme.ada.id());
    expect_error(post().header("authorization", "Bearer another").await, 400, "invalid_request");
}

#[tokio::test]
async fn the_metadata_is_where_rfc_8414_puts_it() {
    for (flags, root) in [(&[][..], ""), (&["--public-url", "https://id.example.com/ebl/"], "/ebl")]
    {
        let guest = Acme::start_with(flags).await;
        let get = async |path: &str| guest.guest.get(path).await.expect(200).json().clone();
        let metadata =
            get(&format!("/.well-known/oauth-authorization-server{root}/oidc/acme")).await;
        assert_eq!(metadata, get("/oidc/acme/.well-known/openid-configuration").await);
    }
}

#[tokio::test]
async fn resource_may_be_repeated() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    let resources = "&resource=https://a.example&resource=https://b.example";
    browser.open(&(shop.link(&[]) + resources)).await.expect(200);
    assert!(returned(&browser.sign_in("ada").await, "code").is_some());
    let form = format!("grant_type=client_credentials{resources}");
    shop.post("token", &[]).body("application/x-www-form-urlencoded", form).await.expect(200);
}

#[tokio::test]
async fn an_app_can_have_rs256_access_tokens_which_no_id_token_passes_for() {
    let fields = json!({ "access_token_alg": "RS256", "permissions": ["*/*/*"] });
    let (acme, shop, mut browser) = shop(fields).await;
    let tokens = shop.tokens(&mut browser, "openid ebl").await;
    for tokens in [&tokens, &shop.as_itself("").await] {
        let header = part(&tokens.text("access_token"), 0);
        assert_eq!([&header["alg"], &header["typ"]], ["RS256", "at+jwt"]);
        assert_eq!(status_of(&shop.bearer(tokens)).await, 200);
    }
    let id_token = tokens.text("id_token");
    let header =
        BASE64URL_NOPAD.encode(part(&tokens.text("access_token"), 0).to_string().as_bytes());
    let relabelled = format!("{header}.{}", id_token.split_once('.').unwrap().1);
    for token in [id_token, relabelled] {
        assert_eq!(status_of(&acme.guest.with_token(&token)).await, 401);
    }
    let app = format!("~/apps/{}", shop.id);
    acme.admin.patch(&app, json!({ "access_token_alg": "none" })).await.expect(422);
}

#[tokio::test]
async fn introspection_gives_the_present_groups_and_roles_within_the_scope() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let tokens = shop.tokens(&mut browser, "groups roles").await;
    let bare = shop.tokens(&mut browser, "openid").await;
    let group = acme.admin.post("~/groups", json!({ "name": "Staff" })).await.text("id");
    acme.admin
        .put(&format!("~/groups/{group}/members/{}", acme.ada.id()), json!({}))
        .await
        .expect(201);
    acme.admin.post("~/grants", json!({ "subject": group, "role": "viewer" })).await.expect(201);
    for name in ["access_token", "refresh_token"] {
        for (tokens, rights) in
            [(&tokens, json!([["Staff"], ["viewer"]])), (&bare, json!([null, null]))]
        {
            let answer = shop.post("introspect", &[("token", &tokens.text(name))]).await;
            assert_eq!(json!([answer["groups"], answer["roles"]]), rights);
        }
    }
}

#[tokio::test]
async fn the_claims_have_the_names_and_the_verified_address_that_an_administrator_set() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let mut set = json!({ "given_name": "Ada", "family_name": "King", "email_verified": true });
    acme.admin.patch(&acme.of_ada(""), set.clone()).await.expect(200);
    set["name"] = json!("Ada King");
    for (scope, expected) in [("openid profile email", set), ("openid", json!({}))] {
        let tokens = shop.tokens(&mut browser, scope).await;
        for claims in [&part(&tokens.text("id_token"), 1), shop.userinfo(&tokens).await.json()] {
            for name in ["name", "given_name", "family_name", "email_verified"] {
                assert_eq!(claims[name], expected[name], "{name}");
            }
        }
    }
}
