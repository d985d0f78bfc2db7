use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use ebl::testing::{Value, json};
use tokio::sync::mpsc;

use super::allow_loopback;
use crate::authn::support::{Acme, NEW_PASSWORD};
use crate::oidc::support::{Browser, RelyingParty, part, shop};

#[tokio::test]
async fn an_apps_own_claims_are_in_both_tokens_and_userinfo() {
    let claims = json!({ "customer": "user.attributes.customer", "firm": "client.external_id", "none": "user.attributes.none" });
    let (acme, app, mut browser) = shop(json!({ "claims": claims })).await;
    acme.admin
        .patch(&acme.of_ada(""), json!({ "attributes": { "customer": [7] } }))
        .await
        .expect(200);
    acme.admin.patch("~", json!({ "external_id": "F-1" })).await.expect(200);
    let tokens = app.tokens(&mut browser, "openid").await;
    let userinfo = app.userinfo(&tokens).await.json().clone();
    for claims in
        [part(&tokens.text("id_token"), 1), part(&tokens.text("access_token"), 1), userinfo]
    {
        assert_eq!(
            (&claims["customer"], &claims["firm"], claims.get("none")),
            (&json!([7]), &json!("F-1"), None)
        );
    }
    for (name, source) in [
        ("sub", "user.email"),
        ("Email", "user.username"),
        ("scope", "user.attributes.a"),
        ("a", "user.password"),
        ("a", "user.id.x"),
    ] {
        acme.admin
            .patch(&format!("~/apps/{}", app.id), json!({ "claims": { name: source } }))
            .await
            .expect(422);
    }
}

/// An app's endpoint for logout tokens, which fails the first time.
async fn listen() -> (String, mpsc::UnboundedReceiver<String>) {
    let (sender, tokens) = mpsc::unbounded_channel();
    let first = std::sync::Arc::new(std::sync::Once::new());
    let handler = async move |form: String| {
        let mut status = StatusCode::OK;
        first.call_once(|| status = StatusCode::SERVICE_UNAVAILABLE);
        if status.is_success() {
            sender.send(form.strip_prefix("logout_token=").unwrap().to_owned()).unwrap();
        }
        status
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
    (url, tokens)
}

#[tokio::test]
async fn an_app_is_told_of_each_way_in_which_a_session_ends() {
    let (acme, (url, mut told)) = (Acme::start().await, listen().await);
    let fields = json!({ "name": "Shop", "backchannel_logout_uri": url });
    acme.admin.post("~/apps", fields.clone()).await.expect(422);
    allow_loopback(&acme.admin).await;
    let app = RelyingParty::register(&acme.admin, "acme", fields).await;
    // The last leaves a browser's session, which a suspension would end too.
    for way in
        ["sign out", "end all", "disable", "suspend", "new password", "delete", "end offline"]
    {
        let user = acme.app.user("acme", &way.replace(' ', "-")).await;
        let (path, mut browser) =
            (format!("~/users/{}", user.id()), Browser::at(&acme.guest, "acme"));
        browser.open("sign-in").await;
        browser.sign_in(&way.replace(' ', "-")).await.expect(303);
        let scope = if way == "end offline" { "openid offline_access" } else { "openid" };
        let id_token = part(&app.tokens(&mut browser, scope).await.text("id_token"), 1);
        acme.admin.patch(&path, json!({ "display_name": "No reason to tell" })).await.expect(200);
        acme.app.settle().await;
        assert!(told.is_empty());
        match way {
            "sign out" => {
                browser.open("logout").await;
                browser.submit(&[]).await
            }
            "end offline" => {
                let sessions = acme.admin.list(&format!("{path}/sessions")).await;
                let offline = sessions.iter().find(|it| it["kind"] == "offline").unwrap();
                acme.admin
                    .delete(&format!("{path}/sessions/{}", offline["id"].as_str().unwrap()))
                    .await
            }
            "end all" => acme.admin.delete(&format!("{path}/sessions")).await,
            "disable" => acme.admin.patch(&path, json!({ "status": "disabled" })).await,
            "suspend" => acme.admin.patch("~", json!({ "status": "suspended" })).await,
            "new password" => {
                acme.admin
                    .put(&format!("{path}/password"), json!({ "password": NEW_PASSWORD }))
                    .await
            }
            _ => acme.admin.delete(&path).await,
        };
        let token =
            tokio::time::timeout(Duration::from_secs(60), told.recv()).await.expect(way).unwrap();
        let claims: Value = part(&token, 1);
        assert!(
            ["iss", "aud", "sub", "sid"].iter().all(|name| claims[name] == id_token[name]),
            "{way}: {claims}"
        );
        assert!(
            part(&token, 0)["typ"] == "logout+jwt"
                && claims["events"].is_object()
                && claims.get("nonce").is_none()
        );
        acme.set_client("active").await;
    }
}
