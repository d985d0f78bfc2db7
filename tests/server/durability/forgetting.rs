//! After a compaction, nothing of a deleted person is in the data folder.

use std::fs;
use std::time::{Duration, Instant};

use ebl::App;
use ebl::testing::{PASSWORD, Session, TestApp, Value, json};

use super::remains::Remains;
use super::{copy_of, ebl, files, outcome};
use crate::support::create;

/// Each is in one thing only, so that a failure names it.
const OF_THE_USER: [&str; 9] = [
    "qzusername",
    "qzaddress",
    "qzattribute",
    "qzcard",
    "qzbook",
    "qzfriend",
    "qzfilename",
    "qzkeyname",
    "qzpreference",
];
const OF_OTHERS: [&str; 5] = ["qzcontact", "qzuid", "qzblob", "qzinvited", "qztenant"];

async fn keyed(caller: &Session, key: &str, path: &str, body: Value) -> ebl::testing::Reply {
    caller.post(path, body).header("idempotency-key", key).await
}

async fn put_card(caller: &Session, book: &str, file: &str, lines: &str) -> String {
    let path = format!("/dav/acme/{book}/{file}.vcf");
    let card = format!("BEGIN:VCARD\r\nVERSION:3.0\r\n{lines}\r\nEND:VCARD\r\n");
    caller.request("PUT", &path).body("text/vcard", card).await.expect(201);
    path
}

/// A user who has left a trace in every service. Returns their path.
async fn busy_user(app: &TestApp, acme: &Session) -> String {
    let user = json!({
        "username": "qzusername", "email": "qzaddress@example.com", "password": PASSWORD,
        "attributes": {"floor": "qzattribute"},
    });
    let id = keyed(acme, "user", "~/users", user).await.expect(201).text("id");
    acme.grant(&id, &["config/get/setting"], None).await;
    let anonymous = app.anonymous().within("acme");
    for login in ["qzusername", "qzaddress@example.com"] {
        anonymous
            .post("~/sessions", json!({"username": login, "password": "no"}))
            .await
            .expect(401);
    }
    let own = anonymous.sign_in("acme", "qzusername", PASSWORD).await;
    own.put("/v1/me/card", json!({"note": "qzcard"})).await.expect(200);
    own.post("/v1/me/keys", json!({"name": "qzkeyname"})).await.expect(201);
    let setting = json!({"value": "", "open_to_users": true});
    acme.put("~/config/theme", setting).await.expect(201);
    own.put("/v1/me/config/theme", json!({"value": "qzpreference"})).await.expect(201);
    let book = keyed(&own, "book", "/v1/me/books", json!({"name": "qzbook"})).await.expect(201);
    let friend = put_card(&own, &book.text("id"), "qzfilename", "UID:f\r\nFN:qzfriend").await;
    own.delete(&friend).await.expect(204);
    format!("~/users/{id}")
}

/// What a compaction leaves in a copy of the idle server's folder.
async fn compacted(app: &TestApp) -> Remains {
    app.settle().await;
    let copy = copy_of(app.data_dir());
    outcome(&mut ebl("compact", copy.path())).unwrap();
    Remains::with_cells(copy.path()).await
}

#[tokio::test]
async fn no_byte_of_a_deleted_person_is_left_after_a_compaction() {
    let app = TestApp::start(App::new()).await;
    if !app.data_dir().join("store").exists() {
        let refusal = outcome(ebl("compact", app.data_dir()).args(["--store", "postgres://"]));
        return assert!(refusal.unwrap_err().contains("VACUUM"));
    }
    let (acme, other) = (app.client("acme").await, app.client("other").await);
    let loopback = json!({"value": ["127.0.0.1/32"]});
    acme.put("/v1/config/ebl.webhook.allowed_networks", loopback).await.expect(201);
    create(&acme, "~/webhooks", json!({"url": acme.url(), "pattern": "user/*/*"})).await;
    create(&acme, "~/users", json!({"username": "qzstays"})).await;
    keyed(&other, "tenant", "~/users", json!({"username": "qztenant"})).await.expect(201);
    let user = busy_user(&app, &acme).await;
    let invited = create(&acme, "~/invitations", json!({"email": "qzinvited@example.com"})).await;
    let book = create(&acme, "~/books", json!({"name": "Customers"})).await;
    let contacts = format!("~/books/{book}/contacts");
    let add_contact = || keyed(&acme, "contact", &contacts, json!({"full_name": "qzcontact"}));
    let contact = add_contact().await.expect(201).text("id");
    let large = format!("UID:qzuid\r\nFN:Large\r\nX-SCAN:{}", "qzblob ".repeat(20_000));
    let large = put_card(&acme, &book, "0b1c7a52", &large).await;

    let before = compacted(&app).await;
    for word in [&OF_THE_USER[..], &OF_OTHERS].concat() {
        // Its card is gone already, and only the note of that for sync programs is left.
        assert_eq!(before.has(word), word != "qzfriend", "{word}");
    }
    assert!(before.has("sealed_body"));

    other.patch("~", json!({"status": "suspended"})).await.expect(200);
    let contact = format!("{contacts}/{contact}");
    for path in
        [&user, &format!("~/users/{invited}"), &contact, &large, "/v1/clients/other?purge=true"]
    {
        acme.delete(path).await.expect(204);
    }
    let after = compacted(&app).await;
    let left = [&OF_THE_USER[..], &OF_OTHERS, &["sealed_body"]].concat();
    let left = Vec::from_iter(left.iter().filter_map(|word| after.around(word)));
    assert!(left.is_empty(), "{left:#?}");
    assert!(after.has("qzstays") && Remains::of(app.data_dir()).has("qzusername"));
    add_contact().await.expect_problem(409, "answer_erased");
}

async fn until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

#[tokio::test]
async fn the_mail_files_of_release_0_1_0_go_with_their_recipients() {
    let app = TestApp::start(App::new()).await;
    let (acme, folder) = (app.client("acme").await, app.data_dir().join("mail"));
    let mut users = Vec::new();
    for name in ["ada", "bob"] {
        let invitation = json!({"email": format!("{name}@example.com")});
        users.push(create(&acme, "~/invitations", invitation).await);
    }
    let labelled = || {
        let has_label = |file: &_| fs::read(file).is_ok_and(|it| it.starts_with(b"X-EBL-Mail"));
        let files = if folder.exists() { files(&folder) } else { Vec::new() };
        Vec::from_iter(files.into_iter().filter(|it| it.extension().is_some() && has_label(it)))
    };
    until(|| labelled().len() == 2).await;
    // That release wrote the same, without the first line.
    let [of_ada, _] = labelled().try_into().unwrap();
    for file in labelled() {
        fs::write(&file, fs::read_to_string(&file).unwrap().split_once('\n').unwrap().1).unwrap();
    }
    let to_ada = fs::read_to_string(&of_ada).unwrap();
    fs::write(folder.join("msg_of_a_deleted_user.eml"), to_ada.replace("ada@", "cy@")).unwrap();

    let app = app.restart(App::new()).await;
    until(|| labelled().len() == 3).await;
    app.operator().within("acme").delete(&format!("~/users/{}", users[1])).await.expect(204);
    until(|| files(&folder) == std::slice::from_ref(&of_ada)).await;
    assert!(fs::read_to_string(&of_ada).unwrap().ends_with(&to_ada));
}
