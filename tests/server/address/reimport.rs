//! Which contact a card stands for when a book has it already, or a namesake.

use ebl::testing::{Value, json};

use super::{Book, OUTCOMES, counts, start, texts, vcard};

const DMY: &str = "?date_order=dmy";

#[tokio::test]
async fn a_second_import_mends_dates_and_a_damaged_card_replaces_none() {
    let (_app, book) = start().await;
    let sheet = "Name,Birthday,Anniversary\nAnn,12/04/1980,01/02/2005";
    assert_eq!(book.import("", sheet).await["created"], 1);
    assert_eq!(book.import("?date_order=mdy", sheet).await["updated"], 1);
    assert_eq!(book.import("?date_order=dmy", sheet).await["updated"], 1);
    for query in ["?date_order=dmy", ""] {
        assert_eq!(book.import(query, sheet).await["unchanged"], 1);
    }
    assert!(book.export("vcard3").await.contains("BDAY:1980-04-12"));

    book.import("", vcard("UID:1\nFN:Jörn")).await.expect(200);
    let damaged = b"BEGIN:VCARD\nUID:1\nFN;CHARSET=utf-8:J\xf6rn\nEND:VCARD";
    assert_eq!(book.import("", damaged).await["skipped"], 1);
    assert_eq!(book.names("").await, ["Ann", "Jörn"]);
}

#[tokio::test]
async fn date_order_changes_no_date_that_the_file_spells_plainly() {
    let (_app, book) = start().await;
    let sheet = "Name,Birthday\nAnn,1980-04-12";
    assert_eq!(book.import("", sheet).await["created"], 1);
    edit(&book, "Ann", json!({"birthday": "1980-12-04"})).await;
    assert_eq!(book.import("?date_order=dmy", sheet).await["unchanged"], 1);
    assert!(book.export("vcard3").await.contains("BDAY:1980-12-04"));
}

#[tokio::test]
async fn cards_that_share_a_uid_are_recognised_in_any_order() {
    let (_app, book) = start().await;
    let [ann, bob, cy] = ["Ann", "Bob", "Cy"].map(|name| vcard(&format!("UID:1\nFN:{name}")));
    assert_eq!(book.import("", format!("{ann}{bob}")).await["created"], 2);
    let before = book.contacts("").await;
    assert_eq!(book.import("", format!("{bob}{ann}")).await["unchanged"], 2);
    assert_eq!(book.contacts("").await, before);
    assert_eq!(book.import("", format!("{bob}{cy}{ann}")).await["created"], 1);
    assert_eq!(book.names("").await, ["Ann", "Bob", "Cy"]);
    assert_eq!(book.import("", vcard("UID:1\nFN:Ann\nNOTE:New")).await["updated"], 1);
    for created in [1, 0] {
        assert_eq!(book.import("", vcard("UID:1\nFN:Di")).await["created"], created);
    }
    assert_eq!(book.names("").await, ["Ann", "Bob", "Cy", "Di"]);
    assert_eq!(book.contacts("").await[0]["note"], "New");
}

async fn edit(book: &Book, name: &str, patch: Value) -> String {
    let id = texts(&book.contacts(&format!("?q={name}")).await, "id").remove(0);
    let path = book.path(&format!("/contacts/{id}"));
    book.session.patch(&path, patch).await.expect(200);
    path
}

#[tokio::test]
async fn an_edited_date_stays_whichever_order_an_import_gives() {
    let (_app, book) = start().await;
    let sheet = "Name,Birthday\nAnn,12/04/1980\nBob,12/04/1980\nCy,01.02.1990";
    book.import("", sheet).await.expect(200);
    edit(&book, "Ann", json!({"birthday": "1980-12-04"})).await;
    assert_eq!(counts(&book.import("?date_order=dmy", sheet).await), [0, 1, 2, 0]);
    edit(&book, "Bob", json!({"birthday": "1980-12-04"})).await;
    assert_eq!(counts(&book.import("?date_order=dmy", sheet).await), [0, 0, 3, 0]);

    edit(&book, "Cy", json!({"note": "Edited, but not the date"})).await;
    assert_eq!(counts(&book.import("?date_order=mdy", sheet).await), [0, 1, 2, 0]);
    let birthdays = texts(&book.contacts("").await, "birthday");
    assert_eq!(birthdays, ["1980-12-04", "1980-12-04", "1990-01-02"]);
}

