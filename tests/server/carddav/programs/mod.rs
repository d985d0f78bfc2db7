//! Three programs on one shared book. Each sends the requests of its original, and takes from a
//! reply only what that does.

mod apple;
mod davx5;
mod thunderbird;

use std::collections::BTreeMap;

use ebl::testing::{Pending, Reply, json};
use roxmltree::{Document, Node};

use self::apple::Apple;
use self::davx5::Davx5;
use self::thunderbird::Thunderbird;
use super::{Program, start, text};
use crate::address::vcard;

/// What a program keeps of a book.
#[derive(Default)]
struct Cache {
    url: String,
    token: String,
    /// The ETag and the card of each href.
    cards: BTreeMap<String, (String, String)>,
}

impl Cache {
    fn names(&self) -> Vec<&str> {
        let lines = self.cards.values().flat_map(|(_, card)| card.lines());
        let mut names = Vec::from_iter(lines.filter_map(|line| line.strip_prefix("FN:")));
        names.sort_unstable();
        names
    }

    /// The href, the ETag and the card with this name.
    fn find(&self, name: &str) -> (String, String, String) {
        let is_it = |(_, (_, card)): &(_, &(_, String))| card.contains(&format!("FN:{name}\r\n"));
        let (href, (etag, card)) = self.cards.iter().find(is_it).unwrap();
        (href.clone(), etag.clone(), card.clone())
    }

    /// Drops what is gone, and returns the hrefs of the files that differ. A list that `is_whole`
    /// names all that is left.
    fn compare(&mut self, listed: &[Resource], is_whole: bool) -> Vec<String> {
        self.cards.retain(|href, _| {
            listed.iter().find(|it| it.href == *href).map_or(!is_whole, |it| !it.is_gone)
        });
        let differs = |it: &&Resource| {
            it.get("getetag")
                .is_some_and(|etag| self.cards.get(&it.href).is_none_or(|it| it.0 != etag))
        };
        listed.iter().filter(differs).map(|it| it.href.clone()).collect()
    }

    fn store(&mut self, fetched: &[Resource]) {
        for file in fetched.iter().filter(|file| !file.is_gone) {
            let [etag, card] = ["getetag", "address-data"].map(|it| file.get(it).unwrap().into());
            self.cards.insert(file.href.clone(), (etag, card));
        }
    }
}

/// One `response` of a multistatus.
struct Resource {
    href: String,
    is_gone: bool,
    /// Each element within a property that was found, with its text.
    found: BTreeMap<String, String>,
}

impl Resource {
    fn all(reply: Reply) -> Vec<Self> {
        let reply = reply.expect(207);
        let document = Document::parse(str::from_utf8(reply.bytes()).unwrap()).unwrap();
        let child = |node: Node, name| node.children().find(|it| it.has_tag_name(name)).map(text);
        let resource = |response: Node| {
            let found = response.children().filter(|propstat| {
                child(*propstat, "status").is_some_and(|status| status == "HTTP/1.1 200 OK")
            });
            let found = found.flat_map(|propstat| propstat.descendants());
            Self {
                href: child(response, "href").unwrap(),
                is_gone: child(response, "status").is_some_and(|it| it.starts_with("HTTP/1.1 404")),
                found: found.map(|it| (it.tag_name().name().to_owned(), text(it))).collect(),
            }
        };
        document.descendants().filter(|it| it.has_tag_name("response")).map(resource).collect()
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.found.get(name).map(String::as_str)
    }
}

/// The text of the first element of this name in a reply.
fn element(reply: &Reply, name: &str) -> Option<String> {
    let document = Document::parse(str::from_utf8(reply.bytes()).unwrap()).unwrap();
    document.descendants().find(|it| it.has_tag_name(name)).map(text)
}

/// A program's connection, which sends XML as that program labels it.
struct Connection {
    program: Program,
    user_agent: &'static str,
    media_type: &'static str,
}

