//! Single contacts in their JSON form.

use data_encoding::BASE64;
use ebl::App;
use ebl::testing::json;

use super::{start, vcard};

#[tokio::test]
async fn a_contact_is_created_edited_and_deleted() {
    let (_app, book) = start().await;
    let (admin, phones) = (
        &book.session,
        json!([{ "value": "+1 555", "types": ["cell"], "label": "Boat", "preferred": true }]),
    );
    let path = book.add(json!({ "name": { "given": "Ada", "family": "Byron" }, "phones": phones, "title": "Chair" })).await;
    let created = admin.get(&path).await.expect(200);
    assert_eq!((&created["full_name"], &created["phones"]), (&json!("Ada Byron"), &phones));

    let etag = created.header("etag").unwrap();
    assert_eq!(
        admin.patch(&path, json!({ "title": "Chair" })).await.expect(200).header("etag"),
        Some(etag)
    );
    let edit = || {
        admin
            .patch(&path, json!({ "name": { "family": "King" }, "title": null }))
            .header("if-match", etag)
    };
    let edited = edit().await.expect(200);
    assert_eq!(
        [&edited["full_name"], &edited["title"], &edited["phones"]],
        [&json!("Ada King"), &json!(null), &phones]
    );
    edit().await.expect_problem(412, "stale");

    admin.delete(&path).await.expect(204);
    admin.get(&path).await.expect(404);
}

#[tokio::test]
async fn a_wrong_field_is_named() {
    let (_app, book) = start().await;
    for (fields, named) in [
        (json!({}), "`full_name`"),
        (json!({ "emails": [{ "value": "ada" }] }), "`emails[0]`"),
        (json!({ "urls": [{ "value": "example.org" }] }), "`urls[0]`"),
        (json!({ "addresses": [{ "town": "York" }] }), "`addresses[0].town`"),
    ] {
        let refused = book.session.post(&book.path("/contacts"), fields).await.expect(422);
        assert!(refused.text("detail").contains(named), "{}", refused.json());
    }
}

#[tokio::test]
async fn what_json_does_not_show_survives_an_edit_and_a_restart() {
    let (app, book) = start().await;
    let image = [&b"\xff\xd8\xff"[..], &[7; 30_000]].concat();
    let kept = format!(
        "item1.TEL;X-LINE=\"a;b\":1\nitem1.X-ABLabel:Boat\nX-PET;X-AGE=3:Cat\nSHOE-SIZE:38\nPHOTO;ENCODING=b;TYPE=JPEG:{}",
        BASE64.encode(&image)
    );
    book.import("", vcard(&format!("FN:Ada\n{kept}"))).await.expect(200);
    let path = book.first().await;
    assert_eq!(
        book.session.patch(&path, json!({ "note": "New" })).await.expect(200)["has_photo"],
        true
    );
    let _app = app.restart(App::new()).await;

    let card = book.session.get(&format!("{path}/vcard?format=vcard3")).await.expect(200);
    assert_eq!(card.header("content-type"), Some("text/vcard; charset=utf-8"));
    assert_eq!(card.bytes(), book.export("vcard3").await.as_bytes());
    assert!(
        str::from_utf8(card.bytes())
            .unwrap()
            .replace("\r\n ", "")
            .replace('\r', "")
            .contains(&kept)
    );
    let photo = book.session.get(&format!("{path}/photo")).await.expect(200);
    assert_eq!((photo.header("content-type"), photo.bytes()), (Some("image/jpeg"), &image[..]));
}

#[tokio::test]
async fn text_cannot_break_out_into_another_line() {
    let (_app, book) = start().await;
    let text = "x\"\r\nEND:VCARD\rBEGIN:VCARD\nX-EVIL:1";
    let entry = json!([{ "value": text, "label": text }]);
    let addresses = json!([{ "street": text, "recipient": text }]);
    book.add(json!({ "full_name": text, "note": text, "phones": entry, "addresses": addresses, "categories": [text] })).await;
    for format in ["vcard3", "vcard4"] {
        let file = book.export(format).await;
        let starting =
            |start| file.split(['\r', '\n']).filter(|line| line.starts_with(start)).count();
        assert_eq!(["BEGIN", "END", "X-EVIL"].map(starting), [1, 1, 0], "{file}");
    }
}

#[tokio::test]
async fn an_address_keeps_its_id_through_edits_and_imports() {
    let (_app, book) = start().await;
    let card = |home| {
        vcard(&format!("UID:a\nFN:Ada\nADR;TYPE=work:;;Mill 1;;;;\nADR;TYPE=home:;;{home};;;;"))
    };
    book.import("", card("Lane 1")).await.expect(200);
    let (admin, path) = (&book.session, book.first().await);
    let home = admin.get(&path).await["addresses"][1]["id"].clone();

    book.import("", card("Lane 2")).await.expect(200);
    assert_eq!(admin.get(&path).await["addresses"][1]["id"], home);
    let addresses = json!([{ "id": home, "street": "Lane 3", "types": ["billing"] }, { "street": "New 1", "types": ["work"] }]);
    let edited = admin.patch(&path, json!({ "addresses": addresses })).await.expect(200);
    assert_eq!(
        (&edited["addresses"][0]["id"], &edited["addresses"][0]["street"]),
        (&home, &json!("Lane 3"))
    );
    assert!(edited["addresses"][1]["id"].as_str().is_some_and(|id| id != home));
}

#[tokio::test]
async fn edits_of_different_fields_at_once_all_hold() {
    let (_app, book) = start().await;
    let path = book.add(json!({ "full_name": "Ada" })).await;
    let fields = ["title", "note", "organization", "department"];
    let edits =
        fields.map(|field| book.session.patch(&path, json!({ field: field })).into_future());
    futures_util::future::join_all(edits).await;
    let contact = book.session.get(&path).await;
    assert_eq!(fields.map(|field| contact.text(field)), fields);
}
