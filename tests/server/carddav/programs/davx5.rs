//! After DAVx5's `SyncManager.kt` and `ContactsSyncManager.kt`, and dav4jvm's reading of errors.

use ebl::testing::Reply;

use super::{Cache, Connection, Program, Resource, element};

const NAMESPACES: &str = r#"xmlns="DAV:" xmlns:CARD="urn:ietf:params:xml:ns:carddav"
    xmlns:CS="http://calendarserver.org/ns/""#;
const MULTIGET_SIZE: usize = 10;

pub(super) struct Davx5 {
    server: Connection,
    pub(super) cache: Cache,
}

impl Davx5 {
    pub(super) async fn set_up(program: Program) -> Self {
        let (user_agent, media_type) = ("DAVx5/4.5 (Android)", "application/xml; charset=utf-8");
        let mut this = Self {
            server: Connection { program, user_agent, media_type },
            cache: Cache::default(),
        };
        let root = this.propfind(&this.server.root().await, "0", "<current-user-principal/>").await;
        let principal = root[0].get("current-user-principal").unwrap();
        let options = this.server.request("OPTIONS", principal).await.expect(200);
        assert!(options.header("dav").unwrap().split(", ").any(|it| it == "addressbook"));

        let asked = "<displayname/><CARD:addressbook-home-set/><group-membership/>";
        let principal = this.propfind(principal, "0", asked).await;
        let asked = "<resourcetype/><current-user-privilege-set/><displayname/><owner/>\
                     <CARD:addressbook-description/>";
        let home =
            this.propfind(principal[0].get("addressbook-home-set").unwrap(), "1", asked).await;
        let book = home.iter().find(|it| it.get("addressbook").is_some()).unwrap();
        assert!(book.get("write-content").is_some(), "it would mark the book as read-only");
        this.cache.url.clone_from(&book.href);
        this
    }

    /// It starts over when an error of any status names `valid-sync-token`.
    pub(super) async fn sync(&mut self) {
        let asked = "<CARD:max-resource-size/><CARD:supported-address-data/>\
                     <supported-report-set/><CS:getctag/><sync-token/>";
        let book = self.propfind(&self.cache.url, "0", asked).await.remove(0);
        assert!(book.get("sync-collection").is_some() && book.get("address-data-type").is_some());
        if book.get("sync-token") == Some(&self.cache.token) {
            return;
        }
        let mut reply = self.changes().await;
        if reply.status() >= 400 && element(&reply, "valid-sync-token").is_some() {
            assert!(reply.header("content-type").unwrap().starts_with("application/xml"));
            self.cache.token.clear();
            reply = self.changes().await;
        }
        let changed =
            self.cache.compare(&Resource::all(reply.clone()), self.cache.token.is_empty());
        for hrefs in changed.chunks(MULTIGET_SIZE) {
            let data = r#"<CARD:address-data content-type="text/vcard" version="4.0"/>"#;
            let hrefs = String::from_iter(hrefs.iter().map(|href| format!("<href>{href}</href>")));
            let content = format!("<prop><getcontenttype/><getetag/>{data}</prop>{hrefs}");
            self.cache
                .store(&Resource::all(self.report("CARD:addressbook-multiget", &content).await));
        }
        self.cache.token = element(&reply, "sync-token").unwrap();
    }

    pub(super) async fn create(&mut self, name: &str, card: &str) {
        self.put(&format!("{}{name}", self.cache.url), ("if-none-match", "*"), card)
            .await
            .expect(201);
    }

    pub(super) async fn edit(&mut self, name: &str, old: &str, new: &str) {
        let (href, etag, card) = self.cache.find(name);
        self.put(&href, ("if-match", &etag), &card.replace(old, new)).await.expect(204);
    }

    /// It writes 4.0, as the book offers that, and fetches the card only if it got no ETag.
    async fn put(&mut self, href: &str, (header, value): (&str, &str), card: &str) -> Reply {
        assert!(card.contains("VERSION:4.0"));
        let request = self.server.request("PUT", href).header(header, value);
        let reply = request.body("text/vcard;version=4.0", card).await;
        let etag = reply.header("etag").unwrap_or_default();
        self.cache.cards.insert(href.to_owned(), (etag.to_owned(), card.to_owned()));
        reply
    }

    async fn changes(&self) -> Reply {
        let token = format!("<sync-token>{}</sync-token>", self.cache.token);
        let content = token + "<sync-level>1</sync-level><prop><getetag/></prop>";
        self.report("sync-collection", &content).await
    }

    async fn report(&self, root: &str, content: &str) -> Reply {
        let body = format!("<{root} {NAMESPACES}>{content}</{root}>");
        self.server.xml("REPORT", &self.cache.url, "0", &body).await
    }

    async fn propfind(&self, path: &str, depth: &str, properties: &str) -> Vec<Resource> {
        let body = format!("<propfind {NAMESPACES}><prop>{properties}</prop></propfind>");
        Resource::all(self.server.xml("PROPFIND", path, depth, &body).await)
    }
}
