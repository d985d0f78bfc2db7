//! The OpenID Connect edge calls with the server's authority, which no access check stops. So each
//! of its messages must carry its own proof, and that must count in no other client.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use ebl::App;
use ebl::bus::{Address, CallerKind, Client, Context, Dispatch, Envelope, Output};
use ebl::testing::{PASSWORD, TestApp, Value, json};
use parking_lot::Mutex;
use tower::ServiceExt;

use crate::authn::support::{Mailbox, NEW_PASSWORD, set};
use crate::oidc::support::{Browser, RelyingParty};
use crate::sign_in::allow_loopback;
use crate::sign_in::mock_provider::MockProvider;
use crate::sign_in::security_key::{PUBLIC_URL, SecurityKey};

/// Each has been reviewed for what a stranger can have it do.
const REVIEWED: &[&str] = &[
    "authn/accept/invitation",
    "authn/accept/passkey-invitation",
    "authn/authenticate/app-user",
    "authn/authorize/app",
    "authn/authorize/device",
    "authn/create/account",
    "authn/delete/browser-session",
    "authn/describe/issuer",
    "authn/find/browser-session",
    "authn/get/discovery",
    "authn/get/jwks",
    "authn/get/userinfo",
    "authn/inspect/link",
    "authn/introspect/token",
    "authn/issue/token",
    "authn/offer/sign-in",
    "authn/request/registration",
    "authn/request/reset",
    "authn/reset/password",
    "authn/review/device",
    "authn/revoke/token",
    "authn/verify/email",
    "client/find/client",
    "client/find/domain",
    "client/list/app-site",
    "federation/begin/sign-in",
    "federation/finish/sign-in",
    "federation/list/provider",
];

#[derive(Default)]
struct Watch {
    /// Calls are watched once this is set.
    other: OnceLock<Client>,
    /// Each address, with what the same input gave in the other client just before.
    calls: Mutex<Vec<(String, String)>>,
}

impl Watch {
    async fn note(&self, address: &Address, input: Value, cx: &Context) {
        let is_from_edge = cx.service() == "gateway"
            && cx.has_service_authority()
            && cx.caller().kind() == CallerKind::Anonymous;
        let Some(other) = self.other.get().filter(|_| is_from_edge) else { return };
        let abroad = cx.bus().context().as_caller(cx.caller().clone()).as_service();
        let input = input.as_object().cloned().unwrap();
        let answer = abroad.in_client(other.clone()).call_json(address, input, None).await;
        let text = match answer.and_then(|answer| answer.encode()) {
            Ok(Output::Json { body, .. }) => String::from_utf8(body).unwrap(),
            Ok(_) => String::new(),
            Err(error) => error.to_string(),
        };
        self.calls.lock().push((address.to_string(), text));
    }
}

fn watched(watch: Arc<Watch>) -> App {
    let layer = tower::layer::layer_fn(move |inner: Dispatch| {
        let watch = watch.clone();
        tower::service_fn(move |envelope: Envelope| {
            let (watch, inner) = (watch.clone(), inner.clone());
            async move {
                let (entry, cx) = (envelope.entry().clone(), envelope.context().clone());
                let input = envelope.input();
                watch.note(entry.address(), input, &cx).await;
                inner.oneshot(envelope).await
            }
        })
    });
    App::new().with_bus(|bus| bus.layer(layer))
}

#[tokio::test]
async fn the_edge_sends_only_reviewed_messages_whose_proofs_count_in_no_other_client() {
    let watch = Arc::new(Watch::default());
    let app = TestApp::start_with(watched(watch.clone()), &[PUBLIC_URL]).await;
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    set(&acme, "ebl.authn.self_registration", true).await;
    let ada = json!({"username": "ada", "email": "ada@example.com", "password": PASSWORD});
    let ada = acme.post("~/users", ada).await.expect(201).text("id");
    // An app that both issuers know, so that only the user's proofs tell them apart.
    let shop =
        RelyingParty::register(&acme, "system", json!({"all_clients": true})).await.at("acme");
    let mut mailbox = Mailbox::open(&acme, app.data_dir()).await;
    acme.post(&format!("~/users/{ada}/verification"), json!({})).await.expect(204);
    let verification = mailbox.next().await;
    acme.post("~/invitations", json!({"email": "grace@example.com"})).await.expect(201);
    let invitation = mailbox.next().await;
    acme.post("~/invitations", json!({"email": "mary@example.com"})).await.expect(201);
    let (second_invitation, provider) = (mailbox.next().await, MockProvider::start().await);
    allow_loopback(&acme).await;
    for admin in [&acme, &other] {
        provider.connect(admin, "staff", json!({})).await.expect(201);
    }
    let uid = other.get("~").await.expect(200).text("uid");
    let events_before = other.list("~/events").await;
    watch.other.set(Client::new("other", uid)).unwrap();

    let mut browser = Browser::at(&app.anonymous(), "acme");
    for page in [".well-known/openid-configuration", "/oidc/acme/jwks"] {
        browser.open(page).await.expect(200);
    }
    let tokens = shop.tokens(&mut browser, "openid profile").await;
    shop.code(&mut browser, &[]).await;
    shop.userinfo(&tokens).await.expect(200);
    assert!(shop.is_active(&tokens, "access_token").await);
    shop.post("revoke", &[("token", &tokens.text("refresh_token"))]).await.expect(200);
    browser.open("signed-in").await.expect(200);
    let codes = shop.post("device_authorization", &[]).await.expect(200);
    browser.open(&codes.text("verification_uri_complete")).await.expect(200);
    browser.submit(&[("allow", "1")]).await.expect(200);
    browser.open("logout").await.expect(200);
    browser.submit(&[]).await.expect(200);
    browser.open(second_invitation.link()).await.expect(200);
    let mut key = SecurityKey::new();
    key.use_in(&mut browser, &[]).await.expect(200);
    browser.open("sign-in").await.expect(200);
    key.use_in(&mut browser, &[]).await.expect(303);
    provider
        .sign_in(&mut browser, "sign-in?connection=staff", json!({"sub": "1"}))
        .await
        .expect(303);
    browser.open("/oidc/system/find?login_hint=ada@example.com").await.expect(200);
    browser.submit(&[("client", "acme")]).await.expect(303);
    browser.open("/oidc/acme/sign-in").await.expect(200);
    let password = [("password", NEW_PASSWORD)];
    let mut follow = async |link: &str, fields: &[(&str, &str)]| {
        browser.open(link).await.expect(200);
        browser.submit(fields).await.expect(200);
    };
    follow(verification.link(), &[]).await;
    follow(invitation.link(), &password).await;
    follow("forgot", &[("username", "ada")]).await;
    follow(mailbox.next().await.link(), &password).await;
    follow("register", &[("email", "joan@example.com")]).await;
    follow(mailbox.next().await.link(), &password).await;

    let calls = std::mem::take(&mut *watch.calls.lock());
    let addresses = BTreeSet::from_iter(calls.iter().map(|(address, _)| &**address));
    assert_eq!(addresses, BTreeSet::from_iter(REVIEWED.iter().copied()));
    for (address, abroad) in &calls {
        let leaks = ["usr_", "@example.com", "ebl_web_", "ebl_oag_", r#""active":true"#];
        assert!(!leaks.iter().any(|leak| abroad.contains(leak)), "{address}: {abroad}");
    }
    assert_eq!(other.list("~/events").await, events_before);
}
