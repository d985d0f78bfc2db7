//! What a reader may see of an event.

use ebl_bus::{AllowedResources, Context, Event, Result};
use ebl_store::{LogEntry, Stored};

use crate::names::Named;

/// Whether `allowed`, which is held in the context's client, extends to the event.
pub(crate) fn reaches(allowed: &AllowedResources, entry: &LogEntry, cx: &Context) -> bool {
    let is_here = entry.event.client_uid == cx.client().uid();
    allowed.is_all() || (is_here && allowed.allows(entry.event.resource.as_ref(), entry.owner()))
}

/// The event with its names and its source, and with its values if the caller may get its record.
pub(crate) async fn shown(entry: LogEntry, cx: &Context) -> Result<Event> {
    let (address, named) = (&entry.event.address, Named::of(&entry, cx).await?);
    let getting = format!("{}/get/{}", address.context(), address.noun()).parse()?;
    let has_values =
        !entry.event.changes.is_empty() && reaches(&cx.allowed_for(&getting).await?, &entry, cx);
    let (log, mut event) = (cx.storage()?.log(), entry.event.clone());
    if has_values {
        event = log.with_values(entry).await?;
    } else if entry.has_source() {
        event.source = log.with_values(entry).await?.source;
    }
    named.give_to(&mut event);
    Ok(event)
}
