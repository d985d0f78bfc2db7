//! What the audit trail learns. This service's records are silent and its events are written
//! here, without values, so that no hash or secret can reach the log.

use ebl_bus::{Address, Context, Event, Resource, Result};
use ebl_store::{LogEntry, Tx};

/// The path that grants and events name a user by.
pub(crate) fn user_path(user_id: &str) -> Resource {
    Resource::new(["users", user_id])
}

/// The event that `address` happened to the record `id`, which belongs to `owner`.
pub(crate) fn event(address: &'static str, owner: Resource, id: &str, cx: &Context) -> Event {
    let mut event = Event::new(Address::new(address), cx).about(owner);
    event.record_id = Some(id.into());
    event
}

/// Logs that `address` happened to a user's account.
pub(crate) fn of_user(address: &'static str, user_id: &str, tx: &Tx) -> Result<()> {
    tx.log(event(address, user_path(user_id), user_id, tx.context()))
}

/// An event about a user with the network address that it came from, which is erased with them.
pub(crate) fn from_source(mut event: Event, user_id: &str, source: Option<String>) -> LogEntry {
    event.source = source;
    LogEntry::new(event).of_person(Some(user_id.into()))
}

/// That somebody has tried a way into a user's account, from the request's source.
pub(crate) fn attempt(address: &'static str, user_id: &str, cx: &Context) -> LogEntry {
    let source = cx.source().map(|address| address.to_string());
    from_source(event(address, user_path(user_id), user_id, cx), user_id, source)
}
