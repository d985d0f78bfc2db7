//! Finding contacts, and those that are alike.

use ebl::testing::json;

use super::{start, texts, vcard};

const PEOPLE: &str = "\
Name,Company,Email,Phone,City,Categories
Zoë Müller,Peat & Pine,zoe@north.example,+44 20 7946 0012,Köln,Choir
ada Lovelace,,ada@example.org,(202) 555-0103,London,\"Choir, Board\"
Łukasz Adamski,Pinecone,,,Łódź,Board
";

#[tokio::test]
async fn a_search_finds_the_starts_of_words_and_phones_in_the_order_of_names() {
    let (_app, book) = start().await;
    book.import("", PEOPLE).await.expect(200);
    let (ada, lukasz, zoe) = ("ada Lovelace", "Łukasz Adamski", "Zoë Müller");
    for (query, expected) in [
        ("", &[ada, lukasz, zoe][..]),
        ("q=ADA", &[ada, lukasz]),
        ("q=pine", &[lukasz, zoe]),
        ("q=lo", &[ada, lukasz]),
        ("q=muller koln", &[zoe]),
        ("q=zoe@north", &[zoe]),
        ("q=velace", &[]),
        ("q=020 7946 0012", &[zoe]),
        ("q=%2B1 202-555-0103", &[ada]),
        ("q=5550", &[ada]),
        ("category=choir", &[ada, zoe]),
        ("category=board&q=pine", &[lukasz]),
    ] {
        assert_eq!(book.names(&format!("?limit=1&{query}")).await, expected, "{query}");
    }

    book.session
        .patch(&book.first().await, json!({ "full_name": "Zyx", "emails": [] }))
        .await
        .expect(200);
    assert_eq!(book.names("?q=ada").await, [lukasz]);
    assert_eq!(book.names("?q=z").await, [zoe, "Zyx"]);
}

#[tokio::test]
async fn a_search_finds_a_contact_by_each_of_its_organisations() {
    let (_app, book) = start().await;
    book.import("", vcard("FN:Ada\nORG:Peat\nORG:Studio 54;Förderung")).await.expect(200);
    book.session.patch(&book.first().await, json!({ "title": "Poet" })).await.expect(200);
    for query in ["peat", "stud", "54", "ada forder"] {
        assert_eq!(book.names(&format!("?q={query}")).await, ["Ada"], "{query}");
    }
}

#[tokio::test]
async fn a_search_finds_names_without_spaces_nicknames_and_phonetic_names() {
    let (_app, book) = start().await;
    for card in [
        "FN:王小明",
        "FN:김민준\nNICKNAME:Jun,Minnie",
        "FN:鈴木花子\nX-PHONETIC-FIRST-NAME:はなこ\nX-PHONETIC-LAST-NAME:すずき\nORG:株式会社北風",
        "FN:李雷\nx-phonetic-last-name:Lǐ",
        "FN:佐藤\nN;SORT-AS=\"さとう,けん\":佐藤;健;;;",
        "FN:高橋\nSOUND;TYPE=X-IRMC-N:ﾀｶﾊｼ;;;;",
    ] {
        book.import("", vcard(card)).await.expect(200);
    }
    for (query, expected) in [
        ("小明", &["王小明"][..]),
        ("민준", &["김민준"]),
        ("minnie", &["김민준"]),
        ("すずき はな", &["鈴木花子"]),
        ("すずきはなこ", &["鈴木花子"]),
        ("佐藤健", &["佐藤"]),
        ("北風", &["鈴木花子"]),
        ("li", &["李雷"]),
        ("けん", &["佐藤"]),
        ("タカハシ", &["高橋"]),
        ("たかはし", &["高橋"]),
        ("スズキ ハナ", &["鈴木花子"]),
        ("明小", &[]),
    ] {
        assert_eq!(book.names(&format!("?q={query}")).await, expected, "{query}");
    }
}

#[tokio::test]
async fn duplicates_are_found_once_and_merged_without_losing_a_value() {
    let (_app, book) = start().await;
    book.import("", PEOPLE).await.expect(200);
    let again = "Name,Email,Phone,Notes\n\"Lovelace, Ada\",ADA@example.org,777,Poet\nZ. M.,,020 7946 0012,\n";
    book.import("", again).await.expect(200);

    let groups = book.session.list(&book.path("/duplicates?limit=1")).await;
    let members = |group: usize, field| texts(groups[group]["contacts"].as_array().unwrap(), field);
    assert_eq!(
        groups.iter().map(|group| &group["reasons"]).collect::<Vec<_>>(),
        [&json!(["email", "name"]), &json!(["phone"])]
    );
    assert_eq!(members(1, "full_name"), ["Zoë Müller", "Z. M."]);

    let ids = members(0, "id");
    let merge = |other| {
        book.session
            .post(&book.path(&format!("/contacts/{}/merge", ids[0])), json!({ "others": [other] }))
    };
    merge(&ids[0]).await.expect(422);
    let merged = merge(&ids[1]).await.expect(200);
    let values = |list| texts(merged[list].as_array().unwrap(), "value");
    assert_eq!(
        [values("emails"), values("phones")],
        [&["ada@example.org"][..], &["(202) 555-0103", "777"]]
    );
    assert_eq!(
        (&merged["nicknames"], &merged["note"]),
        (&json!(["Lovelace, Ada"]), &json!("Poet"))
    );
    assert_eq!(book.names("?q=lovelace").await, ["ada Lovelace"]);
    assert_eq!(book.session.list(&book.path("/duplicates")).await.len(), 1);
}
