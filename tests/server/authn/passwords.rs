use ebl::testing::{PASSWORD, json};

use super::support::{Acme, Authenticator, NEW_PASSWORD, set, status_of};

/// `password` as PBKDF2-SHA1, from RFC 6070.
const IMPORTED: &str = "pbkdf2_sha1$4096$salt$SwB5AbdlSJq+rUnZJvch0GWkKcE=";

#[tokio::test]
async fn a_weak_password_is_refused_with_the_reason() {
    let acme = Acme::start().await;
    let create = |password: &str| {
        acme.admin.post("~/users", json!({ "username": "grace", "password": password }))
    };
    create("eleven char").await.expect_problem(422, "password_too_short");
    create("password1234").await.expect_problem(422, "password_common");
    create("Grace-1906-12-09").await.expect_problem(422, "password_like_username");
    create(&"long enough ".repeat(100)).await.expect_problem(422, "password_too_long");
    assert_eq!(acme.admin.list("~/users").await.len(), 1);

    acme.set("ebl.authn.password_min_length", 30).await;
    assert!(create("grace-likes-long-walks").await.expect(422).text("detail").contains("30"));
    let long: String = (0..200).map(|n| n.to_string()).collect();
    create(&long).await.expect(201);
    acme.try_sign_in("grace", &long).await.expect(201);
    acme.try_sign_in("grace", &long[..long.len() - 1]).await.expect(401);
}

#[tokio::test]
async fn a_password_is_the_same_in_either_unicode_form() {
    let acme = Acme::start().await;
    let decomposed = json!({ "password": "cre\u{300}me bru\u{302}le\u{301}e for two" });
    acme.admin.put(&acme.of_ada("/password"), decomposed).await.expect(204);
    acme.try_sign_in(" ADA@example.com ", "crème brûlée for two").await.expect(201);
}

#[tokio::test]
async fn every_failed_sign_in_gets_the_same_answer() {
    let acme = Acme::start().await;
    acme.admin.post("~/users", json!({ "username": "no-password" })).await.expect(201);
    let right = json!({ "username": "ada", "password": PASSWORD });
    let mut replies = vec![
        acme.try_sign_in("ada", NEW_PASSWORD).await,
        acme.try_sign_in("nobody", PASSWORD).await,
        acme.try_sign_in("no-password", "").await,
        acme.try_sign_in(&"x".repeat(100_000), &"y".repeat(100_000)).await,
        acme.guest.within("nowhere").post("~/sessions", right).await,
    ];
    acme.set_ada("disabled").await;
    replies.push(acme.try_sign_in("ada", PASSWORD).await);
    acme.set_ada("active").await;
    acme.set_client("suspended").await;
    replies.push(acme.try_sign_in("ada", PASSWORD).await);
    for reply in replies {
        let reply = reply.expect_problem(401, "invalid_credentials");
        assert_eq!(reply["detail"], "the username or the password is wrong");
    }
}

#[tokio::test]
async fn changing_ones_password_needs_the_current_one_and_ends_the_other_sessions() {
    let acme = Acme::start().await;
    let elsewhere = acme.ada_again().await;
    let change = |current| {
        let body = json!({ "current_password": current, "password": NEW_PASSWORD });
        acme.ada.put("/v1/me/password", body)
    };
    change("a guess at it").await.expect_problem(403, "wrong_password");
    assert_eq!(status_of(&elsewhere).await, 200);

    change(PASSWORD).await.expect(204);
    assert_eq!((status_of(&acme.ada).await, status_of(&elsewhere).await), (200, 401));
    acme.try_sign_in("ada", PASSWORD).await.expect(401);
    acme.try_sign_in("ada", NEW_PASSWORD).await.expect(201);
}

