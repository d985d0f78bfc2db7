//! Routes and pages that a program mounts itself.

use ebl::App;
use ebl::api::user::{CreateUser, ListUsers};
use ebl::testing::{Session, TestApp, json};
use ebl::web::routing::{any, get, post};
use ebl::web::{Anonymous, Outcome, Router, SignedIn, Visitor};

use crate::oidc::support::{Browser, with_form};

const PAGE: &str = r#"{% extends "layout.html" %}{% set title = "Users" %}{% block content %}
{{ page.items|length }} users{% for user in page.items %}<p>{{ user.username }} {{ user.display_name }}</p>{% endfor %}
<form method="post" action="all"><input type="hidden" name="csrf" value="{{ visit.csrf }}"></form>
{% endblock %}"#;

async fn count(SignedIn(cx): SignedIn) -> Outcome<String> {
    Ok(format!("{} in {}", cx.call(ListUsers::new()).await?.items.len(), cx.client().id()))
}

async fn echo(Anonymous(cx): Anonymous, body: String) -> String {
    format!("{:?} sent {} to {}", cx.caller().kind(), body.len(), cx.client().id())
}

async fn users(visitor: Visitor) -> Outcome {
    if let Some(new) = visitor.form::<CreateUser>()? {
        visitor.cx.call(new).await?;
    }
    visitor.show(PAGE, visitor.cx.call(visitor.query::<ListUsers>()?).await?)
}

async fn start(flags: &[&str]) -> TestApp {
    let routes = Router::new()
        .route("/x-count", get(count))
        .route("/x-count/{client}", get(count))
        .route("/x-echo/{kind}/{client}", post(echo))
        .route("/x-bare", get(async || "a".repeat(20_000)))
        .route("/x-misplaced/{client}", get(users))
        .nest("/oidc/{client}/x-users", Router::new().route("/all", any(users)));
    let app = TestApp::start_with(App::new().routes(routes), flags).await;
    app.client("acme").await;
    app.client("other").await;
    app
}

/// At the page, after the sign-in that it led to.
async fn visit(app: &TestApp, username: &str) -> Browser {
    let mut browser = Browser::at(&app.anonymous(), "acme");
    let away = browser.open("x-users/all?sort=a%26b").await;
    browser.follow(away).await.expect(200);
    let back = browser.sign_in(username).await;
    let page = format!("{}/oidc/acme/x-users/all?sort=a%26b", app.url());
    assert_eq!(back.header("location"), Some(&*page));
    browser.follow(back).await;
    browser
}

#[tokio::test]
async fn a_token_holder_has_their_own_rights_and_no_others() {
    let app = start(&[]).await;
    let (ada, bob) =
        (app.user_with("acme", "ada", &["user/list/user"]).await, app.user("acme", "bob").await);
    for path in ["/x-count", "/x-count/acme"] {
        assert_eq!(ada.get(path).await.expect(200).bytes(), b"2 in acme");
        bob.get(path).await.expect_problem(403, "forbidden");
        for stranger in [app.anonymous(), ada.with_token("ebl_ses_wrong")] {
            let refusal = stranger.get(path).await.expect_problem(401, "unauthenticated");
            assert_eq!(refusal["request_id"], refusal.header("x-request-id").unwrap());
        }
    }
    for path in ["/x-count/other", "/x-count/nobody"] {
        ada.get(path).await.expect_problem(403, "forbidden");
    }
    ada.delete("/x-count").await.expect_problem(405, "method_not_allowed");
}

#[tokio::test]
async fn a_stranger_reaches_only_active_clients_and_sends_little() {
    let app = start(&[]).await;
    let send = |from: &Session, client, bytes| {
        from.request("POST", &format!("/x-echo/erp/{client}")).body("text/plain", "a".repeat(bytes))
    };
    let stranger = app.anonymous();
    // Another program's token is none of EBL's business, and one of EBL's gives nothing here.
    for sender in [&stranger, &stranger.with_token("the-partners"), &app.operator()] {
        let reply = send(sender, "acme", 64 << 10).await.expect(200);
        assert_eq!(reply.bytes(), b"Anonymous sent 65536 to acme");
    }
    send(&stranger, "acme", (64 << 10) + 1).await.expect(413);
    app.operator().patch("/v1/clients/other", json!({"status": "suspended"})).await.expect(200);
    for client in ["other", "nobody"] {
        send(&stranger, client, 1).await.expect_problem(404, "not_found");
    }
}

