use ebl::testing::{PASSWORD, Pending, json};

use super::support::{Acme, Authenticator, at_once, count};

fn with_code(acme: &Acme, code: &str) -> Pending {
    acme.guest.post("~/sessions", json!({ "username": "ada", "password": PASSWORD, "code": code }))
}

#[tokio::test]
async fn a_second_factor_needs_the_password_and_counts_once_it_is_confirmed() {
    let acme = Acme::start().await;
    acme.ada.post("/v1/me/totp", json!({ "password": "a guess" })).await.expect(403);
    let secret = acme.ada.post("/v1/me/totp", json!({ "password": PASSWORD })).await.expect(201);
    assert!(secret.text("uri").starts_with("otpauth://totp/acme:ada?secret="));
    acme.ada.post("/v1/me/totp/confirm", json!({ "code": "12345" })).await.expect(422);
    acme.try_sign_in("ada", PASSWORD).await.expect(201);

    let mut device = Authenticator::new(&secret.text("secret"));
    let first = device.next();
    acme.ada.post("/v1/me/totp/confirm", json!({ "code": first })).await.expect(200);
    acme.try_sign_in("ada", PASSWORD).await.expect_problem(401, "mfa_required");
    with_code(&acme, &first).await.expect_problem(401, "invalid_code");
    let without_password = json!({ "username": "ada", "password": "a guess", "code": first });
    acme.guest
        .post("~/sessions", without_password)
        .await
        .expect_problem(401, "invalid_credentials");

    acme.ada.post("/v1/me/totp/disable", json!({ "password": "a guess" })).await.expect(403);
    acme.ada.post("/v1/me/totp/disable", json!({ "password": PASSWORD })).await.expect(204);
    acme.try_sign_in("ada", PASSWORD).await.expect(201);
}

#[tokio::test]
async fn no_code_is_accepted_twice_even_at_the_same_moment() {
    let acme = Acme::start().await;
    let (mut device, recovery) = Authenticator::enroll(&acme.ada).await;
    for code in [device.next(), recovery[0].to_uppercase()] {
        let replies = at_once((0..4).map(|_| with_code(&acme, &code))).await;
        assert_eq!((count(&replies, 201), count(&replies, 401)), (1, 3));
    }
    assert_eq!(acme.ada.get("/v1/me/totp").await["recovery_codes_left"], 9);

    let renewed =
        acme.ada.post("/v1/me/totp/recovery-codes", json!({ "password": PASSWORD })).await;
    with_code(&acme, &recovery[1]).await.expect(401);
    with_code(&acme, renewed["recovery_codes"][0].as_str().unwrap()).await.expect(201);
}

#[tokio::test]
async fn wrong_codes_have_a_limit_of_their_own_from_any_address() {
    let acme = Acme::start_with(&["--trusted-proxy", "127.0.0.0/8"]).await;
    let (mut device, _) = Authenticator::enroll(&acme.ada).await;
    for n in 0..5 {
        with_code(&acme, "12345")
            .header("x-forwarded-for", &format!("192.0.2.{n}"))
            .await
            .expect(401);
    }
    assert!(with_code(&acme, &device.next()).await.expect(429).header("retry-after").is_some());
}

#[tokio::test]
async fn a_client_can_require_a_second_factor() {
    let acme = Acme::start().await;
    let enroll = |password| {
        acme.guest.post("~/sessions/totp", json!({ "username": "ada", "password": password }))
    };
    enroll(PASSWORD).await.expect(409);
    acme.set("ebl.authn.require_totp", true).await;
    acme.try_sign_in("ada", PASSWORD).await.expect_problem(401, "mfa_enrollment_required");
    with_code(&acme, "123456").await.expect_problem(401, "mfa_enrollment_required");
    enroll("a guess").await.expect(401);

    let mut device = Authenticator::new(&enroll(PASSWORD).await.expect(200).text("secret"));
    let session = with_code(&acme, &device.next()).await.expect(201);
    assert_eq!(session["recovery_codes"].as_array().unwrap().len(), 10);
    enroll(PASSWORD).await.expect(409);
    let ada = acme.ada.with_token(&session.text("token"));
    ada.post("/v1/me/totp/disable", json!({ "password": PASSWORD })).await.expect(409);
}

#[tokio::test]
async fn requiring_a_second_factor_ends_the_sessions_without_one_for_good() {
    for path in ["~/config/ebl.authn.require_totp", "/v1/config/ebl.authn.require_totp"] {
        let acme = Acme::start().await;
        let off = json!({ "value": false });
        acme.admin.put("/v1/clients/system/config/ebl.authn.require_totp", off).await.expect(201);
        let older = acme.ada_again().await;
        let (mut device, _) = Authenticator::enroll(&acme.ada).await;
        let proven = acme.ada.with_token(&with_code(&acme, &device.next()).await.text("token"));

        acme.admin.put(path, json!({ "value": true })).await.expect(201);
        older.get("/v1/me").await.expect(401);
        proven.get("/v1/me").await.expect(200);
        acme.app.settle().await;
        acme.admin.delete(path).await.expect(204);
        older.get("/v1/me").await.expect(401);
        proven.get("/v1/me").await.expect(200);
    }
}

#[tokio::test]
async fn nobody_requires_a_second_factor_of_themselves_before_they_have_one() {
    let acme = Acme::start().await;
    acme.admin.grant(acme.ada.id(), &["*/*/*"], None).await;
    let (key, on) = ("ebl.authn.require_totp", json!({ "value": true }));
    let (own, default) = (format!("~/config/{key}"), format!("/v1/config/{key}"));
    acme.ada.put(&own, on.clone()).await.expect_problem(409, "would_lock_out");
    acme.admin.put(&default, on.clone()).await.expect_problem(409, "would_lock_out");
    assert_eq!(acme.ada.get(&own).await["value"], false);

    // Nor by uncovering a default that requires it.
    acme.ada.put(&own, json!({ "value": false })).await.expect(201);
    acme.admin.within("system").put(&own, json!({ "value": false })).await.expect(201);
    acme.admin.put(&default, on.clone()).await.expect(201);
    acme.ada.delete(&own).await.expect_problem(409, "would_lock_out");

    Authenticator::enroll(&acme.ada).await;
    acme.ada.put(&own, on).await.expect(200);
}

#[tokio::test]
async fn only_somebody_who_holds_as_much_removes_a_second_factor() {
    let acme = Acme::start().await;
    Authenticator::enroll(&acme.ada).await;
    acme.admin.grant(acme.ada.id(), &["*/*/*"], None).await;
    let helpdesk = acme.app.user_with("acme", "helpdesk", &["authn/*/*"]).await;
    helpdesk.delete(&acme.of_ada("/totp")).await.expect(403);
    acme.ada.delete(&acme.of_ada("/totp")).await.expect(403);
    assert_eq!(helpdesk.get(&acme.of_ada("/totp")).await["enabled"], true);

    acme.admin.delete(&acme.of_ada("/totp")).await.expect(204);
    acme.try_sign_in("ada", PASSWORD).await.expect(201);
}
