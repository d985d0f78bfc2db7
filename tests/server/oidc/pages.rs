//! The pages, as a browser without scripts uses them.

use ebl::testing::{PASSWORD, json};

use super::support::{Browser, RelyingParty, part, returned, shop};
use crate::authn::support::{Acme, Authenticator, NEW_PASSWORD};

#[tokio::test]
async fn a_form_from_anywhere_else_is_refused() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let mut attacker = Browser::at(&acme.guest, "acme");
    attacker.open(&shop.link(&[])).await;
    browser.open(&shop.link(&[])).await;
    let fields = |csrf| [("username", "ada"), ("password", PASSWORD), ("csrf", csrf)];
    let (theirs, ours) = (attacker.cookie("ebl_csrf"), browser.cookie("ebl_csrf"));
    browser.form(&fields("")).await.expect(403);
    browser.form(&fields(&theirs)).await.expect(403);
    browser.form(&fields(&ours)).header("sec-fetch-site", "same-site").await.expect(403);
    let mut without_cookies = Browser::at(&acme.guest, "acme");
    without_cookies.html = browser.html.clone();
    without_cookies.form(&fields("")).await.expect(403);
    browser.form(&fields(&ours)).header("sec-fetch-site", "same-origin").await.expect(303);
}

#[tokio::test]
async fn pages_keep_text_as_text_under_a_strict_policy_with_guarded_cookies() {
    let acme = Acme::start_with(&["--public-url", "https://id.example.com/ebl"]).await;
    let shop = RelyingParty::register(&acme.admin, "acme", json!({})).await;
    let markup = r#""><script>alert(1)</script>"#;
    acme.admin.patch("~", json!({ "name": markup })).await.expect(200);
    let mut browser = Browser::at(&acme.guest, "acme");
    let page = browser.open(&shop.link(&[("login_hint", markup), ("state", markup)])).await;
    assert!(
        !browser.html.contains("<script>") && browser.html.contains("<header>&quot;&gt;&lt;script")
    );
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"));

    let cookie = browser.sign_in("ada").await.expect(303).header("set-cookie").unwrap().to_owned();
    assert!(cookie.starts_with("__Secure-ebl_session=ebl_web_"));
    assert!(cookie.ends_with("; HttpOnly; SameSite=Lax; Secure; Path=/ebl/oidc/acme"));
}

#[tokio::test]
async fn wrong_passwords_are_told_so_and_then_slowed_down() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    browser.open(&shop.link(&[])).await;
    for _ in 0..5 {
        browser.submit(&[("username", "ada"), ("password", "a guess")]).await.expect(400);
        assert!(browser.html.contains("The username or the password is wrong."));
    }
    assert!(browser.sign_in("ada").await.expect(429).header("retry-after").is_some());
}

#[tokio::test]
async fn the_password_alone_does_not_pass_a_second_factor() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let (mut device, recovery) = Authenticator::enroll(&acme.ada).await;
    browser.open(&shop.link(&[])).await;
    browser.sign_in("ada").await.expect(200);
    browser.clone().open(&shop.link(&[])).await.expect(200);
    browser.submit(&[("code", "")]).await.expect(400);
    browser.form(&[("code", &recovery[0]), ("ticket", "forged")]).await.expect(400);

    let mut too_late = browser.clone();
    let code = returned(&browser.submit(&[("code", &device.next())]).await, "code").unwrap();
    assert_eq!(
        part(&shop.redeem(&code).await.text("id_token"), 1)["amr"],
        json!(["pwd", "otp", "mfa"])
    );
    acme.admin
        .put(&acme.of_ada("/password"), json!({ "password": NEW_PASSWORD }))
        .await
        .expect(204);
    too_late.submit(&[("code", &recovery[0])]).await.expect(400);
}

