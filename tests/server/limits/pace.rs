//! Peers that are too slow, and callers that are too quick.

use std::sync::atomic::Ordering;
use std::time::Duration;

use ebl::App;
use ebl::testing::{TestApp, json};
use tokio::io::AsyncWriteExt;

use super::{Wire, eventually, gated};
use crate::metrics::sample;

#[tokio::test]
async fn a_request_that_never_arrives_is_given_up() {
    let app = TestApp::start_with(App::new(), &["--request-timeout=2s"]).await;
    let (silent, mut half) = (Wire::from(1, &app).await, Wire::from(1, &app).await);
    half.send("GET /healthz HTTP/1.1\r\nHo").await;
    let headers = "Content-Type: application/json\r\nContent-Length: 100000\r\n";
    let mut dripping = Wire::ask(&app, &app.operator(), "POST ~/users", headers).await;
    // No pause comes near the limit, but all together pass it.
    while tokio::time::timeout(Duration::from_millis(100), dripping.0.peek(&mut [0])).await.is_err()
    {
        dripping.0.write_all(b" ").await.unwrap();
    }
    assert_eq!(dripping.status().await, 408);
    let headers = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 100\r\n";
    let mut form = Wire::ask(&app, &app.operator(), "POST /oidc/system/token", headers).await;
    assert_eq!(form.status().await, 400, "a slow form is not too large");
    assert_eq!([silent.rest().await, half.rest().await], ["", ""]);
}

#[tokio::test]
async fn a_stalled_reader_holds_little_and_is_cut_off() {
    let (app, gate) = gated(&["--stall-timeout=1s"]).await;
    let mut stalled = Wire::ask(&app, &app.operator(), "GET ~/flood", "").await;
    assert_eq!(stalled.status().await, 200);
    // The one that remains is the scrape itself.
    eventually(async || sample(&app, r#"ebl_limit_in_use{limit="streams"}"#).await == 1.0).await;
    // Nearly all of this lies in the kernel's buffers.
    assert!(gate.flooded_bytes.load(Ordering::Relaxed) < 32 << 20);
}

#[tokio::test]
async fn each_caller_has_a_rate_of_its_own() {
    let app = TestApp::start_with(App::new(), &["--caller-rate=5/h"]).await;
    let (ada, bob) = (app.user("system", "ada").await, app.user("system", "bob").await);
    for _ in 0..5 {
        ada.get("/v1/me").await.expect(200);
    }
    let refusal = ada.get("/v1/me").await.expect_problem(429, "rate_limited");
    assert!((600..=720).contains(&refusal.header("retry-after").unwrap().parse().unwrap()));
    let over_dav = ada.request("PROPFIND", "/dav/").await.expect(429);
    assert!(over_dav.header("retry-after").is_some());
    bob.get("/v1/me").await.expect(200);
}

#[tokio::test]
async fn strangers_are_limited_by_their_source_whatever_token_they_make_up() {
    let flags = ["--anonymous-rate=2/h", "--trusted-proxy=127.0.0.1"];
    let app = TestApp::start_with(App::new(), &flags).await;
    let from = |source, token, path| {
        app.anonymous().with_token(token).get(path).header("x-forwarded-for", source)
    };
    from("2001:db8::1", "one", "/v1/me").await.expect(401);
    from("2001:db8::2", "two", "/v1/me").await.expect(401);
    for path in ["/v1/me", "/dav/", "/oidc/system/authorize"] {
        from("2001:db8::3", "three", path).await.expect(429);
    }
    from("2001:db8:1::1", "four", "/v1/me").await.expect(401);
    for path in ["/healthz", "/readyz", "/oidc/system/jwks"] {
        from("2001:db8::1", "", path).await.expect(200);
    }
    let admin = app.operator();
    let signed_in = admin.post("~/users", json!({"username": "ada"}));
    signed_in.header("x-forwarded-for", "2001:db8::1").await.expect(201);
}
