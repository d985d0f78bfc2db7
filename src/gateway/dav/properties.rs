//! The properties that a request asks for, and their values on each kind of resource.

use std::sync::Arc;

use axum::http::StatusCode;
use ebl_api::address::{Collection, ContactFile, GetFile, VcardVersion};
use ebl_bus::{Context, Error, ErrorKind, Result, Versioned};
use roxmltree::Node;

use super::fault::Fault;
use super::path::Hrefs;
use super::xml::{self, CALENDAR_SERVER, CARDDAV, DAV, Name, escape};
use super::{Call, Outcome, files, multistatus};

const MAX_PROPERTIES: usize = 200;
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
    version: Option<VcardVersion>,
    /// The only vCard properties wanted, each with whether its value is too.
    only: Vec<(String, bool)>,
    max_card: usize,
}

impl Wanted {
    /// Reads the `prop`, `propname` or `allprop` of a request. With none, it is `allprop`.
    pub(super) fn of(request: Option<Node>, cx: &Context) -> Outcome<Self> {
        let prop = request.and_then(|request| xml::child(request, DAV, "prop"));
        let names: Vec<_> = match prop {
            Some(prop) => prop.children().filter(Node::is_element).map(Name::of).collect(),
            None => USUAL.map(|name| Name::new(DAV, name)).into(),
        };
        let data = prop.and_then(|prop| xml::child(prop, CARDDAV, "address-data"));
        let only = data.into_iter().flat_map(|data| xml::children(data, CARDDAV, "prop"));
        let only: Vec<_> = only
            .filter_map(|prop| {
                Some((prop.attribute("name")?.to_owned(), prop.attribute("novalue") != Some("yes")))
            })
            .collect();
        if names.len().max(only.len()) > MAX_PROPERTIES {
            return Err(Error::too_large(format!(
                "a request may name {MAX_PROPERTIES} properties at most"
            ))
            .into());
        }
        let attribute = |name| data.and_then(|data| data.attribute(name));
        let version = match (attribute("content-type"), attribute("version")) {
            (
                None | Some("text/vcard" | "text/x-vcard"),
                version @ (None | Some("3.0" | "4.0")),
            ) => version.and_then(files::version),
            _ => {
                return Err(Fault::condition(StatusCode::FORBIDDEN, "<C:supported-address-data/>"));
            }
        };
        let with_values =
            request.and_then(|request| xml::child(request, DAV, "propname")).is_none();
        let max_card = ebl_api::Limits::of(cx).card_bytes;
        Ok(Self { names, are_named: prop.is_some(), with_values, version, only, max_card })
    }

    fn needs_text(&self) -> bool {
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
            ((DAV, "getcontentlength"), File { text, .. }) => (*text)?.len().to_string(),
            ((CARDDAV, "address-data"), File { text, .. }) if self.only.is_empty() => {
                escape((*text)?)
            }
            ((CARDDAV, "address-data"), File { text, .. }) => {
                escape(&excerpt((*text)?, &self.only))
            }
            _ => return None,
        })
    }
}

pub(super) enum Resource<'a> {
    Root,
    Home { client: &'a str, is_own: bool },
    Book(&'a Collection),
    File { book: &'a Collection, revision: u64, text: Option<&'a str> },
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

/// The card with only the properties that are named.
fn excerpt(card: &str, only: &[(String, bool)]) -> String {
    let unfolded = card.replace('\r', "").replace("\n ", "").replace("\n\t", "");
    let lines = unfolded.lines().filter_map(|line| {
        let path = line.split([';', ':']).next()?;
        let is = |name: &str| {
            [path, path.rsplit('.').next().unwrap_or(path)]
                .iter()
                .any(|own| own.eq_ignore_ascii_case(name))
        };
        match only.iter().find(|(name, _)| is(name)) {
            _ if ["BEGIN", "VERSION", "END"].into_iter().any(is) => Some(format!("{line}\r\n")),
            Some((_, true)) => Some(format!("{line}\r\n")),
            Some((_, false)) => Some(format!("{path}:\r\n")),
            None => None,
        }
    });
    lines.collect()
}

/// Describes the files of one book. Each is read only if its text is wanted, and only when its turn comes.
#[derive(Clone)]
pub(super) struct Files(Arc<Parts>);

struct Parts {
    cx: Context,
    book: Collection,
    wanted: Wanted,
    href: String,
    principal: String,
}

impl Files {
    pub(super) fn new(call: &Call, book: Collection, wanted: Wanted) -> Self {
        let href = call.hrefs.collection(&Vec::from_iter(
            call.target.client().into_iter().chain(call.target.book()),
        ));
        Self(Arc::new(Parts {
            cx: call.cx.clone(),
            book,
            wanted,
            href,
            principal: call.principal(),
        }))
    }

    pub(super) fn href(&self, name: &str) -> String {
        Hrefs::file(&self.0.href, name)
    }

    /// `None` if it has gone.
    pub(super) async fn read(&self, name: &str) -> Result<Option<Versioned<ContactFile>>> {
        let Parts { cx, book, wanted, .. } = &*self.0;
        match cx.call(GetFile::new(&book.book.id, name, wanted.version)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            file => file.map(Some),
        }
    }

    pub(super) fn describe(&self, href: &str, revision: u64, text: Option<&str>) -> String {
        self.0.wanted.describe(
            href,
            &Resource::File { book: &self.0.book, revision, text },
            &self.0.principal,
        )
    }

    /// The `response` of a file that is known to be at `revision`, or else is looked for.
    pub(super) async fn response(
        self,
        href: String,
        name: String,
        revision: Option<u64>,
    ) -> Result<String> {
        if let Some(revision) = revision.filter(|_| !self.0.wanted.needs_text()) {
            return Ok(self.describe(&href, revision, None));
        }
        match self.read(&name).await {
            Ok(Some(file)) => Ok(self.describe(&href, file.revision.0, Some(&file.vcard))),
            Ok(None) => Ok(multistatus::failure(&href, StatusCode::NOT_FOUND)),
            Err(error) if error.kind() == ErrorKind::Forbidden => {
                Ok(multistatus::failure(&href, StatusCode::FORBIDDEN))
            }
            Err(error) => Err(error),
        }
    }
}

impl Call {
    pub(super) fn principal(&self) -> String {
        self.hrefs.collection(&[self.cx.caller().client().id()])
    }
}
