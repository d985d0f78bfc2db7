use ebl::App;
use ebl::testing::json;

use super::support::{Acme, pass, status_of};

#[tokio::test]
async fn sessions_are_listed_and_ended_singly_or_all_at_once() {
    let acme = Acme::start().await;
    let [second, third, fourth] =
        [acme.ada_again().await, acme.ada_again().await, acme.ada_again().await];
    let listed = acme.ada.list("/v1/me/sessions").await;
    assert_eq!(Vec::from_iter(listed.iter().map(|it| &it["current"])), [true, false, false, false]);
    assert_eq!(listed[1]["source"], "127.0.0.1");

    let path = format!("/v1/me/sessions/{}", listed[1]["id"].as_str().unwrap());
    acme.app.user("acme", "eve").await.delete(&path).await.expect(404);
    acme.ada.delete(&path).await.expect(204);
    third.delete("/v1/me/session").await.expect(204);
    assert_eq!(
        [status_of(&second).await, status_of(&third).await, status_of(&fourth).await],
        [401, 401, 200]
    );

    acme.ada.delete("/v1/me/sessions?keep_current=true").await.expect(204);
    assert_eq!(status_of(&fourth).await, 401);
    assert_eq!(acme.admin.list(&acme.of_ada("/sessions")).await.len(), 1);
    acme.admin.delete(&acme.of_ada("/sessions")).await.expect(204);
    assert_eq!(status_of(&acme.ada).await, 401);
}

#[tokio::test]
async fn enabling_a_user_or_resuming_a_client_revives_no_session() {
    let acme = Acme::start().await;
    acme.set_ada("disabled").await;
    assert_eq!(status_of(&acme.ada).await, 401);
    acme.set_ada("active").await;
    assert_eq!(status_of(&acme.ada).await, 401);

    let ada = acme.ada_again().await;
    acme.set_client("suspended").await;
    assert_eq!(status_of(&ada).await, 401);
    acme.set_client("active").await;
    assert_eq!(status_of(&ada).await, 401);
    assert!(acme.admin.list(&acme.of_ada("/sessions")).await.is_empty());
}

#[tokio::test]
async fn a_session_ends_when_it_is_idle_or_old() {
    let acme = Acme::start().await;
    acme.set("ebl.authn.session_idle_seconds", 1).await;
    let idle = acme.ada_again().await;
    acme.set("ebl.authn.session_idle_seconds", 1000).await;
    acme.set("ebl.authn.session_lifetime_seconds", 1).await;
    let old = acme.ada_again().await;
    pass(1.1).await;
    assert_eq!(
        [status_of(&idle).await, status_of(&old).await, status_of(&acme.ada).await],
        [401, 401, 200]
    );
}

#[tokio::test]
async fn using_a_session_keeps_it_alive_without_a_write_each_time() {
    let acme = Acme::start().await;
    let last_use = async |place: usize| {
        acme.admin.list(&acme.of_ada("/sessions")).await[place]["last_used_at"].clone()
    };
    acme.set("ebl.authn.session_idle_seconds", 20).await;
    let short = acme.ada_again().await;
    let before = [last_use(0).await, last_use(1).await];
    pass(2.1).await;
    assert_eq!([status_of(&acme.ada).await, status_of(&short).await], [200, 200]);
    assert_eq!(last_use(0).await, before[0]);
    assert_ne!(last_use(1).await, before[1]);
}

#[tokio::test]
async fn a_session_outlasts_a_restart_but_not_its_user() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    let _app = app.restart(App::new()).await;
    let user = format!("~/users/{}", ada.id());
    ada.post("/v1/me/keys", json!({ "name": "Phone" })).await.expect(201);
    let held = &admin.get(&format!("{user}/export")).await.expect(200)["authn"];
    assert_eq!((&held["has_password"], &held["keys"][0]["name"]), (&json!(true), &json!("Phone")));

    admin.delete(&user).await.expect(204);
    assert_eq!(status_of(&ada).await, 401);
    for token in ["", "ebl_ses_0", "ebl_key_0", "a.b.c"] {
        assert_eq!(status_of(&ada.with_token(token)).await, 401);
    }
}