#[tokio::test]
async fn a_card_that_shares_a_uid_is_recognised_after_an_edit_or_the_others_deletion() {
    let (_app, book) = start().await;
    let [ann, bob] = ["Ann", "Bob"].map(|name| vcard(&format!("UID:1\nFN:{name}")));
    book.import("", format!("{ann}{bob}")).await.expect(200);
    let first = edit(&book, "Ann", json!({"note": "Edited"})).await;
    assert_eq!(counts(&book.import("", format!("{bob}{ann}")).await), [0, 0, 2, 0]);

    book.session.delete(&first).await.expect(204);
    assert_eq!(counts(&book.import("", format!("{bob}{ann}")).await), [1, 0, 1, 0]);
    assert_eq!(counts(&book.import("", format!("{ann}{bob}")).await), [0, 0, 2, 0]);
    assert_eq!(book.names("").await, ["Ann", "Bob"]);
}

#[tokio::test]
async fn namesakes_with_mirrored_birthdays_stay_two_in_any_order() {
    let (_app, book) = start().await;
    let [one, other] = ["Ann,12/04/1980", "Ann,04/12/1980"];
    let sheet = |first, second| format!("Name,Birthday\n{first}\n{second}");
    assert_eq!(counts(&book.import("?date_order=dmy", sheet(one, other)).await), [2, 0, 0, 0]);
    assert_eq!(counts(&book.import("?date_order=dmy", sheet(other, one)).await), [0, 0, 2, 0]);
}

#[tokio::test]
async fn a_namesake_with_the_mirrored_birthday_in_another_file_is_another_contact() {
    for files in [["1980-04-12", "1980-12-04"], ["12/04/1980", "04/12/1980"]] {
        let (_app, book) = start().await;
        for created in [1, 0] {
            for date in files {
                let reply =
                    book.import("?date_order=dmy", format!("Name,Birthday\nAnn,{date}")).await;
                assert_eq!(counts(&reply), [created, 0, 1 - created, 0], "{date}");
            }
        }
        assert_eq!(texts(&book.contacts("").await, "birthday"), ["1980-04-12", "1980-12-04"]);
    }
}

#[tokio::test]
async fn mending_dates_copies_no_contact() {
    let cards = ["FN:Ann\nBDAY:12/04/1980", "FN:Bob\nBDAY:04/12/1980"];
    for file in [
        cards.map(|lines| vcard(&format!("UID:u\n{lines}"))).concat(),
        "Name,Birthday\nAnn,12/04/1980\nAnn,04/12/1980".into(),
        "Name,Birthday\nAnn,12/4/1980 0:00\nBob,4/12/1980 0:00".into(),
    ] {
        let (_app, book) = start().await;
        assert_eq!(counts(&book.import("", &*file).await), [2, 0, 0, 0]);
        for order in ["?date_order=mdy", "?date_order=dmy"] {
            assert_eq!(counts(&book.import(order, &*file).await), [0, 2, 0, 0], "{order} {file}");
        }
        assert_eq!(texts(&book.contacts("").await, "birthday"), ["1980-04-12", "1980-12-04"]);
    }
}

#[tokio::test]
async fn mending_one_date_leaves_the_other_edited() {
    let (_app, book) = start().await;
    let sheet = "Name,Birthday,Anniversary\nAnn,12/04/1980,03/05/2001";
    book.import("?date_order=dmy", sheet).await.expect(200);
    edit(&book, "Ann", json!({"birthday": "1980-12-04"})).await;
    for order in ["?date_order=mdy", "?date_order=dmy"] {
        assert_eq!(book.import(order, sheet).await["updated"], 1);
    }
    assert_eq!(book.contacts("").await[0]["birthday"], "1980-12-04");
}

#[tokio::test]
async fn a_contact_that_was_edited_and_merged_is_not_imported_again_but_its_date_is_mended() {
    for other_uid in ["UID:1", "UID:2"] {
        let (_app, book) = start().await;
        let ann = vcard("UID:1\nFN:Ann\nTEL:555\nBDAY:12/04/1980");
        let bob = vcard(&format!("{other_uid}\nFN:Bob"));
        book.import("?date_order=dmy", format!("{ann}{bob}")).await.expect(200);
        edit(&book, "Ann", json!({"phones": [{"value": "777"}]})).await;
        let ids = texts(&book.contacts("").await, "id");
        let merge = book.path(&format!("/contacts/{}/merge", ids[1]));
        book.session.post(&merge, json!({"others": [ids[0]]})).await.expect(200);

        let file = format!("{bob}{ann}");
        assert_eq!(counts(&book.import("?date_order=dmy", &*file).await), [0, 0, 2, 0]);
        for (order, birthday) in [("mdy", "1980-12-04"), ("dmy", "1980-04-12")] {
            book.import(&format!("?date_order={order}"), &*file).await.expect(200);
            assert_eq!(texts(&book.contacts("").await, "birthday"), [birthday]);
        }
        assert!(!book.export("vcard3").await.contains("TEL:555"));
    }
}

