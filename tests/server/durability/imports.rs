//! The contacts of release 0.1.0 remember nothing of their import. Its backup here has:
//!
//! | Contact | Was imported | And then |
//! |---|---|---|
//! | Ann, Bob | Both with the UID `1` | |
//! | Cy | Born on 1980-04-12 | |
//! | Di, Eve | Born on 12/04/1980, with the day first | Eve's birthday became 1980-12-04 |
//! | Eva | Born on 1979-03-24 | Her birthday became 1979-03-25 |
//! | Fay, Gus | Born on 12/04/1980, which was kept as text | Gus got a note |
//! | Jo, twice | Born on 12/04/1980 and on 04/12/1980, with the day first | |
//! | Kim, twice | The same, but kept as text | |
//!
//! The client also has a value of `ebl.event.retention_seconds`, which never had an effect there.

use ebl::testing::json;
use tempfile::TempDir;

use super::webhooks::restore;
use crate::address::{Book, OUTCOMES, counts, texts, vcard};
use crate::binary::Process;

async fn upgraded() -> ((Process, TempDir), Book) {
    let (folder, server) = restore("format-1-imports.backup");
    let session = server.operator().await.within("acme");
    let id = texts(&session.list("~/books").await, "id").remove(0);
    ((server, folder), Book { session, id })
}

#[tokio::test]
async fn a_new_card_with_a_shared_uid_replaces_nobody() {
    let (_server, book) = upgraded().await;
    let [ann, bob, hal] = ["Ann", "Bob", "Hal"].map(|name| vcard(&format!("UID:1\nFN:{name}")));
    assert_eq!(counts(&book.import("", hal).await), [1, 0, 0, 0]);
    assert_eq!(counts(&book.import("", format!("{bob}{ann}")).await), [0, 0, 2, 0]);
    assert_eq!(
        book.names("").await,
        ["Ann", "Bob", "Cy", "Di", "Eva", "Eve", "Fay", "Gus", "Hal", "Jo", "Jo", "Kim", "Kim"]
    );
}

#[tokio::test]
async fn a_namesake_with_the_mirrored_birthday_is_created_or_reported() {
    let (_server, book) = upgraded().await;
    let [created, mended, unchanged, skipped] = OUTCOMES;
    for (order, row, outcome) in [
        ("", "Cy,1980-04-12", unchanged),
        ("", "Cy,1980-12-04", created),
        ("dmy", "Di,12/04/1980", unchanged),
        ("dmy", "Di,04/12/1980", skipped),
        ("", "Di,04.12.1980", skipped),
        ("dmy", "Eve,12/04/1980", skipped),
        ("", "Eva,1979-03-24", unchanged),
        ("", "Fay,12/4/1980", unchanged),
        ("dmy", "Fay,12/04/1980", mended),
        ("", "Fay,04/12/1980", created),
        ("dmy", "Gus,12/04/1980", mended),
        ("dmy", "Gus,04/12/1980", created),
        ("", "Gus,04/12/1980", skipped),
        ("dmy", "Kim,04/12/1980", mended),
    ] {
        let order = if order.is_empty() { String::new() } else { format!("&date_order={order}") };
        let file = format!("Name,Birthday\n{row}");
        let reply = book.import(&format!("?dry_run=true{order}"), file).await;
        assert_eq!(counts(&reply), outcome, "{row}{order}");
        let is_reported = reply["problems"].to_string().contains("differs from the contact con_");
        assert_eq!(is_reported, outcome == skipped, "{row}{order}");
    }
}

#[tokio::test]
async fn two_namesakes_are_known_in_another_order_and_spelling() {
    let (_server, book) = upgraded().await;
    for (name, outcome) in [("Jo", [0, 0, 2, 0]), ("Kim", [0, 2, 0, 0])] {
        let sheet =
            |[one, other]: [&str; 2]| format!("Name,Birthday\n{name},{one}\n{name},{other}");
        let reply = book.import("?date_order=dmy", sheet(["4/12/1980", "12/04/1980"])).await;
        assert_eq!(counts(&reply), outcome, "{name}");
        let reply = book.import("", sheet(["1980-12-04", "1980-04-12"])).await;
        assert_eq!(counts(&reply), [0, 0, 2, 0], "{name}");
        let birthdays = texts(&book.contacts(&format!("?q={name}")).await, "birthday");
        assert_eq!(birthdays, ["1980-04-12", "1980-12-04"]);
    }
}

#[tokio::test]
async fn a_value_without_effect_does_not_keep_its_client_from_being_a_template() {
    let (_server, Book { session, .. }) = upgraded().await;
    let copy = json!({"id": "copy", "name": "Copy", "template": "acme"});
    session.post("/v1/clients", copy).await.expect(201);
    session.delete("~/config/ebl.event.retention_seconds").await.expect(204);
}
