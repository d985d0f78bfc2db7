//! There is no path to more rights than one holds, and none to a server without an operator.

use ebl::App;
use ebl::testing::{PASSWORD, Session, TestApp, json};
use jiff::{SignedDuration, Timestamp};

use crate::rights::group_with;
use crate::support::{create, race};

#[tokio::test]
async fn nobody_passes_on_what_they_do_not_hold() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user_with("acme", "ada", &["authz/*/*", "user/get/*"]).await;
    let role = |name, permissions| {
        ada.put(&format!("~/roles/{name}"), json!({"permissions": permissions}))
    };
    role("reader", json!(["user/get/user"])).await.expect(201);
    role("reader", json!(["user/*/user"])).await.expect_problem(403, "not_held");
    ada.post("~/grants", json!({"subject": ada.id(), "role": "admin"}))
        .await
        .expect_problem(403, "not_held");

    acme.put("~/roles/wide", json!({"permissions": ["config/*/*", "event/*/*"]})).await.expect(201);
    role("wide", json!(["config/*/*"])).await.expect(200);

    let admins = group_with(&acme, "Admins", &[]).await;
    let inner = group_with(&acme, "Inner", &[]).await;
    acme.put(&format!("~/groups/{admins}/members/{inner}"), json!({})).await.expect(201);
    app.client("other").await.grant(&admins, &["user/get/user"], None).await;
    ada.put(&format!("~/groups/{inner}/members/{}", ada.id()), json!({}))
        .await
        .expect_problem(403, "not_held");
}

#[tokio::test]
async fn a_right_is_passed_on_no_wider_and_no_longer_than_it_is_held() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let ada = app.user("acme", "ada").await;
    let hours = |count| Some(Timestamp::now() + SignedDuration::from_hours(count));
    let grant = |resource: Option<&str>, end: Option<Timestamp>| json!({"subject": ada.id(), "role": "viewer", "resource": resource, "expires_at": end});
    acme.grant(ada.id(), &["authz/*/grant"], Some("books")).await;
    create(&acme, "~/grants", grant(Some("books/4"), hours(2))).await;
    for (resource, end) in [
        (Some("books/4"), None),
        (Some("books/4"), hours(3)),
        (Some("books"), hours(1)),
        (None, hours(1)),
    ] {
        ada.post("~/grants", grant(resource, end)).await.expect(403);
    }
    let passed_on = create(&ada, "~/grants", grant(Some("books/4/contacts/1"), hours(1))).await;
    ada.delete(&format!("~/grants/{passed_on}")).await.expect(204);
}

#[tokio::test]
async fn a_narrowed_key_passes_on_no_more_than_it_has() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let key = admin
        .post("/v1/me/keys", json!({"name": "ci", "permissions": ["authz/*/*"]}))
        .await
        .expect(201);
    let grant = json!({"subject": admin.id(), "role": "viewer"});
    admin
        .with_token(&key.text("token"))
        .post("~/grants", grant)
        .await
        .expect_problem(403, "not_held");
}

/// The statuses of setting the user's password and e-mail address.
async fn take_over(caller: &Session, user: &Session) -> [u16; 2] {
    let path = format!("~/users/{}", user.id());
    let password =
        caller.put(&format!("{path}/password"), json!({"password": "quince hedge in may"})).await;
    let email = caller
        .patch(&path, json!({"email": format!("{}@{}.example", user.id(), &caller.id()[4..])}))
        .await;
    [password.status(), email.status()]
}