#[tokio::test]
async fn a_card_whose_contact_an_earlier_batch_has_replaced_is_stored() {
    let (_app, book) = start().await;
    let others = String::from_iter((0..127).map(|it| vcard(&format!("UID:o{it}\nFN:Other"))));
    for round in 0..8 {
        let [ann, cy] = ["Ann", "Cy"].map(|name| vcard(&format!("UID:{round}\nFN:{name}")));
        book.import("", format!("{ann}{others}")).await.expect(200);
        let between = if round % 2 == 0 { "" } else { &others };
        assert_eq!(book.import("", format!("{cy}{between}{ann}")).await["created"], 1);
    }
}

#[tokio::test]
async fn a_date_that_is_still_text_is_told_from_its_mirror_and_known_in_another_spelling() {
    let [created, mended, unchanged, skipped] = OUTCOMES;
    for (first, second, outcome) in [
        (("", "12/04/1980"), ("", "04/12/1980"), created),
        (("", "12/04/1980"), (DMY, "4/12/1980"), created),
        ((DMY, "12/04/1980"), ("", "04/12/1980"), created),
        (("", "12/4/80"), ("", "4/12/80"), created),
        (("", "spring"), ("", "autumn"), created),
        (("", "12.04.1980"), ("?date_order=mdy", "12/04/1980"), created),
        (("", "12/04/1980"), ("", "12/4/1980"), unchanged),
        (("", "Spring"), ("", "spring"), unchanged),
        ((DMY, "12/04/1980"), ("", "12/4/1980"), unchanged),
        ((DMY, "12/04/1980"), ("?date_order=mdy", "4/12/1980"), unchanged),
        (("", "1980-04-12"), ("", "4/12/1980"), skipped),
        (("", "12/04/1980"), ("", "1980-04-12"), mended),
        (("", "12/04/1980"), ("", "12.4.1980"), mended),
        ((DMY, "03/24/1980"), (DMY, "24/03/1980"), mended),
    ] {
        let (_app, book) = start().await;
        let import = async |(query, date): (&str, &str)| {
            counts(&book.import(query, format!("Name,Birthday\nAnn,{date}")).await)
        };
        assert_eq!(import(first).await, created);
        assert_eq!(import(second).await, outcome, "{first:?}, then {second:?}");
        assert_eq!(import(second).await[..2], [0, 0], "{first:?}, then {second:?} twice");
        assert_eq!(import(first).await[0], 0, "{first:?} again, after {second:?}");
    }
}

#[tokio::test]
async fn a_date_that_a_namesake_has_settled_comes_back_with_its_own_file() {
    let (_app, book) = start().await;
    let sheet = |date| format!("Name,Birthday\nJo,{date}");
    book.import("", sheet("12/04/1980")).await.expect(200);
    let reply = book.import("", sheet("1980-12-04")).await;
    assert!(reply["warnings"][0]["message"].as_str().unwrap().contains("the earlier file again"));
    assert_eq!(counts(&book.import(DMY, sheet("12/04/1980")).await), [1, 0, 0, 0]);
    assert_eq!(texts(&book.contacts("").await, "birthday"), ["1980-12-04", "1980-04-12"]);
}

#[tokio::test]
async fn two_namesakes_stay_two_through_any_files_that_name_them() {
    const SPELLINGS: [[&str; 2]; 5] = [
        ["1980-04-12", "1980-12-04"],
        ["12/04/1980", "04/12/1980"],
        ["12/4/1980", "4/12/1980"],
        ["12/4/1980 0:00", "4/12/1980 0:00"],
        ["12.04.1980", "04.12.1980"],
    ];
    const ROWS: [&[usize]; 4] = [&[0], &[1], &[0, 1], &[1, 0]];
    let (_app, first) = start().await;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..60 {
        let (book, mut story) = (Book::create(&first.session, "~/books").await, Vec::new());
        for is_last in [false, false, false, true] {
            let spelling = SPELLINGS[random.usize(usize::from(is_last)..5)];
            let rows = ROWS[random.usize(2 * usize::from(is_last)..4)];
            let order = if is_last || random.bool() { DMY } else { "" };
            let rows = String::from_iter(rows.iter().map(|&it| format!("Jo,{}\n", spelling[it])));
            book.import(order, format!("Name,Birthday\n{rows}")).await.expect(200);
            story.push((order, rows));
        }
        let contacts = book.contacts("").await;
        let mut birthdays = Vec::from_iter(contacts.iter().map(|it| it["birthday"].as_str()));
        birthdays.sort_unstable();
        assert_eq!(birthdays, SPELLINGS[0].map(Some), "{story:?}");
    }
}

#[tokio::test]
async fn namesakes_with_dates_in_free_text_are_all_known_again() {
    let (_app, book) = start().await;
    let sheet = String::from_iter(('a'..='z').map(|letter| format!("Jo,day {letter}\n")));
    let sheet = format!("Name,Birthday\n{sheet}Jo,Day A");
    assert_eq!(counts(&book.import("?dry_run=true", &*sheet).await), [26, 0, 1, 0]);
    assert_eq!(counts(&book.import("", &*sheet).await), [26, 0, 1, 0]);
    assert_eq!(counts(&book.import("", &*sheet).await), [0, 0, 27, 0]);
}

