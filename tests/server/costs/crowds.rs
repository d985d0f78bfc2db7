//! What each client may do alone, done by many at once.

use std::io::{Read, Write};
use std::net::TcpStream;

use ebl::testing::{PASSWORD, Session, json};
use futures_util::future::join_all;

use super::Capped;
use crate::address::{Book, vcard};
use crate::support::create;

/// The administrator of a new client.
async fn tenant(server: &Capped, number: usize) -> Session {
    let id = format!("tenant{number}");
    server.acme.post("/v1/clients", json!({"id": id, "name": id})).await.expect(201);
    let operator = server.acme.within(&id);
    let user =
        create(&operator, "~/users", json!({"username": "boss", "password": PASSWORD})).await;
    create(&operator, "~/grants", json!({"subject": user, "role": "admin"})).await;
    server.process.anonymous.sign_in(&id, "boss", PASSWORD).await
}

#[tokio::test]
async fn the_regexes_of_all_clients_are_bounded_and_leave_room_for_the_next() {
    let server = Capped::start().await;
    let mut streams = Vec::new();
    for number in 0..6 {
        let boss = tenant(&server, number).await;
        let subscribe = |count| boss.get(&format!("~/texts?regex=(%5Cw%7B30%7D){count}"));
        let refusal = loop {
            match subscribe(streams.len()).try_events().await {
                Ok(stream) => streams.push(stream),
                Err(refusal) => break refusal,
            }
        };
        assert_eq!(refusal["code"], "too_many_subscriptions");
    }
    let mut heard = server.acme.get("~/texts?regex=temp:(.*)").events().await;
    server.acme.post("~/texts", json!({"text": "temp:18"})).await.expect(200);
    assert_eq!(heard.next().await, Some(json!(["18"])));
    server.assert_unharmed().await;
}

#[tokio::test]
async fn texts_that_are_chosen_to_fill_the_search_caches_find_them_small() {
    let server = Capped::start().await;
    let (mut streams, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for number in 0..24 {
        let id = format!("tenant{number}");
        server.acme.post("/v1/clients", json!({"id": id, "name": id})).await.expect(201);
        let operator = server.acme.within(&id);
        // Each letter of a text leads to a new state, which `\w` makes large.
        let first = operator.get("~/texts?regex=a%5Bab%5D%7B20%7Dc%5Cw").events().await;
        streams.push((operator.clone(), first));
        for other in 0..7 {
            let stream = operator.get(&format!("~/texts?regex=x{other}")).events().await;
            streams.push((operator.clone(), stream));
        }
    }
    for (operator, _) in streams.iter().step_by(8) {
        for _ in 0..2 {
            let letters = std::iter::repeat_with(|| if random.bool() { 'a' } else { 'b' });
            let text = String::from_iter(letters.take(14_000)) + "x3";
            let published = operator.post("~/texts", json!({"text": text})).await;
            assert_eq!(published.expect(200)["delivered"], 1);
        }
    }
    server.assert_unharmed().await;
}

#[tokio::test]
async fn clients_whose_readers_stall_leave_room_for_the_replies_of_the_next() {
    let server = Capped::start().await;
    let (mut stalled, mut last) = (Vec::new(), None);
    for number in 0..6 {
        let book = Book::create(&tenant(&server, number).await, "~/books").await;
        let path = format!("/dav/tenant{number}/{}/a", book.id);
        let size = if number < 5 { 8_000_000 } else { 900_000 };
        let card = vcard(&format!("NOTE:{}", "a".repeat(size)));
        book.session.request("PUT", &path).body("text/vcard", card).await.expect(201);
        let token = book.session.token();
        let stall = || {
            let mut stream = TcpStream::connect(&server.acme.url()["http://".len()..]).unwrap();
            let head = format!("Host: ebl\r\nAuthorization: Bearer {token}");
            write!(stream, "GET {path} HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
            let mut status = [0; 12];
            stream.read_exact(&mut status).unwrap();
            (status == *b"HTTP/1.1 200").then_some(stream)
        };
        if number < 5 {
            stalled.extend(std::iter::from_fn(stall).take(20));
        }
        last = Some(book.session.get(&path));
    }
    assert!((8..=12).contains(&stalled.len()), "{}", stalled.len());
    last.unwrap().await.expect(200);
    server.assert_unharmed().await;
}

#[tokio::test]
async fn imports_of_large_rows_wait_for_each_other() {
    let server = Capped::start().await;
    // This is quick, as the row has too many cells.
    let file = format!("Name\n{},b\nAda\n", "a".repeat(9_000_000));
    let mut books = Vec::new();
    for number in 0..4 {
        let book = Book::create(&tenant(&server, number).await, "~/books").await;
        books.extend(std::iter::repeat_n(book, 4));
    }
    for report in join_all(books.iter().map(|book| book.import("?dry_run=true", &*file))).await {
        let report = report.expect(200);
        assert_eq!((&report["created"], &report["skipped"]), (&json!(1), &json!(1)));
    }
    server.assert_unharmed().await;
}

#[tokio::test]
async fn a_person_with_very_large_books_is_exported_whole() {
    let server = Capped::start().await;
    let ada = server.user("ada").await;
    let note = "\"".repeat(1_000_000);
    for cards in [0, 40, 2] {
        let book = Book::create(&ada, "/v1/me/books").await;
        let card = |number| vcard(&format!("FN:Friend {number}\nX-NOTE:{note}"));
        if cards > 0 {
            assert_eq!(
                book.import("", String::from_iter((0..cards).map(card))).await["created"],
                cards
            );
        }
    }
    let export = server.acme.get(&format!("~/users/{}/export", ada.id())).await.expect(200);
    assert_eq!(export.header("content-type"), Some("application/json"));
    let books = export["address"]["books"].as_array().unwrap().iter();
    assert!(books.map(|book| book["vcards"].as_array().unwrap().len()).eq([0, 40, 2]));
    assert_eq!(export["user"]["username"], "ada");
    server.assert_unharmed().await;
}
