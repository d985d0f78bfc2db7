//! Creating (RFC 5689), renaming and deleting a book.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use ebl_api::address::{BookFields, CreatePersonalBook, DeleteBook, UpdateBook};
use ebl_bus::{Error, MergePatch};
use roxmltree::Node;

use super::body::MAX_XML;
use super::fault::Fault;
use super::path::Target;
use super::xml::{self, CARDDAV, DAV, Name};
use super::{Call, Outcome, multistatus};

/// A property that a request sets or removes.
struct Change {
    name: Name,
    value: Option<String>,
    is_addressbook: bool,
}

impl Change {
    fn all(request: Option<Node>) -> Outcome<Vec<Self>> {
        let instructions = request.iter().flat_map(Node::children);
        let lists = instructions.flat_map(|instruction| xml::children(instruction, DAV, "prop"));
        let properties = lists.flat_map(|list| list.children()).filter(Node::is_element);
        xml::properties(properties)?.into_iter().map(Self::of).collect()
    }

    fn of(property: Node) -> Outcome<Self> {
        let value = property.text().map(str::trim).filter(|text| !text.is_empty());
        Ok(Self {
            name: Name::of(property)?,
            value: value.map(str::to_owned),
            is_addressbook: xml::child(property, CARDDAV, "addressbook").is_some(),
        })
    }

    /// The field of a book that the property stands for.
    fn field(&self) -> Option<&'static str> {
        match self.name.parts() {
            (DAV, "displayname") => Some("name"),
            (CARDDAV, "addressbook-description") => Some("description"),
            _ => None,
        }
    }
}

/// It is a personal book, as a sync program has no way to say whom to share it with.
pub(super) async fn create(call: &Call, alias: &str, body: Body) -> Outcome {
    if call.collection().await.is_ok() {
        return Ok((
            StatusCode::METHOD_NOT_ALLOWED,
            [(axum::http::header::ALLOW, call.target.methods())],
        )
            .into_response());
    }
    let changes = call.xml(body, MAX_XML, Change::all).await?;
    if changes.iter().any(|it| it.name.parts() == (DAV, "resourcetype") && !it.is_addressbook) {
        return Err(Fault::condition(StatusCode::FORBIDDEN, "<D:valid-resourcetype/>"));
    }

    let given = |name| changes.iter().find(|change| change.field() == Some(name))?.value.as_deref();
    let mut create =
        CreatePersonalBook::new(BookFields::new(given("name").unwrap_or(alias).parse()?));
    create.fields.description = given("description").map(str::to_owned);
    create.alias = Some(alias.to_owned());
    call.cx.call(create).await?;
    Ok(StatusCode::CREATED.into_response())
}

/// All changes are made or none. No other property is kept, so setting one is refused.
pub(super) async fn patch(call: &Call, body: Body) -> Outcome {
    let is_book = matches!(call.target, Target::Book { .. });
    let (mut patch, mut known, mut refused) = (MergePatch::default(), String::new(), String::new());
    for change in call.xml(body, MAX_XML, Change::all).await? {
        let element = change.name.element("");
        match change.field().filter(|_| is_book) {
            Some(field) => (patch, known) = (patch.set(field, change.value), known + &element),
            None => refused += &element,
        }
    }

    let propstats = if !refused.is_empty() {
        multistatus::propstat(StatusCode::FORBIDDEN, &refused)
            + &multistatus::propstat(StatusCode::FAILED_DEPENDENCY, &known)
    } else if known.is_empty() {
        return Err(Error::unreadable("the body names no property to set or remove").into());
    } else {
        call.cx.call(UpdateBook::new(call.collection().await?.book.id, patch)).await?;
        multistatus::propstat(StatusCode::OK, &known)
    };
    Ok(multistatus::whole(multistatus::response(&call.hrefs.of(&call.target), &propstats)))
}

pub(super) async fn delete(call: &Call) -> Outcome {
    call.cx.call(DeleteBook::new(call.collection().await?.book.id)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