impl Connection {
    fn request(&self, method: &str, path: &str) -> Pending {
        self.program.request(method, path).header("user-agent", self.user_agent)
    }

    async fn xml(&self, method: &str, path: &str, depth: &str, body: &str) -> Reply {
        self.request(method, path).header("depth", depth).body(self.media_type, body).await
    }

    /// Where `/.well-known/carddav` leads. Credentials are sent only after a challenge.
    async fn root(&self) -> String {
        let ask = |path| self.program.server.request("PROPFIND", path);
        let moved = ask("/.well-known/carddav").await.expect(301);
        let root = moved.header("location").unwrap();
        assert!(
            ask(root).await.expect(401).header("www-authenticate").unwrap().starts_with("Basic")
        );
        root.to_owned()
    }
}

#[tokio::test]
async fn thunderbird_davx5_and_apples_contacts_share_a_book() {
    let (app, book, program, _) = start().await;
    let mut others = Vec::new();
    for name in ["bo", "cy"] {
        let user = app.user("acme", name).await;
        book.session.grant(user.id(), &["address/*/contact"], Some(&book.resource())).await;
        others.push(Program::of(&app, &user, &format!("acme/{name}")).await);
    }
    let ada = book.add(json!({ "full_name": "Ada" })).await;
    let mut desktop = Thunderbird::set_up(program).await;
    let mut android = Davx5::set_up(others.remove(0)).await;
    let mut mac = Apple::set_up(others.remove(0)).await;
    macro_rules! all_sync_to {
        ($names:expr) => {
            desktop.sync().await;
            android.sync().await;
            mac.sync().await;
            for cache in [&desktop.cache, &android.cache, &mac.cache] {
                assert_eq!(cache.names(), $names);
            }
        };
    }
    all_sync_to!(["Ada"]);

    let v4 = |lines| vcard(lines).replace("3.0", "4.0");
    desktop.save("t.vcf", &v4("UID:t\nFN:Tom\nTEL;VALUE=TEXT:555")).await;
    android.create("d.vcf", &v4("UID:d\nFN:Dora\nEMAIL;PREF=1:d@example.org")).await;
    android.create("g.vcf", &v4("KIND:group\nUID:g\nFN:Choir\nMEMBER:urn:uuid:d")).await;
    mac.create("m.vcf", &vcard("N:;Mia;;;\nFN:Mia\nUID:m")).await;
    all_sync_to!(["Ada", "Choir", "Dora", "Mia", "Tom"]);
    let member = "X-ADDRESSBOOKSERVER-MEMBER:urn:uuid:d\r\n";
    assert!(mac.cache.find("Choir").2.contains("X-ADDRESSBOOKSERVER-KIND:group"));

    mac.edit("Choir", member, &(member.to_owned() + &member.replace(":d", ":t"))).await;
    android.edit("Mia", "FN:Mia", "FN:Mia Ash").await;
    book.session.patch(&book.path(""), json!({ "name": "Renamed" })).await.expect(200);
    all_sync_to!(["Ada", "Choir", "Dora", "Mia Ash", "Tom"]);
    assert!(android.cache.find("Choir").2.contains("\r\nMEMBER:urn:uuid:t\r\n"));
    assert_eq!(book.names("?category=Choir").await, ["Dora", "Tom"]);

    desktop.delete("Dora").await;
    all_sync_to!(["Ada", "Choir", "Mia Ash", "Tom"]);
    assert!(!mac.cache.find("Choir").2.contains(member));

    // As after a restore, each holds a token of changes that the server does not know.
    book.session.delete(&ada).await.expect(204);
    for cache in [&mut desktop.cache, &mut android.cache, &mut mac.cache] {
        cache.token += "000";
    }
    all_sync_to!(["Choir", "Mia Ash", "Tom"]);
    book.add(json!({ "full_name": "Zoë" })).await;
    all_sync_to!(["Choir", "Mia Ash", "Tom", "Zoë"]);
}
