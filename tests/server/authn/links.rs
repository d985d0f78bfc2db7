use ebl::testing::{PASSWORD, Pending, json};

use super::support::{Acme, Authenticator, NEW_PASSWORD, at_once, count, pass, status_of};

fn ask_for_reset(acme: &Acme, username: &str) -> Pending {
    acme.guest.post("~/password-resets", json!({ "username": username }))
}

fn choose(acme: &Acme, path: &str, token: &str, password: &str) -> Pending {
    acme.guest.post(path, json!({ "token": token, "password": password }))
}

fn reset(acme: &Acme, token: &str) -> Pending {
    choose(acme, "~/password-resets/confirm", token, NEW_PASSWORD)
}

#[tokio::test]
async fn a_reset_link_works_once_ends_the_sessions_and_leaves_the_second_factor() {
    let acme = Acme::start_with(&["--public-url", "https://id.example.com/ebl/"]).await;
    let mut mailbox = acme.mailbox().await;
    Authenticator::enroll(&acme.ada).await;
    let request = ask_for_reset(&acme, "ada").header("host", "evil.example");
    request.header("x-forwarded-host", "evil.example").await.expect(204);
    let mail = mailbox.next().await;
    assert_eq!(
        (mail.header("To"), mail.header("From")),
        ("ada@example.com", "acme <no-reply@id.example.com>")
    );
    assert!(mail.link().starts_with("https://id.example.com/ebl/oidc/acme/reset?token=ebl_lnk_"));

    choose(&acme, "~/password-resets/confirm", mail.token(), "short").await.expect(422);
    let replies = at_once((0..4).map(|_| reset(&acme, mail.token()))).await;
    assert_eq!((count(&replies, 204), count(&replies, 422)), (1, 3));
    assert_eq!(status_of(&acme.ada).await, 401);
    acme.try_sign_in("ada", NEW_PASSWORD).await.expect_problem(401, "mfa_required");
}

#[tokio::test]
async fn a_link_stops_when_anything_that_it_rests_on_changes() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let mut link = async || {
        ask_for_reset(&acme, "ada").await.expect(204);
        mailbox.next().await.token().to_owned()
    };
    let is_dead =
        async |token: &str| _ = reset(&acme, token).await.expect_problem(422, "invalid_link");

    let (replaced, token) = (link().await, link().await);
    is_dead(&replaced).await;
    choose(&acme, "~/invitations/accept", &token, NEW_PASSWORD).await.expect(422);
    choose(&acme, "/v1/clients/system/password-resets/confirm", &token, NEW_PASSWORD)
        .await
        .expect(422);
    acme.admin.put(&acme.of_ada("/password"), json!({ "password": PASSWORD })).await.expect(204);
    is_dead(&token).await;

    let token = link().await;
    acme.set_ada("disabled").await;
    acme.set_ada("active").await;
    is_dead(&token).await;

    let token = link().await;
    acme.admin.patch(&acme.of_ada(""), json!({ "email": "ada@example.org" })).await.expect(200);
    is_dead(&token).await;
}

#[tokio::test]
async fn every_kind_of_link_expires() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    acme.set("ebl.authn.self_registration", true).await;
    for kind in ["reset", "invitation", "verification"] {
        acme.set(&format!("ebl.authn.{kind}_lifetime_seconds"), 5).await;
    }
    let mut links = Vec::new();
    for request in [
        ask_for_reset(&acme, "ada"),
        acme.admin.post("~/invitations", json!({ "email": "grace@example.com" })),
        acme.ada.post("/v1/me/email/verification", json!({})),
        acme.guest.post("~/registrations", json!({ "email": "edith@example.com" })),
    ] {
        assert!(matches!(request.await.status(), 201 | 204));
        links.push(mailbox.next().await.link().replace(acme.app.url(), ""));
    }
    pass(5.0).await;
    for link in links {
        let page = acme.guest.get(&link).await.expect(400);
        assert!(String::from_utf8_lossy(page.bytes()).contains("has expired"), "{link}");
    }
}

#[tokio::test]
async fn asking_for_a_reset_tells_nothing_and_cannot_flood_a_mailbox() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    acme.guest
        .within("nowhere")
        .post("~/password-resets", json!({ "username": "ada" }))
        .await
        .expect(204);
    for username in ["nobody", "ada"].iter().cycle().take(29) {
        ask_for_reset(&acme, username).await.expect(204);
    }
    ask_for_reset(&acme, "nobody").await.expect(429);
    for _ in 0..5 {
        assert_eq!(mailbox.next().await.header("To"), "ada@example.com");
    }
    let verify = || acme.ada.post("/v1/me/email/verification", json!({}));
    let replies = at_once((0..7).map(|_| verify())).await;
    assert_eq!((count(&replies, 204), count(&replies, 429)), (5, 2));
    assert_eq!(acme.events("mail/queued/message").await.len(), 10);
}

