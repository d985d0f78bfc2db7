//! `Idempotency-Key`.

use std::sync::Arc;

use ebl::prelude::*;
use ebl::testing::{PASSWORD, Pending, Session, TestApp, Value, json};
use tempfile::TempDir;
use tokio::sync::Barrier;

use crate::binary::{Process, serve};
use crate::durability::remains::Remains;
use crate::support::race;

fn keyed(caller: &Session, path: &str, body: Value) -> Pending {
    caller.post(path, body).header("idempotency-key", "k-1")
}

#[tokio::test]
async fn a_repeat_gets_the_first_answer_even_after_sigkill() {
    let folder = TempDir::new().unwrap();
    let server = Process::start(&mut serve(folder.path()));
    let first = keyed(&server.operator().await, "~/apps", json!({"name": "Shop", "public": false}))
        .await
        .expect(201);
    drop(server);
    let secret = first.text("secret");
    let on_disk = Remains::of(folder.path());
    assert!(on_disk.has("Shop") && !on_disk.has(&secret));

    let server = Process::start(&mut serve(folder.path()));
    let admin = server.operator().await;
    let again = keyed(&admin, "~/apps", json!({"public": false, "name": "Shop"})).await.expect(201);
    assert_eq!((again.json(), again.header("etag")), (first.json(), first.header("etag")));
    assert_eq!(admin.list("~/events?pattern=client/created/app").await.len(), 1);
    assert_eq!(
        admin.get(&format!("~/apps/{}", first.text("id"))).await.header("etag"),
        first.header("etag")
    );
}

#[tokio::test]
async fn a_key_belongs_to_one_caller_one_input_and_the_rights_of_now() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let clerk = app.user("acme", "clerk").await;
    let grant = acme.grant(clerk.id(), &["user/create/user"], None).await;
    let user = |name| json!({"username": name, "password": PASSWORD});
    keyed(&clerk, "~/users", user("clerk")).await.expect(409);
    keyed(&clerk, "~/users", user("ada")).await.expect(201);
    app.anonymous().sign_in("acme", "ada", PASSWORD).await;
    keyed(&clerk, "~/users", user("bob")).await.expect_problem(422, "idempotency_key_reused");
    keyed(&acme, "~/users", user("bob")).await.expect(201);
    keyed(&app.operator(), "~/users", user("bob"))
        .await
        .expect_problem(422, "idempotency_key_reused");

    acme.delete(&format!("~/grants/{grant}")).await.expect(204);
    keyed(&clerk, "~/users", user("ada")).await.expect(403);
}

#[tokio::test]
async fn each_repeat_of_a_reveal_is_audited() {
    let app = TestApp::start(ebl::App::new()).await;
    let acme = app.client("acme").await;
    acme.put("~/config/shop.token", json!({"value": "hunter2", "secret": true})).await.expect(201);
    for _ in 0..2 {
        let revealed = keyed(&acme, "~/config/shop.token/reveal", json!({})).await.expect(200);
        assert_eq!(revealed["value"], "hunter2");
    }
    assert_eq!(acme.list("~/events?pattern=config/revealed/setting").await.len(), 2);
}

#[tokio::test]
async fn anonymous_and_streamed_calls_refuse_the_header() {
    let app = TestApp::start(App::new()).await;
    let import =
        app.operator().request("POST", "~/users/import").body("text/csv", "username\nada\n");
    for request in [
        keyed(&app.anonymous(), "~/sessions", json!({"username": "admin", "password": PASSWORD})),
        keyed(&app.operator(), "~/bus/user/export/user", json!({})),
        import.header("idempotency-key", "k-1"),
    ] {
        request.await.expect_problem(422, "idempotency_key_refused");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_repeats_create_one() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let replies = race((0..20).map(|_| keyed(&acme, "~/books", json!({"name": "Friends"})))).await;
    let books = acme.list("~/books").await;
    assert_eq!(books.len(), 1);
    assert!(
        replies.iter().all(|reply| reply["id"] == books[0]["id"] || reply["code"] == "in_flight")
    );
}

/// Create a user, and then wait for the test twice.
#[derive(Serialize, Deserialize, ToSchema)]
struct Dawdle {}

impl Operation for Dawdle {
    type Reply = ();
    const SPEC: Spec = Spec::new("slow/hire/user").post("~/slow");
}

struct Slow(Arc<Barrier>);

impl Service for Slow {
    const CONTEXT: &str = "slow";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<Dawdle>();
    }
}

impl Handle<Dawdle> for Slow {
    async fn handle(&mut self, _: Dawdle, cx: &Context) -> Result<()> {
        use ebl::api::user::{CreateUser, UserFields};
        cx.call(CreateUser::new(UserFields::new("ada".parse()?))).await?;
        self.0.wait().await;
        self.0.wait().await;
        Ok(())
    }
}

#[tokio::test]
async fn a_call_in_flight_is_a_conflict_and_has_written_nothing_that_a_crash_could_leave() {
    let barrier = Arc::new(Barrier::new(2));
    let shared = barrier.clone();
    let app =
        TestApp::start(App::new().service(Workers::pool(2, move || Slow(shared.clone())))).await;
    let acme = app.client("acme").await;
    let first = tokio::spawn(keyed(&acme, "~/slow", json!({})).into_future());
    barrier.wait().await;
    keyed(&acme, "~/slow", json!({})).await.expect_problem(409, "in_flight");
    assert!(acme.list("~/users").await.is_empty());

    barrier.wait().await;
    first.await.unwrap().expect(204);
    keyed(&acme, "~/slow", json!({})).await.expect(204);
    assert_eq!(acme.list("~/users").await.len(), 1);
}

#[tokio::test]
async fn a_narrowed_key_cannot_replay_what_a_wider_token_was_told() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let narrow = json!({ "name": "Narrow", "permissions": ["authn/create/key"] });
    let narrow = admin.with_token(&admin.post("/v1/me/keys", narrow).await.text("token"));
    for (caller, status) in [(&admin, 201), (&narrow, 403), (&admin, 201)] {
        let request = caller.post("/v1/me/keys", json!({ "name": "Full" }));
        request.header("idempotency-key", "one").await.expect(status);
    }
}
