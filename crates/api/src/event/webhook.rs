//! Webhooks, signed by the Standard Webhooks scheme.

use derive_new::new;
use ebl_bus::{MergePatch, Operation, Page, Paging, Pattern, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Secret;

/// What can be changed about a webhook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct WebhookFields {
    /// Where each event is posted.
    #[new(into)]
    pub url: String,
    /// The events that are wanted.
    pub pattern: Pattern,
    /// Take the events of every client. Only a webhook of `system` can.
    #[serde(default)]
    #[new(default)]
    pub all_clients: bool,
}

/// An address that events are posted to.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Webhook {
    /// Its id.
    #[new(into)]
    pub id: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: WebhookFields,
    /// Who created or last changed it. It delivers only what they may see at the time, and only
    /// while the API key works that they used, if any.
    pub owner: ebl_bus::Actor,
    /// When it was created.
    pub created_at: Timestamp,
    /// Whether it delivers. Any change makes it `active` again.
    #[serde(default)]
    #[new(default)]
    pub status: WebhookStatus,
    /// Nothing is sent before this time, as the endpoint has asked for a pause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[new(default)]
    pub throttled_until: Option<Timestamp>,
}

/// Whether a webhook delivers. While it does not, its deliveries are `withheld`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WebhookStatus {
    /// It delivers.
    #[default]
    Active,
    /// Its endpoint answered 410 Gone.
    Disabled,
    /// The API key that created or last changed it is revoked, expired or otherwise not accepted.
    KeyEnded,
    /// Its owner's password has been reset since they created or last changed it.
    PasswordReset,
}

/// A webhook with its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct NewWebhook {
    /// The webhook.
    #[serde(flatten)]
    pub webhook: Webhook,
    /// The key of its signatures. It is shown only now.
    #[new(into)]
    pub secret: Secret,
}

/// Create a webhook for the events from now on.
///
/// The caller needs `event/list/event` too, and the webhook delivers under the caller's rights.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"url": "https://portal.example.com/hooks/ebl", "pattern": "user/*/user"})))]
#[non_exhaustive]
pub struct CreateWebhook {
    /// Its URL and the rest.
    #[serde(flatten)]
    pub fields: WebhookFields,
}

impl Operation for CreateWebhook {
    type Reply = Versioned<NewWebhook>;
    const SPEC: Spec = Spec::new("event/create/webhook").post("~/webhooks");
}

/// List webhooks, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListWebhooks {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListWebhooks {
    type Reply = Page<Webhook>;
    const SPEC: Spec = Spec::new("event/list/webhook").get("~/webhooks").filtered();
}

/// Get a webhook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetWebhook {
    /// The webhook's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetWebhook {
    type Reply = Versioned<Webhook>;
    const SPEC: Spec =
        Spec::new("event/get/webhook").get("~/webhooks/{id}").resource("webhooks/{id}");
}

/// Change a webhook, and become its owner.
///
/// Even an empty change takes it over, and starts one that has stopped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"pattern": "user/created/user"})))]
#[non_exhaustive]
pub struct UpdateWebhook {
    /// The webhook's id.
    #[new(into)]
    pub id: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = WebhookFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateWebhook {
    type Reply = Versioned<Webhook>;
    const SPEC: Spec =
        Spec::new("event/update/webhook").patch("~/webhooks/{id}").resource("webhooks/{id}");
}

/// Delete a webhook, with its deliveries.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteWebhook {
    /// The webhook's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteWebhook {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("event/delete/webhook").delete("~/webhooks/{id}").resource("webhooks/{id}");
}

/// How far a delivery has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeliveryStatus {
    /// It will be tried at `next_attempt_at`.
    Pending,
    /// The endpoint answered with a 2xx status.
    Delivered,
    /// Every try has failed, or the endpoint answered 410 Gone.
    Failed,
    /// The webhook was not `active`, its owner could not see the event, or that is past retention.
    Withheld,
}

/// One event on its way to one webhook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Delivery {
    /// The event's id.
    #[new(into)]
    pub event_id: String,
    /// How far it has come.
    pub status: DeliveryStatus,
    /// Its last 20 tries, oldest first.
    #[serde(default)]
    #[new(default)]
    pub attempts: Vec<Attempt>,
    /// When it is tried next.
    #[new(default)]
    pub next_attempt_at: Option<Timestamp>,
}

/// One try to deliver.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Attempt {
    /// When it ended.
    pub time: Timestamp,
    /// What the endpoint answered.
    #[new(default)]
    pub http_status: Option<u16>,
    /// Why there was no answer.
    #[new(default)]
    pub error: Option<String>,
}

/// List a webhook's deliveries, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListDeliveries {
    /// The webhook's id.
    #[new(into)]
    pub id: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListDeliveries {
    type Reply = Page<Delivery>;
    const SPEC: Spec = Spec::new("event/list/delivery")
        .get("~/webhooks/{id}/deliveries")
        .resource("webhooks/{id}");
}

/// Deliver an event again, as soon as possible.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Redeliver {
    /// The webhook's id.
    #[new(into)]
    pub id: String,
    /// The event's id.
    pub event_id: u64,
}

impl Operation for Redeliver {
    type Reply = Delivery;
    const SPEC: Spec = Spec::new("event/repeat/delivery")
        .post("~/webhooks/{id}/deliveries/{event_id}/redeliver")
        .resource("webhooks/{id}");
}