#[tokio::test]
async fn two_namesakes_that_were_merged_keep_the_date_of_the_one_that_stayed() {
    for order in [DMY, ""] {
        let (_app, book) = start().await;
        book.import(order, "Name,Birthday\nJo,12/04/1980\nJo,04/12/1980").await.expect(200);
        let ids = texts(&book.contacts("").await, "id");
        let merge = book.path(&format!("/contacts/{}/merge", ids[0]));
        book.session.post(&merge, json!({"others": [ids[1]]})).await.expect(200);
        for rows in ["Jo,04/12/1980\nJo,12/04/1980", "Jo,12/4/1980\nJo,4/12/1980"] {
            book.import(DMY, format!("Name,Birthday\n{rows}")).await.expect(200);
            assert_eq!(
                texts(&book.contacts("").await, "birthday"),
                ["1980-04-12"],
                "{order} {rows}"
            );
        }
    }
}

fn sheet(dates: &[&str]) -> String {
    String::from_iter(["Name,Birthday"].iter().chain(dates).map(|it| format!("{it}\n")))
}

#[tokio::test]
async fn a_text_that_was_settled_by_hand_tells_its_row_from_a_namesakes() {
    let (_app, book) = start().await;
    book.import("", sheet(&["Jo,12/04/1980"])).await.expect(200);
    edit(&book, "Jo", json!({"birthday": "1980-04-12"})).await;
    assert_eq!(counts(&book.import("", sheet(&["Jo,1980-04-12"])).await), [0, 0, 1, 0]);
    assert_eq!(counts(&book.import("", sheet(&["Jo,1980-12-04"])).await), [1, 0, 0, 0]);
}

#[tokio::test]
async fn a_contact_knows_its_row_after_an_export_has_changed_it_or_taken_it_to_another_book() {
    let (_app, book) = start().await;
    let file = sheet(&["Jo,12/04/1980", "Jo,04/12/1980"]);
    book.import("?date_order=mdy", &*file).await.expect(200);
    let (export, other) =
        (book.export("vcard3").await, Book::create(&book.session, "~/books").await);
    other.import("", &*export).await.expect(200);
    let plain = sheet(&["Jo,1980-04-12", "Jo,1980-12-04"]);
    assert_eq!(counts(&other.import("", plain).await), [0, 0, 2, 0]);

    assert_eq!(book.import("", export.replace("FN:Jo", "FN:Joan")).await["updated"], 2);
    assert_eq!(counts(&book.import(DMY, sheet(&["Jo,12/04/1980"])).await), [0, 1, 0, 0]);
    assert_eq!(book.names("").await, ["Joan", "Joan"]);
}

#[tokio::test]
async fn a_dry_run_counts_two_namesakes_of_one_file_as_the_import_does() {
    for (stored, rows, outcome) in [
        (&[][..], ["Jo,1980-04-12", "Jo,04/12/1980"], [2, 0, 0, 0]),
        (&[], ["Jo,12/04/1980", "Jo,1980-04-12"], [2, 0, 0, 0]),
        (&["Jo,12/04/1980"], ["Jo,1980-04-12", "Jo,1980-12-04"], [1, 1, 0, 0]),
    ] {
        let (_app, book) = start().await;
        book.import("", sheet(stored)).await.expect(200);
        for query in ["?dry_run=true", ""] {
            assert_eq!(counts(&book.import(query, sheet(&rows)).await), outcome, "{rows:?}{query}");
        }
    }
}

#[tokio::test]
async fn cards_that_differ_in_any_part_of_their_dates_stay_two() {
    for pair in [
        ["20050304", "20050403"].map(|it| format!("ANNIVERSARY:20010101\nANNIVERSARY:{it}")),
        ["home", "sea"].map(|it| format!("BDAY;VALUE=text:born at: {it}")),
        ["1", "2"].map(|it| format!("BDAY;X-SOURCE={it}:19800101")),
        ["", ";X-SOURCE=1"].map(|it| format!("BDAY{it}:19800101")),
    ] {
        let cards = pair.map(|lines| vcard(&format!("FN:Jo\n{lines}")));
        let (_app, book) = start().await;
        assert_eq!(counts(&book.import("", cards.concat()).await), [2, 0, 0, 0], "{cards:?}");
        let other = Book::create(&book.session, "~/books").await;
        for outcome in [[1, 0, 0, 0], [0, 0, 1, 0]] {
            for card in &cards {
                assert_eq!(counts(&other.import("", &**card).await), outcome, "{card}");
            }
        }
    }
}
