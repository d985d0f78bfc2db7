//! Import and export.

use ebl::testing::{Value, json};
use ebl_api::address::{ExportContacts, ImportContacts};
use ebl_bus::{ByteStream, Error, ErrorKind};
use futures_util::{StreamExt, TryStreamExt, future, stream};

use super::{Book, counts, fixture, start, texts, vcard};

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
