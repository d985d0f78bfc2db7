//! Who reaches which book, and what goes when a book or a user does.

use ebl::testing::json;
use ebl_store::{Kind, Record, Stored};

use super::{Book, start, texts, vcard};

#[tokio::test]
async fn a_grant_shares_one_book_read_only_or_writable() {
    let (app, shared) = start().await;
    let (admin, ada) = (&shared.session, app.user("acme", "ada").await);
    let other = Book::create(admin, "~/books").await;
    let (contact, elsewhere) = (
        shared.add(json!({ "full_name": "Bo" })).await,
        other.add(json!({ "full_name": "Cy" })).await,
    );
    let refusal = async |path: &str| ada.get(path).await.expect(403).text("detail");
    assert_eq!(refusal(&shared.path("")).await, refusal("~/books/none").await);

    admin
        .grant(ada.id(), &["address/get/contact", "address/list/*"], Some(&shared.resource()))
        .await;
    assert_eq!(texts(&ada.list("~/books").await, "id"), [&*shared.id]);
    assert_eq!(shared.used_by(&ada).names("").await, ["Bo"]);
    ada.get(&format!("{contact}/vcard")).await.expect(200);
    ada.get(&elsewhere).await.expect(403);
    ada.get(&elsewhere.replace(&other.id, &shared.id)).await.expect(404);
    ada.patch(&contact, json!({ "note": "x" })).await.expect(403);
    shared.used_by(&ada).import("", vcard("FN:Di")).await.expect(403);

    admin.grant(ada.id(), &["address/*/contact"], Some(&shared.resource())).await;
    ada.patch(&contact, json!({ "note": "x" })).await.expect(200);
    ada.delete(&shared.path("")).await.expect(403);
}

#[tokio::test]
async fn a_personal_book_needs_no_grant_and_no_grant_reaches_it() {
    let (app, shared) = start().await;
    let (ada, bo) = (app.user("acme", "ada").await, app.user_with("acme", "bo", &["*/*/*"]).await);
    let own = Book::create(&ada, "/v1/me/books").await;
    own.import("", vcard("FN:Secret Friend")).await.expect(200);
    assert_eq!(own.names("?q=secret").await, ["Secret Friend"]);
    assert_eq!(texts(&ada.list("/v1/me/books").await, "id"), [&*own.id]);

    assert_eq!(texts(&bo.list("~/books").await, "id"), [&*shared.id]);
    for path in ["", "/contacts", "/export", "/duplicates"] {
        bo.get(&own.path(path)).await.expect(404);
    }
    let trail = json!(bo.list("~/events?pattern=address/*/*").await).to_string();
    assert!(
        trail.contains("address/created/contact") && !trail.contains("Secret Friend"),
        "{trail}"
    );
}

#[tokio::test]
async fn the_owner_of_a_personal_book_uses_each_of_its_contacts() {
    let (app, _) = start().await;
    let (ada, bo) = (app.user("acme", "ada").await, app.user("acme", "bo").await);
    let own = Book::create(&ada, "/v1/me/books").await;
    own.import("", vcard("FN:Cy\nPHOTO;ENCODING=b:iVBORw==")).await.expect(200);
    let contact = own.first().await;
    for (caller, read, deleted) in [(&bo, 403, 403), (&ada, 200, 204)] {
        for part in ["", "/vcard", "/photo"] {
            caller.get(&format!("{contact}{part}")).await.expect(read);
        }
        caller.patch(&contact, json!({ "note": "x" })).await.expect(read);
        caller.delete(&contact).await.expect(deleted);
    }
    ada.get(&contact).await.expect(404);
}

/// Whatever the service stores under a noun, to look behind its operations.
macro_rules! stored {
    ($cx:expr, $noun:literal) => {{
        #[derive(serde::Serialize, serde::Deserialize)]
        struct Any {}

        impl Record for Any {
            const KIND: Kind = Kind::new($noun);

            fn id(&self) -> String {
                String::new()
            }
        }
        $cx.records::<Any>().ids_after(None).await.unwrap().len()
    }};
}

#[tokio::test]
async fn a_deleted_user_or_book_leaves_nothing_behind() {
    let (app, shared) = start().await;
    let (admin, ada) = (&shared.session, app.user("acme", "ada").await);
    let own = Book::create(&ada, "/v1/me/books").await;
    for book in [&own, &shared] {
        book.import(
            "",
            String::from_iter((0..20).map(|number| vcard(&format!("FN:Friend {number}")))),
        )
        .await
        .expect(200);
    }
    ada.put("/v1/me/card", json!({ "full_name": "Ada King" })).await.expect(200);
    let export = admin.get(&format!("~/users/{}/export", ada.id())).await.expect(200);
    assert_eq!(export["address"]["card"]["full_name"], "Ada King");
    assert_eq!(export["address"]["books"][0]["vcards"].as_array().unwrap().len(), 20);

    let cx = app.bus().context_of("address");
    let cx = cx.in_client(ebl_api::client::resolve("acme", &cx).await.unwrap());
    let counts = async || {
        [stored!(cx, "book"), stored!(cx, "contact"), stored!(cx, "file"), stored!(cx, "card")]
    };
    assert_eq!(counts().await, [2, 40, 40, 1]);
    admin.delete(&format!("~/users/{}", ada.id())).await.expect(204);
    app.settle().await;
    assert_eq!(counts().await, [1, 20, 20, 0]);

    admin.delete(&shared.path("")).await.expect(204);
    admin.get(&shared.path("/contacts")).await.expect(404);
    app.settle().await;
    assert_eq!(counts().await, [0; 4]);
}
