//! `ebl import-realm`.

use data_encoding::BASE32_NOPAD;
use ebl::App;
use ebl::testing::{PASSWORD, Session, TestApp, Value, json};

use super::Shell;
use crate::authn::support::Authenticator;
use crate::moving_in::path;
use crate::oidc::support::{
    Browser, CALLBACK, RelyingParty, encoded, expect_error, part, returned,
};
use crate::support::{column, create};

const NORA: &str = "5a000000-0000-4000-8000-000000000001";
const SECRET: &str = "Wd3kq8ZxV1nB7tLm5RcY0pHs2JfG6aEu";

fn shell(caller: &Session) -> Shell {
    let shell = Shell::of(caller).with("REPORTS_SECRET", "from the environment");
    std::os::unix::fs::symlink(path("keycloak"), shell.path("export")).unwrap();
    shell
}

async fn imported() -> (TestApp, Session, String) {
    let app = TestApp::start(App::new()).await;
    let report = shell(&app.operator()).run("import-realm export --client shop").await.ok();
    let admin = app.operator().within("shop");
    (app, admin, report)
}

#[tokio::test]
async fn a_user_signs_in_to_an_unchanged_app_with_their_password_and_code() {
    let (app, admin, _) = imported().await;
    let (shop, mut browser) = (
        RelyingParty::moved_to(&admin, "shop", "shop", SECRET),
        Browser::at(&app.anonymous(), "shop"),
    );
    browser.open(&shop.link(&[])).await.expect(200);
    browser.sign_in("nora").await.expect(200);
    let code = Authenticator::new(&BASE32_NOPAD.encode(b"hG7rT2mQx9LwP4zNc8Vb")).next();
    let code = returned(&browser.submit(&[("code", &code)]).await, "code").unwrap();
    let tokens = shop.redeem(&code).await.expect(200);

    let (id, access) = (part(&tokens.text("id_token"), 1), part(&tokens.text("access_token"), 1));
    assert_eq!(
        json!([
            id["sub"],
            id["aud"],
            id["email"],
            id["name"],
            id["locale"],
            id["roles"],
            access["sub"],
            access["client_id"]
        ]),
        json!([
            NORA,
            "shop",
            "nora@quill.example",
            "Nora Quill",
            "de",
            ["buyer", "customer", "staff"],
            NORA,
            "shop"
        ])
    );
    assert_eq!(shop.userinfo(&tokens).await.expect(200)["sub"], NORA);
    let user = admin.get(&format!("~/users/{}", id["user_id"].as_str().unwrap())).await.expect(200);
    assert_eq!(
        user["attributes"],
        json!({"department": "Sales", "sites": ["Leeds", "York"], "locale": "de"})
    );
    for name in ["access_token", "refresh_token"] {
        let known = shop.post("introspect", &[("token", &tokens.text(name))]).await;
        assert_eq!(
            json!([known["sub"], known["client_id"], known["roles"]]),
            json!([NORA, "shop", id["roles"]]),
            "{name}"
        );
    }
    let hint = tokens.text("id_token");
    shop.code(&mut browser, &[("id_token_hint", &hint), ("prompt", "none")]).await;
    let renewed = shop.refresh(&tokens).await.expect(200);
    assert_eq!(part(&renewed.text("id_token"), 1)["sub"], NORA);
    shop.post("revoke", &[("token", &renewed.text("access_token"))]).await.expect(200);
    assert!(!shop.is_active(&renewed, "access_token").await);

    // An app for all clients must not take her for somebody of another.
    let portal = RelyingParty::register(&app.operator(), "system", json!({"all_clients": true}))
        .await
        .at("shop");
    assert_eq!(
        part(&portal.tokens(&mut browser, "openid").await.text("id_token"), 1)["sub"],
        id["user_id"]
    );
    let query = encoded(&[
        ("id_token_hint", &hint),
        ("client_id", "shop"),
        ("post_logout_redirect_uri", CALLBACK),
    ]);
    browser.open(&format!("/oidc/shop/logout?{query}")).await.expect(303);
}

