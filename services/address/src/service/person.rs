//! This service's part in the export of all that is held about a person.

use bytes::Bytes;
use ebl_api::offload;
use ebl_bus::{Context, Handle, JsonStream, Result};
use ebl_store::Stored;
use futures_util::{Stream, StreamExt, stream};
use serde_json::json;

use super::Bulk;
use crate::stored::{BookRecord, CardRecord, ContactRecord};

ebl_api::person_export!(ExportAddresses, "address", JsonStream);

/// The reply is `{card, books: [{book, vcards}]}`, written one vCard at a time.
impl Handle<ExportAddresses> for Bulk {
    async fn handle(&mut self, person: ExportAddresses, cx: &Context) -> Result<JsonStream> {
        let card = cx.records::<CardRecord>().find(&person.user_id).await?;
        let books = cx.records::<BookRecord>().by("owner").is(&person.user_id).collect().await?;
        let head = format!(r#"{{"card":{},"books":["#, json!(card.map(|card| card.value.fields)));
        let cx = cx.detached();
        let books =
            stream::iter(books).enumerate().flat_map(move |(place, it)| book(place, it, &cx));
        JsonStream::new(between(head, books, "]}")).await
    }
}

fn book(place: usize, book: BookRecord, cx: &Context) -> impl Stream<Item = Result<Bytes>> + use<> {
    let (contacts, cx) = (ContactRecord::all(&book.id, cx).enumerate(), cx.clone());
    let vcards = contacts.then(move |(place, contact)| vcard(place, contact, cx.clone()));
    let head = format!(r#"{}{{"book":{},"vcards":["#, comma(place), json!(book.view()));
    between(head, vcards, "]}")
}

async fn vcard(place: usize, contact: Result<ContactRecord>, cx: Context) -> Result<Bytes> {
    let text = contact?.text(&cx).await?;
    offload::run(text.len(), &cx, move || format!("{}{}", comma(place), json!(text)).into()).await
}

/// What stands before the item at this place of an array.
fn comma(place: usize) -> &'static str {
    if place == 0 { "" } else { "," }
}

fn between<S: Stream<Item = Result<Bytes>>>(
    head: String,
    items: S,
    tail: &'static str,
) -> impl Stream<Item = Result<Bytes>> + use<S> {
    stream::iter([Ok(head.into())]).chain(items).chain(stream::iter([Ok(tail.into())]))
}
