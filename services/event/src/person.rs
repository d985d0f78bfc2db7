//! A person's part of the audit trail, for their export.

use ebl_api::person_export;
use ebl_bus::{Context, Handle, Manifest, Resource, Result, Service, json};
use ebl_store::{LogEntry, Stored};
use serde_json::{Value, json};

/// The reply is held whole, here and by the user service. This is some thousand events.
const MAX_WEIGHT: usize = 24 << 20;
/// The entries that are looked at, so that the reply comes before the deadline.
const MAX_READ: usize = 1_000_000;
const STEP: usize = 256;

person_export!(ExportEvents, "event");

pub(crate) struct PersonExports;

impl Service for PersonExports {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<ExportEvents>();
    }
}

impl Handle<ExportEvents> for PersonExports {
    /// Newest first. `omitted_before` is the id of the oldest event looked at, if there are more.
    async fn handle(&mut self, export: ExportEvents, cx: &Context) -> Result<Value> {
        let (log, user) = (cx.storage()?.log(), &*export.user_id);
        let own = Resource::new(["users", user]);
        let (mut events, mut weight, mut read, mut position) = (Vec::new(), 0, 0, u64::MAX);
        loop {
            let entries = log.before(Some(cx.client().uid()), position, STEP).await?;
            if entries.is_empty() {
                return Ok(reply(events, None));
            }
            for entry in entries {
                if weight > MAX_WEIGHT || read == MAX_READ {
                    return Ok(reply(events, Some(position)));
                }
                (position, read) = (entry.number(), read + 1);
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
            tokio::task::yield_now().await;
        }
    }
}

fn concerns(entry: &LogEntry, user: &str, own: &Resource) -> bool {
    let event = &entry.event;
    let is_about = entry.person() == Some(user)
        || event.record_id.as_deref() == Some(user)
        || event.resource.as_ref().is_some_and(|resource| own.covers(resource));
    !entry.is_internal() && (is_about || event.actor.is_or_made_by(user))
}

fn reply(events: Vec<Value>, omitted_before: Option<u64>) -> Value {
    let omitted_before = Value::from(omitted_before.map(|number| number.to_string()));
    Value::from_iter([("events", events.into()), ("omitted_before", omitted_before)])
}