#[tokio::test]
async fn a_grant_sets_neither_ones_own_password_nor_that_of_somebody_who_holds_more() {
    let acme = Acme::start().await;
    let helpdesk = acme.app.user_with("acme", "helpdesk", &["authn/set/password"]).await;
    let new = json!({ "password": NEW_PASSWORD });
    helpdesk.put(&format!("~/users/{}/password", helpdesk.id()), new.clone()).await.expect(403);
    helpdesk.put("~/users/usr_0/password", new.clone()).await.expect(404);

    helpdesk.put(&acme.of_ada("/password"), new.clone()).await.expect(204);
    assert_eq!(status_of(&acme.ada).await, 401);
    acme.admin.grant(acme.ada.id(), &["user/delete/user"], None).await;
    helpdesk.put(&acme.of_ada("/password"), new).await.expect(403);
}

#[tokio::test]
async fn an_imported_or_outdated_hash_is_replaced_at_the_next_sign_in() {
    let acme = Acme::start().await;
    let import = |hash: &str| {
        acme.admin.post("~/users", json!({ "username": "grace", "password_hash": hash }))
    };
    import(&IMPORTED.replace("4096", "9000000")).await.expect(422);
    import("5f4dcc3b5aa765d61d8327deb882cf99").await.expect(422);
    import(IMPORTED).await.expect(201);

    let rehashes_after_sign_in = async || {
        acme.try_sign_in("grace", "password").await.expect(201);
        acme.events("authn/rehashed/password").await.len()
    };
    acme.try_sign_in("grace", "Password").await.expect(401);
    assert_eq!([rehashes_after_sign_in().await, rehashes_after_sign_in().await], [1, 1]);
    set(&acme.app.operator(), "ebl.authn.hash_iterations", 3).await;
    assert_eq!([rehashes_after_sign_in().await, rehashes_after_sign_in().await], [2, 2]);
}

#[tokio::test]
async fn a_refusal_is_no_quicker_for_an_unknown_user_than_an_imported_hash_takes() {
    let acme = Acme::start().await;
    let dear = format!("$2b$12${}", ".".repeat(53));
    acme.admin
        .post("~/users", json!({ "username": "old", "password_hash": dear }))
        .await
        .expect(201);
    // Only a floor is asserted, so a busy machine cannot fail it: no processor does cost 12 in 0.1 s.
    for username in ["nobody", "ada", "old", "nobody"] {
        let started = std::time::Instant::now();
        acme.try_sign_in(username, "a guess").await.expect(401);
        assert!(started.elapsed().as_millis() >= 200, "{username}");
    }
}

#[tokio::test]
async fn a_new_users_address_cannot_be_their_password() {
    let (acme, address) = (Acme::start().await, "grace.hopper@example.com");
    let user = json!({ "username": "u1001", "email": address, "password": address });
    acme.admin.post("~/users", user).await.expect_problem(422, "password_like_username");
}

#[tokio::test]
async fn a_typo_past_the_bytes_that_bcrypt_reads_does_not_become_the_password() {
    let (acme, start) = (Acme::start().await, "plum orchard at dusk ".repeat(4));
    // Of `start` and "right".
    let hash = "$2b$04$qNCyMXA22bPLlCTenaY5zunwg3mpi9HSQJgUDUtTn.Pc16nNqCnGy";
    acme.admin
        .post("~/users", json!({ "username": "bob", "password_hash": hash }))
        .await
        .expect(201);
    for end in ["wrong", "right"] {
        acme.try_sign_in("bob", &format!("{start}{end}")).await.expect(201);
    }
}

#[tokio::test]
async fn a_user_is_told_when_their_password_or_second_factor_changes() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let (_, codes) = Authenticator::enroll(&acme.ada).await;
    assert!(mailbox.next_of_any_kind().await.header("Subject").starts_with("Your second factor"));
    let login = json!({ "username": "ada", "password": PASSWORD, "code": codes[0] });
    acme.guest.post("~/sessions", login).await.expect(201);
    assert!(mailbox.next_of_any_kind().await.header("Subject").starts_with("A recovery code"));
    let password = json!({ "password": "quince hedge at dawn" });
    acme.admin.put(&acme.of_ada("/password"), password).await.expect(204);
    assert!(mailbox.next_of_any_kind().await.header("Subject").starts_with("Your password"));
}