#[tokio::test]
async fn nobody_has_more_rights_or_fewer_factors_and_the_rest_is_listed() {
    let (app, admin, report) = imported().await;
    for (username, status) in
        [("nora", 401), ("omar", 201), ("pia", 401), ("quinn", 401), ("rae", 201)]
    {
        admin
            .post("~/sessions", json!({"username": username, "password": PASSWORD}))
            .await
            .expect(status);
    }
    assert_eq!(column(&admin, "~/users?status=disabled", "username").await, ["pia", "quinn"]);
    let omar = app.anonymous().sign_in("shop", "omar", PASSWORD).await;
    omar.get("~/users").await.expect(403);
    let roles = column(&admin, &format!("~/grants?subject={}", omar.id()), "role").await;
    assert_eq!(roles, ["customer", "realm-admin", "shop--order-manager", "staff"]);
    assert_eq!(
        column(&admin, &format!("~/groups?member={}", omar.id()), "name").await,
        ["Partners", "/Partners/Buyers"]
    );

    let party = |id, secret| RelyingParty::moved_to(&admin, "shop", id, secret);
    expect_error(party("shop", SECRET).as_itself("").await, 400, "unauthorized_client");
    let own =
        party("sync", "Tn4vC9xQe2Lz8MbK1sYw6DhJ3gRp7aUf").as_itself("roles").await.expect(200);
    assert_eq!(part(&own.text("access_token"), 1)["roles"], json!(["buyer", "customer"]));
    for secret in ["${REPORTS_SECRET}", "from the environment"] {
        expect_error(party("reports", secret).as_itself("").await, 401, "invalid_client");
    }
    app.client("other").await;
    expect_error(
        party("sync", "Tn4vC9xQe2Lz8MbK1sYw6DhJ3gRp7aUf").at("other").as_itself("").await,
        401,
        "invalid_client",
    );
    for words in [
        "users: 5 new",
        "SAML",
        "user quinn",
        "https://shop.example/app/* of app shop",
        "app reports",
        "identity providers",
        "administer",
        "direct access",
    ] {
        assert!(report.contains(words), "{words} is not in {report}");
    }
}

#[tokio::test]
async fn it_can_be_tried_dry_and_repeated() {
    let app = TestApp::start(App::new()).await;
    let (shell, admin) = (shell(&app.operator()), app.operator().within("shop"));
    let dry = shell.run("import-realm export --client shop --dry-run").await.ok();
    admin.get("~").await.expect(404);
    let real = shell.run("import-realm export --client shop").await.ok();
    assert_eq!(dry.split_once('\n').unwrap().1, real.split_once('\n').unwrap().1);

    let events = admin.list("~/events").await.len();
    let again = shell.run("import-realm export --client shop").await.ok();
    assert!(again.contains("users: 0 new, 5 there already"), "{again}");
    assert_eq!(admin.list("~/events").await.len(), events);
    shell
        .run("import-realm export --client shop --realm other")
        .await
        .fails("--realm: master, shop");
    shell.write("list.json", "[1]");
    shell.run("import-realm list.json --client shop").await.fails("no export of a Keycloak realm");
}

#[tokio::test]
async fn namesakes_that_have_rights_here_give_them_to_nobody() {
    let app = TestApp::start(App::new()).await;
    let admin = app.client("shop").await;
    let staff = create(&admin, "~/groups", json!({"name": "Staff"})).await;
    create(&admin, "~/grants", json!({"subject": staff, "role": "admin"})).await;
    admin.put("~/roles/customer", json!({"permissions": ["user/*/*"]})).await.expect(201);
    let local = create(&admin, "~/users", json!({"username": "omar"})).await;
    let shell = shell(&app.operator());
    let realm = json!([{"realm": "x", "groups": [{"name": "Staff"}], "users": [
        {"username": "omar", "enabled": true, "credentials": [{"type": "password", "value": PASSWORD}]},
        {"username": "ada", "enabled": true, "email": null, "groups": ["Staff"], "realmRoles": ["customer"], "credentials": [{"type": "password", "value": PASSWORD}]},
    ]}]);
    shell.write("realm.json", format!("\u{feff}{realm}"));
    let report = shell.run("import-realm realm.json --client shop").await.ok();
    assert!(report.contains("role customer") && report.contains("user omar"), "{report}");

    let ada = app.anonymous().sign_in("shop", "ada", PASSWORD).await;
    assert!(admin.list(&format!("~/subjects/{}/rights", ada.id())).await.is_empty());
    assert_eq!(column(&admin, &format!("~/groups?member={}", ada.id()), "name").await, ["/Staff"]);
    admin.post("~/sessions", json!({"username": "omar", "password": PASSWORD})).await.expect(401);
    assert!(admin.get(&format!("~/users/{local}")).await["external_id"].is_null());
}