#[tokio::test]
async fn an_invited_user_chooses_a_password_and_becomes_active() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let invitation = json!({ "email": "grace@example.com", "display_name": "Grace Hopper", "given_name": "Grace" });
    acme.admin.grant(acme.ada.id(), &["authn/*/invitation"], None).await;
    acme.ada.post("~/invitations", invitation.clone()).await.expect(403);
    let user = acme.admin.post("~/invitations", invitation).await.expect(201);
    assert!(user["status"] == "invited" && user["given_name"] == "Grace");
    let (user, first) = (format!("~/users/{}", user.text("id")), mailbox.next().await);
    assert!(first.0.contains("Hello Grace Hopper,"));

    acme.ada.post(&format!("{user}/invitation"), json!({})).await.expect(204);
    let second = mailbox.next().await;
    let accept = |token| choose(&acme, "~/invitations/accept", token, NEW_PASSWORD);
    accept(first.token()).await.expect(422);
    acme.admin.patch(&user, json!({ "status": "disabled" })).await.expect(200);
    accept(second.token()).await.expect(422);
    acme.admin.patch(&user, json!({ "status": "invited" })).await.expect(200);
    accept(second.token()).await.expect(422);
    acme.ada.post(&format!("{user}/invitation"), json!({})).await.expect(204);
    let third = mailbox.next().await;
    accept(third.token()).await.expect(204);
    accept(third.token()).await.expect(422);

    let grace = acme.guest.sign_in("acme", "grace@example.com", NEW_PASSWORD).await;
    assert_eq!(grace.get("/v1/me/profile").await["email_verified"], true);
    acme.ada.post(&format!("{user}/invitation"), json!({})).await.expect(409);
}

#[tokio::test]
async fn a_new_address_needs_the_password_and_holds_once_it_is_verified() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let change = |password| {
        acme.ada.put("/v1/me/email", json!({ "email": "ada@example.org", "password": password }))
    };
    change("a guess").await.expect(403);
    change(PASSWORD).await.expect(204);
    let mut mails = [mailbox.next().await, mailbox.next().await];
    mails.sort_by_key(|mail| mail.header("To").to_owned());
    let [notice, verification] = mails;
    assert!(notice.0.contains("ada@example.org") && !notice.0.contains("token="));
    assert_eq!(acme.ada.get("/v1/me/profile").await["email"], "ada@example.com");

    let verify =
        || acme.guest.post("~/verifications/confirm", json!({ "token": verification.token() }));
    verify().await.expect(204);
    verify().await.expect(422);
    let profile = acme.ada.get("/v1/me/profile").await;
    assert_eq!(
        (&profile["email"], &profile["email_verified"]),
        (&json!("ada@example.org"), &json!(true))
    );
}

#[tokio::test]
async fn people_register_only_where_it_is_on_and_learn_nothing_of_others() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let register = |email| acme.guest.post("~/registrations", json!({ "email": email }));
    register("grace@example.com").await.expect_problem(403, "registration_closed");
    acme.set("ebl.authn.self_registration", true).await;

    register("ada@example.com").await.expect(204);
    assert!(mailbox.next().await.link().contains("/reset?"));
    register("grace@example.com").await.expect(204);
    let mail = mailbox.next().await;
    assert_eq!(acme.admin.list("~/users").await.len(), 1);

    let complete = |username| {
        let body = json!({ "token": mail.token(), "password": NEW_PASSWORD, "username": username });
        acme.guest.post("~/registrations/confirm", body)
    };
    complete("ada").await.expect(409);
    complete("ceo@example.com").await.expect(422);
    assert_eq!(complete("grace").await.expect(201)["email_verified"], true);
    complete("grace2").await.expect_problem(422, "invalid_link");
    acme.try_sign_in("grace", NEW_PASSWORD).await.expect(201);
}

#[tokio::test]
async fn a_link_stays_dead_when_the_address_changes_back() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    ask_for_reset(&acme, "ada").await.expect(204);
    let old = mailbox.next().await;
    for email in ["ada@example.org", "ada@example.com"] {
        acme.admin.patch(&acme.of_ada(""), json!({ "email": email })).await.expect(200);
    }
    reset(&acme, old.token()).await.expect_problem(422, "invalid_link");
    ask_for_reset(&acme, "ada").await.expect(204);
    reset(&acme, mailbox.next().await.token()).await.expect(204);
}

#[tokio::test]
async fn an_invitation_comes_in_its_locale_and_again_in_place_of_a_reset() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let german = json!({ "de": { "subject": "Einladung", "text": "{{ link }}" } });
    let template = json!({ "subject": "Invitation", "text": "{{ link }}", "translations": german });
    acme.set("ebl.mail.template.invitation", template).await;
    let invitation = json!({ "email": "grace@example.com", "locale": "de-CH" });
    assert_eq!(acme.admin.post("~/invitations", invitation).await.expect(201)["locale"], "de-CH");
    assert_eq!(mailbox.next().await.header("Subject"), "Einladung");

    ask_for_reset(&acme, "grace@example.com").await.expect(204);
    let again = mailbox.next().await;
    assert_eq!(again.header("Subject"), "Einladung");
    choose(&acme, "~/invitations/accept", again.token(), NEW_PASSWORD).await.expect(204);
}
