//! Sizes of bodies, fields, files and cards.

use ebl::App;
use ebl::testing::{TestApp, Value, json};

use super::Wire;
use crate::support::create;

const JSON: &str = "Content-Type: application/json\r\n";

async fn book(app: &TestApp) -> String {
    format!("~/books/{}", create(&app.operator(), "~/books", json!({"name": "All"})).await)
}

fn card(name: &str, note_bytes: usize) -> String {
    let note = "x".repeat(note_bytes);
    format!("BEGIN:VCARD\r\nVERSION:3.0\r\nUID:{name}\r\nFN:{name}\r\nNOTE:{note}\r\nEND:VCARD\r\n")
}

#[tokio::test]
async fn a_body_that_announces_too_much_is_refused_before_it_is_sent() {
    let app = TestApp::start(App::new()).await;
    let import = format!("POST {}/import", book(&app).await);
    for (request, media_type, limit) in [
        ("POST ~/users", "application/json", 1 << 20),
        (&import, "text/vcard", 128 << 20),
        ("POST ~/users/import", "text/csv", 128 << 20),
    ] {
        for (length, status) in [(limit, 100), (limit + 1, 413)] {
            let headers = format!(
                "Content-Type: {media_type}\r\nContent-Length: {length}\r\nExpect: 100-continue\r\n"
            );
            let mut wire = Wire::ask(&app, &app.operator(), request, &headers).await;
            assert_eq!(wire.status().await, status, "{request}");
        }
    }
}

#[tokio::test]
async fn a_chunked_body_is_refused_as_it_passes_the_limit() {
    let flags = ["--max-json-size=1KiB", "--max-import-size=1KiB"];
    let app = TestApp::start_with(App::new(), &flags).await;
    let import = format!("POST {}/import", book(&app).await);
    for (request, media_type) in [("POST ~/users", JSON), (&import, "Content-Type: text/vcard\r\n")]
    {
        let headers = format!("{media_type}Transfer-Encoding: chunked\r\n");
        let mut wire = Wire::ask(&app, &app.operator(), request, &headers).await;
        wire.send(format!("401\r\n{}\r\n", " ".repeat(1025))).await;
        assert_eq!(wire.status().await, 413, "{request}");
    }
}

#[tokio::test]
async fn a_caller_who_sends_all_before_reading_still_gets_the_refusal() {
    let app = TestApp::start(App::new()).await;
    let headers = format!("{JSON}Content-Length: {}\r\n", 8 << 20);
    let mut wire = Wire::ask(&app, &app.operator(), "POST ~/users", &headers).await;
    wire.send(vec![b' '; 8 << 20]).await;
    assert!(wire.rest().await.contains("1048576 bytes at most"));
}

#[tokio::test]
async fn a_head_has_a_limit() {
    let app = TestApp::start(App::new()).await;
    let headers = format!("X-Padding: {}\r\n", "x".repeat(512 << 10));
    assert_eq!(Wire::ask(&app, &app.operator(), "GET /v1/me", &headers).await.status().await, 431);
}

#[tokio::test]
async fn the_deepest_value_that_is_taken_can_be_read_again() {
    let app = TestApp::start_with(App::new(), &["--max-json-depth=100"]).await;
    let nested = |depth| (0..depth).fold(Value::Null, |inner, _| json!([inner]));
    let put = |depth| app.operator().put("~/config/deep", json!({"value": nested(depth)}));
    let refusal = put(101).await.expect_problem(422, "invalid");
    assert_eq!(refusal["detail"], "`value` may nest 100 levels deep at most");
    put(100).await.expect(201);
    assert_eq!(app.operator().get("~/config/deep").await["value"], nested(100));
    app.operator().get("~/events").await.expect(200);
}

#[tokio::test]
async fn a_text_that_is_too_long_is_named() {
    let app = TestApp::start_with(App::new(), &["--max-field-size=100"]).await;
    let put =
        |bytes| app.operator().put("~/config/a", json!({"value": {"b": ["x".repeat(bytes)]}}));
    put(100).await.expect(201);
    let refusal = put(101).await.expect_problem(413, "too_large");
    assert_eq!(refusal["detail"], "`value`: a text may have 100 bytes at most");
}

#[tokio::test]
async fn the_size_of_a_card_can_be_lowered_and_raised() {
    for (limit, fits, too_much) in [("8KiB", 7 << 10, 8 << 10), ("11MiB", 10 << 20, 11 << 20)] {
        let app = TestApp::start_with(App::new(), &["--max-card-size", limit]).await;
        let (admin, book) = (app.operator(), book(&app).await);
        let file = card("Large", too_much) + &card("Small", fits);
        let report =
            admin.request("POST", &format!("{book}/import")).body("text/vcard", file).await;
        assert_eq!((&report["created"], &report["problems"][0]["line"]), (&json!(1), &json!(1)));
        assert!(admin.get(&format!("{book}/export")).await.expect(200).bytes().len() > fits);
    }
}

#[tokio::test]
async fn the_size_of_a_regex_is_a_setting() {
    let app = TestApp::start_with(App::new(), &["--max-regex-size=8"]).await;
    let (listener, _texts) = app.bus().context().listener();
    assert!(listener.subscribe(0, "12345678").await.is_ok());
    let refusal = listener.subscribe(0, "123456789").await.err().unwrap();
    assert!(refusal.detail().contains("over 8 bytes"), "{refusal}");
}
