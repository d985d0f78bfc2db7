//! The cards of users and clients.

use ebl::testing::json;

use super::start;

#[tokio::test]
async fn a_user_keeps_their_own_card_and_an_address_keeps_its_id() {
    let (app, book) = start().await;
    let (ada, bo) = (app.user("acme", "ada").await, app.user("acme", "bo").await);
    let empty = ada.get("/v1/me/card").await.expect(200);
    assert_eq!(empty["addresses"], json!([]));

    let billing = json!({ "addresses": [{ "types": ["billing"], "recipient": "Accounts", "street": "Lane 1" }] });
    let set = || {
        ada.put("/v1/me/card", billing.clone()).header("if-match", empty.header("etag").unwrap())
    };
    let id = set().await.expect(200)["addresses"][0]["id"].clone();
    set().await.expect(412);

    let path = format!("~/users/{}/card", ada.id());
    let moved = json!({ "addresses": [{ "types": ["delivery"], "street": "Dock 3" }, { "id": id, "street": "Lane 2" }] });
    book.session.patch(&path, moved).await.expect(200);
    let card = ada.get("/v1/me/card").await;
    assert_eq!(
        (&card["addresses"][1]["id"], &card["addresses"][1]["street"]),
        (&id, &json!("Lane 2"))
    );
    assert!(card["addresses"][0]["id"].is_string() && card["addresses"][0]["id"] != id);

    assert_eq!(bo.get("/v1/me/card").await["addresses"], json!([]));
    bo.get(&path).await.expect(403);
    book.session.get("~/users/nobody/card").await.expect(404);
}

#[tokio::test]
async fn each_client_has_a_card() {
    let (app, book) = start().await;
    book.session.patch("~/card", json!({ "organization": "Acme Ltd" })).await.expect(200);
    assert_eq!(book.session.get("~/card").await["full_name"], "Acme Ltd");
    assert_eq!(app.client("other").await.get("~/card").await["full_name"], "");
    app.user("acme", "ada").await.get("~/card").await.expect(403);
}