#[tokio::test]
async fn a_required_second_factor_is_set_up_on_the_way_in() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    shop.code(&mut browser, &[]).await;
    acme.set("ebl.authn.require_totp", true).await;
    browser.open(&shop.link(&[("max_age", "0")])).await.expect(200);
    browser.clone().open(&shop.link(&[])).await.expect(200);
    browser.sign_in("ada").await.expect(200);
    let shown = browser.authenticator_key();
    browser.submit(&[("code", "12345")]).await.expect(400);
    assert_eq!(browser.authenticator_key(), shown);

    browser.submit(&[("code", &Authenticator::new(&shown).next())]).await.expect(200);
    assert_eq!(browser.html.matches("<li>").count(), 10);
    assert!(returned(&browser.go_on().await, "code").is_some());
}

#[tokio::test]
async fn opening_a_link_does_not_use_it_up_but_its_form_does() {
    let (acme, _, mut browser) = shop(json!({})).await;
    let mut mailbox = acme.mailbox().await;
    browser.open("register").await.expect(404);
    browser.open("forgot").await.expect(200);
    browser.submit(&[("username", "ada")]).await.expect(200);
    let mail = mailbox.next().await;
    browser.open(mail.link()).await.expect(200);
    browser.open(mail.link()).await.expect(200);
    browser.submit(&[("password", "password1234")]).await.expect(400);
    assert!(browser.html.contains("The password is too common"));
    browser.submit(&[("password", NEW_PASSWORD)]).await.expect(200);
    browser.open(mail.link()).await.expect(400);
    acme.try_sign_in("ada", NEW_PASSWORD).await.expect(201);
}

#[tokio::test]
async fn a_link_leads_on_to_a_sign_in_and_then_to_the_account_page() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let operator = acme.app.operator();
    for (admin, name, uri, more) in [
        (&operator, "Portal", "https://portal.example/back", json!({ "all_clients": true })),
        (&operator, "Billing", "https://billing.example/back", json!({})),
        (&acme.admin, "Desktop", "http://127.0.0.1/back", json!({ "public": true })),
    ] {
        let mut app = more;
        (app["name"], app["redirect_uris"]) = (json!(name), json!([uri]));
        admin.post("~/apps", app).await.expect(201);
    }
    let mut mailbox = acme.mailbox().await;
    let grace = json!({ "email": "grace@example.com", "username": "grace" });
    acme.admin.post("~/invitations", grace).await.expect(201);
    let mail = mailbox.next().await;
    assert_eq!(browser.open("signed-in").await.header("location"), Some("sign-in"));
    browser.open(mail.link()).await.expect(200);
    browser.submit(&[("password", PASSWORD)]).await.expect(200);
    browser.go_on().await.expect(200);
    assert!(browser.html.contains(r#"value="grace""#) && !browser.html.contains("ebl_lnk_"));

    let signed_in = browser.sign_in("grace").await;
    let account = browser.follow(signed_in).await.expect(303);
    assert!(account.header("location").unwrap().ends_with("/account?client=acme"));
    browser.open("signed-in").await.expect(200);
    let sites = browser.html.split("Go to ").skip(1).map(|it| it.split('<').next().unwrap());
    assert_eq!(Vec::from_iter(sites), ["Shop", "Portal"]);
    assert!(returned(&browser.open(&shop.link(&[])).await, "code").is_some());

    browser.open(mail.link()).await.expect(400);
    assert!(browser.html.contains(r#"href="forgot""#));
    browser.go_on().await.expect(200);
    assert!(browser.html.contains("<h1>Sign in</h1>"));
}

#[tokio::test]
async fn forgetting_the_password_keeps_the_username_and_the_way_back() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    browser.open(&shop.link(&[("login_hint", "grace"), ("state", "s")])).await.expect(200);
    let forgot =
        browser.submit(&[("username", "ada"), ("password", "a guess"), ("forgot", "1")]).await;
    assert!(!forgot.header("location").unwrap().contains("guess"));
    browser.follow(forgot).await.expect(200);
    assert!(
        browser.html.contains("Reset your password") && browser.html.contains(r#"value="ada""#)
    );
    browser.submit(&[("username", "ada")]).await.expect(200);
    browser.go_on().await.expect(200);
    assert!(browser.html.contains(r#"value="ada""#));
    assert_eq!(returned(&browser.sign_in("ada").await, "state").unwrap(), "s");
}
