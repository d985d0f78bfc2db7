//! The audit trail, and webhooks that carry it to other programs.

mod webhook;

use ebl_bus::{ByteStream, Event, Listing, Paging, Pattern, model, operation};
use jiff::Timestamp;
pub use webhook::*;

/// Which events are wanted.
#[model]
#[non_exhaustive]
pub struct EventFilter {
    /// Only those whose address matches, such as `user/*/user`.
    pub pattern: Option<Pattern>,
    /// Only those caused by the user or app with this id, or by a key that they made for another.
    pub actor: Option<String>,
    /// Only those about this path or what lies below it, such as `users/usr_…`.
    pub resource: Option<String>,
    /// Only those about the record with this id.
    pub record_id: Option<String>,
    /// Only those at or after this time.
    pub since: Option<Timestamp>,
    /// Only those before this time.
    pub until: Option<Timestamp>,
}

/// List this client's events, oldest first, or follow them live.
///
/// Values before and after are shown only where the caller may get the record. With
/// `Accept: text/event-stream` the reply is a stream that starts now, or after `Last-Event-ID`.
#[operation("event/list/event" -> Listing<Event>, get = "~/events", filtered, owned_records)]
#[non_exhaustive]
pub struct ListEvents {
    /// Which events.
    #[serde(flatten)]
    #[new(default)]
    pub filter: EventFilter,
    /// List from the newest back.
    #[serde(default)]
    pub newest_first: bool,
    /// Reply with a stream. The header `Accept: text/event-stream` does the same.
    #[serde(default)]
    pub live: bool,
    /// Begin after the event with this id. The header `Last-Event-ID` does the same.
    pub last_event_id: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// List or follow the events of all clients as one.
#[operation(
    "event/list/server-event" -> Listing<Event>,
    operator, get = "/v1/events", granted_as = ListEvents::SPEC,
)]
#[non_exhaustive]
pub struct ListAllEvents {
    /// Which events, and how.
    #[serde(flatten)]
    #[new(default)]
    pub query: ListEvents,
}

/// Export this client's events as CSV, oldest first.
#[operation(
    "event/export/event" -> ByteStream,
    get = "~/events/export", filtered, owned_records, granted_as = ListEvents::SPEC,
)]
#[non_exhaustive]
pub struct ExportEvents {
    /// Which events.
    #[serde(flatten)]
    #[new(default)]
    pub filter: EventFilter,
}

/// Export the events of all clients as CSV, oldest first.
#[operation(
    "event/export/server-event" -> ByteStream,
    operator, get = "/v1/events/export", granted_as = ListEvents::SPEC,
)]
#[non_exhaustive]
pub struct ExportAllEvents {
    /// Which events.
    #[serde(flatten)]
    #[new(default)]
    pub filter: EventFilter,
}