#[tokio::test]
async fn nobody_takes_over_an_account_that_holds_more() {
    let app = TestApp::start(App::new()).await;
    app.client("acme").await;
    let other = app.client("other").await;
    let managing = ["user/*/*", "authn/*/*"];
    let helpdesk = app.user_with("acme", "helpdesk", &managing).await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    let consultant = app.user("acme", "con").await;
    other.grant(consultant.id(), &["user/get/user"], None).await;
    assert_eq!(take_over(&helpdesk, &app.user("acme", "plain").await).await, [204, 200]);
    assert_eq!(take_over(&helpdesk, &boss).await, [403, 403]);
    assert_eq!(take_over(&boss, &consultant).await, [403, 403]);
    let own_address =
        boss.patch(&format!("~/users/{}", boss.id()), json!({"email": "b@example.com"}));
    own_address.await.expect_problem(403, "password_required");

    let support = app.user_with("system", "support", &managing).await;
    assert_eq!(take_over(&support.within("acme"), &boss).await, [204, 200]);
    assert_eq!(take_over(&support, &app.operator()).await, [403, 403]);
}

/// The statuses of disabling the user, enabling them and deleting them.
async fn remove(caller: &Session, user: &Session) -> [u16; 3] {
    let path = format!("~/users/{}", user.id());
    let disabled = caller.patch(&path, json!({"status": "disabled"})).await;
    let enabled = caller.patch(&path, json!({"status": "active"})).await;
    [disabled.status(), enabled.status(), caller.delete(&path).await.status()]
}

#[tokio::test]
async fn nobody_disables_or_deletes_a_user_who_holds_more_in_that_client() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let clerk = app.user_with("acme", "clerk", &["user/*/user"]).await;
    let boss = app.user_with("acme", "boss", &["*/*/*"]).await;
    let path = format!("~/users/{}", boss.id());
    for status in ["disabled", "invited"] {
        clerk.patch(&path, json!({"status": status})).await.expect_problem(403, "not_held");
    }
    clerk.delete(&path).await.expect_problem(403, "not_held");
    let import = clerk.request("POST", "~/users/import");
    let report = import.body("text/csv", "username,status\nboss,disabled\n").await.expect(200);
    assert_eq!((&report["updated"], &report["problems"][0]["line"]), (&json!(0), &json!(2)));
    boss.get("/v1/me").await.expect(200);
    clerk.patch(&path, json!({"display_name": "The Boss"})).await.expect(200);
    acme.patch(&path, json!({"status": "disabled"})).await.expect(200);
    clerk.patch(&path, json!({"status": "active"})).await.expect_problem(403, "not_held");

    let consultant = app.user_with("acme", "con", &["user/get/user"]).await;
    app.client("other").await.grant(consultant.id(), &["*/*/*"], None).await;
    assert_eq!(remove(&clerk, &consultant).await, [200, 200, 204]);
    let support = app.user_with("system", "support", &["user/*/user"]).await;
    assert_eq!(remove(&support.within("acme"), &boss).await, [200, 200, 204]);
    let operator = app.user_with("system", "second", &["*/*/*"]).await;
    assert_eq!(remove(&support, &operator).await, [403, 200, 403]);
}

#[tokio::test]
async fn nobody_deletes_an_app_or_a_group_that_holds_more() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let clerk = app.user_with("acme", "clerk", &["client/*/app", "authz/*/group"]).await;
    for list in ["~/apps", "~/groups"] {
        for (permission, status) in [("client/get/app", 204), ("*/*/*", 403)] {
            let id = create(&acme, list, json!({"name": permission})).await;
            acme.grant(&id, &[permission], None).await;
            clerk.delete(&format!("{list}/{id}")).await.expect(status);
        }
    }
}

