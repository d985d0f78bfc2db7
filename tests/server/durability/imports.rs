//! The contacts of release 0.1.0 remember nothing of their import. Its backup here has:
//!
//! | Contact | Was imported | And then |
//! |---|---|---|
//! | Ann, Bob | Both with the UID `1` | |
//! | Cy | Born on 1980-04-12 | |
//! | Di, Eve | Born on 12/04/1980, with the day first | Eve's birthday became 1980-12-04 |
//! | Fay, Gus | Born on 12/04/1980, which was kept as text | Gus got a note |

use ebl::testing::Reply;
use tempfile::TempDir;

use super::webhooks::restore;
use crate::address::{Book, counts, texts, vcard};
use crate::binary::Process;

async fn upgraded() -> ((Process, TempDir), Book) {
    let (folder, server) = restore("format-1-imports.backup");
    let session = server.operator().await.within("acme");
    let id = texts(&session.list("~/books").await, "id").remove(0);
    ((server, folder), Book { session, id })
}

fn doubts(reply: &Reply) -> Vec<String> {
    let mut problems = texts(reply["problems"].as_array().unwrap(), "message");
    problems.retain(|problem| problem.contains("was taken for the contact con_"));
    problems
}

#[tokio::test]
async fn a_new_card_with_a_shared_uid_replaces_nobody() {
    let (_server, book) = upgraded().await;
    let [ann, bob, hal] = ["Ann", "Bob", "Hal"].map(|name| vcard(&format!("UID:1\nFN:{name}")));
    assert_eq!(counts(&book.import("", hal).await), [1, 0, 0, 0]);
    assert_eq!(counts(&book.import("", format!("{bob}{ann}")).await), [0, 0, 2, 0]);
    assert_eq!(book.names("").await, ["Ann", "Bob", "Cy", "Di", "Eve", "Fay", "Gus", "Hal"]);
}

#[tokio::test]
async fn a_namesake_with_the_mirrored_birthday_is_created_or_reported() {
    let (_server, book) = upgraded().await;
    let [created, mended, unchanged] = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]];
    for (order, row, outcome, doubt) in [
        ("", "Cy,1980-04-12", unchanged, None),
        ("", "Cy,1980-12-04", created, None),
        ("dmy", "Di,12/04/1980", unchanged, None),
        ("mdy", "Di,12/04/1980", mended, Some("1980-04-12")),
        ("", "Di,04.12.1980", unchanged, Some("1980-04-12")),
        ("dmy", "Eve,12/04/1980", unchanged, Some("1980-12-04")),
        ("", "Fay,12/4/1980", unchanged, None),
        ("dmy", "Fay,12/04/1980", mended, None),
        ("", "Fay,04/12/1980", created, None),
        ("dmy", "Gus,12/04/1980", mended, None),
        ("dmy", "Gus,04/12/1980", created, None),
        ("", "Gus,04/12/1980", unchanged, Some("12/04/1980")),
    ] {
        let order = if order.is_empty() { String::new() } else { format!("&date_order={order}") };
        let file = format!("Name,Birthday\n{row}");
        let reply = book.import(&format!("?dry_run=true{order}"), file).await;
        assert_eq!(counts(&reply), outcome, "{row}{order}");
        match (&doubts(&reply)[..], doubt) {
            ([], None) => {}
            ([said], Some(stored)) => assert!(said.contains(stored), "{said}"),
            (said, _) => panic!("{row}{order}: {said:?}"),
        }
    }

    // Where a namesake has mended the date, the first file brings the other one back.
    for (date, outcome) in [("04/12/1980", mended), ("12/04/1980", created)] {
        let reply = book.import("?date_order=dmy", format!("Name,Birthday\nDi,{date}")).await;
        assert_eq!(counts(&reply), outcome);
    }
    assert_eq!(texts(&book.contacts("?q=di").await, "birthday"), ["1980-12-04", "1980-04-12"]);
}
