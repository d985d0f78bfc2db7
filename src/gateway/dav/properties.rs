//! The properties that a request asks for, and their values on each kind of resource.

use axum::http::StatusCode;
use ebl_api::address::{Collection, VcardVersion};
use roxmltree::Node;

use super::fault::Fault;
use super::xml::{self, CALENDAR_SERVER, CARDDAV, DAV, Name, escape};
use super::{Call, Outcome, files, multistatus};

/// What `allprop` returns, where a resource has it.
const USUAL: [&str; 5] =
    ["resourcetype", "displayname", "getetag", "getcontenttype", "current-user-principal"];
/// A sync token must be a URI.
pub(super) const TOKEN_SCHEME: &str = "urn:ebl:sync:";

/// What a PROPFIND or a REPORT wants to know of each resource.
pub(super) struct Wanted {
    names: Vec<Name>,
    /// Whether they were named, so that one which is missing must be told.
    are_named: bool,
    with_values: bool,
    /// In which cards are wanted, if they are.
    pub(super) version: Option<VcardVersion>,
    /// The only vCard properties wanted, each with whether its value is too.
    pub(super) only: Vec<(String, bool)>,
    max_card: usize,
}

impl Wanted {
    /// Reads the `prop`, `propname` or `allprop` of a request. With none, it is `allprop`.
    pub(super) fn of(request: Option<Node>, max_card: usize) -> Outcome<Self> {
        let prop = request.and_then(|request| xml::child(request, DAV, "prop"));
        let mut names = Vec::new();
        match prop {
            Some(prop) => {
                for element in xml::properties(prop.children().filter(Node::is_element))? {
                    names.extend(Some(Name::of(element)?).filter(|name| !names.contains(name)));
                }
            }
            None => names.extend(USUAL.map(|name| Name::new(DAV, name))),
        }
        let data = prop.and_then(|prop| xml::child(prop, CARDDAV, "address-data"));
        let only = data.into_iter().flat_map(|data| xml::children(data, CARDDAV, "prop"));
        let only: Vec<_> = xml::properties(only)?
            .into_iter()
            .filter_map(|prop| {
                Some((prop.attribute("name")?.to_owned(), prop.attribute("novalue") != Some("yes")))
            })
            .collect();
        let attribute = |name| data.and_then(|data| data.attribute(name));
        // RFC 6352 makes 3.0 the default, and Apple's Contacts asks for no other.
        let version = match (attribute("content-type"), attribute("version")) {
            (
                None | Some("text/vcard" | "text/x-vcard"),
                version @ (None | Some("3.0" | "4.0")),
            ) => data.and(files::version(version.unwrap_or("3.0"))),
            _ => {
                return Err(Fault::condition(StatusCode::FORBIDDEN, "<C:supported-address-data/>"));
            }
        };
        let with_values =
            request.and_then(|request| xml::child(request, DAV, "propname")).is_none();
        Ok(Self { names, are_named: prop.is_some(), with_values, version, only, max_card })
    }

    pub(super) fn needs_text(&self) -> bool {
        self.names.iter().any(|name| {
            matches!(name.parts(), (CARDDAV, "address-data") | (DAV, "getcontentlength"))
        })
    }

    /// The `response` element of one resource.
    pub(super) fn describe(&self, href: &str, resource: &Resource, principal: &str) -> String {
        let (mut found, mut missing) = (String::new(), String::new());
        for name in &self.names {
            match self.value(name, resource, principal) {
                Some(value) => found += &name.element(if self.with_values { &value } else { "" }),
                None if self.are_named => missing += &name.element(""),
                None => {}
            }
        }
        let propstats = multistatus::propstat(StatusCode::OK, &found)
            + &multistatus::propstat(StatusCode::NOT_FOUND, &missing);
        multistatus::response(href, &propstats)
    }

