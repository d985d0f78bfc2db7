//! Cards going both ways.

use ebl::testing::json;

use super::{Multistatus, Program, start};
use crate::address::{Book, vcard};

const DATA: &str = "<prop><getetag/><c:address-data/></prop>";

/// Returns the responses, and moves `token` on.
async fn sync(program: &Program, url: &str, token: &mut String, limit: &str) -> Vec<String> {
    let request = format!(
        "<sync-token>{token}</sync-token><sync-level>1</sync-level>{limit}<prop><getetag/></prop>"
    );
    let changes = program.report(url, "sync-collection", &request).await;
    *token = changes.texts("sync-token").remove(0);
    changes.responses().iter().map(|response| response.replace(url, "")).collect()
}

#[tokio::test]
async fn a_card_comes_back_byte_for_byte_under_its_own_href() {
    let (_app, book, program, url) = start().await;
    let file = format!("{url}Ada%20%26%20%C3%A9.vcf");
    let card = vcard(
        "UID:a\nfn:Ada\nORG:Peat & Pine <North>\nitem1.URL;type=pref:http\\://exam\n ple.org",
    );
    let create = || program.put(&file, &card).header("if-none-match", "*");
    let created = create().await.expect(201);
    let etag = created.header("etag").unwrap();
    create().await.expect(412);

    let fetched = program.request("GET", &file).await.expect(200);
    assert_eq!((fetched.bytes(), fetched.header("etag")), (card.as_bytes(), Some(etag)));
    program.request("GET", &file).header("if-none-match", etag).await.expect(304);
    assert_eq!(book.session.get(&book.first().await).await.header("etag"), Some(etag));
    let listed = program.propfind(&url, "1", "<resourcetype/><getetag/><getcontenttype/>").await;
    assert_eq!(
        (&listed.responses()[1], &*listed.texts("getetag")[1]),
        (&format!("{file} 200"), etag)
    );
    let hrefs = format!("{DATA}<href>{file}</href><href>{url}none.vcf</href>");
    let many = program.report(&url, "c:addressbook-multiget", &hrefs).await;
    assert_eq!(many.responses(), [format!("{file} 200"), format!("{url}none.vcf 404")]);
    assert_eq!(many.texts("address-data"), [&*card]);

    // Thunderbird sends no If-Match.
    program.put(&file, &card.replace("Ada", "Ada King")).await.expect(204);
    program.put(&file, &card).header("if-match", etag).await.expect(412);
    program.request("DELETE", &file).header("if-match", etag).await.expect(412);
    assert_eq!(book.names("").await, ["Ada King"]);
    program.request("DELETE", &file).await.expect(204);
    program.request("GET", &file).await.expect(404);
    program.put(&file, &card).header("if-match", etag).await.expect(412);
}

#[tokio::test]
async fn a_card_that_needed_repair_gets_no_etag_and_a_wrong_one_is_refused() {
    let (_app, _book, program, url) = start().await;
    let put = |name, card: String| program.put(&format!("{url}{name}"), &card);
    assert_eq!(
        put("a.vcf", vcard("UID:a\nFN:Ada\nNOTE:gate\x10 code")).await.expect(201).header("etag"),
        None
    );
    let data = program.report(&url, "c:addressbook-query", DATA).await.texts("address-data");
    assert_eq!(data, [vcard("UID:a\nFN:Ada\nNOTE:gate code")]);

    for (card, status, condition) in [
        (vcard("UID:a\nFN:Other"), 409, "no-uid-conflict"),
        ("hello".to_owned(), 403, "valid-address-data"),
        (vcard("FN:One") + &vcard("FN:Two"), 403, "valid-address-data"),
    ] {
        let refused = put("b.vcf", card).await.expect(status);
        assert!(Multistatus(String::from_utf8_lossy(refused.bytes()).into()).has(condition));
    }
}

