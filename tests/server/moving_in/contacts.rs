//! Contacts from mail programs, phones and CRMs.

use ebl::testing::{Value, json};

use super::{expected, file, has, saved_again};
use crate::address::{Book, start, texts, vcard};

#[tokio::test]
async fn each_export_gives_its_contacts_however_it_was_saved() {
    let (_app, first) = start().await;
    for name in [
        "android.vcf",
        "date-dots.csv",
        "outlook-de.csv",
        "outlook-exchange.csv",
        "salesforce.csv",
        "sheet-de.csv",
        "thunderbird.csv",
        "thunderbird.ldif",
    ] {
        let mut wanted = expected(name);
        let contacts = wanted["contacts"].take();
        wanted
            .as_object_mut()
            .unwrap()
            .retain(|field, _| ["created", "problems"].contains(&&**field));
        for (how, query, bytes) in saved_again(name) {
            let book = Book::create(&first.session, "~/books").await;
            let report = book.import(query, &*bytes).await;
            assert!(
                report.status() == 200 && has(report.json(), &wanted),
                "{name} {how}: {}",
                report.json()
            );
            let found = Value::from(book.contacts("").await);
            assert!(has(&found, &contacts), "{name} {how}: {found}");
            assert_eq!(
                book.import(query, bytes).await["unchanged"],
                report["created"],
                "{name} {how}"
            );
        }
    }
}

#[tokio::test]
async fn outlook_and_plain_sheets_are_read_in_six_languages() {
    let (_app, first) = start().await;
    for header in [
        "First Name,Last Name,Company,Business Street,Business City,Business Postal Code,Mobile Phone,E-mail Address,Birthday",
        "Vorname,Nachname,Firma,Straße geschäftlich,Ort geschäftlich,Postleitzahl geschäftlich,Mobiltelefon,E-Mail-Adresse,Geburtstag",
        "Prénom,Nom,Société,Rue (bureau),Ville (bureau),Code postal (bureau),Tél. mobile,Adresse de messagerie,Anniversaire",
        "Nombre,Apellidos,Organización,Calle del trabajo,Ciudad de trabajo,Código postal del trabajo,Teléfono móvil,Dirección de correo electrónico,Cumpleaños",
        "Nome,Cognome,Società,Via (uff.),Città (uff.),CAP (uff.),Cellulare,Indirizzo posta elettronica,Compleanno",
        "Voornaam,Achternaam,Bedrijf,\"Werkadres, straat\",\"Werkadres, plaats\",\"Werkadres, postcode\",Mobiele telefoon,E-mailadres,Verjaardag",
        "Prénom,Nom,Entreprise,Adresse,Ville,Code postal,Portable,Courriel,Date de naissance",
        "Voornaam,Achternaam,Bedrijf,Straat,Woonplaats,Postcode,Mobiel,E-mail,Geboortedatum",
        "First Name,Last Name,Company Name,Street Address,City,Postal Code,Mobile Phone Number,Email,Date of birth",
    ] {
        let book = Book::create(&first.session, "~/books").await;
        let row =
            "Nora,Quill,Quill Ltd,9 Mill Lane,Leeds,01067,555-0102,nora@quill.example,05.11.1975";
        let report = book.import("", format!("{header}\n{row}\n")).await.expect(200);
        let wanted = json!([{
            "name": {"given": "Nora", "family": "Quill"}, "organization": "Quill Ltd", "birthday": "1975-11-05",
            "addresses": [{"street": "9 Mill Lane", "locality": "Leeds", "postal_code": "01067"}],
            "phones": [{"value": "555-0102", "types": ["cell"]}], "emails": ["nora@quill.example"],
        }]);
        let found = Value::from(book.contacts("").await);
        assert!(
            has(&found, &wanted) && report["problems"] == json!([]),
            "{header}: {found} {}",
            report.json()
        );
    }
}

#[tokio::test]
async fn a_title_is_read_by_those_beside_it() {
    let (_app, book) = start().await;
    for (table, wanted, problems) in [
        (
            "Voornaam;Tussenvoegsel;Naam\nJan;van der;Berg",
            json!({"name": {"given": "Jan", "family": "van der Berg"}}),
            0,
        ),
        ("Prénom;Nom;Contact\nAnne;Roy;0102", json!({"full_name": "Anne Roy", "nicknames": []}), 1),
        ("Name,Company Name,Associated Company\nBo,Acme,Other", json!({"organization": "Acme"}), 1),
    ] {
        let dry = book.import("?dry_run=true", table).await.expect(200);
        assert!(has(&dry["preview"][0], &wanted), "{}", dry.json());
        assert_eq!(dry["problems"].as_array().unwrap().len(), problems, "{table}");
    }
}

