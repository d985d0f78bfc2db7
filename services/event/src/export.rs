//! The audit trail as a spreadsheet.

use ebl_api::event::{EventFilter, ExportAllEvents, ExportEvents};
use ebl_bus::{ByteStream, Client, Context, Event, Handle, Result};
use ebl_store::Stored;
use futures_util::{TryStreamExt, future};
use serde_json::{Value, json};

use crate::trail::{Selection, Trail};

const COLUMNS: &[&str] = &[
    "id",
    "time",
    "client",
    "address",
    "actor_name",
    "actor_username",
    "actor_id",
    "acted_by_name",
    "acted_by_id",
    "key_id",
    "record_name",
    "record_id",
    "resource",
    "source",
    "changes",
    "data",
    "request_id",
];

fn row(event: Event) -> Value {
    let (actor, mut row) = (&event.actor, json!(event));
    let helper = actor.acted_by.as_deref();
    for (column, value) in [
        ("actor_name", actor.name.as_ref()),
        ("actor_username", actor.username.as_ref()),
        ("actor_id", Some(&actor.id)),
        ("acted_by_name", helper.and_then(|helper| helper.name.as_ref())),
        ("acted_by_id", helper.map(|helper| &helper.id)),
        ("key_id", actor.key.as_ref().map(|key| &key.id)),
    ] {
        row[column] = json!(value);
    }
    if event.changes.is_empty() {
        row["changes"] = Value::Null;
    }
    row
}

async fn export(filter: EventFilter, client: Option<&str>, cx: &Context) -> Result<ByteStream> {
    let (log, selection) = (cx.storage()?.log(), Selection::new(filter, client, cx)?);
    let (last, entries) =
        (log.latest().await?, log.search(client, &selection.search(), None, false).await?);
    // A busy client's file must end too.
    let entries = Box::pin(entries.try_take_while(move |entry| future::ok(entry.number() <= last)));
    Ok(ebl_api::csv("events.csv", COLUMNS, selection.shown(entries).map_ok(row)))
}

impl Handle<ExportEvents> for Trail {
    async fn handle(&mut self, input: ExportEvents, cx: &Context) -> Result<ByteStream> {
        export(input.filter, Some(cx.client().uid()), cx).await
    }
}

impl Handle<ExportAllEvents> for Trail {
    async fn handle(&mut self, input: ExportAllEvents, cx: &Context) -> Result<ByteStream> {
        export(input.filter, None, &cx.in_client(Client::system())).await
    }
}
