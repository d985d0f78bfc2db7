//! Import and export.

use ebl::testing::{Reply, Value, json};
use ebl_api::address::{ExportContacts, ImportContacts};
use ebl_bus::{ByteStream, Error, ErrorKind};
use futures_util::{StreamExt, TryStreamExt, future, stream};

use super::{Book, fixture, start, texts, vcard};

/// Created, updated, unchanged and skipped.
#[track_caller]
fn counts(reply: &Reply) -> [u64; 4] {
    let reply = reply.clone().expect(200);
    ["created", "updated", "unchanged", "skipped"].map(|count| reply[count].as_u64().unwrap())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[tokio::test]
async fn each_sample_gives_its_contacts_and_exports_as_a_fixed_point() {
    let (_app, any) = start().await;
    let samples: Value = serde_json::from_slice(&fixture("expected.json")).unwrap();
    for (name, expected) in samples.as_object().unwrap() {
        let (book, file) = (Book::create(&any.session, "~/books").await, fixture(name));
        let query = expected["charset"]
            .as_str()
            .map(|charset| format!("?charset={charset}"))
            .unwrap_or_default();
        let cards = list(&expected["cards"]);
        let first = book.import(&query, &*file).await;
        assert_eq!(
            (counts(&first), &first["problems"]),
            ([cards.len() as u64, 0, 0, 0], &json!([])),
            "{name}"
        );
        assert_eq!(
            counts(&book.import(&query, &*file).await),
            [0, 0, cards.len() as u64, 0],
            "{name}"
        );

        let mut contacts = book.contacts("").await;
        contacts.sort_by_key(|contact| contact["id"].to_string());
        for (contact, card) in contacts.iter().zip(cards) {
            let found = json!({
                "fn": (!card["fn"].is_null()).then_some(&contact["full_name"]),
                "emails": texts(list(&contact["emails"]), "value"),
                "tels": texts(list(&contact["phones"]), "value"),
            });
            assert_eq!(&found, card, "{name}");
        }

        let own_format = if String::from_utf8_lossy(&file).contains("VERSION:3.0") {
            "vcard3"
        } else {
            "vcard4"
        };
        let unfolded = book.export(own_format).await.replace("\r\n ", "");
        for kept in list(&expected["must_keep"]) {
            assert!(unfolded.contains(kept.as_str().unwrap()), "{name} lost {kept}");
        }
        for format in ["vcard4", "vcard3", "csv"] {
            let (export, copy) =
                (book.export(format).await, Book::create(&any.session, "~/books").await);
            assert_eq!(
                counts(&book.import("", &*export).await),
                [0, 0, cards.len() as u64, 0],
                "{name} {format}"
            );
            copy.import("", &*export).await.expect(200);
            assert_eq!(copy.export(format).await, export, "{name} {format}");
        }
    }
}

#[tokio::test]
async fn a_file_gives_the_same_contacts_however_it_was_saved() {
    let (_app, book) = start().await;
    let table = "Name,Email,City,Birthday\nZoë Ash,zoe@example.org,Köln,1979-03-24\n";
    let card = vcard("FN:Zoë Ash\nEMAIL:zoe@example.org");
    let utf16 = |text: &str| {
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()
    };
    let latin1 = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<_>>();
    for file in [table, &card] {
        assert_eq!(counts(&book.import("", file).await), [1, 0, 0, 0]);
        assert_eq!(counts(&book.import("", utf16(file)).await), [0, 0, 1, 0]);
        assert_eq!(counts(&book.import("?charset=windows-1252", latin1(file)).await), [0, 0, 1, 0]);
    }
    for resaved in [
        table.replace(',', ";").replace('\n', "\r\n"),
        table.replace(',', "\t").replace('\n', "\r"),
        table.replace(',', ", ").replace("1979-03-24", "24.03.1979"),
        format!("\u{feff}Our members,,,\n,,,\n{table},,,\n").replace("Name,Email", "NAME,E-Mail"),
        format!("sep=;\n{}", table.replace(',', ";")),
        card.replace("\r\n", "\n\n").replace("FN", "fn").replace("BEGIN:VCARD", "begin:vcard"),
        card.replace("\r\n", "\r").replace("example", "exa\r mple"),
        card.replace("3.0", "2.1")
            .replace("FN:Zoë", "FN;CHARSET=ISO-8859-1;QUOTED-PRINTABLE:Zo=EB"),
    ] {
        let reply = book.import("", &*resaved).await;
        assert_eq!((counts(&reply), &reply["problems"]), ([0, 0, 1, 0], &json!([])), "{resaved}");
    }
}

#[tokio::test]
async fn undecodable_text_is_refused_with_its_line_and_the_rest_is_imported() {
    let (_app, book) = start().await;
    let file =
        [vcard("FN:Ada").as_bytes(), &fixture("latin1-undeclared.vcf"), vcard("FN:Bo").as_bytes()]
            .concat();
    let reply = book.import("", &*file).await;
    assert_eq!((counts(&reply), &reply["problems"][0]["line"]), ([2, 0, 0, 1], &json!(7)));
    assert!(texts(list(&reply["problems"]), "message")[0].contains("`charset`"));

    let declared = book
        .session
        .request("POST", &book.path("/import"))
        .body("text/vcard; charset=latin1", file);
    assert_eq!(counts(&declared.await), [1, 0, 2, 0]);
    assert_eq!(book.names("").await, ["Ada", "Bo", "Jörn Käsebrück"]);
}

#[tokio::test]
async fn what_is_no_file_of_contacts_is_refused_with_the_cause() {
    let (_app, book) = start().await;
    for (query, file, cause) in [
        ("", "", "empty"),
        ("", "Ada,ada@example.org", "header row"),
        ("", "PK\x03\x04", "damaged workbook"),
        ("", "[\n{\n\"emails\": [\n\"ada@example.org\"\n]\n}\n]", "JSON"),
        ("", "<?xml version=\"1.0\"?>\n<contact>\n<name>Ada</name>\n</contact>", "XML"),
        ("", "BEGIN:VCALENDAR\nVERSION:2.0\nEND:VCALENDAR", "calendar"),
        ("", "%PDF-1.7\nName\n", "PDF"),
        ("", "Ada\nmobile: 555-0102\nBo\nmobile: 555-0103", "header row"),
        ("", "Title,Price,Category\nTeapot,12,Kitchen", "header row"),
        ("", "Dear Ada,\nplease get in\ncontact", "header row"),
        ("?charset=klingon", "Name\nAda", "`charset`"),
    ] {
        assert!(
            book.import(query, file).await.expect(422).text("detail").contains(cause),
            "{cause}"
        );
    }
    assert_eq!(counts(&book.import("", book.export("csv").await).await), [0; 4]);
}

#[tokio::test]
async fn a_dry_run_says_what_the_import_then_does() {
    let (_app, book) = start().await;
    book.import("", vcard("UID:a\nFN:Ada")).await.expect(200);
    let file = ["UID:a\nFN:Ada King", "FN:Bo", "FN:Bo", ""].map(vcard).concat();
    let dry = book.import("?dry_run=true", &*file).await;
    assert_eq!((counts(&dry), book.names("").await), ([1, 1, 1, 1], vec!["Ada".to_owned()]));
    let real = book.import("", file).await;
    assert_eq!((counts(&real), &real["problems"]), (counts(&dry), &dry["problems"]));
    assert_eq!(book.names("").await, ["Ada King", "Bo"]);
}

#[tokio::test]
async fn two_cards_with_one_uid_both_stay_and_a_repeat_changes_nothing() {
    let (_app, book) = start().await;
    let file = ["UID:1\nFN:Ada", "UID:1\nFN:Bo"].map(vcard).concat();
    let first = book.import("", &*file).await;
    assert_eq!((counts(&first), &first["problems"][0]["line"]), ([2, 0, 0, 0], &json!(6)));
    assert_eq!(counts(&book.import("", file).await), [0, 0, 2, 0]);
}

#[tokio::test]
async fn two_imports_of_one_file_at_once_leave_each_contact_once() {
    let (_app, book) = start().await;
    let cards: Vec<_> = (0..120).map(|number| vcard(&format!("FN:Person {number}"))).collect();

    let (one, other) =
        tokio::join!(book.import("", cards.concat()), book.import("", cards.concat()));
    assert_eq!(counts(&one)[0] + counts(&other)[0], 120);
    assert_eq!(book.contacts("").await.len(), 120);
}

#[tokio::test]
async fn an_import_stores_as_the_file_arrives_and_is_repeated_after_a_break() {
    let (app, book) = start().await;
    let card = |number| vcard(&format!("FN:Person {number}\nNOTE:{}", "x".repeat(3000)));
    let file = String::from_iter((0..60).map(card));
    let mut created = book.session.get("~/events?pattern=address/created/contact").events().await;

    let (hang_up, hung_up) = tokio::sync::oneshot::channel::<()>();
    let half = future::ok(file[..file.len() / 2 + 100].to_owned().into());
    let broken = async { hung_up.await.map(|()| "".into()).map_err(|_| Error::unreadable("cut")) };
    let upload = ByteStream::new("text/vcard", stream::once(half).chain(stream::once(broken)));
    let cx = app.bus().context();
    let cx = cx.in_client(ebl_api::client::resolve("acme", &cx).await.unwrap());
    let (interrupted, ()) = tokio::join!(cx.call(ImportContacts::new(&book.id, upload)), async {
        created.next().await.unwrap();
        assert_eq!(book.names("?q=person 0").await, ["Person 0"]);
        drop(hang_up);
    });
    assert_eq!(interrupted.unwrap_err().kind(), ErrorKind::Unreadable);
    assert_eq!(counts(&book.import("", file).await), [30, 0, 30, 0], "half a card is not stored");
}

#[tokio::test]
async fn an_ambiguous_date_is_reported_and_a_second_import_can_settle_it() {
    let (_app, book) = start().await;
    let file = "Name,Birthday,Shoe size\nAda,12/04/1980,38\n";
    let problems = texts(list(&book.import("", file).await["problems"]), "message");
    assert!(
        problems[0].contains("`Shoe size`") && problems[1].contains("date_order"),
        "{problems:?}"
    );
    assert_eq!(book.contacts("").await[0]["birthday"], Value::Null);

    assert_eq!(counts(&book.import("?date_order=dmy", file).await), [0, 1, 0, 0]);
    assert_eq!(book.contacts("").await[0]["birthday"], "1980-04-12");
}

#[tokio::test]
async fn an_export_edited_in_a_spreadsheet_updates_its_contacts_and_keeps_the_rest() {
    let (_app, book) = start().await;
    book.import("", vcard("FN:=cmd()\nTEL:+1 555\nADR:;;Lane 1;York;;;\nX-PET:Cat"))
        .await
        .expect(200);
    let before = book.contacts("").await.remove(0);
    let table = book.export("csv").await;
    assert!(table.contains("\r\n'=cmd(),") && table.contains(",'+1 555,"), "{table}");

    assert_eq!(counts(&book.import("", table.replace("Lane 1", "Lane 2")).await), [0, 1, 0, 0]);
    let after = book.contacts("").await.remove(0);
    assert_eq!(
        (&after["full_name"], &after["addresses"][0]["street"]),
        (&json!("=cmd()"), &json!("Lane 2"))
    );
    assert_eq!(after["addresses"][0]["id"], before["addresses"][0]["id"]);
    assert!(book.export("vcard4").await.contains("X-PET:Cat"));
}

#[tokio::test]
async fn a_card_past_the_limit_is_left_out_and_a_huge_note_comes_back_whole() {
    let (_app, book) = start().await;
    let note = "word ".repeat(60_000);
    let file = [format!("FN:Big\nNOTE:{}", "x".repeat(10 << 20)), format!("FN:Long\nNOTE:{note}")];
    let reply = book.import("", file.map(|lines| vcard(&lines)).concat()).await;
    assert_eq!(counts(&reply), [1, 0, 0, 1]);
    assert!(texts(list(&reply["problems"]), "message")[0].contains("10.0 MiB"));
    assert_eq!(book.contacts("?q=long").await[0]["note"], note);
}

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
async fn a_column_of_initials_is_kept() {
    let (_app, book) = start().await;
    let report = book.import("", "Initials,Surname\nA. A.,Lovelace\n").await.expect(200);
    assert_eq!(report["problems"], json!([]));
    assert!(book.export("vcard4").await.contains("\r\nX-INITIALS:A. A.\r\n"));
}

#[tokio::test]
async fn a_page_of_large_contacts_ends_early_and_the_walk_misses_none() {
    let (_app, book) = start().await;
    let card = |number| {
        vcard(&format!("FN:{number}\nEMAIL:ada@example.org\nNOTE:{}", "x".repeat(200_000)))
    };
    book.import("", String::from_iter((0..5).map(card))).await.expect(200);
    let page = book.session.get(&book.path("/contacts")).await.expect(200);
    assert_eq!(list(&page["items"]).len(), 3);
    assert_eq!(book.names("").await, ["0", "1", "2", "3", "4"]);
    let duplicates = book.session.list(&book.path("/duplicates")).await;
    assert_eq!(list(&duplicates[0]["contacts"]).len(), 3);
}

#[tokio::test]
async fn no_call_waits_behind_another_clients_imports() {
    let (app, busy) = start().await;
    let other = Book::create(&app.client("other").await, "~/books").await;
    let cx = app.bus().context();
    let cx = cx.in_client(ebl_api::client::resolve("acme", &cx).await.unwrap());
    let (started, mut uploads) = tokio::sync::mpsc::unbounded_channel();
    let (hang_up, hung_up) = tokio::sync::oneshot::channel::<()>();
    let hung_up = futures_util::FutureExt::shared(async { hung_up.await.is_ok() });
    let imports = future::join_all((0..12).map(|_| {
        let started = started.clone();
        let endless = stream::once(async move {
            started.send(()).unwrap();
            future::pending().await
        });
        cx.call(ImportContacts::new(
            &busy.id,
            ByteStream::new("text/vcard", endless.take_until(hung_up.clone())),
        ))
    }));
    tokio::join!(imports, async {
        for _ in 0..8 {
            uploads.recv().await.unwrap();
        }
        busy.add(json!({ "full_name": "Ada" })).await;
        assert_eq!(counts(&other.import("", vcard("FN:Bo")).await), [1, 0, 0, 0]);
        drop(hang_up);
    });
}

#[tokio::test]
async fn an_export_has_each_contact_once_however_they_are_renamed_meanwhile() {
    let app = ebl::testing::TestApp::start(ebl::App::new()).await;
    let book = Book::create(&app.operator(), "~/books").await;
    let note = "x".repeat(1000);
    let card = |number| vcard(&format!("UID:u{number:03}\nFN:M{number:03}\nNOTE:{note}"));
    book.import("", String::from_iter((0..600).map(card))).await.expect(200);
    let export = ExportContacts::new(&book.id, None);
    let mut export = app.bus().context().call(export).await.unwrap();
    let mut file = export.try_next().await.unwrap().unwrap().to_vec();
    for (uid, name) in [("u000", "Zed"), ("u599", "Abe")] {
        let contact = book.with_uid(uid).await;
        book.session.patch(&contact, json!({ "full_name": name })).await.expect(200);
    }
    file.extend(export.read_all(1 << 20).await.unwrap());
    let file = String::from_utf8(file).unwrap();
    let uids = file.lines().filter_map(|line| line.strip_prefix("UID:"));
    assert!(uids.eq((0..600).map(|number| format!("u{number:03}"))));
    assert!(file.contains("FN:Abe"), "it had read to the end before the change");
}
