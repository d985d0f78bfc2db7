//! The reports `addressbook-multiget`, `addressbook-query` and `sync-collection`.

use std::collections::HashSet;
use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::Response;
use ebl_api::Limits;
use ebl_api::address::{Collection, FileChanges, ListFiles};
use ebl_bus::Error;
use futures_util::{StreamExt, stream};
use roxmltree::Node;

use super::body::MAX_REPORT;
use super::fault::{Fault, VALID_SYNC_TOKEN};
use super::filter::Filter;
use super::listing::Files;
use super::path::{Hrefs, Target};
use super::properties::{TOKEN_SCHEME, Wanted};
use super::xml::{self, CARDDAV, DAV};
use super::{Call, Outcome, multistatus};

const MAX_HREF: usize = 4096;
/// How the `User-Agent` of Apple's Contacts names it, on macOS and on iOS.
const APPLE: [&str; 2] = ["AddressBook", "dataaccessd"];

enum Report {
    /// Each href as it was written, with the name of its file.
    Multiget(Vec<(String, String)>),
    Query(Filter, Option<u32>),
    Sync(Option<String>, Option<u32>),
}

pub(super) async fn answer(call: Call, body: Body) -> Outcome {
    let book = call.collection().await?;
    let (hrefs, target) = (call.hrefs.clone(), call.target.clone());
    let max_card = Limits::of(&call.cx).card_bytes;
    let request = call.xml(body, MAX_REPORT, move |request| {
        let request = request.ok_or_else(|| Error::unreadable("the body must name a report"))?;
        Ok((Wanted::of(Some(request), max_card)?, Report::of(request, &hrefs, &target)?))
    });
    let (wanted, report) = request.await?;
    let files = Files::new(&call, book.clone(), wanted);
    match report {
        Report::Multiget(named) => Ok(multiget(named, files)),
        Report::Query(filter, limit) => query(&call, book, filter, limit, files).await,
        Report::Sync(since, limit) => {
            Ok(sync(&call, changes(&call, book, since, limit).await?, files))
        }
    }
}

impl Report {
    fn of(request: Node, hrefs: &Hrefs, target: &Target) -> Outcome<Self> {
        Ok(match (xml::Name::of(request)?.parts(), target) {
            ((CARDDAV, "addressbook-multiget"), _) => {
                Self::Multiget(named(request, hrefs, target)?)
            }
            ((CARDDAV, "addressbook-query"), _) => {
                Self::Query(Filter::of(request)?, limit(request, CARDDAV)?)
            }
            ((DAV, "sync-collection"), Target::Book { .. }) => {
                let token = xml::child(request, DAV, "sync-token").and_then(|token| token.text());
                let token = token.map(str::trim).filter(|token| !token.is_empty());
                let since = token.map(|token| token.trim_start_matches(TOKEN_SCHEME).to_owned());
                Self::Sync(since, limit(request, DAV)?)
            }
            _ => return Err(Fault::condition(StatusCode::FORBIDDEN, "<D:supported-report/>")),
        })
    }
}

/// Each file once. An href that leads out of the book gets a name that no file has.
fn named(request: Node, hrefs: &Hrefs, target: &Target) -> Outcome<Vec<(String, String)>> {
    let (mut named, mut seen) = (Vec::new(), HashSet::new());
    let in_book = |file: &Target| (file.client(), file.book()) == (target.client(), target.book());
    for href in xml::children(request, DAV, "href") {
        let href = href.text().unwrap_or_default().trim();
        if href.len() > MAX_HREF {
            return Err(
                Error::too_large(format!("an href may have {MAX_HREF} bytes at most")).into()
            );
        }
        match hrefs.resolve(href, target).filter(in_book) {
            Some(Target::File { name, .. }) if !seen.insert(name.clone()) => {}
            Some(Target::File { name, .. }) => named.push((href.to_owned(), name)),
            _ => named.push((href.to_owned(), String::new())),
        }
    }
    Ok(named)
}

fn limit(request: Node, namespace: &str) -> Outcome<Option<u32>> {
    let count = xml::child(request, namespace, "limit")
        .and_then(|limit| xml::child(limit, namespace, "nresults"));
    let count = count.map(|count| count.text().unwrap_or_default().trim().parse()).transpose();
    Ok(count.map_err(|_| Error::unreadable("`nresults` must be a whole number"))?)
}

/// Each answer has its href as it was asked for, since that is what a program looks for.
fn multiget(named: Vec<(String, String)>, files: Files) -> Response {
    let responses =
        stream::iter(named).then(move |(href, name)| files.clone().response(href, name, None));
    multistatus::reply(responses, "")
}

async fn query(
    call: &Call,
    book: Collection,
    filter: Filter,
    limit: Option<u32>,
    files: Files,
) -> Outcome {
    let names = match &call.target {
        Target::File { name, .. } => vec![name.clone()],
        _ => {
            let listed = call.cx.call(ListFiles::new(book.book.id, None)).await?;
            listed.files.into_iter().map(|file| file.name).collect()
        }
    };
    let (href, room) = (call.hrefs.of(&call.target), limit.unwrap_or(u32::MAX));
    let search = (files, Arc::new(filter), href, names.into_iter(), room);
    let responses = stream::try_unfold(Some(search), async |search| {
        let Some((files, filter, href, mut names, room)) = search else { return Ok(None) };
        while let Some(name) = names.next() {
            match files.read(&files.href(&name), &name, Some(filter.clone())).await? {
                None => {}
                Some(_) if room == 0 => {
                    return Ok(Some((multistatus::truncated(&href).into(), None)));
                }
                Some(entry) => {
                    return Ok(Some((entry, Some((files, filter, href, names, room - 1)))));
                }
            }
        }
        Ok(None)
    });
    Ok(multistatus::reply(responses, ""))
}

async fn changes(
    call: &Call,
    book: Collection,
    since: Option<String>,
    limit: Option<u32>,
) -> Outcome<FileChanges> {
    // Most syncs end here, and so never wait behind work on whole books.
    if since.as_ref() == Some(&book.token) {
        return Ok(FileChanges::new(Vec::new(), book.token, false));
    }
    let mut list = ListFiles::new(book.book.id, since);
    list.limit = limit;
    let agent = call.header("user-agent").unwrap_or_default();
    match call.cx.call(list).await {
        // Its source cannot be read, so it gets the status that the standard gives.
        Err(error)
            if error.code() == "invalid_token" && APPLE.iter().any(|it| agent.contains(it)) =>
        {
            Err(Fault::condition(StatusCode::FORBIDDEN, VALID_SYNC_TOKEN))
        }
        changes => Ok(changes?),
    }
}

fn sync(call: &Call, changes: FileChanges, files: Files) -> Response {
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
                None => Ok(multistatus::failure(&href, StatusCode::NOT_FOUND).into()),
            }
        }
    });
    multistatus::reply(responses, &end)
}
