//! Creating (RFC 5689), renaming and deleting a book.

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use ebl_api::address::{BookFields, CreatePersonalBook, DeleteBook, UpdateBook};
use ebl_bus::{Error, MergePatch};
use roxmltree::Node;

use super::fault::Fault;
use super::path::Target;
use super::xml::{self, CARDDAV, DAV, Name};
use super::{Call, MAX_XML, Outcome, multistatus};

/// Each property that a request sets or removes.
fn changes<'a>(request: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    let lists = request.children().flat_map(|instruction| xml::children(instruction, DAV, "prop"));
    lists.flat_map(|list| list.children()).filter(Node::is_element)
}

/// The field of a book that a property stands for.
fn field(property: Node) -> Option<&'static str> {
    match Name::of(property).parts() {
        (DAV, "displayname") => Some("name"),
        (CARDDAV, "addressbook-description") => Some("description"),
        _ => None,
    }
}

fn value<'a>(property: Node<'a, 'a>) -> Option<&'a str> {
    property.text().map(str::trim).filter(|text| !text.is_empty())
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
    let text = call.text(body, MAX_XML).await?;
    let request = Some(&text)
        .filter(|text| !text.trim().is_empty())
        .map(|text| xml::parse(text))
        .transpose()?;
    let properties: Vec<_> =
        request.iter().flat_map(|request| changes(request.root_element())).collect();
    let kind = properties.iter().find(|property| property.has_tag_name((DAV, "resourcetype")));
    if kind.is_some_and(|kind| xml::child(*kind, CARDDAV, "addressbook").is_none()) {
        return Err(Fault::condition(StatusCode::FORBIDDEN, "<D:valid-resourcetype/>"));
    }

    let given = |name| {
        properties
            .iter()
            .find(|property| field(**property) == Some(name))
            .and_then(|property| value(*property))
    };
    let mut create =
        CreatePersonalBook::new(BookFields::new(given("name").unwrap_or(alias).parse()?));
    create.fields.description = given("description").map(str::to_owned);
    create.alias = Some(alias.to_owned());
    call.cx.call(create).await?;
    Ok(StatusCode::CREATED.into_response())
}

/// All changes are made or none. No other property is kept, so setting one is refused.
pub(super) async fn patch(call: &Call, body: Body) -> Outcome {
    let text = call.text(body, MAX_XML).await?;
    let request = xml::parse(&text)?;
    let is_book = matches!(call.target, Target::Book { .. });
    let (mut patch, mut known, mut refused) = (MergePatch::default(), String::new(), String::new());
    for property in changes(request.root_element()) {
        let element = Name::of(property).element("");
        match field(property).filter(|_| is_book) {
            Some(field) => (patch, known) = (patch.set(field, value(property)), known + &element),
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
