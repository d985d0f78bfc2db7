//! What a reader may see of an event.

use ebl_bus::{AllowedResources, Context, Event, Result};
use ebl_store::{LogEntry, Stored};

/// Whether `allowed`, which is held in the context's client, extends to the event.
pub(crate) fn reaches(allowed: &AllowedResources, entry: &LogEntry, cx: &Context) -> bool {
    let is_here = entry.event.client_uid == cx.client().uid();
    allowed.is_all() || (is_here && allowed.allows(entry.event.resource.as_ref(), entry.owner()))
}

/// The event, with its values if the caller may get its record.
pub(crate) async fn shown(entry: LogEntry, cx: &Context) -> Result<Event> {
    let address = &entry.event.address;
    let getting = format!("{}/get/{}", address.context(), address.noun()).parse()?;
    if !entry.event.changes.is_empty() && reaches(&cx.allowed_for(&getting).await?, &entry, cx) {
        return cx.storage()?.log().with_values(entry).await;
    }
    Ok(entry.event)
}