#[tokio::test]
async fn each_change_over_rest_shows_in_the_next_sync() {
    let (_app, book, program, url) = start().await;
    let (admin, mut token) = (&book.session, String::new());
    let ctag = async || program.propfind(&url, "0", "<s:getctag/>").await.texts("getctag");
    for name in ["a", "b"] {
        program
            .put(&format!("{url}{name}.vcf"), &vcard(&format!("UID:{name}\nFN:{name}")))
            .await
            .expect(201);
    }
    assert_eq!(sync(&program, &url, &mut token, "").await, ["a.vcf 200", "b.vcf 200"]);
    assert_eq!(sync(&program, &url, &mut token, "").await, [""; 0]);
    let (before, a) = (ctag().await, book.first().await);

    admin.patch(&a, json!({ "note": "New" })).await.expect(200);
    assert_ne!(ctag().await, before);
    assert_eq!(sync(&program, &url, &mut token, "").await, ["a.vcf 200"]);
    admin.delete(&a).await.expect(204);
    let added = format!(
        "{}.vcf 200",
        book.add(json!({ "full_name": "c" })).await.rsplit('/').next().unwrap()
    );
    assert_eq!(sync(&program, &url, &mut token, "").await, ["a.vcf 404", &added]);

    let (mut anew, one) = (String::new(), "<limit><nresults>1</nresults></limit>");
    assert_eq!(sync(&program, &url, &mut anew, one).await, ["b.vcf 200", " 507"]);
    assert_eq!(sync(&program, &url, &mut anew, "").await.last(), Some(&added));

    let other = Book::create(admin, "~/books").await;
    for foreign in
        [token.replace(&book.id, &other.id), format!("{token}999"), "nonsense".to_owned()]
    {
        let refused = program.xml(
            "REPORT",
            &url,
            "sync-collection",
            &format!("<sync-token>{foreign}</sync-token>"),
        );
        assert!(
            String::from_utf8_lossy(refused.await.expect(400).bytes()).contains("valid-sync-token")
        );
    }
}

