use ebl::testing::{Session, Value, json};
use jiff::{SignedDuration, Timestamp};

use super::support::{Acme, pass, status_of};

async fn key(owner: &Session, path: &str, body: Value) -> Session {
    owner.with_token(&owner.post(path, body).await.expect(201).text("token"))
}

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

#[tokio::test]
async fn a_key_is_shown_once_notes_its_use_and_can_be_revoked() {
    let acme = Acme::start().await;
    let phone = key(&acme.ada, "/v1/me/keys", json!({ "name": "Phone" })).await;
    assert!(phone.token().starts_with("ebl_key_"));
    assert_eq!(acme.ada.list("/v1/me/keys").await[0]["last_used_at"], json!(null));
    assert_eq!(phone.get("/v1/me").await["id"], acme.ada.id());

    let listed = acme.ada.list("/v1/me/keys").await.remove(0);
    assert!(listed["last_used_at"].is_string() && listed["expires_at"].is_string());
    assert!(!listed.to_string().contains(phone.token()));
    let path = format!("/v1/me/keys/{}", listed["id"].as_str().unwrap());
    acme.app.user("acme", "eve").await.delete(&path).await.expect(404);
    acme.ada.delete(&path).await.expect(204);
    assert_eq!(status_of(&phone).await, 401);
}

#[tokio::test]
async fn a_key_stops_with_its_time_its_user_and_its_client() {
    let acme = Acme::start().await;
    let past = json!({ "name": "Past", "expires_at": in_seconds(-1) });
    acme.ada.post("/v1/me/keys", past).await.expect(422);
    let brief =
        key(&acme.ada, "/v1/me/keys", json!({ "name": "Brief", "expires_at": in_seconds(2) }))
            .await;
    let lasting = key(&acme.ada, "/v1/me/keys", json!({ "name": "Lasting" })).await;

    acme.set_ada("disabled").await;
    assert_eq!(status_of(&lasting).await, 401);
    acme.set_ada("active").await;
    acme.set_client("suspended").await;
    assert_eq!(status_of(&lasting).await, 401);
    acme.set_client("active").await;
    pass(2.0).await;
    assert_eq!((status_of(&brief).await, status_of(&lasting).await), (401, 200));
}

#[tokio::test]
async fn a_narrowed_key_has_no_more_than_it_says_and_its_owner_holds() {
    let acme = Acme::start().await;
    let narrowed = json!({ "name": "Reports", "permissions": ["user/list/*"] });
    let reports = key(&acme.ada, "/v1/me/keys", narrowed).await;
    reports.get("~/users").await.expect(403);
    acme.admin.grant(acme.ada.id(), &["user/*/*"], None).await;
    reports.get("~/users").await.expect(200);
    reports.get(&acme.of_ada("")).await.expect(403);
    reports.post("/v1/me/keys", json!({ "name": "More" })).await.expect(403);
}

#[tokio::test]
async fn a_key_cannot_make_a_wider_or_longer_lived_one() {
    let acme = Acme::start().await;
    acme.admin.grant(acme.ada.id(), &["*/*/*"], None).await;
    let (limits, end) = (["authn/create/*", "user/list/*"], in_seconds(3600));
    let parent = json!({ "name": "Parent", "permissions": limits, "expires_at": end });
    let parent = key(&acme.ada, "/v1/me/keys", parent).await;
    let plain = acme.app.user("acme", "grace").await;
    for path in ["/v1/me/keys".into(), acme.of_ada("/keys"), format!("~/users/{}/keys", plain.id())]
    {
        for wider in [
            json!({ "name": "All" }),
            json!({ "name": "More", "permissions": ["user/*/user"] }),
            json!({ "name": "Longer", "permissions": limits, "expires_at": in_seconds(7200) }),
        ] {
            parent.post(&path, wider).await.expect(403);
        }
    }
    let child = json!({ "name": "Child", "permissions": ["user/list/user"] });
    assert_eq!(parent.post("/v1/me/keys", child).await.expect(201)["expires_at"], json!(end));
}

#[tokio::test]
async fn an_apps_key_is_made_only_by_somebody_who_holds_as_much_and_goes_with_the_app() {
    let acme = Acme::start().await;
    let id = acme.admin.post("~/apps", json!({ "name": "Shop" })).await.expect(201).text("id");
    let keys = format!("~/apps/{id}/keys");
    acme.admin.grant(&id, &["user/list/user"], None).await;
    acme.admin.grant(acme.ada.id(), &["authn/*/*"], None).await;
    acme.ada.post(&keys, json!({ "name": "Mine" })).await.expect(403);
    acme.app.client("other").await.post(&keys, json!({ "name": "Theirs" })).await.expect(404);

    let shop = key(&acme.admin, &keys, json!({ "name": "Backend" })).await;
    assert_eq!(shop.get("/v1/me").await["kind"], "app");
    shop.get("~/users").await.expect(200);
    assert_eq!(acme.admin.list(&keys).await.len(), 1);
    acme.admin.delete(&format!("~/apps/{id}")).await.expect(204);
    assert_eq!(status_of(&shop).await, 401);
}
