//! Apple's Contacts, whose source is closed: after sabre/dav's notes on it, and the requests that
//! its users have published in reports to other servers.

use ebl::testing::Reply;

use super::{Cache, Connection, Program, Resource, element};

const CARDDAV: &str = r#"xmlns:B="urn:ietf:params:xml:ns:carddav""#;
const CALENDAR_SERVER: &str = r#"xmlns:C="http://calendarserver.org/ns/""#;

pub(super) struct Apple {
    server: Connection,
    pub(super) cache: Cache,
}

impl Apple {
    /// It takes the first book of the home set, and makes none.
    pub(super) async fn set_up(program: Program) -> Self {
        let user_agent = "macOS/15.0 AddressBookCore/2695";
        let server = Connection { program, user_agent, media_type: "text/xml" };
        let mut this = Self { server, cache: Cache::default() };
        let asked = "A:current-user-principal A:principal-URL A:resourcetype";
        let root = this.propfind(&this.server.root().await, "0", asked).await;
        let principal = root[0].get("current-user-principal").unwrap();
        this.server.request("OPTIONS", principal).await.expect(200);

        let asked = "B:addressbook-home-set B:directory-gateway A:displayname C:email-address-set \
                     A:principal-collection-set A:principal-URL A:resource-id A:supported-report-set";
        let principal = this.propfind(principal, "0", asked).await;
        let asked = "A:add-member A:current-user-privilege-set A:displayname B:max-image-size \
                     B:max-resource-size C:me-card A:owner C:push-transports C:pushkey \
                     A:quota-available-bytes A:resource-id A:resourcetype A:supported-report-set A:sync-token";
        let home =
            this.propfind(principal[0].get("addressbook-home-set").unwrap(), "1", asked).await;
        let book = home.iter().find(|it| it.get("addressbook").is_some()).unwrap();
        this.cache.url.clone_from(&book.href);
        this
    }

    /// It needs `getctag`, names no version, and fails on a card that is not 3.0.
    pub(super) async fn sync(&mut self) {
        let book = self.propfind(&self.cache.url, "0", "C:getctag A:sync-token").await.remove(0);
        assert!(book.get("getctag").is_some());
        let changed = match self.changes().await {
            Some(changes) => self.cache.compare(&changes, false),
            None => {
                let listed = self.propfind(&self.cache.url, "1", "A:getetag").await;
                self.cache.compare(&listed, true)
            }
        };
        let hrefs = changed.iter().map(|href| format!(r#"<A:href xmlns:A="DAV:">{href}</A:href>"#));
        let body = format!(
            r#"<B:addressbook-multiget {CARDDAV}><A:prop xmlns:A="DAV:"><A:getetag/><B:address-data/></A:prop>{}</B:addressbook-multiget>"#,
            String::from_iter(hrefs)
        );
        self.cache
            .store(&Resource::all(self.server.xml("REPORT", &self.cache.url, "0", &body).await));
        assert!(self.cache.cards.values().all(|(_, card)| card.contains("\r\nVERSION:3.0\r\n")));
        self.cache.token = book.get("sync-token").unwrap().to_owned();
    }

    pub(super) async fn create(&self, name: &str, card: &str) {
        self.put(&format!("{}{name}", self.cache.url), ("if-none-match", "*"), card)
            .await
            .expect(201);
    }

    pub(super) async fn edit(&self, name: &str, old: &str, new: &str) {
        let (href, etag, card) = self.cache.find(name);
        self.put(&href, ("if-match", &etag), &card.replace(old, new)).await.expect(204);
    }

    async fn put(&self, href: &str, (header, value): (&str, &str), card: &str) -> Reply {
        let request = self.server.request("PUT", href).header(header, value);
        request.body("text/vcard; charset=utf-8", card).await
    }

    /// `None` without a token, or when that is refused as RFC 6578 says.
    async fn changes(&self) -> Option<Vec<Resource>> {
        let token = Some(&self.cache.token).filter(|token| !token.is_empty())?;
        let body = format!(
            r#"<A:sync-collection xmlns:A="DAV:"><A:sync-token>{token}</A:sync-token><A:sync-level>1</A:sync-level><A:prop><A:getetag/></A:prop></A:sync-collection>"#
        );
        let reply = self.server.xml("REPORT", &self.cache.url, "1", &body).await;
        let is_refused = reply.status() == 403 && element(&reply, "valid-sync-token").is_some();
        (!is_refused).then(|| Resource::all(reply))
    }

    /// It declares a namespace on each element that is in one.
    async fn propfind(&self, path: &str, depth: &str, names: &str) -> Vec<Resource> {
        let properties = names.split_whitespace().map(|name| match &name[..1] {
            "B" => format!("<{name} {CARDDAV}/>"),
            "C" => format!("<{name} {CALENDAR_SERVER}/>"),
            _ => format!("<{name}/>"),
        });
        let properties = String::from_iter(properties);
        let body =
            format!(r#"<A:propfind xmlns:A="DAV:"><A:prop>{properties}</A:prop></A:propfind>"#);
        Resource::all(self.server.xml("PROPFIND", path, depth, &body).await)
    }
}
