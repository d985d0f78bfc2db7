//! Events, and subscriptions to them by pattern.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::run::Recipient;
use crate::{Actor, Address, ClientUid, Context, Pattern, Resource, Result};

/// Something that has happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the log; empty for an event that was only published.
    pub id: String,
    /// What happened, with the verb in the past tense: `user/created/user`.
    pub address: Address,
    /// When.
    pub time: Timestamp,
    /// The id of the client in which it happened.
    pub client: String,
    /// That client's uid.
    #[schema(value_type = String)]
    pub client_uid: ClientUid,
    /// Who did it.
    pub actor: Actor,
    /// The path of what it happened to.
    pub resource: Option<Resource>,
    /// The id of the record that it happened to.
    pub record_id: Option<String>,
    /// What that record is called now. The audit trail has this for as long as the record exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record_name: Option<String>,
    /// The network address of a sign-in or a refusal. It is erased with the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// The request that caused it.
    pub request_id: String,
    /// The fields that changed.
    pub changes: Vec<Change>,
    /// Anything else that its sender has to say.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// One field that an event changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Change {
    /// Its name.
    pub field: String,
    /// Its value before, if it had one and the reader may see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    /// Its value after, if it has one and the reader may see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
}

impl Change {
    /// A change of `field`, without its values.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), before: None, after: None }
    }
}

impl Event {
    /// An event that happens now, in the context's client, by its caller.
    pub fn new(address: Address, cx: &Context) -> Self {
        Self {
            id: String::new(),
            address,
            time: Timestamp::now(),
            client: cx.client().id().into(),
            client_uid: cx.client().uid().into(),
            actor: cx.caller().actor(),
            resource: None,
            record_id: None,
            record_name: None,
            source: None,
            request_id: cx.request_id().into(),
            changes: Vec::new(),
            data: Value::Null,
        }
    }

    /// Names what it happened to.
    #[must_use]
    pub fn about(self, resource: Resource) -> Self {
        Self { resource: Some(resource), ..self }
    }

    /// Adds what else there is to say. A stored event keeps it for good, so it is no place for
    /// a person's details.
    #[must_use]
    pub fn with_data(self, data: Value) -> Self {
        Self { data, ..self }
    }
}

/// A service's interest in the events that match a pattern.
///
/// The callback runs in the event's client and under its request id, as the service itself.
#[derive(Clone)]
pub struct Subscription {
    pub(crate) pattern: Pattern,
    pub(crate) is_durable: bool,
    pub(crate) recipient: Arc<Recipient>,
}

impl Subscription {
    /// The context of the subscribing service.
    pub fn context(&self) -> &'static str {
        self.recipient.context
    }

    /// The events that it wants.
    pub fn pattern(&self) -> &Pattern {
        &self.pattern
    }

    /// Whether an event log should keep its place and try again after a failure.
    pub fn is_durable(&self) -> bool {
        self.is_durable
    }

    /// Has this one subscriber handle `event`, and waits for it. This is how a log feeds it.
    ///
    /// One node feeds a durable subscriber, so an event for another node's key goes there. Every
    /// node feeds any other, so such an event is passed over.
    pub async fn deliver(&self, event: Event, cx: &Context) -> Result<()> {
        let cx = cx.for_event(self.context(), &event).with_baggage_of(cx);
        match self.recipient.elsewhere(&event, &cx)? {
            None => {
                let admitted = self.recipient.admit("an event", Box::new(event), cx)?;
                admitted.answer().await.map(drop)
            }
            Some(elsewhere) if self.is_durable => {
                let call = self.recipient.call(elsewhere, json!(event), &cx);
                cx.bus().link()?.call(call).await.map(drop)
            }
            Some(_) => Ok(()),
        }
    }

    /// Tells whether the event was for a worker on this node.
    pub(crate) fn offer(&self, event: &Event, cx: &Context) -> Result<bool> {
        let cx = cx.for_event(self.context(), event);
        let is_here = self.recipient.elsewhere(event, &cx)?.is_none();
        if is_here {
            self.recipient.admit("an event", Box::new(event.clone()), cx)?.detach();
        }
        Ok(is_here)
    }
}
