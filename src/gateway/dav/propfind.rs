//! PROPFIND: discovery, and the lists of books and files.

use axum::body::Body;
use axum::http::StatusCode;
use ebl_api::Limits;
use ebl_api::address::{
    BookFields, Collection, CreatePersonalBook, ListCollections, ListContacts, ListFiles,
    ListPersonalCollections,
};
use ebl_api::authz::ListOwnClients;
use ebl_bus::{Context, Error, ErrorKind, Paging, Result};
use futures_util::{StreamExt, future, stream};

use super::body::MAX_XML;
use super::fault::Fault;
use super::listing::Files;
use super::path::Target;
use super::properties::{Resource, Wanted};
use super::{Call, Outcome, multistatus};

/// The alias of the book that a user without any is given.
const FIRST_BOOK: &str = "contacts";

pub(super) async fn answer(call: Call, body: Body) -> Outcome {
    let max_card = Limits::of(&call.cx).card_bytes;
    let wanted = call.xml(body, MAX_XML, move |request| Wanted::of(request, max_card)).await?;
    let with_members = match (call.header("depth"), &call.target) {
        (Some("0"), _) => false,
        // Nothing lies deeper than a book's files, so there infinity is one.
        (Some("1") | None, _) | (_, Target::Book { .. } | Target::File { .. }) => true,
        _ => return Err(Fault::condition(StatusCode::FORBIDDEN, "<D:propfind-finite-depth/>")),
    };

    let (href, principal, own_client) =
        (call.hrefs.of(&call.target), call.principal(), call.cx.caller().client().id());
    match &call.target {
        Target::Root => {
            let mut responses = wanted.describe(&href, &Resource::Root, &principal);
            if with_members {
                responses += &wanted.describe(
                    &principal,
                    &Resource::Home { client: own_client, is_own: true },
                    &principal,
                );
            }
            Ok(multistatus::whole(responses))
        }
        Target::Home { client } => {
            let is_own = client == own_client;
            let mut responses =
                wanted.describe(&href, &Resource::Home { client, is_own }, &principal);
            if !is_own {
                // This is also what tells whether the caller has any business there.
                let books = books(&call, &call.cx, &wanted).await?;
                responses.extend(with_members.then_some(books));
            } else if with_members {
                responses += &all_books(&call, &wanted).await?;
            }
            Ok(multistatus::whole(responses))
        }
        Target::Book { .. } => {
            let book = call.collection().await?;
            let own = wanted.describe(&href, &Resource::Book(&book), &principal);
            if !with_members {
                return Ok(multistatus::whole(own));
            }
            let listed = call.cx.call(ListFiles::new(&book.book.id, None)).await?.files;
            let files = Files::new(&call, book, wanted);
            let members = stream::iter(listed).then(move |file| {
                files.clone().response(files.href(&file.name), file.name, file.revision)
            });
            Ok(multistatus::reply(stream::once(future::ok(own.into())).chain(members), ""))
        }
        Target::File { name, .. } => {
            let files = Files::new(&call, call.collection().await?, wanted);
            let file = files
                .read(&href, name, None)
                .await?
                .ok_or_else(|| Error::not_found("the book has no file of this name"))?;
            Ok(multistatus::reply(stream::once(future::ok(file)), ""))
        }
    }
}

/// A user who has no book at all is given one, since Apple's Contacts makes none.
async fn all_books(call: &Call, wanted: &Wanted) -> Result<String> {
    let found = books(call, &call.cx, wanted).await? + &books_elsewhere(call, wanted).await?;
    if !found.is_empty() {
        return Ok(found);
    }
    let mut create = CreatePersonalBook::new(BookFields::new("Contacts".parse()?));
    // It is unique, so two programs that ask at once make one book.
    create.alias = Some(FIRST_BOOK.to_owned());
    match call.cx.call(create).await {
        Err(error) if error.kind() == ErrorKind::Forbidden => Ok(found),
        Err(error) if error.code() != "already_exists" => Err(error),
        _ => books(call, &call.cx, wanted).await,
    }
}

async fn books(call: &Call, cx: &Context, wanted: &Wanted) -> Result<String> {
    let shared = cx.call(ListCollections::default()).await;
    let books = if cx.client().uid() == cx.caller().client().uid() {
        let personal = cx.call(ListPersonalCollections::default()).await?.items;
        match shared {
            Err(error) if error.kind() == ErrorKind::Forbidden => personal,
            shared if is_unused(&personal, cx).await => [shared?.items, personal].concat(),
            shared => [personal, shared?.items].concat(),
        }
    } else {
        shared?.items
    };
    let describe = |book: &Collection| {
        wanted.describe(
            &call.hrefs.collection(&[cx.client().id(), &book.name]),
            &Resource::Book(book),
            &call.principal(),
        )
    };
    Ok(books.iter().map(describe).collect())
}

/// Whether these are only the book that the user was given, still empty. A Mac syncs the first
/// book that it is offered, so that one must not hide a shared one.
async fn is_unused(personal: &[Collection], cx: &Context) -> bool {
    let [only] = personal else { return false };
    let mut list = ListContacts::new(&only.book.id);
    list.paging.limit = Some(1);
    only.name == FIRST_BOOK && cx.call(list).await.is_ok_and(|page| page.items.is_empty())
}

/// The books that other clients have granted to the caller. They are listed in the one home set,
/// because most programs look at no second one.
async fn books_elsewhere(call: &Call, wanted: &Wanted) -> Result<String> {
    let (mut responses, mut cursor) = (String::new(), None);
    loop {
        let mut list = ListOwnClients::default();
        list.paging = Paging::after(cursor);
        // A key that is limited to contacts may not ask this itself.
        let clients = call.cx.as_service().call(list).await?;
        for client in clients.items.iter().filter(|client| client.id != call.cx.client().id()) {
            let there = call.cx.in_client(ebl_api::client::resolve(&client.id, &call.cx).await?);
            match books(call, &there, wanted).await {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Forbidden | ErrorKind::NotFound) => {}
                books => responses += &books?,
            }
        }
        cursor = clients.next_cursor;
        if cursor.is_none() {
            return Ok(responses);
        }
    }
}