#[tokio::test]
async fn a_later_export_gives_no_right_and_lists_what_the_realm_has_taken_away() {
    let app = TestApp::start(App::new()).await;
    let (shell, admin) = (Shell::of(&app.operator()), app.operator().within("shop"));
    let user = |name: &str, groups: Value| json!({"id": name, "username": name, "enabled": true, "groups": groups});
    let import = async |roles: Value, users: Value| {
        let groups = json!([{"name": "staff", "realmRoles": roles}, {"name": "a/b"}, {"name": "a", "subGroups": [{"name": "b"}]}]);
        let account = json!({"username": "service-account-sync", "enabled": false, "serviceAccountClientId": "sync"});
        let clients =
            json!([{"clientId": "sync", "secret": SECRET, "serviceAccountsEnabled": true}]);
        let realm = json!({"realm": "x", "roles": {"realm": [{"name": "support"}]}, "groups": groups, "clients": clients, "users": [account]});
        shell.write("realm.json", json!([realm, {"realm": "x", "users": users}]).to_string());
        shell.run("import-realm realm.json --client shop").await.ok()
    };
    import(
        json!(["support"]),
        json!([user("ada", json!(["/a~/b"])), user("bob", json!(["/staff"]))]),
    )
    .await;
    assert_eq!(column(&admin, "~/groups", "name").await, ["staff", "a/b", "a", "b"]);
    expect_error(
        RelyingParty::moved_to(&admin, "shop", "sync", SECRET).as_itself("").await,
        400,
        "unauthorized_client",
    );
    let staff = column(&admin, "~/groups", "id").await.remove(0);
    create(&admin, "~/grants", json!({"subject": staff, "role": "admin"})).await;

    let factor_lost = json!({"username": "dee", "enabled": true, "totp": true});
    let report = import(
        json!([]),
        json!([user("ada", json!([])), user("cy", json!(["/staff"])), factor_lost]),
    )
    .await;
    assert_eq!(column(&admin, &format!("~/users?group={staff}"), "username").await, ["bob"]);
    assert_eq!(column(&admin, "~/users?status=disabled", "username").await, ["dee"]);
    for words in [
        "the loss of support",
        "the loss of /a~/b",
        "has rights here\n    user cy",
        "have left\n    user bob",
    ] {
        assert!(report.contains(words), "{words} is not in {report}");
    }
}

#[tokio::test]
async fn only_an_administrator_says_what_apps_and_users_were_called_before() {
    let app = TestApp::start(App::new()).await;
    let admin = app.client("acme").await;
    let helper = app.user_with("acme", "helper", &["user/*/*", "client/*/app"]).await;
    for (path, body) in [
        ("~/users", json!({"username": "ada", "subject": "1"})),
        ("~/apps", json!({"name": "Shop", "client_id": "shop"})),
    ] {
        helper.post(path, body.clone()).await.expect(403);
        admin.post(path, body.clone()).await.expect(201);
        admin.post(path, body).await.expect(409);
    }
    admin.post("~/users", json!({"username": "eve", "subject": helper.id()})).await.expect(422);
    admin.post("~/apps", json!({"name": "Docs", "client_id": "ebl-docs"})).await.expect(422);
    admin.post("~/apps", json!({"name": "Shop", "default_scopes": ["ebl"]})).await.expect(422);
}
