//! After Thunderbird's `CardDAVUtils.sys.mjs` and `CardDAVDirectory.sys.mjs`.

use super::{Cache, Connection, Program, Resource, element};

const NAMESPACES: &str = r#"xmlns="DAV:" xmlns:card="urn:ietf:params:xml:ns:carddav"
    xmlns:cs="http://calendarserver.org/ns/" xmlns:d="DAV:""#;
const DATA: &str = "<d:prop><d:getetag/><card:address-data/></d:prop>";

pub(super) struct Thunderbird {
    server: Connection,
    pub(super) cache: Cache,
}

impl Thunderbird {
    pub(super) async fn set_up(program: Program) -> Self {
        let user_agent = "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Thunderbird/140.0";
        let server = Connection { program, user_agent, media_type: "text/xml" };
        let mut this = Self { server, cache: Cache::default() };
        let mut url = this.server.root().await;
        for step in ["current-user-principal", "card:addressbook-home-set"] {
            let found = this.propfind(&url, "0", &format!("<{step}/>")).await;
            url = found[0].get(step.trim_start_matches("card:")).unwrap().to_owned();
        }
        let asked = "<resourcetype/><displayname/><current-user-privilege-set/>";
        let home = this.propfind(&url, "1", asked).await;
        let book = home.iter().find(|it| it.get("addressbook").is_some()).unwrap();
        assert!(book.get("write").is_some(), "it would mark the book as read-only");
        this.cache.url.clone_from(&book.href);
        this.fetch_all().await;
        this
    }

    /// It takes no status but 207 and 400, and never drops its token otherwise.
    pub(super) async fn sync(&mut self) {
        let token =
            format!("<sync-token>{}</sync-token><sync-level>1</sync-level>", self.cache.token);
        let body = format!("<sync-collection {NAMESPACES}>{token}{DATA}</sync-collection>");
        let reply = self.server.xml("REPORT", &self.cache.url, "1", &body).await;
        if reply.status() == 400 {
            return self.fetch_all().await;
        }
        let changes = Resource::all(reply.clone());
        self.cache.compare(&changes, false);
        self.cache.store(&changes);
        self.cache.token = element(&reply, "sync-token").unwrap();
    }

    /// It sends no precondition, and reads the card back at once.
    pub(super) async fn save(&mut self, name: &str, card: &str) {
        let href = format!("{}{name}", self.cache.url);
        assert!(self.server.request("PUT", &href).body("text/vcard", card).await.status() < 400);
        self.multiget(&[href]).await;
    }

    pub(super) async fn delete(&mut self, name: &str) {
        let (href, ..) = self.cache.find(name);
        self.server.request("DELETE", &href).await.expect(204);
        self.cache.cards.remove(&href);
    }

    async fn fetch_all(&mut self) {
        let listed =
            self.propfind(&self.cache.url, "1", "<resourcetype/><getetag/><cs:getctag/>").await;
        let changed = self.cache.compare(&listed, true);
        self.multiget(&changed).await;
        let book =
            self.propfind(&self.cache.url, "0", "<displayname/><cs:getctag/><sync-token/>").await;
        self.cache.token = book[0].get("sync-token").unwrap().to_owned();
    }

    /// All in one request, however many they are.
    async fn multiget(&mut self, hrefs: &[String]) {
        let hrefs =
            String::from_iter(hrefs.iter().map(|it| format!("\n      <d:href>{it}</d:href>")));
        let body = format!(
            "<card:addressbook-multiget {NAMESPACES}>{DATA}{hrefs}</card:addressbook-multiget>"
        );
        let reply = self.server.xml("REPORT", &self.cache.url, "1", &body).await;
        self.cache.store(&Resource::all(reply));
    }

    async fn propfind(&self, path: &str, depth: &str, properties: &str) -> Vec<Resource> {
        let body = format!("<propfind {NAMESPACES}><prop>{properties}</prop></propfind>");
        Resource::all(self.server.xml("PROPFIND", path, depth, &body).await)
    }
}
