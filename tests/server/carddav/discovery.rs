//! Signing in, finding books, and what one may do with them.

use ebl::testing::{PASSWORD, json};

use super::{Multistatus, Program, start};
use crate::address::{Book, texts, vcard};

#[tokio::test]
async fn a_program_finds_every_granted_book_from_the_servers_url() {
    let (app, book, program, url) = start().await;
    let ada = app.anonymous().sign_in("acme", "ada", PASSWORD).await;
    let own = Book::create(&ada, "/v1/me/books").await;
    Book::create(&book.session, "~/books").await;
    let elsewhere = Book::create(&app.client("other").await, "~/books").await;
    elsewhere.session.grant(ada.id(), &["address/list/contact"], Some(&elsewhere.resource())).await;

    let redirect = app.anonymous().request("PROPFIND", "/.well-known/carddav").await.expect(301);
    let root = redirect.header("location").unwrap();
    assert!(
        program
            .request("OPTIONS", root)
            .await
            .expect(200)
            .header("dav")
            .unwrap()
            .contains("addressbook")
    );
    let principal = program
        .propfind(root, "0", "<current-user-principal/>")
        .await
        .texts("current-user-principal")
        .remove(0);
    let found = program.propfind(&principal, "0", "<c:addressbook-home-set/><s:me-card/>").await;
    assert_eq!(found.texts("status"), ["HTTP/1.1 200 OK", "HTTP/1.1 404 Not Found"]);

    let home = program
        .propfind(&found.texts("addressbook-home-set")[0], "1", "<resourcetype/><displayname/>")
        .await;
    let expected = [
        "/dav/acme/".to_owned(),
        format!("/dav/acme/{}/", own.id),
        url,
        format!("/dav/other/{}/", elsewhere.id),
    ];
    assert_eq!(home.responses(), expected.clone().map(|href| href + " 200"));
    assert_eq!(home.texts("addressbook").len(), 3);

    let about = program
        .propfind(
            &expected[3],
            "0",
            "<supported-report-set/><c:supported-address-data/><s:getctag/><sync-token/>",
        )
        .await;
    assert_eq!(about.texts("status"), ["HTTP/1.1 200 OK"]);
    assert!(
        ["addressbook-multiget", "addressbook-query", "sync-collection", "address-data-type"]
            .iter()
            .all(|name| about.has(name))
    );
}

#[tokio::test]
async fn only_a_key_under_its_owners_name_signs_in() {
    let (app, _book, _, url) = start().await;
    let ada = app.anonymous().sign_in("acme", "ada", PASSWORD).await;
    Program::of(&app, &ada, "acme/ADA").await.request("PROPFIND", &url).await.expect(207);
    for stranger in [
        Program::with_password(&app, "acme/ada", PASSWORD),
        Program::of(&app, &ada, "acme/bo").await,
        Program::of(&app, &ada, "system/ada").await,
        Program::of(&app, &ada, "ada").await,
    ] {
        let refused = stranger.request("PROPFIND", &url).await.expect(401);
        assert!(refused.header("www-authenticate").unwrap().starts_with("Basic "));
    }
    app.anonymous().request("PROPFIND", &url).await.expect(401);
}

#[tokio::test]
async fn a_read_only_book_says_so_and_refuses_writes() {
    let (app, book, writer, url) = start().await;
    let file = format!("{url}a.vcf");
    writer.put(&file, &vcard("UID:a\nFN:Ada")).await.expect(201);
    let bo = app.user("acme", "bo").await;
    let reader = Program::of(&app, &bo, "acme/bo").await;
    for path in [&url, &file, "/dav/acme/none/", "/dav/system/", "/dav/nowhere/"] {
        reader.request("PROPFIND", path).await.expect(403);
    }

    book.session.grant(bo.id(), &["address/get/*", "address/list/*"], Some(&book.resource())).await;
    reader.request("GET", &file).await.expect(200);
    for (program, may_write) in [(&writer, true), (&reader, false)] {
        assert_eq!(
            program.propfind(&url, "0", "<current-user-privilege-set/>").await.has("write"),
            may_write
        );
    }
    reader.put(&file, &vcard("UID:a\nFN:Changed")).await.expect(403);
    reader.put(&format!("{url}b.vcf"), &vcard("UID:b\nFN:New")).await.expect(403);
    reader.request("DELETE", &file).await.expect(403);
    writer.request("DELETE", &url).await.expect(403);
    assert_eq!(book.names("").await, ["Ada"]);
}