#[tokio::test]
async fn a_query_filters_limits_and_converts() {
    let (_app, _book, program, url) = start().await;
    for (name, lines) in [
        ("a", "FN:Zoë Ash\nEMAIL;TYPE=work:zoe@example.org\nBDAY:1980-04-12"),
        ("b", "FN:Bo Ash\nTEL:1"),
    ] {
        program
            .put(&format!("{url}{name}"), &vcard(&format!("UID:{name}\n{lines}")))
            .await
            .expect(201);
    }
    let on = |name, test: &str| format!(r#"<c:prop-filter name="{name}">{test}</c:prop-filter>"#);
    let text = |attributes, text| format!("<c:text-match {attributes}>{text}</c:text-match>");
    let at_work = format!(r#"<c:param-filter name="TYPE">{}</c:param-filter>"#, text("", "WORK"));
    for (test, filters, expected) in [
        ("anyof", on("FN", &text("", "ZOË")), "a"),
        ("anyof", on("FN", &text(r#"match-type="ends-with""#, "ash")), "ab"),
        ("anyof", on("FN", &text(r#"collation="i;octet""#, "ash")), ""),
        ("anyof", on("FN", &text(r#"negate-condition="yes""#, "zoë")), "b"),
        ("anyof", on("EMAIL", "<c:is-not-defined/>"), "b"),
        ("anyof", on("EMAIL", &at_work) + &on("TEL", ""), "ab"),
        ("allof", on("EMAIL", &at_work) + &on("TEL", ""), ""),
    ] {
        let query = format!(r#"{DATA}<c:filter test="{test}">{filters}</c:filter>"#);
        let found = program.report(&url, "c:addressbook-query", &query).await.texts("href");
        assert_eq!(found.concat().replace(&url, ""), expected, "{filters}");
    }

    let query = r#"<prop><c:address-data version="4.0"><c:prop name="BDAY"/></c:address-data></prop>
        <c:filter/><c:limit><c:nresults>1</c:nresults></c:limit>"#;
    let first = program.report(&url, "c:addressbook-query", query).await;
    assert_eq!(first.responses(), [format!("{url}a 200"), format!("{url} 507")]);
    assert_eq!(
        first.texts("address-data"),
        ["BEGIN:VCARD\r\nVERSION:4.0\r\nBDAY:19800412\r\nEND:VCARD\r\n"]
    );
}

#[tokio::test]
async fn a_token_survives_an_edit_of_its_book() {
    let (_app, book, program, url) = start().await;
    let mut token = String::new();
    program.put(&format!("{url}a.vcf"), &vcard("UID:a\nFN:a")).await.expect(201);
    sync(&program, &url, &mut token, "").await;
    book.session.patch(&book.path(""), json!({ "name": "Renamed" })).await.expect(200);
    program.put(&format!("{url}b.vcf"), &vcard("UID:b\nFN:b")).await.expect(201);
    assert_eq!(sync(&program, &url, &mut token, "").await, ["b.vcf 200"]);
}

#[tokio::test]
async fn a_report_is_served_3_0_unless_it_names_a_version() {
    let (_app, _book, program, url) = start().await;
    let (file, card) = (format!("{url}a%2Fb.vcf"), vcard("UID:a\nFN:a").replace("3.0", "4.0"));
    program.put(&file, &card).await.expect(201);
    assert_eq!(sync(&program, &url, &mut String::new(), "").await, ["a%2Fb.vcf 200"]);
    for (report, content) in [
        ("c:addressbook-multiget", format!("{DATA}<href>{file}</href>")),
        ("c:addressbook-query", DATA.to_owned()),
        ("sync-collection", DATA.to_owned()),
    ] {
        let served = program.report(&url, report, &content).await.texts("address-data");
        assert_eq!(served, [vcard("UID:a\nFN:a\nN:;;;;")]);
        let named = content.replace("address-data", r#"address-data version="4.0""#);
        assert_eq!(program.report(&url, report, &named).await.texts("address-data"), [&*card]);
    }
    assert_eq!(program.request("GET", &file).await.expect(200).bytes(), card.as_bytes());
    program.request("DELETE", &file).await.expect(204);
}

#[tokio::test]
async fn a_programs_edit_of_a_group_does_not_conflict_with_its_own_deletions() {
    let (_app, book, program, url) = start().await;
    for name in ["a", "b", "c"] {
        program
            .put(&format!("{url}{name}"), &vcard(&format!("UID:{name}\nFN:{name}")))
            .await
            .expect(201);
    }
    let put_group = |members: &str| {
        let members =
            members.chars().map(|it| format!("\nX-ADDRESSBOOKSERVER-MEMBER:urn:uuid:{it}"));
        let lines = "UID:g\nFN:Band\nN:Band;;;;\nX-ADDRESSBOOKSERVER-KIND:group".to_owned();
        program.put(&format!("{url}g"), &vcard(&(lines + &String::from_iter(members))))
    };
    put_group("ab").await.expect(201);
    let known = program.request("GET", &format!("{url}g")).await.expect(200);
    let etag = known.header("etag").unwrap();
    for name in ["a", "b"] {
        program.request("DELETE", &format!("{url}{name}")).await.expect(204);
    }
    put_group("c").header("if-match", etag).await.expect(204);
    assert_eq!(book.names("?category=Band").await, ["c"]);
    put_group("").header("if-match", etag).await.expect(412);

    let group = book.contacts("?groups=true").await.remove(0);
    let path = book.path(&format!("/contacts/{}", group["id"].as_str().unwrap()));
    let renamed = book.session.patch(&path, json!({ "full_name": "Choir" })).await.expect(200);
    assert_eq!(renamed["name"]["family"], "Choir");
}

#[tokio::test]
async fn a_member_is_known_by_its_uuid_in_either_letter_case() {
    let (_app, book, program, url) = start().await;
    let uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
    let ada = vcard(&format!("UID:{}\nFN:Ada", uuid.to_uppercase()));
    let band = format!("UID:g\nFN:Band\nX-ADDRESSBOOKSERVER-KIND:group\nMEMBER:urn:uuid:{uuid}");
    program.put(&format!("{url}a"), &ada).await.expect(201);
    program.put(&format!("{url}g"), &vcard(&band)).await.expect(201);
    assert_eq!(book.names("?category=Band").await, ["Ada"]);
    program.request("DELETE", &format!("{url}a")).await.expect(204);
    let band = program.request("GET", &format!("{url}g")).await.expect(200);
    assert!(!String::from_utf8_lossy(band.bytes()).contains("MEMBER"));
}

#[tokio::test]
async fn a_card_that_the_quota_has_no_room_for_gets_the_answer_of_rfc_4331() {
    let (_app, book, program, url) = start().await;
    crate::authn::support::set(&book.session, "ebl.store.quota_bytes", 0).await;
    let card = vcard("UID:1\nFN:Ada");
    let refused = program.put(&format!("{url}1.vcf"), &card).await.expect(507);
    assert!(String::from_utf8_lossy(refused.bytes()).contains("<D:quota-not-exceeded/>"));
}
