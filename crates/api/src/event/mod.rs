//! The audit trail, and webhooks that carry it to other programs.

mod webhook;

use derive_new::new;
use ebl_bus::{Event, Listing, Operation, Paging, Pattern, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use webhook::*;

/// Which events are wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct EventFilter {
    /// Only those whose address matches, such as `user/*/user`.
    #[new(default)]
    pub pattern: Option<Pattern>,
    /// Only those caused by the user or app with this id, or by a key that they made for another.
    #[new(default)]
    pub actor: Option<String>,
    /// Only those about this path or what lies below it, such as `users/usr_…`.
    #[new(default)]
    pub resource: Option<String>,
    /// Only those about the record with this id.
    #[new(default)]
    pub record_id: Option<String>,
    /// Only those at or after this time.
    #[new(default)]
    pub since: Option<Timestamp>,
    /// Only those before this time.
    #[new(default)]
    pub until: Option<Timestamp>,
}

/// List this client's events, oldest first, or follow them live.
///
/// Values before and after are shown only where the caller may get the record. With
/// `Accept: text/event-stream` the reply is a stream that starts now, or after `Last-Event-ID`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListEvents {
    /// Which events.
    #[serde(flatten)]
    #[new(default)]
    pub filter: EventFilter,
    /// List from the newest back.
    #[serde(default)]
    #[new(default)]
    pub newest_first: bool,
    /// Reply with a stream. The header `Accept: text/event-stream` does the same.
    #[serde(default)]
    #[new(default)]
    pub live: bool,
    /// Begin after the event with this id. The header `Last-Event-ID` does the same.
    #[new(default)]
    pub last_event_id: Option<String>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListEvents {
    type Reply = Listing<Event>;
    const SPEC: Spec = Spec::new("event/list/event").get("~/events").filtered();
}

/// List or follow the events of all clients as one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListAllEvents {
    /// Which events, and how.
    #[serde(flatten)]
    #[new(default)]
    pub query: ListEvents,
}

impl Operation for ListAllEvents {
    type Reply = Listing<Event>;
    const SPEC: Spec = Spec::new("event/list/server-event")
        .operator()
        .granted_as(ListEvents::SPEC)
        .get("/v1/events");
}