#[tokio::test]
async fn a_route_without_any_extractor_is_admitted_like_the_others() {
    let app = start(&["--anonymous-rate", "3/min"]).await;
    // The operator's sign-in was the first of the three.
    for _ in 0..2 {
        assert_eq!(app.anonymous().get("/x-bare").await.expect(200).bytes().len(), 20_000);
    }
    app.anonymous().get("/x-bare").await.expect(429);
    app.operator().get("/x-bare").await.expect(200);
}

#[tokio::test]
async fn a_page_leads_through_the_sign_in_and_acts_as_its_visitor() {
    let app = start(&[]).await;
    let ada = app.user_with("acme", "ada", &["user/list/user", "user/create/user"]).await;
    let mut browser = visit(&app, "ada").await;
    assert!(browser.html.contains(r#"href="..&#x2f;style.css""#), "{}", browser.html);
    let ticked = [("email", "eve@example.com"), ("email_verified", "on")];
    let eve = [("username", "eve"), ("display_name", "<script>")];
    browser.submit(&[eve, ticked].concat()).await.expect(200);
    assert_eq!(ada.list("~/users?q=eve").await[0]["email_verified"], true);
    assert!(browser.html.contains("<p>eve &lt;script&gt;</p>"), "{}", browser.html);
    browser.open("all?limit=1").await.expect(200);
    assert!(browser.html.contains("1 users"), "{}", browser.html);
    let events = app.operator().within("acme").list("~/events?pattern=user/created/user").await;
    assert!(events.iter().any(|event| event["actor"]["id"] == ada.id()));

    app.user("acme", "bob").await;
    let mut without_rights = visit(&app, "bob").await;
    without_rights.open("all").await.expect(403);
    assert!(without_rights.html.contains("This needs a grant of user&#x2f;list&#x2f;user"));

    // The session counts in no other client, and no longer once it has ended.
    browser.open("/oidc/other/x-users/all").await.expect(303);
    ada.delete("/v1/me/sessions").await.expect(204);
    browser.open("/oidc/acme/x-users/all").await.expect(303);
}

#[tokio::test]
async fn a_forged_form_never_reaches_a_page() {
    let app = start(&[]).await;
    app.user_with("acme", "ada", &["user/*/user"]).await;
    let browser = visit(&app, "ada").await;
    let eve = ("username", "eve");
    browser.clone().submit(&[eve, ("csrf", "guessed")]).await.expect(403);
    browser.clone().form(&[eve]).header("sec-fetch-site", "cross-site").await.expect(403);
    let cookie = format!("ebl_session={}", browser.cookie("ebl_session"));
    for method in ["POST", "PUT", "DELETE"] {
        let request = app.anonymous().request(method, "/oidc/acme/x-users/all");
        with_form(request.header("cookie", &cookie), &[eve]).await.expect(403);
    }
    assert_eq!(app.operator().within("acme").list("~/users").await.len(), 1);
    app.anonymous().get("/x-misplaced/acme").await.expect(500);
}

#[tokio::test]
async fn a_sign_in_returns_to_no_place_outside_its_issuer() {
    let app = start(&[]).await;
    app.user("acme", "ada").await;
    for place in ["https://evil.example/", "//evil.example", "%5C%5Cevil.example", "../other/x"] {
        let mut browser = Browser::at(&app.anonymous(), "acme");
        browser.open(&format!("sign-in?return_to={place}")).await.expect(200);
        assert_eq!(browser.sign_in("ada").await.header("location"), Some("signed-in"), "{place}");
    }
}