    fn value(&self, name: &Name, resource: &Resource, principal: &str) -> Option<String> {
        use Resource::{Book, File, Home, Root};
        Some(match (name.parts(), resource) {
            ((DAV, "current-user-principal"), _)
            | (
                (DAV, "principal-URL") | (CARDDAV, "addressbook-home-set"),
                Root | Home { is_own: true, .. },
            ) => xml::href(principal),
            ((DAV, "owner"), Book(book)) if book.book.owner.is_some() => xml::href(principal),
            ((DAV, "resourcetype"), Home { is_own: true, .. }) => {
                "<D:collection/><D:principal/>".into()
            }
            ((DAV, "resourcetype"), Root | Home { .. }) => "<D:collection/>".into(),
            ((DAV, "resourcetype"), Book(_)) => "<D:collection/><C:addressbook/>".into(),
            ((DAV, "resourcetype"), File { .. }) => String::new(),
            ((DAV, "displayname"), Home { client, .. }) => escape(client),
            ((DAV, "displayname"), Book(book)) => escape(&book.book.fields.name),
            ((DAV, "current-user-privilege-set"), _) => privileges(resource),
            ((DAV, "supported-report-set"), Root | Home { .. }) => String::new(),
            ((DAV, "supported-report-set"), Book(_) | File { .. }) => {
                let reports =
                    ["C:addressbook-multiget", "C:addressbook-query", "D:sync-collection"];
                let reports = &reports[..if matches!(resource, Book(_)) { 3 } else { 2 }];
                let supported = |name| {
                    format!(
                        "<D:supported-report><D:report><{name}/></D:report></D:supported-report>"
                    )
                };
                reports.iter().map(supported).collect()
            }
            ((CARDDAV, "addressbook-description"), Book(book)) => {
                escape(book.book.fields.description.as_ref()?)
            }
            ((DAV, "sync-token") | (CALENDAR_SERVER, "getctag"), Book(book)) => {
                format!("{TOKEN_SCHEME}{}", book.token)
            }
            ((CARDDAV, "max-resource-size"), Book(_)) => self.max_card.to_string(),
            ((CARDDAV, "supported-address-data"), Book(_)) => {
                let supported = |version| {
                    format!(
                        "<C:address-data-type content-type=\"text/vcard\" version=\"{version}\"/>"
                    )
                };
                ["3.0", "4.0"].map(supported).concat()
            }
            ((CARDDAV, "supported-collation-set"), Book(_)) => super::filter::COLLATIONS
                .map(|(name, _)| format!("<C:supported-collation>{name}</C:supported-collation>"))
                .concat(),
            ((DAV, "getetag"), File { revision, .. }) => files::etag(*revision),
            ((DAV, "getcontenttype"), File { .. }) => files::MEDIA_TYPE.into(),
            ((DAV, "getcontentlength"), File { length, .. }) => (*length)?.to_string(),
            ((CARDDAV, "address-data"), File { .. }) => multistatus::CARD.into(),
            _ => return None,
        })
    }
}

pub(super) enum Resource<'a> {
    Root,
    Home { client: &'a str, is_own: bool },
    Book(&'a Collection),
    File { book: &'a Collection, revision: u64, length: Option<usize> },
}

fn privileges(resource: &Resource) -> String {
    let mut held = vec!["read", "read-current-user-privilege-set"];
    match resource {
        Resource::Home { is_own: true, .. } => held.extend(["bind", "unbind"]),
        Resource::Book(book) | Resource::File { book, .. } => {
            let verbs = [("create", "bind"), ("update", "write-content"), ("delete", "unbind")];
            let given =
                verbs.into_iter().filter(|(verb, _)| book.verbs.iter().any(|given| given == verb));
            let given: Vec<_> = given.map(|(_, privilege)| privilege).collect();
            held.extend((given.len() == verbs.len()).then_some("write").into_iter().chain(given));
        }
        _ => {}
    }
    held.iter().map(|privilege| format!("<D:privilege><D:{privilege}/></D:privilege>")).collect()
}

impl Call {
    pub(super) fn principal(&self) -> String {
        self.hrefs.collection(&[self.cx.caller().client().id()])
    }
}
