//! A person's part of the audit trail, for their export.

use ebl_api::person_export;
use ebl_bus::{Context, Handle, Manifest, Resource, Result, Service, json};
use ebl_store::{EventSearch, LogEntry, Stored};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

/// The reply is held whole, here and by the user service. This is some thousand events.
const MAX_WEIGHT: usize = 24 << 20;
/// The entries that are looked at, so that the reply comes before the deadline even while a log
/// is yet to be indexed.
const MAX_READ: usize = 1_000_000;

person_export!(ExportOwnEvents, "event");

pub(crate) struct PersonExports;

impl Service for PersonExports {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ExportOwnEvents>();
    }
}

impl Handle<ExportOwnEvents> for PersonExports {
    /// Newest first. `omitted_before` is the id of the oldest event looked at, if there are more.
    async fn handle(&mut self, export: ExportOwnEvents, cx: &Context) -> Result<Value> {
        let (log, user) = (cx.storage()?.log(), &*export.user_id);
        let own = Resource::new(["users", user]);
        let mut search = EventSearch::default();
        search.concerning(user, &own);
        let mut entries = log.search(Some(cx.client().uid()), &search, None, true).await?;
        let (mut events, mut weight, mut read, mut position) = (Vec::new(), 0, 0, None);
        while let Some(entry) = entries.try_next().await? {
            if weight > MAX_WEIGHT || read == MAX_READ {
                return Ok(reply(events, position));
            }
            (position, read) = (Some(entry.number()), read + 1);
            if concerns(&entry, user, &own) {
                // Any other values are other people's, or the client's.
                let has_own_values = entry.person() == Some(user);
                let event =
                    if has_own_values { log.with_values(entry).await? } else { entry.event };
                let event = json!(event);
                weight += json::weight_of(&event);
                events.push(event);
            }
        }
        Ok(reply(events, None))
    }
}

fn concerns(entry: &LogEntry, user: &str, own: &Resource) -> bool {
    let event = &entry.event;
    let is_about = entry.person() == Some(user)
        || event.record_id.as_deref() == Some(user)
        || event.resource.as_ref().is_some_and(|resource| own.covers(resource));
    !entry.is_internal() && (is_about || event.actor.involves(user))
}

fn reply(events: Vec<Value>, omitted_before: Option<u64>) -> Value {
    let omitted_before = Value::from(omitted_before.map(|number| number.to_string()));
    Value::from_iter([("events", events.into()), ("omitted_before", omitted_before)])
}
