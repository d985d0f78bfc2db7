use ebl::testing::Reply;

use super::leave_room;
use crate::address::{self, vcard};

/// The line that the refusal names, and the number that it says were created.
fn progress(refused: Reply) -> (usize, usize) {
    let detail = refused.expect_problem(409, "quota_exceeded").text("detail");
    let mut numbers = detail.split([' ', ',']).filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

#[tokio::test]
async fn an_import_that_meets_the_quota_says_how_far_it_came_and_goes_on_later() {
    const COUNT: usize = 700;
    let (_app, book) = address::start().await;
    let acme = &book.session;
    let cards = String::from_iter((0..COUNT).map(|n| vcard(&format!("UID:{n}\nFN:Person {n}"))));
    leave_room(acme, 500_000).await;
    let (line, created) = progress(book.import("", cards.clone()).await);
    assert!(created > 0);
    assert_eq!((book.contacts("").await.len(), line), (created, 5 * created + 1));
    leave_room(acme, 5_000_000).await;
    assert_eq!(book.import("", cards).await.expect(200)["created"], COUNT - created);

    let rows = String::from_iter((0..COUNT).map(|n| format!("\nuser{n}")));
    let import =
        || acme.request("POST", "~/users/import").body("text/csv", format!("username{rows}"));
    leave_room(acme, 250_000).await;
    let (line, created) = progress(import().await);
    assert!(created > 0);
    assert_eq!((acme.list("~/users").await.len(), line), (created, created + 2));
    leave_room(acme, 5_000_000).await;
    assert_eq!(import().await.expect(200)["created"], COUNT - created);
}
