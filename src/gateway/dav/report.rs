//! The reports `addressbook-multiget`, `addressbook-query` and `sync-collection`.

use axum::body::Body;
use axum::http::StatusCode;
use ebl_api::address::ListFiles;
use ebl_bus::Error;
use futures_util::{StreamExt, stream};
use roxmltree::Node;

use super::fault::Fault;
use super::filter::Filter;
use super::path::Target;
use super::properties::{Files, TOKEN_SCHEME, Wanted};
use super::xml::{self, CARDDAV, DAV};
use super::{Call, MAX_XML, Outcome, multistatus};

pub(super) async fn answer(call: Call, body: Body) -> Outcome {
    let book = call.collection().await?;
    let text = call.text(body, MAX_XML).await?;
    let request = xml::parse(&text)?;
    let request = request.root_element();
    let id = book.book.id.clone();
    let files = Files::new(&call, book, Wanted::of(Some(request), &call.cx)?);
    match (xml::Name::of(request).parts(), &call.target) {
        ((CARDDAV, "addressbook-multiget"), _) => Ok(multiget(&call, request, files)),
        ((CARDDAV, "addressbook-query"), _) => query(&call, id, request, files).await,
        ((DAV, "sync-collection"), Target::Book { .. }) => sync(&call, id, request, files).await,
        _ => Err(Fault::condition(StatusCode::FORBIDDEN, "<D:supported-report/>")),
    }
}

/// Each answer has its href as it was asked for, since that is what a program looks for.
fn multiget(call: &Call, request: Node, files: Files) -> axum::response::Response {
    let hrefs =
        xml::children(request, DAV, "href").map(|href| href.text().unwrap_or_default().trim());
    let named = hrefs.map(|href| {
        let in_book = |file: &Target| {
            (file.client(), file.book()) == (call.target.client(), call.target.book())
        };
        match call.hrefs.resolve(href, &call.target).filter(in_book) {
            Some(Target::File { name, .. }) => (href.to_owned(), name),
            _ => (href.to_owned(), String::new()),
        }
    });
    let responses = stream::iter(Vec::from_iter(named))
        .then(move |(href, name)| files.clone().response(href, name, None));
    multistatus::reply(responses, "")
}

fn limit(request: Node, namespace: &str) -> Outcome<Option<u32>> {
    let count = xml::child(request, namespace, "limit")
        .and_then(|limit| xml::child(limit, namespace, "nresults"));
    let count = count.map(|count| count.text().unwrap_or_default().trim().parse()).transpose();
    Ok(count.map_err(|_| Error::unreadable("`nresults` must be a whole number"))?)
}

async fn query(call: &Call, book: String, request: Node<'_, '_>, files: Files) -> Outcome {
    let (filter, room) = (Filter::of(request)?, limit(request, CARDDAV)?.unwrap_or(u32::MAX));
    let names = match &call.target {
        Target::File { name, .. } => vec![name.clone()],
        _ => call
            .cx
            .call(ListFiles::new(book, None))
            .await?
            .files
            .into_iter()
            .map(|file| file.name)
            .collect(),
    };
    let search = (files, filter, call.hrefs.of(&call.target), names.into_iter(), room);
    let responses = stream::try_unfold(Some(search), async |search| {
        let Some((files, filter, href, mut names, room)) = search else { return Ok(None) };
        while let Some(name) = names.next() {
            let Some(file) = files.read(&name).await?.filter(|file| filter.matches(&file.vcard))
            else {
                continue;
            };
            if room == 0 {
                return Ok(Some((multistatus::truncated(&href), None)));
            }
            let response = files.describe(&files.href(&name), file.revision.0, Some(&file.vcard));
            return Ok(Some((response, Some((files, filter, href, names, room - 1)))));
        }
        Ok(None)
    });
    Ok(multistatus::reply(responses, ""))
}

async fn sync(call: &Call, book: String, request: Node<'_, '_>, files: Files) -> Outcome {
    let token =
        xml::child(request, DAV, "sync-token").and_then(|token| token.text()).map(str::trim);
    let since = token
        .filter(|token| !token.is_empty())
        .map(|token| token.trim_start_matches(TOKEN_SCHEME).to_owned());
    let mut list = ListFiles::new(book, since);
    list.limit = limit(request, DAV)?;
    let changes = call.cx.call(list).await?;

    let mut end = if changes.more {
        multistatus::truncated(&call.hrefs.of(&call.target))
    } else {
        String::new()
    };
    end += &format!("<D:sync-token>{TOKEN_SCHEME}{}</D:sync-token>", changes.token);
    let responses = stream::iter(changes.files).then(move |file| {
        let (files, href) = (files.clone(), files.href(&file.name));
        async move {
            match file.revision {
                Some(_) => files.response(href, file.name, file.revision).await,
                None => Ok(multistatus::failure(&href, StatusCode::NOT_FOUND)),
            }
        }
    });
    Ok(multistatus::reply(responses, &end))
}
