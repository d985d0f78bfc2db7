//! CardDAV, as sync programs speak it.

mod discovery;
mod programs;
mod sync;

use data_encoding::BASE64;
use ebl::testing::{Pending, Reply, Session, TestApp, json};
use roxmltree::{Document, Node};

use crate::address::{self, Book};

const NAMESPACES: &str = r#"xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:carddav" xmlns:s="http://calendarserver.org/ns/""#;

/// A sync program, set up with a user's API key.
struct Program {
    server: Session,
    authorization: String,
}

/// A server on which `acme/ada` may write one book, her program, and that book's URL.
async fn start() -> (TestApp, Book, Program, String) {
    let (app, book) = address::start().await;
    let ada = app.user("acme", "ada").await;
    book.session.grant(ada.id(), &["address/*/contact"], Some(&book.resource())).await;
    let (program, url) =
        (Program::of(&app, &ada, "acme/ada").await, format!("/dav/acme/{}/", book.id));
    (app, book, program, url)
}

impl Program {
    async fn of(app: &TestApp, user: &Session, login: &str) -> Self {
        let key =
            user.post("/v1/me/keys", json!({ "name": login, "permissions": ["address/*/*"] }));
        Self::with_password(app, login, &key.await.expect(201).text("token"))
    }

    fn with_password(app: &TestApp, login: &str, password: &str) -> Self {
        let authorization =
            format!("Basic {}", BASE64.encode(format!("{login}:{password}").as_bytes()));
        Self { server: app.anonymous(), authorization }
    }

    fn request(&self, method: &str, path: &str) -> Pending {
        self.server.request(method, path).header("authorization", &self.authorization)
    }

    fn put(&self, path: &str, card: &str) -> Pending {
        self.request("PUT", path).body("text/vcard", card)
    }

    fn xml(&self, method: &str, path: &str, root: &str, content: &str) -> Pending {
        self.request(method, path)
            .body("application/xml", format!("<{root} {NAMESPACES}>{content}</{root}>"))
    }

    async fn propfind(&self, path: &str, depth: &str, properties: &str) -> Multistatus {
        let request = self.xml("PROPFIND", path, "propfind", &format!("<prop>{properties}</prop>"));
        request.header("depth", depth).await.into()
    }

    async fn report(&self, path: &str, root: &str, content: &str) -> Multistatus {
        self.xml("REPORT", path, root, content).await.into()
    }
}

#[derive(Debug)]
struct Multistatus(String);

impl From<Reply> for Multistatus {
    fn from(reply: Reply) -> Self {
        Self(String::from_utf8(reply.expect(207).bytes().to_vec()).unwrap())
    }
}

impl Multistatus {
    /// The text within each element of this name.
    fn texts(&self, name: &str) -> Vec<String> {
        let document = Document::parse(&self.0).unwrap();
        document.descendants().filter(|node| node.has_tag_name(name)).map(text).collect()
    }

    /// Each response as its href and the code of its first status.
    fn responses(&self) -> Vec<String> {
        let document = Document::parse(&self.0).unwrap();
        let first = |node: Node, name| {
            text(node.descendants().find(|node| node.has_tag_name(name)).unwrap())
        };
        let responses = document.descendants().filter(|node| node.has_tag_name("response"));
        responses
            .map(|response| {
                format!("{} {}", first(response, "href"), &first(response, "status")[9..12])
            })
            .collect()
    }

    fn has(&self, name: &str) -> bool {
        !self.texts(name).is_empty()
    }
}

fn text(node: Node) -> String {
    node.descendants().filter(Node::is_text).filter_map(|node| node.text()).collect()
}
