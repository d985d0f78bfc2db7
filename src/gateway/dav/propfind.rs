//! PROPFIND: discovery, and the lists of books and files.

use axum::body::Body;
use axum::http::StatusCode;
use ebl_api::address::{ListCollections, ListFiles, ListPersonalCollections};
use ebl_api::authz::ListOwnClients;
use ebl_bus::{Context, Error, ErrorKind, Paging, Result};
use futures_util::{StreamExt, future, stream};

use super::fault::Fault;
use super::path::Target;
use super::properties::{Files, Resource, Wanted};
use super::{Call, MAX_XML, Outcome, multistatus, xml};

pub(super) async fn answer(call: Call, body: Body) -> Outcome {
    let text = call.text(body, MAX_XML).await?;
    let request = Some(&text)
        .filter(|text| !text.trim().is_empty())
        .map(|text| xml::parse(text))
        .transpose()?;
    let wanted = Wanted::of(request.as_ref().map(|request| request.root_element()), &call.cx)?;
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
            // In another client, this is also what tells whether the caller has any business there.
            if with_members || !is_own {
                let books = books(&call, &call.cx, &wanted).await?;
                responses.extend(with_members.then_some(books));
            }
            if with_members && is_own {
                responses += &books_elsewhere(&call, &wanted).await?;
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
            Ok(multistatus::reply(stream::once(future::ok(own)).chain(members), ""))
        }
        Target::File { name, .. } => {
            let files = Files::new(&call, call.collection().await?, wanted);
            let file = files
                .read(name)
                .await?
                .ok_or_else(|| Error::not_found("the book has no file of this name"))?;
            Ok(multistatus::whole(files.describe(&href, file.revision.0, Some(&file.vcard))))
        }
    }
}

async fn books(call: &Call, cx: &Context, wanted: &Wanted) -> Result<String> {
    let shared = cx.call(ListCollections::default()).await;
    let books = if cx.client().uid() == cx.caller().client().uid() {
        let personal = cx.call(ListPersonalCollections::default()).await?.items;
        match shared {
            Err(error) if error.kind() == ErrorKind::Forbidden => personal,
            shared => [personal, shared?.items].concat(),
        }
    } else {
        shared?.items
    };
    let describe = |book: &ebl_api::address::Collection| {
        wanted.describe(
            &call.hrefs.collection(&[cx.client().id(), &book.name]),
            &Resource::Book(book),
            &call.principal(),
        )
    };
    Ok(books.iter().map(describe).collect())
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
