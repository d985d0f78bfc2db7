//! What is deleted leaves its facts in the audit trail, and none of its values.

use ebl::testing::json;

use super::{Book, start, vcard};

#[tokio::test]
async fn each_way_to_delete_a_contact_erases_its_values() {
    let (app, book) = start().await;
    let admin = &book.session;
    let trail = async || json!(admin.list("~/events?pattern=address/*/*").await).to_string();
    let file =
        ["Kept", "Deleted", "Synced", "Merged"].map(|it| vcard(&format!("UID:{it}\nFN:{it}")));
    book.import("", file.concat()).await.expect(200);
    let id = async |uid| book.with_uid(uid).await.rsplit('/').next().unwrap().to_owned();
    let (merged, synced) = (id("Merged").await, id("Synced").await);
    let deleted = book.with_uid("Deleted").await;
    admin.patch(&deleted, json!({ "note": "Deleted too" })).await.expect(200);
    assert!(trail().await.contains("Deleted too"));

    admin.delete(&deleted).await.expect(204);
    admin.delete(&format!("/dav/acme/{}/{synced}.vcf", book.id)).await.expect(204);
    let kept = book.with_uid("Kept").await;
    admin.post(&format!("{kept}/merge"), json!({ "others": [merged] })).await.expect(200);
    let after = trail().await;
    assert!(after.contains("Kept") && !after.contains("Deleted") && !after.contains("Synced"));
    let of_merged = admin.list(&format!("~/events?record_id={merged}")).await;
    assert!(of_merged.len() == 2 && !json!(of_merged).to_string().contains("Merged"));

    let other = Book::create(admin, "~/books").await;
    other.add(json!({ "full_name": "Elsewhere" })).await;
    admin.delete(&book.path("")).await.expect(204);
    assert!(!trail().await.contains("Kept"));
    app.settle().await;
    let after = trail().await;
    assert!(after.contains("Elsewhere") && !after.contains("Kept") && !after.contains("Merged"));
    assert_eq!(after.matches("address/deleted/contact").count(), 4);
}

#[tokio::test]
async fn a_deleted_user_leaves_no_value_of_their_card_or_books() {
    let (app, shared) = start().await;
    let (admin, ada) = (&shared.session, app.user("acme", "ada").await);
    let own = ada.post("/v1/me/books", json!({ "name": "Secret book" })).await.expect(201);
    let own = Book { session: ada.clone(), id: own.text("id") };
    own.add(json!({ "full_name": "Secret friend" })).await;
    ada.put("/v1/me/card", json!({ "note": "Secret note" })).await.expect(200);

    admin.delete(&format!("~/users/{}", ada.id())).await.expect(204);
    app.settle().await;
    let trail = json!(admin.list("~/events?pattern=address/*/*").await).to_string();
    assert!(trail.contains("address/deleted/contact") && !trail.contains("Secret"), "{trail}");
}
