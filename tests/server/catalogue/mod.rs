//! Walks every operation, to prove that all is denied unless it is granted.

mod allowed;
mod edge;
mod world;

use std::collections::BTreeSet;

use ebl::App;
use ebl::bus::{Access, Entry};
use ebl::testing::{PASSWORD, Pending, Session, TestApp, json};

/// Each of these has been reviewed for what it tells a stranger.
const PUBLIC: &[&str] = &[
    "authn/accept/invitation",
    "authn/create/account",
    "authn/create/session",
    "authn/enroll/totp",
    "authn/request/registration",
    "authn/request/reset",
    "authn/reset/password",
    "authn/verify/email",
    "bus/describe/operation",
];

/// Each of these has been reviewed for acting on its caller alone.
const OWN: &[&str] = &[
    "address/create/personal-book",
    "address/get/own-card",
    "address/list/personal-book",
    "address/list/personal-collection",
    "address/set/own-card",
    "address/update/own-card",
    "authn/begin/passkey",
    "authn/change/email",
    "authn/change/password",
    "authn/clear/session",
    "authn/confirm/totp",
    "authn/create/key",
    "authn/create/passkey",
    "authn/create/totp",
    "authn/delete/key",
    "authn/delete/session",
    "authn/disable/totp",
    "authn/end/session",
    "authn/get/appearance",
    "authn/get/identity",
    "authn/get/totp",
    "authn/list/impersonation",
    "authn/list/key",
    "authn/list/passkey",
    "authn/list/session",
    "authn/remove/passkey",
    "authn/rename/passkey",
    "authn/renew/recovery-code",
    "authn/request/verification",
    "authz/list/workplace",
    "bus/list/allowed-operation",
    "config/delete/preference",
    "config/get/preference",
    "config/list/preference",
    "config/reveal/preference",
    "config/set/preference",
    "store/get/own-usage",
    "user/get/profile",
    "user/reveal/profile",
    "user/update/profile",
];

fn addresses(app: &TestApp, access: Access) -> BTreeSet<&str> {
    let entries = app.bus().catalogue().entries().filter(|entry| entry.access() == access);
    entries.map(|entry| entry.address().as_str()).collect()
}

/// The operation by the generic route, and by its own if it has one.
fn requests(entry: &Entry, caller: &Session) -> Vec<(Pending, bool)> {
    let mut requests = vec![(caller.request("POST", &format!("~/bus/{}", entry.address())), true)];
    if let Some(route) = entry.route() {
        let path = route
            .fields()
            .fold(route.path.to_owned(), |path, field| path.replace(&format!("{{{field}}}"), "1"));
        requests.push((caller.request(route.method.as_str(), &path), route.path.starts_with('~')));
    }
    requests
}

#[tokio::test]
async fn only_the_reviewed_operations_are_public_or_own() {
    let app = TestApp::start(App::new()).await;
    assert_eq!(addresses(&app, Access::Public), BTreeSet::from_iter(PUBLIC.iter().copied()));
    assert_eq!(addresses(&app, Access::Own), BTreeSet::from_iter(OWN.iter().copied()));
}

#[tokio::test]
async fn nothing_else_answers_a_caller_without_a_grant() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    app.client("other").await;
    let mut member = app.user("acme", "ada").await;
    let mut outsider = app.user_with("other", "eve", &["*/*/*"]).await.within("acme");
    let anonymous = app.anonymous().within("acme");

    let mut walked = 0;
    for entry in app.bus().catalogue().entries() {
        let address = entry.address().as_str();
        for (who, caller) in
            [("anonymous", &anonymous), ("member", &member), ("outsider", &outsider)]
        {
            for (request, is_in_acme) in requests(entry, caller) {
                let reply = request.await;
                let is_open = PUBLIC.contains(&address)
                    || (OWN.contains(&address)
                        && (who == "member" || (who == "outsider" && !is_in_acme)));
                let expected: &[u16] = match entry.access() {
                    Access::Internal => &[404],
                    _ if is_open => &[200, 201, 202, 204, 401, 403, 404, 409, 422],
                    _ if who == "anonymous" => &[401],
                    _ => &[403],
                };
                assert!(expected.contains(&reply.status()), "{address} as {who}: {}", reply.json());
                walked += 1;
            }
        }
        if OWN.contains(&address) && entry.address().noun() == "session" {
            // That may have signed them out.
            member = anonymous.sign_in("acme", "ada", PASSWORD).await;
            outsider = anonymous.sign_in("other", "eve", PASSWORD).await.within("acme");
        }
    }
    assert!(walked > 500, "{walked}");
}

#[tokio::test]
async fn not_even_an_operator_reaches_an_internal_operation() {
    let app = TestApp::start(App::new()).await;
    let internal = addresses(&app, Access::Internal);
    assert!(internal.contains("authn/verify/token"));
    let document = app.anonymous().get("/openapi.json").await.json().to_string();
    let listed = app.operator().get("/v1/bus").await.expect(200).json().to_string();
    for address in internal {
        app.operator()
            .post(&format!("~/bus/{address}"), json!({}))
            .await
            .expect_problem(404, "unknown_address");
        assert!(
            !document.contains(&format!("`{address}`"))
                && !listed.contains(&format!("\"{address}\"")),
            "{address}"
        );
    }
}

#[tokio::test]
async fn an_outsider_cannot_tell_whether_a_client_exists() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    app.client("other").await;
    let outsider = app.user_with("other", "eve", &["*/*/*"]).await;
    for caller in [outsider, app.anonymous()] {
        for entry in app.bus().catalogue().exposed() {
            let [real, imagined] = ["acme", "nowhere"]
                .map(|client| requests(entry, &caller.within(client)).remove(0).0);
            let (real, imagined) = (real.await, imagined.await);
            assert_eq!((real.status(), &real["detail"]), (imagined.status(), &imagined["detail"]));
        }
    }
    app.operator().within("nowhere").get("~/users").await.expect(404);
}
