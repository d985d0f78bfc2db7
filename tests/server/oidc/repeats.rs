//! Forms that are sent twice, by a double click or a reload.

use ebl::testing::{PASSWORD, json};

use super::support::{Browser, returned, shop};
use crate::authn::support::{Authenticator, NEW_PASSWORD};

#[tokio::test]
async fn the_form_of_a_link_succeeds_each_time_but_only_as_it_was_first_sent() {
    let (acme, _, mut browser) = shop(json!({})).await;
    acme.set("ebl.authn.self_registration", true).await;
    let mut mailbox = acme.mailbox().await;
    for (request, title) in [
        (acme.ada.post("/v1/me/email/verification", json!({})), "Your address is confirmed"),
        (
            acme.guest.post("~/password-resets", json!({ "username": "ada" })),
            "Your password is changed",
        ),
        (acme.admin.post("~/invitations", json!({ "email": "grace@example.com" })), "is ready"),
        (acme.guest.post("~/registrations", json!({ "email": "edith@example.com" })), "is ready"),
    ] {
        request.await;
        let mail = mailbox.next().await;
        let mut elsewhere = Browser::at(&acme.guest, "acme");
        elsewhere.open(mail.link()).await.expect(200);
        browser.open(mail.link()).await.expect(200);
        let changed = browser.form(&[("password", "medlar grove at noon")]);

        for page in browser.submit_thrice(&[("password", NEW_PASSWORD)]).await {
            assert_eq!(page.expect(200).bytes(), browser.html.as_bytes());
        }
        assert!(browser.html.contains(title));
        changed.await.expect(400);
        elsewhere.submit(&[("password", NEW_PASSWORD)]).await.expect(400);
    }
    assert_eq!(acme.events("authn/changed/password").await.len(), 2);
    acme.try_sign_in("edith@example.com", NEW_PASSWORD).await.expect(201);
}

#[tokio::test]
async fn reloading_asks_for_no_second_link_but_filling_the_form_in_again_does() {
    let (acme, _, mut browser) = shop(json!({})).await;
    let mut mailbox = acme.mailbox().await;
    for _ in 0..2 {
        browser.open("forgot").await.expect(200);
        let reloads = Vec::from_iter((0..40).map(|_| browser.form(&[("username", "ada")])));
        for reload in reloads {
            reload.await.expect(200);
        }
        browser.open(mailbox.next().await.link()).await.expect(200);
    }
    assert_eq!(acme.events("mail/queued/message").await.len(), 2);
}

#[tokio::test]
async fn the_recovery_codes_are_shown_again_until_the_user_signs_out() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    acme.set("ebl.authn.require_totp", true).await;
    browser.open(&shop.link(&[])).await.expect(200);
    browser.sign_in("ada").await.expect(200);
    let code = Authenticator::new(&browser.authenticator_key()).next();
    let after_sign_out = browser.form(&[("code", &code)]);
    for page in browser.submit_thrice(&[("code", &code)]).await {
        assert!(page.headers("set-cookie").any(|it| it.contains(&browser.cookie("ebl_session"))));
        assert_eq!(page.expect(200).bytes(), browser.html.as_bytes());
    }
    let recovery_code = browser.between("<li><code>", "<").unwrap();
    assert!(returned(&browser.go_on().await, "code").is_some());

    browser.open("logout").await.expect(200);
    browser.submit(&[]).await.expect(200);
    assert!(after_sign_out.await.expect(303).header("location").unwrap().starts_with("sign-in?"));
    let login = json!({ "username": "ada", "password": PASSWORD, "code": recovery_code });
    acme.guest.post("~/sessions", login).await.expect(201);
}

#[tokio::test]
async fn a_repeated_code_signs_in_once_and_counts_as_one_try() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    let (mut device, _) = Authenticator::enroll(&acme.ada).await;
    browser.open(&shop.link(&[("prompt", "login")])).await.expect(200);
    browser.sign_in("ada").await.expect(200);
    for page in browser.submit_thrice(&[("code", "12345")]).await {
        page.expect(400);
    }
    assert_eq!(acme.events("authn/refused/totp").await.len(), 1);
    for back in browser.submit_thrice(&[("code", &device.next())]).await {
        shop.redeem(&returned(&back, "code").unwrap()).await.expect(200);
    }
    assert_eq!(acme.ada.list("/v1/me/sessions").await.len(), 2);
}

#[tokio::test]
async fn a_browser_keeps_its_authenticator_key_and_shares_it_with_no_other() {
    let (acme, shop, mut browser) = shop(json!({})).await;
    acme.set("ebl.authn.require_totp", true).await;
    browser.open(&shop.link(&[])).await.expect(200);
    let pages = browser.submit_thrice(&[("username", "ada"), ("password", PASSWORD)]).await;
    let key = browser.authenticator_key();
    assert!(pages.iter().all(|page| String::from_utf8_lossy(page.bytes()).contains(&key)));

    let mut other = Browser::at(&acme.guest, "acme");
    other.open(&shop.link(&[])).await.expect(200);
    other.sign_in("ada").await.expect(200);
    assert_ne!(other.authenticator_key(), key);
    browser.submit(&[("code", &Authenticator::new(&key).next())]).await.expect(400);
    assert!(browser.html.contains("has replaced your key"));
    let key = browser.authenticator_key();
    assert_ne!(other.authenticator_key(), key);
    browser.submit(&[("code", &Authenticator::new(&key).next())]).await.expect(200);
}

#[tokio::test]
async fn signing_in_again_with_a_double_click_leaves_one_session_for_logout_to_end() {
    let (_acme, shop, mut browser) = shop(json!({})).await;
    let earlier = shop.tokens(&mut browser, "openid").await;
    browser.open(&shop.link(&[("prompt", "login")])).await.expect(200);
    browser.form(&[("username", "ada"), ("password", PASSWORD)]).await.expect(303);
    assert!(returned(&browser.sign_in("ada").await, "code").is_some());
    shop.userinfo(&earlier).await.expect(200);

    browser.open("logout").await.expect(200);
    browser.submit(&[]).await.expect(200);
    shop.userinfo(&earlier).await.expect(401);
}
