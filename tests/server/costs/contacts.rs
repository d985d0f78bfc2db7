//! Cards, tables and CardDAV requests that are cheap to write and dear to take apart.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use ebl::testing::{Reply, json};
use tempfile::TempDir;

use super::Capped;
use crate::address::{Book, texts, vcard};
use crate::binary::{Process, serve};
use crate::support::race;

const CARDDAV: &str = r#"xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:carddav""#;

/// A personal book of a user without any grant.
async fn start() -> (Capped, Book) {
    let server = Capped::start().await;
    let book = Book::create(&server.user("ada").await, "/v1/me/books").await;
    (server, book)
}

fn body(reply: &Reply) -> &str {
    str::from_utf8(reply.bytes()).unwrap()
}

async fn dav(book: &Book, method: &str, name: &str, body: String) -> Reply {
    let path = format!("/dav/acme/{}/{name}", book.id);
    book.session.request(method, &path).body("application/xml", body).await
}

async fn report(book: &Book, root: &str, content: &str) -> Reply {
    dav(book, "REPORT", "", format!("<{root} {CARDDAV}>{content}</{root}>")).await
}

#[tokio::test]
async fn a_card_of_millions_of_components_is_refused_by_that_limit() {
    let (server, book) = start().await;
    let semicolons = vcard(&format!("ADR:{}", ";".repeat(9_000_000)));
    let put = dav(&book, "PUT", "a.vcf", semicolons.clone()).await.expect(413);
    assert!(body(&put).contains("100000 components"));

    let many = |piece: &str| piece.repeat(150_000);
    for file in [
        semicolons,
        vcard(&format!("CATEGORIES:{}", many("a,"))),
        vcard(&format!("TEL{}:1", many(";a"))),
        vcard(&format!("TEL;TYPE={}:1", many("a,"))),
        vcard(&format!("ORG;QUOTED-PRINTABLE:{}", many(";"))),
        vcard(&format!("N;QUOTED-PRINTABLE:{}", many("=3B"))),
        vcard(&format!("GENDER;ENCODING=b:{}", many("Ozs7"))),
        vcard(&format!("NICKNAME:{}\n", "a,".repeat(100)).repeat(2000)),
        format!("Name,Tags\nAda,\"{}\"", ",".repeat(9_000_000)),
        format!("Name,Labels\nAda,{}", many("a ::: ")),
        format!("Name,Email\nAda,\"{}\"", many("@\n")),
    ] {
        let reply = book.import("", &*file).await.expect(200);
        let message = reply["problems"][0]["message"].as_str().unwrap_or_default();
        assert!(reply["skipped"] == 1 && message.contains("100000 components"), "{}", &file[..40]);
    }
    let copied = format!("Name,Email,Email Types\nAda,{},{}", "@;".repeat(2400), "a;".repeat(999));
    assert!(body(&book.import("", copied).await).contains("40 types"));
    assert_eq!(book.names("").await, [""; 0]);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_card_within_the_limits_costs_no_more_than_its_size() {
    let (server, book) = start().await;
    for lines in [
        format!("g.X-ABLabel:{}{}", "😀".repeat(2000), "\ng.TEL:1".repeat(9000)),
        format!("ORG:A\nORG:{}", "a ".repeat(3_000_000)),
        format!("BDAY:{}", "\u{fdfa}".repeat(1_000_000)),
        format!("NOTE{}:{}", ";a".repeat(500), "\n =".repeat(200_000)),
        format!("CATEGORIES:{}", String::from_iter((0..99_000).map(|it| format!("{it},")))),
    ] {
        assert_eq!(book.import("", vcard(&lines)).await["created"], 1, "{}", &lines[..4]);
    }
    assert_eq!(book.contacts("").await.len(), 5);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_large_card_is_served_in_little_memory_however_it_is_asked_for() {
    let (server, book) = start().await;
    let size = 3_000_000;
    dav(&book, "PUT", "a", vcard(&format!("NOTE:{}", "&".repeat(size)))).await.expect(201);
    let data = format!("<prop>{}</prop>", "<c:address-data/>".repeat(200));
    let served =
        report(&book, "c:addressbook-multiget", &(data + &"<href>a</href>".repeat(50))).await;
    assert_eq!(body(&served.expect(207)).matches("&amp;").count(), size);

    let contact = book.first().await;
    book.session.patch(&contact, json!({ "title": "Chair" })).await.expect(200);
    // They are answered one at a time, so on a slow machine the last may run out of time.
    let photos = race((0..30).map(|_| book.session.get(&format!("{contact}/photo")))).await;
    assert!(photos.iter().all(|reply| [404, 504].contains(&reply.status())));
    server.assert_unharmed().await;
}

#[tokio::test]
async fn readers_who_stall_hold_only_their_clients_share_of_large_replies() {
    let (server, book) = start().await;
    dav(&book, "PUT", "a", vcard(&format!("NOTE:{}", "a".repeat(9_000_000)))).await.expect(201);
    let (path, token) = (format!("/dav/acme/{}/a", book.id), book.session.token());
    let stall = |_| {
        let mut stream = TcpStream::connect(&server.acme.url()["http://".len()..]).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: ebl\r\nAuthorization: Bearer {token}\r\n\r\n")
            .unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        (status == *b"HTTP/1.1 200").then_some(stream)
    };
    let served = Vec::from_iter((0..12).filter_map(stall));
    assert_eq!(served.len(), (44 << 20) / 10_000_000);
    // The operator is of another client.
    let shared = Book::create(&server.acme, "~/books").await;
    dav(&shared, "PUT", "a", vcard(&format!("NOTE:{}", "a".repeat(5_000_000)))).await.expect(201);
    dav(&shared, "GET", "a", String::new()).await.expect(200);
    drop(served);
    let is_served_again = async { while book.session.get(&path).await.status() != 200 {} };
    tokio::time::timeout(Duration::from_secs(60), is_served_again).await.unwrap();
    server.assert_unharmed().await;
}

#[tokio::test]
async fn xml_that_is_dear_to_parse_or_to_answer_is_refused_by_its_limit() {
    let (server, book) = start().await;
    let each = |count, piece: fn(usize) -> String| String::from_iter((0..count).map(piece));
    let long = format!(r#"xmlns:l="{}""#, "n".repeat(1 << 20));
    let filter = |content: String| format!("<c:filter>{content}</c:filter>");
    let text = format!("<c:text-match>{}</c:text-match>", "\u{fdfa}".repeat(1 << 20));
    for (content, limit) in [
        ("<a/>".repeat(4_000_000), "400000 tags"),
        (format!("<a{}/>", each(60_000, |it| format!(" a{it}='>'"))), "32 attributes"),
        (each(50_000, |it| format!("<a xmlns:p{it}='u'>")), "64 namespace prefixes"),
        (format!("<prop {long}>{}</prop>", each(200, |it| format!("<l:a{it}/>"))), "256 bytes"),
        (format!("<prop>{}</prop>", "<a/>".repeat(201)), "200 properties"),
        (filter(r#"<c:prop-filter name="FN"/>"#.repeat(100)), "100 elements"),
        (filter(format!(r#"<c:prop-filter name="FN">{text}</c:prop-filter>"#)), "1024 bytes"),
    ] {
        let refused = report(&book, "c:addressbook-query", &content).await.expect(413);
        assert!(body(&refused).contains(limit), "{}", body(&refused));
    }
    let set = format!("<set><prop {long}>{}</prop></set>", "<l:a/>".repeat(100_000));
    let patch = format!("<propertyupdate {CARDDAV}>{set}</propertyupdate>");
    dav(&book, "PROPPATCH", "", patch).await.expect(413);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_multiget_may_name_a_hundred_thousand_cards() {
    let (server, book) = start().await;
    dav(&book, "PUT", "a.vcf", vcard("UID:a\nFN:Ada")).await.expect(201);
    // As long as those of a real book. They name one file, so that the test is quick.
    let href = format!("\n      <href>/dav/acme/{}/a.vcf?{}</href>", book.id, "0".repeat(34));
    let content = "<prop><c:address-data/></prop>".to_owned() + &href.repeat(100_000);
    let served = report(&book, "c:addressbook-multiget", &content).await.expect(207);
    assert!(body(&served).contains("FN:Ada"));
    server.assert_unharmed().await;
}

/// A data folder of release 0.1.0, with these books in `acme`:
///
/// - `Choir` has the cards of `groups/icloud.vcf`, and had "Gone Person". Its description is a sync
///   token from before that description was set.
/// - `Large` has "Ada", and cards that are now past the limits: "Parts", "Items", "Types" and "Label".
/// - "Gone Book" was deleted, with "Gone Too".
async fn start_on_earlier_books() -> (Capped, [Book; 2]) {
    let folder = TempDir::new().unwrap();
    let archive =
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/upgrades/format-1-books.tar.gz");
    let mut unpack = Command::new("tar");
    assert!(unpack.args(["-xzf", archive, "-C"]).arg(folder.path()).status().unwrap().success());
    let server = Capped::of(Process::start(&mut serve(folder.path())), folder).await;
    let ids = texts(&server.acme.list("~/books").await, "id");
    let books = [0, 1].map(|index| Book { session: server.acme.clone(), id: ids[index].clone() });
    (server, books)
}

#[tokio::test]
async fn what_an_earlier_release_stored_is_migrated_does_no_harm_and_is_not_lost() {
    let (server, [choir, large]) = start_on_earlier_books().await;
    let acme = &server.acme;
    assert_eq!(choir.names("").await, ["Nora Quill", "Nora Quill"]);
    assert_eq!(choir.names("?category=Choir").await, ["Nora Quill"]);
    let token = acme.get(&choir.path("")).await.text("description");
    let changes =
        report(&choir, "sync-collection", &format!("<sync-token>{token}</sync-token>")).await;
    assert_eq!(body(&changes.expect(207)).matches("<D:response>").count(), 0);
    let trail = json!(acme.list("~/events?pattern=address/*/*").await).to_string();
    assert!(trail.contains("Nora Quill") && !trail.contains("Gone"));

    let contacts = large.contacts("").await;
    assert_eq!(texts(&contacts, "full_name"), ["Ada", "Items", "Label", "Parts", "Types"]);
    assert_eq!(large.names("?q=types").await, ["Types"]);
    let merge = json!({ "others": [contacts[1]["id"]] });
    let refused = acme.post(&format!("{}/merge", large.first().await), merge).await.expect(413);
    assert!(refused.text("detail").contains("100000 components"));

    acme.delete(&large.path(&format!("/contacts/{}", texts(&contacts, "id")[2]))).await.expect(204);
    assert_eq!(large.export("csv").await.lines().count(), 5);
    let export = large.export("vcard4").await.replace("\r\n ", "");
    assert!(export.contains(&format!("\nADR:{}\r", ";".repeat(9_000_000))));
    assert_eq!(export.matches("a,").count(), 2_000_000);
    let query = r#"<prop><getetag/></prop><c:filter><c:prop-filter name="ADR"/></c:filter>"#;
    let found = report(&large, "c:addressbook-query", query).await.expect(207);
    assert_eq!(body(&found).matches("<D:response>").count(), 1);

    let items = format!("{}.vcf", contacts[1]["id"].as_str().unwrap());
    dav(&large, "PUT", &items, vcard("FN:Mended")).await.expect(204);
    server.assert_unharmed().await;
}
