//! SCIM's filters and paths. The first byte says where the rest goes.
#![no_main]

mod server;

use std::sync::LazyLock;

use ebl::testing::{Reply, Value, json};

static USER: LazyLock<String> = LazyLock::new(|| {
    let emails = json!([{"type": "work", "value": "ada@example.com"}]);
    let made = send("POST", "Users", &json!({"userName": "ada", "emails": emails}));
    format!("Users/{}", made.expect(201).text("id"))
});

fn send(method: &str, path: &str, body: &Value) -> Reply {
    server::send(|acme| acme.request(method, &format!("/scim/acme/v2/{path}")).json(body))
}

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&USER), |input: (u8, &str)| {
    let (place, text) = input;
    match ["add", "replace", "remove"].get(usize::from(place % 5)) {
        Some(op) => {
            let operation = json!({"op": op, "path": text, "value": "x"});
            send("PATCH", &USER, &json!({"Operations": [operation]}));
        }
        None if place % 5 == 3 => drop(send("POST", ".search", &json!({"filter": text}))),
        None => drop(send("POST", ".search", &json!({"attributes": [text]}))),
    }
});
