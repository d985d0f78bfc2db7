//! Address books over REST.

mod access;
mod cards;
mod contacts;
mod erasure;
mod files;
mod groups;
mod reimport;
mod search;

use ebl::App;
use ebl::testing::{Reply, Session, TestApp, Value, json};

/// A book, as somebody uses it.
#[derive(Clone)]
pub(crate) struct Book {
    pub(crate) session: Session,
    pub(crate) id: String,
}

/// A server with the client `acme`, and a book there as the operator uses it.
pub(crate) async fn start() -> (TestApp, Book) {
    let app = TestApp::start(App::new()).await;
    let book = Book::create(&app.client("acme").await, "~/books").await;
    (app, book)
}

pub(crate) fn vcard(lines: &str) -> String {
    format!("BEGIN:VCARD\nVERSION:3.0\n{lines}\nEND:VCARD\n").replace('\n', "\r\n")
}

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/contacts");
    std::fs::read(folder.join(name)).unwrap()
}

/// The [`counts`] of one card that is created, updated, unchanged or skipped.
pub(crate) const OUTCOMES: [[u64; 4]; 4] = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];

/// Created, updated, unchanged and skipped.
#[track_caller]
pub(crate) fn counts(reply: &Reply) -> [u64; 4] {
    let reply = reply.clone().expect(200);
    ["created", "updated", "unchanged", "skipped"].map(|count| reply[count].as_u64().unwrap())
}

/// The text in `field` of each item.
pub(crate) fn texts<'a>(items: impl IntoIterator<Item = &'a Value>, field: &str) -> Vec<String> {
    items.into_iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}

impl Book {
    pub(crate) async fn create(session: &Session, route: &str) -> Self {
        let id = session.post(route, json!({ "name": "Suppliers" })).await.expect(201).text("id");
        Self { session: session.clone(), id }
    }

    pub(crate) fn used_by(&self, session: &Session) -> Self {
        Self { session: session.clone(), id: self.id.clone() }
    }

    pub(crate) fn path(&self, rest: &str) -> String {
        format!("~/books/{}{rest}", self.id)
    }

    pub(crate) fn resource(&self) -> String {
        format!("books/{}", self.id)
    }

    /// Returns the contact's path.
    pub(crate) async fn add(&self, fields: Value) -> String {
        let id = self.session.post(&self.path("/contacts"), fields).await.expect(201).text("id");
        self.path(&format!("/contacts/{id}"))
    }

    /// Sends the file as `curl --data-binary` does.
    pub(crate) async fn import(&self, query: &str, file: impl Into<Vec<u8>>) -> Reply {
        let request = self.session.request("POST", &self.path(&format!("/import{query}")));
        request.body("application/x-www-form-urlencoded", file).await
    }

    pub(crate) async fn export(&self, format: &str) -> String {
        let file =
            self.session.get(&self.path(&format!("/export?format={format}"))).await.expect(200);
        String::from_utf8(file.bytes().to_vec()).unwrap()
    }

    pub(crate) async fn contacts(&self, query: &str) -> Vec<Value> {
        self.session.list(&self.path(&format!("/contacts{query}"))).await
    }

    pub(crate) async fn names(&self, query: &str) -> Vec<String> {
        texts(&self.contacts(query).await, "full_name")
    }

    /// The path of the contact with this UID.
    pub(crate) async fn with_uid(&self, uid: &str) -> String {
        let all = [self.contacts("").await, self.contacts("?groups=true").await].concat();
        let found = all.iter().filter(|contact| contact["uid"].as_str().unwrap().ends_with(uid));
        self.path(&format!("/contacts/{}", texts(found, "id")[0]))
    }

    /// The path of the first contact by name.
    pub(crate) async fn first(&self) -> String {
        self.path(&format!("/contacts/{}", texts(&self.contacts("").await, "id")[0]))
    }
}
