use ebl::testing::json;

use crate::authn::support::Acme;
use crate::oidc::support::Browser;

#[tokio::test]
async fn a_clients_brand_lies_over_the_servers_on_pages_and_in_mails() {
    let acme = Acme::start().await;
    for (key, value) in [("color", "#112233"), ("help_url", "https://help.example/?a=\"><b>")] {
        acme.admin
            .put(&format!("/v1/config/ebl.brand.{key}"), json!({ "value": value }))
            .await
            .expect(201);
    }
    acme.set("ebl.brand.color", "#ffff00").await;
    acme.set("ebl.brand.logo", "data:image/svg+xml;base64,PHN2Zy8+").await;
    for (key, value) in [
        ("color", "red;}"),
        ("privacy_url", "javascript:alert(1)"),
        ("logo", "https://cdn.example/a.png"),
        ("logo", "data:text/html;base64,AAAA"),
    ] {
        acme.admin
            .put(&format!("~/config/ebl.brand.{key}"), json!({ "value": value }))
            .await
            .expect(422);
    }
    let mut browser = Browser::at(&acme.guest, "acme");
    let page = browser.open("forgot").await.expect(200);
    assert!(!page.header("content-security-policy").unwrap().contains("unsafe"));
    for part in [
        "--accent:#ffff00;",
        "--on-accent:#000000",
        r#"alt="acme""#,
        "&quot;&gt;&lt;b&gt;\">Help</a>",
    ] {
        browser.shows(part);
    }
    let mut mailbox = acme.mailbox().await;
    browser.submit(&[("username", "ada")]).await.expect(200);
    let mail = mailbox.next().await.0;
    assert!(
        mail.contains("Help: https://help.example/") && mail.contains("/oidc/acme/logo"),
        "{mail}"
    );
    let logo = browser.open("logo").await.expect(200);
    assert!(
        logo.bytes() == b"<svg/>"
            && logo.header("content-security-policy").unwrap().ends_with("sandbox")
    );

    browser.open("/oidc/system/sign-in").await.expect(200);
    browser.shows("--accent:#112233;");
    browser.open("logo").await.expect(404);
}

#[tokio::test]
async fn the_app_chooses_the_language_before_the_user_and_the_user_before_the_browser() {
    let acme = Acme::start().await;
    let mut browser = Browser::at(&acme.guest, "acme");
    acme.set("ebl.language.default", "es").await;
    for (accepted, query, language, title) in [
        ("ja", "", "es", "Iniciar sesión"),
        ("ja, en;q=0.3, de-AT;q=0.8, fr;q=0", "", "de", "Anmelden"),
        ("de", "?ui_locales=it+fr-CA", "fr", "Se connecter"),
    ] {
        browser.accept_language = accepted;
        browser.open(&format!("sign-in{query}")).await.expect(200);
        browser.shows(&format!(r#"<html lang="{language}">"#));
        browser.shows(&format!("<h1>{title}</h1>"));
    }
    browser.open("sign-in").await;
    browser.submit(&[("username", "ada"), ("password", "a guess")]).await.expect(400);
    browser.shows("Der Benutzername oder das Passwort ist falsch.");

    let mut mailbox = acme.mailbox().await;
    for (locale, greeting) in [(None, "Guten Tag"), (Some("fr-BE"), "Bonjour")] {
        acme.admin.patch(&acme.of_ada(""), json!({ "locale": locale })).await.expect(200);
        browser.open("forgot").await;
        browser.submit(&[("username", "ada")]).await.expect(200);
        assert!(mailbox.next().await.0.contains(greeting), "{greeting}");
    }
    browser.open("sign-in").await;
    let signed_in = browser.sign_in("ada").await;
    browser.follow(signed_in).await;
    browser.shows("Vous êtes connecté");
}

#[tokio::test]
async fn an_operator_adds_a_language_and_a_client_overrides_a_message_as_text() {
    let acme = Acme::start().await;
    let italian = json!({ "value": { "it": { "sign_in": "Accedi", "password": "Parola" } } });
    let boss = acme.app.user_with("acme", "boss", &["*/*/*"]).await;
    boss.put("~/config/ebl.language.added", italian.clone()).await.expect(403);
    acme.admin.put("/v1/config/ebl.language.added", italian).await.expect(201);
    for (key, text) in
        [("sign_in.forgott", "?"), ("sign_in.to_app", "{{ ap }}"), ("mail.reset.text", "No link")]
    {
        let wrong = json!({ "value": { "de": { key: text } } });
        for author in [&boss, &acme.admin] {
            author.put("~/config/ebl.language.overrides", wrong.clone()).await.expect(422);
        }
    }
    let own = json!({ "it": { "password": "<b>{% if %}" }, "en": { "mail.reset.subject": "Key for {{ client_name }}" } });
    boss.put("~/config/ebl.language.overrides", json!({ "value": own })).await.expect(201);
    let mut browser = Browser::at(&acme.guest, "acme");
    browser.open("sign-in?ui_locales=it").await.expect(200);
    for part in ["<h1>Accedi</h1>", ">&lt;b&gt;{% if %}<", "Username or e-mail"] {
        browser.shows(part);
    }
    let mut mailbox = acme.mailbox().await;
    acme.guest.post("~/password-resets", json!({ "username": "ada" })).await.expect(204);
    assert_eq!(mailbox.next().await.header("Subject"), "Key for acme");
}