#[tokio::test]
async fn a_mapping_serves_any_layout_and_a_dry_run_shows_it() {
    let (_app, book) = start().await;
    let table = "Who;Reach at;Shoe size\nNora Quill;nora@quill.example;5\n";
    book.import("", table).await.expect(422);
    let query = "?column=Who=Name&column=%232=Email&column=Shoe+size=";
    let dry = book.import(&format!("{query}&dry_run=true"), table).await.expect(200);
    let columns = json!([{"title": "Who", "field": "Name"}, {"title": "Reach at", "field": "Email"}, {"title": "Shoe size", "field": null}]);
    assert_eq!((&dry["columns"], &dry["problems"]), (&columns, &json!([])));
    let wanted = json!([{"full_name": "Nora Quill", "emails": ["nora@quill.example"]}]);
    assert!(has(&dry["preview"], &wanted) && book.contacts("").await.is_empty(), "{}", dry.json());
    book.import(query, table).await.expect(200);
    assert!(has(&book.contacts("").await.into(), &wanted));

    let bare = book
        .import("?no_header=true&column=%231=Name&column=%232=Phone", "Omar Vance,555-0103\n")
        .await;
    assert_eq!(bare.expect(200)["created"], 1);
    for (query, cause) in [
        ("?column=Whom=Name", "`Whom`, which the table lacks"),
        ("?column=Who=Shoe", "`Shoe`, which is no field"),
    ] {
        let refusal = book.import(query, table).await.expect(422);
        assert!(refusal.text("detail").contains(cause), "{}", refusal.json());
    }
}

#[tokio::test]
async fn colleagues_are_no_duplicates_and_one_person_is() {
    let (_app, book) = start().await;
    book.import("", file("duplicates-office.vcf")).await.expect(200);
    assert_eq!(book.session.list(&book.path("/duplicates")).await, [] as [Value; 0]);
    book.import("", vcard("FN:Quill, Nora\nTEL;TYPE=WORK:020 7946 0000")).await.expect(200);
    assert_eq!(book.session.list(&book.path("/duplicates")).await.len(), 1);
}

#[tokio::test]
async fn a_merge_leaves_one_preferred_value_and_outlasts_another_import() {
    let (_app, book) = start().await;
    let cards = vcard("UID:a\nFN:Nora Quill\nTEL;TYPE=PREF:555-0102")
        + &vcard("FN:N. Quill\nTEL;TYPE=PREF:555-0103");
    book.import("", &*cards).await.expect(200);
    let kept = book.with_uid("a").await;
    let others = Vec::from_iter(
        texts(&book.contacts("").await, "id").into_iter().filter(|id| !kept.ends_with(id)),
    );
    let merged =
        book.session.post(&format!("{kept}/merge"), json!({"others": others})).await.expect(200);
    let phones = json!([{"value": "555-0102", "preferred": true}, {"value": "555-0103", "preferred": false}]);
    assert!(has(&merged["phones"], &phones), "{}", merged.json());

    assert_eq!(book.import("", cards).await.expect(200)["unchanged"], 2);
    assert!(has(&book.contacts("").await.into(), &json!([{"phones": phones}])));
}

#[tokio::test]
async fn an_apple_group_follows_a_merge_and_asian_names_are_found() {
    let (_app, book) = start().await;
    book.import("", file("icloud-group.vcf")).await.expect(200);
    assert_eq!(book.names("").await, ["Nora Quill", "Nora Quill"]);
    assert!(has(
        &book.contacts("?category=Choir").await.into(),
        &json!([{"phones": ["555-0102"]}])
    ));
    let uid = |number| format!("11111111-AAAA-4AAA-8AAA-00000000000{number}");
    let (kept, other) = (book.with_uid(&uid(1)).await, book.with_uid(&uid(2)).await);
    book.session
        .post(&format!("{kept}/merge"), json!({"others": [other.rsplit('/').next()]}))
        .await
        .expect(200);
    assert!(
        book.export("vcard3")
            .await
            .replace("\r\n ", "")
            .contains(&format!("MEMBER:urn:uuid:{}", uid(1)))
    );

    book.import("", file("search-cjk.vcf")).await.expect(200);
    for (query, names) in expected("search-cjk.vcf").as_object().unwrap() {
        assert_eq!(json!(book.names(&format!("?q={query}")).await), *names, "{query}");
    }
}

#[tokio::test]
async fn an_unknown_charset_in_a_card_is_reported() {
    let (_app, book) = start().await;
    let report = book
        .import("", "BEGIN:VCARD\nVERSION:2.1\nFN;CHARSET=KLINGON:Nora\nEND:VCARD\n")
        .await
        .expect(200);
    assert!(
        report["problems"][0]["message"].as_str().unwrap().contains("CHARSET"),
        "{}",
        report.json()
    );
}
