//! An audit trail that people can read: names, network addresses and CSV.

use ebl::store::Storage;
use ebl::testing::{PASSWORD, Session, Value, json};

use crate::authn::support::Acme;
use crate::support::create;

async fn last(reader: &Session, pattern: &str) -> Value {
    reader.list(&format!("~/events?pattern={pattern}")).await.pop().unwrap()
}

#[tokio::test]
async fn events_show_present_names_until_those_are_erased() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    admin.grant(ada.id(), &["address/*/*"], None).await;
    let auditor = app.user_with("acme", "auditor", &["event/list/event"]).await;
    let book = create(&ada, "~/books", json!({"name": "Suppliers"})).await;
    let names = async |pattern| {
        let event = last(&auditor, pattern).await;
        json!([event["actor"]["name"], event["actor"]["username"], event["record_name"]])
    };
    assert_eq!(names("address/created/book").await, json!(["ada", "ada", "Suppliers"]));
    ada.patch("/v1/me/profile", json!({"given_name": "Ada", "family_name": "King"}))
        .await
        .expect(200);
    ada.patch(&format!("~/books/{book}"), json!({"name": "Vendors"})).await.expect(200);
    assert_eq!(names("address/created/book").await, json!(["Ada King", "ada", "Vendors"]));
    assert_eq!(ada.get("/v1/me").await["username"], "ada");

    let own = create(&ada, "/v1/me/books", json!({"name": "Friends"})).await;
    create(&ada, &format!("~/books/{own}/contacts"), json!({"full_name": "Mary"})).await;
    for pattern in ["address/created/book", "address/created/contact", "user/updated/user"] {
        let record = if pattern.starts_with("user") { json!("Ada King") } else { json!(null) };
        assert_eq!(names(pattern).await, json!(["Ada King", "ada", record]));
    }
    admin.delete(&format!("~/users/{}", ada.id())).await.expect(204);
    assert_eq!(names("user/updated/user").await, json!([null, null, null]));
}

#[tokio::test]
async fn sign_ins_and_refusals_have_their_source_until_the_user_is_deleted() {
    let acme = Acme::start_with(&["--trusted-proxy=127.0.0.1"]).await;
    let auditor = acme.app.user_with("acme", "auditor", &["event/list/event"]).await;
    acme.try_sign_in("ada", "wrong").header("X-Forwarded-For", "203.0.113.7").await.expect(401);
    acme.try_sign_in("ada", PASSWORD).header("X-Forwarded-For", "203.0.113.8").await.expect(201);
    let sources = async || {
        json!([
            last(&auditor, "authn/refused/password").await["source"],
            last(&auditor, "authn/created/session").await["source"]
        ])
    };
    assert_eq!(sources().await, json!(["203.0.113.7", "203.0.113.8"]));
    assert_eq!(last(&auditor, "authn/refused/password").await["record_name"], "ada");

    acme.admin.delete(&acme.of_ada("")).await.expect(204);
    assert_eq!(sources().await, json!([null, null]));
    acme.app.settle().await;
    let cells = acme.app.bus().shared::<Storage>().unwrap().cells().await.unwrap();
    assert!(!cells.iter().any(|(_, value)| String::from_utf8_lossy(value).contains("203.0.113.")));
}

#[tokio::test]
async fn an_invitation_is_accepted_by_the_invited_user() {
    let acme = Acme::start().await;
    let mut mailbox = acme.mailbox().await;
    let grace = create(&acme.admin, "~/invitations", json!({"email": "grace@example.com"})).await;
    let accept = json!({"token": mailbox.next().await.token(), "password": PASSWORD});
    acme.guest.post("~/invitations/accept", accept).await.expect(204);
    for pattern in ["authn/accepted/invitation", "authn/changed/password", "user/updated/user"] {
        assert_eq!(last(&acme.admin, pattern).await["actor"]["id"], grace, "{pattern}");
    }
}

#[tokio::test]
async fn the_trail_exports_as_csv_with_what_its_reader_may_see() {
    let Acme { app, admin, ada, .. } = Acme::start().await;
    ada.patch("/v1/me/profile", json!({"display_name": "=1+1", "locale": "de"})).await.expect(200);
    let auditor = app.user("acme", "auditor").await;
    admin.grant(auditor.id(), &["event/list/event"], Some(&format!("users/{}", ada.id()))).await;
    let export = async |reader: &Session, path: &str| {
        let reply = reader.get(&format!("{path}/export?pattern=user/*/user")).await.expect(200);
        Vec::from_iter(str::from_utf8(reply.bytes()).unwrap().lines().map(str::to_owned))
    };
    let lines = export(&auditor, "~/events").await;
    assert!(
        lines[0].starts_with("\u{feff}id,time,client,address,actor_name,actor_username,actor_id,")
    );
    assert!(
        lines.len() == 3 && lines[2].contains(",acme,user/updated/user,'=1+1,ada,usr_"),
        "{lines:?}"
    );
    assert!(lines[2].contains("locale") && !lines[2].contains("after"));
    let lines = export(&admin, "/v1/events").await;
    assert!(lines.len() == 5 && lines[3].contains("after"), "{lines:?}");
}

#[tokio::test]
async fn changes_of_rights_and_of_clients_say_whom_they_are_about() {
    let Acme { admin, ada, app: _app, .. } = Acme::start().await;
    let sales = create(&admin, "~/groups", json!({"name": "Sales"})).await;
    admin.put(&format!("~/groups/{sales}/members/{}", ada.id()), json!({})).await.expect(201);
    create(&admin, "~/grants", json!({"subject": sales, "role": "viewer"})).await;
    create(&ada, "/v1/me/keys", json!({"name": "Phone"})).await;
    let uid =
        admin.patch("~", json!({"name": "Acme Ltd", "status": "suspended"})).await.text("uid");
    admin.delete("~").await.expect(204);
    admin
        .post(&format!("/v1/deleted-clients/{uid}/restore"), json!({"id": "back"}))
        .await
        .expect(200);
    for (address, name) in [
        ("authz/created/member", "ada in Sales"),
        ("authz/created/grant", "viewer for Sales"),
        ("authn/created/key", "Phone"),
        ("client/trashed/client", "Acme Ltd"),
    ] {
        assert_eq!(last(&admin.within("back"), address).await["record_name"], name);
    }
}
