use ebl::App;
use ebl::testing::{PASSWORD, Pending, Reply, json};

use super::support::{Acme, NEW_PASSWORD, at_once, count, pass, status_of};

const BEHIND_A_PROXY: &[&str] = &["--trusted-proxy", "127.0.0.1"];

fn from(acme: &Acme, source: &str, username: &str, password: &str) -> Pending {
    acme.try_sign_in(username, password).header("x-forwarded-for", source)
}

/// Repeats a wrong guess until it is refused, and returns how many were judged, with the refusal.
async fn exhaust(guess: impl Fn(usize) -> Pending) -> (usize, Reply) {
    for judged in 0..120 {
        let reply = guess(judged).await;
        if reply.status() == 429 {
            return (judged, reply);
        }
        assert!(matches!(reply.status(), 401 | 403), "{}", reply.json());
    }
    panic!("guessing is never slowed down");
}

#[tokio::test]
async fn guessing_is_slowed_down_whether_or_not_the_account_exists() {
    let acme = Acme::start().await;
    for username in ["nobody", "ada"] {
        let (judged, refusal) = exhaust(|_| acme.try_sign_in(username, "a wrong guess")).await;
        assert_eq!(judged, 5);
        assert!(matches!(refusal.header("retry-after").unwrap().parse(), Ok(1..=5)));
    }
    acme.try_sign_in("ADA", PASSWORD).await.expect(429);
    pass(5.0).await;
    acme.try_sign_in("ada", PASSWORD).await.expect(201);
    assert_eq!(acme.events("authn/refused/password").await.len(), 5);
}

#[tokio::test]
async fn neither_parallel_guesses_nor_a_restart_get_more_tries() {
    let Acme { app, guest, .. } = Acme::start().await;
    let guess = || guest.post("~/sessions", json!({ "username": "ada", "password": "a guess" }));
    let replies = at_once((0..12).map(|_| guess())).await;
    assert_eq!((count(&replies, 401), count(&replies, 429)), (5, 7));

    let _app = app.restart(App::new()).await;
    assert!(exhaust(|_| guess()).await.0 <= 1);
}

#[tokio::test]
async fn a_stranger_cannot_lock_the_owner_out() {
    let acme = Acme::start_with(BEHIND_A_PROXY).await;
    let mut tries = Vec::new();
    for stranger in 1..=5 {
        // A new address within one's own /64 is no new source.
        let guess = |n| from(&acme, &format!("2001:db8:{stranger}::{n}"), "ada", "a wrong guess");
        tries.push(exhaust(guess).await.0);
    }
    assert_eq!(tries[..3], [5, 5, 5]);
    assert_eq!(tries[4], 1, "an account under attack leaves each new source one free try");
    from(&acme, "192.0.2.1", "ada", PASSWORD).await.expect(201);
}

#[tokio::test]
async fn one_source_cannot_guess_its_way_through_many_accounts() {
    let acme = Acme::start_with(BEHIND_A_PROXY).await;
    from(&acme, "192.0.2.1", "ada", PASSWORD).await.expect(201);
    // A password that is too long to be anyone's is refused without the work of a hash.
    let guess = "x".repeat(20_000);
    assert_eq!(exhaust(|n| from(&acme, "192.0.2.1", &format!("user-{n}"), &guess)).await.0, 100);
    from(&acme, "192.0.2.2", "user-0", &guess).await.expect(401);
    acme.ada.delete("/v1/me/sessions").await.expect(204);
    from(&acme, "192.0.2.1", "ada@example.com", PASSWORD).await.expect(201);
    from(&acme, "192.0.2.1", "ada", PASSWORD).await.expect(201);
}

#[tokio::test]
async fn a_sign_in_clears_the_count_in_the_commit_of_its_session() {
    let acme = Acme::start_with(BEHIND_A_PROXY).await;
    let guess = |_| from(&acme, "192.0.2.0", "ada", "a wrong guess");
    guess(0).await.expect(401);
    let from_a_new_address = async |n| {
        from(&acme, &format!("192.0.2.{n}"), "ada", PASSWORD).await.expect(201);
    };
    assert!(acme.takes_commits(1, from_a_new_address).await);
    assert_eq!(exhaust(guess).await.0, 5);
}

#[tokio::test]
async fn a_forwarded_address_is_not_believed_without_a_trusted_proxy() {
    let acme = Acme::start().await;
    assert_eq!(exhaust(|n| from(&acme, &format!("192.0.2.{n}"), "ada", "a guess")).await.0, 5);
}

#[tokio::test]
async fn a_stolen_token_cannot_be_used_to_guess_the_password() {
    let acme = Acme::start().await;
    let body = json!({ "current_password": "a guess", "password": NEW_PASSWORD });
    assert_eq!(exhaust(|_| acme.ada.put("/v1/me/password", body.clone())).await.0, 5);
}

#[tokio::test]
async fn other_requests_are_answered_during_a_flood_of_sign_ins() {
    let acme = Acme::start().await;
    let mut begun = acme.admin.get("~/events?pattern=authn/created/session").events().await;
    let flood =
        tokio::spawn(at_once(Vec::from_iter((0..60).map(|_| acme.try_sign_in("ada", PASSWORD)))));
    begun.next().await.unwrap();
    assert_eq!(status_of(&acme.ada).await, 200);
    assert!(!flood.is_finished());
    assert_eq!(count(&flood.await.unwrap(), 201), 60);
}

#[tokio::test]
async fn guesses_count_under_an_idempotency_key_too() {
    let acme = Acme::start().await;
    let guess = json!({ "username": "admin", "password": "a guess" });
    let once = |n: usize| {
        let request = acme.ada.within("system").post("~/sessions", guess.clone());
        request.header("idempotency-key", &n.to_string())
    };
    assert_eq!(exhaust(once).await.0, 5);
}
