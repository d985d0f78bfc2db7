//! Every list's cursor and every sync token, given to the real services.
#![no_main]

use std::sync::{Arc, LazyLock};

use data_encoding::BASE64URL_NOPAD;
use ebl::App;
use ebl::bus::{Entry, ErrorKind};
use ebl::testing::{TestApp, Value, json};
use tokio::runtime::{Builder, Runtime};

/// The fields that take a position which the server once gave out.
const POSITIONS: [&str; 3] = ["cursor", "since", "last_event_id"];

struct Lists {
    runtime: Runtime,
    app: TestApp,
    fields: Vec<(Arc<Entry>, &'static str)>,
    /// Values for the fields that a list requires.
    required: Value,
}

static LISTS: LazyLock<Lists> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let (app, required) = runtime.block_on(async {
        let app = TestApp::start(App::new()).await;
        let admin = app.operator();
        let book = admin.post("~/books", json!({"name": "All"})).await.expect(201).text("id");
        for _ in 0..3 {
            let contact = json!({"full_name": "Ada", "emails": [{"value": "ada@example.com"}]});
            admin.post(&format!("~/books/{book}/contacts"), contact).await.expect(201);
        }
        admin.put("~/config/a", json!({"value": 1})).await.expect(201);
        let id = admin.id();
        let required =
            json!({"book": book, "id": id, "subject": id, "key": "a", "q": "a", "permission": "a/b/c"});
        (app, required)
    });
    let entries = app.bus().catalogue().exposed();
    let fields = entries.flat_map(|entry| POSITIONS.map(|field| (entry.clone(), field)));
    let fields = fields.filter(|(entry, field)| entry.fields().contains_key(*field)).collect();
    Lists { runtime, app, fields, required }
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&LISTS), |input: &[u8]| {
    let [list, options, position @ ..] = input else { return };
    let Lists { runtime, app, fields, required } = &*LISTS;
    let (entry, field) = &fields[usize::from(*list) % fields.len()];
    let mut input = required.as_object().unwrap().clone();
    let is_search = options & 1 == 1 && entry.fields().contains_key("q");
    input.retain(|name, _| entry.requires(name) || (name == "q" && is_search));
    let position = match options & 2 {
        0 => BASE64URL_NOPAD.encode(position),
        _ => String::from_utf8_lossy(position).into(),
    };
    input.insert((*field).into(), position.into());
    let outcome = runtime.block_on(app.bus().context().call_json(entry.address(), input, None));
    if let Err(error) = outcome {
        assert_ne!(error.kind(), ErrorKind::Internal, "{}: {error:#}", entry.address());
    }
});
