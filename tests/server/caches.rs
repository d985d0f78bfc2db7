//! What is kept of tokens and rights, and when it is not.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ebl::App;
use ebl::bus::{Dispatch, Envelope, Error};
use ebl::testing::{TestApp, json};
use tower::layer::layer_fn;
use tower::{ServiceExt, service_fn};

const QUESTIONS: [&str; 2] = ["authn/verify/token", "authz/find/allowed-resources"];

fn calls(app: &TestApp, address: &str) -> u64 {
    app.bus().entry(address).unwrap().meter().buckets().map(|(_, count)| count).sum()
}

#[tokio::test]
async fn a_token_and_its_rights_are_asked_about_once_until_they_change() {
    let app = TestApp::start(App::new()).await;
    let (admin, ada) = (app.client("acme").await, app.user("acme", "ada").await);
    ada.get("~/users").await.expect(403);
    let grant = json!({"subject": ada.id(), "role": "viewer"});
    let grant = admin.post("~/grants", grant).await.expect(201).text("id");
    let before = QUESTIONS.map(|address| calls(&app, address));
    for _ in 0..50 {
        ada.get("~/users").await.expect(200);
    }
    for (address, before) in QUESTIONS.iter().zip(before) {
        assert!(calls(&app, address) < before + 10, "{address} was called for each request");
    }
    admin.delete(&format!("~/grants/{grant}")).await.expect(204);
    ada.get("~/users").await.expect(403);
    admin.delete(&format!("~/users/{}/sessions", ada.id())).await.expect(204);
    ada.get("~/users").await.expect(401);
}

#[tokio::test]
async fn a_layer_on_the_bus_has_its_say_for_each_request() {
    for address in QUESTIONS {
        let refuses = Arc::new(AtomicBool::new(false));
        let switch = refuses.clone();
        let layer = layer_fn(move |inner: Dispatch| {
            let refuses = refuses.clone();
            service_fn(move |envelope: Envelope| {
                let is_asked = envelope.entry().address().as_str() == address;
                let (is_refused, inner) = (is_asked && refuses.load(Relaxed), inner.clone());
                async move {
                    if is_refused {
                        Err(Error::forbidden("no"))
                    } else {
                        inner.oneshot(envelope).await
                    }
                }
            })
        });
        let app = TestApp::start(App::new().with_bus(|bus| bus.layer(layer))).await;
        app.operator().get("~/users").await.expect(200);
        switch.store(true, Relaxed);
        app.operator().get("~/users").await.expect(403);
    }
}