#[tokio::test]
async fn a_program_creates_renames_and_deletes_a_book_at_its_own_url() {
    let (app, _book, program, _) = start().await;
    let (ada, url) =
        (app.anonymous().sign_in("acme", "ada", PASSWORD).await, "/dav/acme/my%20friends/");
    let set = |properties| format!("<set><prop>{properties}</prop></set>");
    let create = set(
        "<resourcetype><collection/><c:addressbook/></resourcetype><displayname>A &amp; B</displayname>",
    );
    program.xml("MKCOL", url, "mkcol", &create).await.expect(201);
    program.xml("MKCOL", url, "mkcol", &create).await.expect(405);
    program.put(&format!("{url}a.vcf"), &vcard("UID:a\nFN:Ada")).await.expect(201);
    let home = program.propfind("/dav/acme/", "1", "<displayname/>").await;
    assert_eq!(
        (&*home.responses()[1], &*home.texts("displayname")[1]),
        (&*format!("{url} 200"), "A & B")
    );

    let patch = async |properties| {
        Multistatus::from(program.xml("PROPPATCH", url, "propertyupdate", &set(properties)).await)
    };
    let refused = patch("<displayname>No</displayname><getetag>1</getetag>").await;
    assert_eq!(
        refused.texts("status"),
        ["HTTP/1.1 403 Forbidden", "HTTP/1.1 424 Failed Dependency"]
    );
    assert_eq!(
        patch("<displayname>Friends</displayname>").await.texts("status"),
        ["HTTP/1.1 200 OK"]
    );
    assert_eq!(texts(&ada.list("/v1/me/books").await, "name"), ["Friends"]);

    program.request("DELETE", url).await.expect(204);
    assert_eq!(ada.get("/v1/me/books").await["items"], json!([]));
}

#[tokio::test]
async fn xml_with_a_dtd_or_without_an_end_is_refused() {
    let (_app, _book, program, url) = start().await;
    let with_entity =
        r#"<!DOCTYPE p [<!ENTITY a "b">]><propfind xmlns="DAV:"><prop>&a;</prop></propfind>"#;
    for body in [with_entity, &"<a>".repeat(100_000)] {
        program.request("PROPFIND", &url).body("application/xml", body).await.expect(400);
    }
}

#[tokio::test]
async fn a_user_with_no_book_finds_one_personal_book() {
    let (app, book, _, shared) = start().await;
    let bo = app.user("acme", "bo").await;
    let program = Program::of(&app, &bo, "acme/bo").await;
    let find = || program.propfind("/dav/acme/", "1", "<displayname/>");
    let (one, other) = tokio::join!(find(), find());
    for home in [one, other, find().await] {
        assert_eq!(home.responses(), ["/dav/acme/ 200", "/dav/acme/contacts/ 200"]);
    }
    book.session.grant(bo.id(), &["address/*/contact"], Some(&book.resource())).await;
    assert_eq!(find().await.responses()[1], format!("{shared} 200"));
    program.put("/dav/acme/contacts/a.vcf", &vcard("UID:a\nFN:Ada")).await.expect(201);
    assert_eq!(find().await.responses()[1], "/dav/acme/contacts/ 200");
    assert_eq!(texts(&bo.list("/v1/me/books").await, "name"), ["Contacts"]);
}
