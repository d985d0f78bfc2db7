//! Groups of contacts, as phones make them.

use ebl::testing::json;

use super::{Book, fixture, start, texts, vcard};

/// The last digit of each member's UID.
async fn members(book: &Book) -> String {
    let export = book.export("vcard4").await;
    let members = export.lines().filter(|line| line.starts_with("MEMBER:urn:uuid:"));
    members.filter_map(|line| line.chars().last()).collect()
}

#[tokio::test]
async fn a_group_is_no_person_and_finds_its_members() {
    let (_app, book) = start().await;
    book.import("", fixture("groups/icloud.vcf")).await.expect(200);
    assert_eq!(book.names("").await, ["Nora Quill", "Nora Quill"]);
    assert_eq!(book.names("?q=choir").await, [""; 0]);
    assert!(!book.export("csv").await.contains("Choir"));
    let groups = book.contacts("?groups=true").await;
    assert_eq!(
        (texts(&groups, "full_name"), &groups[0]["is_group"]),
        (vec!["Choir".into()], &json!(true))
    );

    let [member] = &book.contacts("?category=choir").await[..] else { panic!("one member") };
    assert_eq!(member["phones"][0]["value"], "555-0102");
    assert_eq!(book.names("?category=Choir&q=nora").await, ["Nora Quill"]);

    let more = ["FN:Choir", "FN:Zed\nCATEGORIES:Choir", "FN:Al\nCATEGORIES:Choir"].map(vcard);
    book.import("", more.concat()).await.expect(200);
    assert_eq!(book.names("?category=Choir&limit=1").await, ["Al", "Nora Quill", "Zed"]);
    assert_eq!(book.session.list(&book.path("/duplicates")).await.len(), 1);
}

#[tokio::test]
async fn a_merge_or_a_delete_keeps_a_group_right() {
    let (_app, book) = start().await;
    book.import("", fixture("groups/icloud.vcf")).await.expect(200);
    let merge = async |into: &str, other: &str| {
        let others = json!({ "others": [book.with_uid(other).await.rsplit('/').next()] });
        book.session.post(&format!("{}/merge", book.with_uid(into).await), others).await
    };
    merge("1", "3").await.expect(422);
    merge("1", "2").await.expect(200);
    assert_eq!(members(&book).await, "1");
    assert_eq!(book.names("?category=Choir").await, ["Nora Quill"]);

    let band = "UID:4\nFN:Band\nKIND:group\nMEMBER:urn:uuid:urn:uuid:5";
    let file = vcard(band).replace("3.0", "4.0") + &vcard("UID:urn:uuid:5\nFN:Omar");
    book.import("", file).await.expect(200);
    merge("3", "4").await.expect(200);
    assert_eq!(members(&book).await, "15");
    assert_eq!(book.names("?category=Choir").await, ["Nora Quill", "Omar"]);

    book.session.delete(&book.with_uid("5").await).await.expect(204);
    assert_eq!(members(&book).await, "1");
    book.session.delete(&book.with_uid("3").await).await.expect(204);
    assert_eq!(book.names("").await, ["Nora Quill"]);
}
