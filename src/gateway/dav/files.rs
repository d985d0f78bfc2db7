//! GET, PUT and DELETE of one card.

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, ETAG};
use axum::response::IntoResponse;
use ebl_api::address::{CreateFile, DeleteFile, GetFile, UpdateFile, VcardVersion};
use ebl_bus::{Error, Precondition};

use super::{Call, Outcome};
use crate::gateway::admission::counted;
use crate::gateway::input;

pub(super) const MEDIA_TYPE: &str = "text/vcard; charset=utf-8";

pub(super) fn etag(revision: u64) -> String {
    format!("\"{revision}\"")
}

pub(super) fn version(number: &str) -> Option<VcardVersion> {
    match number {
        "3.0" => Some(VcardVersion::Vcard3),
        "4.0" => Some(VcardVersion::Vcard4),
        _ => None,
    }
}

pub(super) async fn get(call: &Call, name: &str) -> Outcome {
    let accepted = call.header("accept").unwrap_or_default().split([',', ';']);
    let format = accepted
        .filter_map(|part| part.trim().strip_prefix("version="))
        .find_map(|number| version(number.trim_matches('"')));
    let file = call.cx.call(GetFile::new(call.collection().await?.book.id, name, format)).await?;
    let etag = etag(file.revision.0);
    if input::revisions(call.header("if-none-match").unwrap_or_default())
        .any(|known| known == file.revision)
    {
        return Ok((StatusCode::NOT_MODIFIED, [(ETAG, etag)]).into_response());
    }
    let card = counted(file.value.vcard, &call.cx)?;
    Ok(([(ETAG, etag)], [(CONTENT_TYPE, MEDIA_TYPE)], card).into_response())
}

pub(super) async fn put(call: &Call, name: &str, body: Body) -> Outcome {
    store(call, name, body).await.map_err(|fault| fault.if_too_large("<C:max-resource-size/>"))
}

async fn store(call: &Call, name: &str, body: Body) -> Outcome {
    let book = call.collection().await?;
    if !book.verbs.iter().any(|verb| verb != "delete") {
        return Err(Error::forbidden("this book is read-only for you").into());
    }
    let (book, precondition) = (book.book.id, input::precondition(&call.head));
    let body = call.text(body, ebl_api::Limits::of(&call.cx).card_bytes).await?;
    let text = &body.text;

    let cx = call.cx.with_precondition(precondition.clone());
    let update = async || cx.call(UpdateFile::new(&book, name, text)).await;
    let written = match precondition {
        Precondition::None | Precondition::Absent => {
            // Asking first keeps a caller who may only add, or only edit, from needing the other right.
            let exists = precondition == Precondition::None
                && call.cx.call(GetFile::new(&book, name, None)).await.is_ok();
            match if exists {
                update().await
            } else {
                cx.call(CreateFile::new(&book, name, text)).await
            } {
                Err(error)
                    if error.code() == "already_exists" && precondition == Precondition::None =>
                {
                    update().await
                }
                Err(error) if error.code() == "already_exists" => Err(Error::stale(error.detail())),
                written => written,
            }
        }
        _ => update().await,
    };
    let file = written?;

    // A program takes an ETag to mean that the server has its very bytes.
    let etag = (file.vcard == *text).then(|| [(ETAG, etag(file.revision.0))]);
    Ok((if file.created { StatusCode::CREATED } else { StatusCode::NO_CONTENT }, etag, ())
        .into_response())
}

pub(super) async fn delete(call: &Call, name: &str) -> Outcome {
    let book = call.collection().await?.book.id;
    let cx = call.cx.with_precondition(input::precondition(&call.head));
    cx.call(DeleteFile::new(book, name)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}
