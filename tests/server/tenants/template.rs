//! A new client from a template, with its first administrator, in one request.

use ebl::App;
use ebl::testing::{PASSWORD, json};

use super::{Tenant, require_sound};
use crate::authn::support::set;
use crate::support::{column, create};

#[tokio::test]
async fn a_client_starts_with_the_templates_roles_groups_settings_and_books() {
    let Tenant { app, acme, group, book, .. } = Tenant::start(App::new()).await;
    let inner = create(&acme, "~/groups", json!({"name": "Export"})).await;
    acme.put(&format!("~/groups/{group}/members/{inner}"), json!({})).await.expect(201);
    create(
        &acme,
        "~/grants",
        json!({"subject": inner, "role": "viewer", "resource": format!("books/{book}")}),
    )
    .await;
    let of_a_user = format!("users/{}", acme.id());
    create(&acme, "~/grants", json!({"subject": inner, "role": "viewer", "resource": of_a_user}))
        .await;
    let assigns = json!({"roles": ["clerk"], "groups": [inner]});
    acme.put("~/roles/lead", json!({"permissions": [], "assigns": assigns})).await.expect(201);
    set(&acme, "ebl.user.attributes_schema", json!({"required": ["desk"]})).await;

    let mut sent = acme.get("/v1/events?pattern=mail/sent/message").events().await;
    let client = json!({"id": "new", "name": "New", "template": "acme", "admin": {"email": "boss@example.com"}});
    let created = acme.post("/v1/clients", client).await.expect(201);
    let new = acme.within("new");
    assert_eq!(created.header("etag"), new.get("~").await.header("etag"));
    assert!(!json!(new.list("~/grants").await).to_string().contains(&of_a_user));
    let mail = loop {
        let event = sent.next().await.unwrap();
        if event["client"] == "new" {
            break app
                .data_dir()
                .join(format!("mail/{}.eml", event["record_id"].as_str().unwrap()));
        }
    };
    let mail = crate::authn::support::Mail(std::fs::read_to_string(mail).unwrap());
    let accept = json!({"token": mail.token(), "password": PASSWORD});
    app.anonymous().within("new").post("~/invitations/accept", accept).await.expect(204);
    let boss = app.anonymous().sign_in("new", "boss@example.com", PASSWORD).await;

    assert_eq!(column(&boss, "~/users", "username").await, ["boss@example.com"]);
    assert_eq!(column(&boss, "~/groups", "name").await, ["Sales", "Export"]);
    let (groups, books) =
        (column(&boss, "~/groups", "id").await, column(&boss, "~/books", "id").await);
    assert_eq!(column(&boss, &format!("~/groups/{}/members", groups[0]), "name").await, ["Export"]);
    assert_eq!(
        boss.get("~/roles/lead").await["assigns"],
        json!({"roles": ["clerk"], "groups": [groups[1]]})
    );
    let grants = Vec::from_iter(
        boss.list("~/grants")
            .await
            .iter()
            .map(|it| json!([it["subject"], it["role"], it["resource"]])),
    );
    let of_book = format!("books/{}", books[0]);
    assert_eq!(
        json!(grants),
        json!([
            [groups[0], "clerk", null],
            [groups[1], "viewer", of_book],
            [boss.id(), "admin", null]
        ])
    );
    assert_eq!(column(&boss, &format!("~/{of_book}/contacts"), "full_name").await, ["Cy Twombly"]);
    assert_eq!(column(&boss, "~/config?prefix=shop", "key").await, ["shop.currency"]);
    assert!(books.len() == 1 && boss.list("~/apps").await.is_empty());
    boss.post("~/users", json!({"username": "x"})).await.expect_problem(422, "schema_violation");
    require_sound(&app).await;
}

#[tokio::test]
async fn a_template_or_an_administrator_is_no_way_up_and_a_refusal_leaves_nothing() {
    let Tenant { app, acme, .. } = Tenant::start(App::new()).await;
    let staff = app
        .user_with(
            "system",
            "staff",
            &["client/*/*", "user/create/user", "authn/create/invitation", "authz/create/grant"],
        )
        .await;
    for (caller, more, status) in [
        (&staff, json!({"template": "acme"}), 403),
        (&staff, json!({"admin": {"email": "me@example.com"}}), 403),
        (&acme, json!({"template": "nowhere"}), 422),
        (&acme, json!({"template": "system"}), 422),
        (
            &acme,
            json!({"template": "acme", "admin": {"email": "a@example.com", "groups": ["Nobody"]}}),
            422,
        ),
    ] {
        let mut client = more;
        (client["id"], client["name"]) = ("new".into(), "New".into());
        caller.post("/v1/clients", client).await.expect(status);
        assert_eq!(column(&acme, "/v1/clients", "id").await, ["acme", "system"]);
    }
    assert!(acme.list("/v1/users?q=me").await.is_empty());
    require_sound(&app).await;
}