#[tokio::test]
async fn the_last_working_operator_cannot_be_removed_in_any_way() {
    let app = TestApp::start(App::new()).await;
    let admin = app.operator();
    let first_grant =
        format!("~/grants/{}", admin.list("~/grants").await[0]["id"].as_str().unwrap());
    let tomorrow = Timestamp::now() + SignedDuration::from_hours(24);
    for (user, limit) in [
        (json!({"username": "narrowed", "password": PASSWORD}), json!({"resource": "users"})),
        (json!({"username": "expiring", "password": PASSWORD}), json!({"expires_at": tomorrow})),
        (json!({"username": "disabled", "password": PASSWORD, "status": "disabled"}), json!({})),
        (json!({"username": "passwordless"}), json!({})),
    ] {
        let mut grant = limit;
        (grant["subject"], grant["role"]) =
            (create(&admin, "~/users", user).await.into(), "admin".into());
        create(&admin, "~/grants", grant).await;
    }
    admin.delete(&first_grant).await.expect_problem(409, "last_operator");

    let inner = group_with(&admin, "Inner", &[admin.id()]).await;
    let outer = group_with(&admin, "Outer", &[&inner]).await;
    admin.put("/v1/roles/root", json!({"permissions": ["*/*/*"]})).await.expect(201);
    let grant = create(&admin, "~/grants", json!({"subject": outer, "role": "root"})).await;
    admin.delete(&first_grant).await.expect(204);
    let user = format!("~/users/{}", admin.id());
    for removal in [
        admin.delete(&user),
        admin.patch(&user, json!({"status": "disabled"})),
        admin.patch(&user, json!({"status": "invited"})),
        admin.delete(&format!("~/grants/{grant}")),
        admin.delete(&format!("~/groups/{inner}")),
        admin.delete(&format!("~/groups/{outer}")),
        admin.delete(&format!("~/groups/{outer}/members/{inner}")),
        admin.delete(&format!("~/groups/{inner}/members/{}", admin.id())),
        admin.put("/v1/roles/root", json!({"permissions": ["user/*/*"]})),
        admin.put("~/roles/root", json!({"permissions": []})),
    ] {
        removal.await.expect_problem(409, "last_operator");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_operators_who_remove_each_other_at_once_one_remains() {
    let app = TestApp::start(App::new()).await;
    let mut survivor = app.operator();
    for round in 0..18 {
        let name = format!("op{round}");
        let id =
            create(&survivor, "~/users", json!({"username": name, "password": PASSWORD})).await;
        create(&survivor, "~/grants", json!({"subject": id, "role": "admin"})).await;
        let rival = survivor.sign_in("system", &name, PASSWORD).await;
        let mut removals = Vec::new();
        for (way, by, of) in [(round % 3, &survivor, &rival), (round / 3 % 3, &rival, &survivor)] {
            let grant = &by.list(&format!("~/grants?subject={}", of.id())).await[0];
            removals.push(match way {
                0 => by.delete(&format!("~/users/{}", of.id())),
                1 => by.patch(&format!("~/users/{}", of.id()), json!({"status": "disabled"})),
                _ => by.delete(&format!("~/grants/{}", grant["id"].as_str().unwrap())),
            });
        }
        let succeeded: Vec<_> =
            race(removals).await.iter().map(|reply| reply.status() < 300).collect();
        assert_ne!(succeeded[0], succeeded[1], "round {round}");
        survivor = if succeeded[0] { survivor } else { rival };
        survivor.get("/v1/clients").await.expect(200);
    }
}

#[tokio::test]
async fn an_operators_narrowed_key_opens_no_account_with_more_rights_than_the_key() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let key = json!({ "name": "Support", "permissions": ["authn/set/password"] });
    let key = acme.with_token(&acme.post("/v1/me/keys", key).await.text("token"));
    let users = [app.user("acme", "ada").await, app.user_with("acme", "boss", &["*/*/*"]).await];
    for (user, status) in users.iter().zip([204, 403]) {
        let password = json!({ "password": "quince hedge at dawn" });
        key.put(&format!("~/users/{}/password", user.id()), password).await.expect(status);
    }
}

#[tokio::test]
async fn a_viewer_cannot_export_a_person_with_their_personal_books() {
    let app = TestApp::start(App::new()).await;
    let acme = app.client("acme").await;
    let (ada, viewer) = (app.user("acme", "ada").await, app.user("acme", "viewer").await);
    acme.post("~/grants", json!({ "subject": viewer.id(), "role": "viewer" })).await.expect(201);
    viewer.get(&format!("~/users/{}/export", ada.id())).await.expect(403);
}
