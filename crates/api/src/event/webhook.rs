//! Webhooks, signed by the Standard Webhooks scheme.

use ebl_bus::{MergePatch, Page, Paging, Pattern, Versioned, model, operation};
use jiff::Timestamp;

use crate::Secret;

/// What can be changed about a webhook.
#[model]
#[non_exhaustive]
pub struct WebhookFields {
    /// Where each event is posted.
    pub url: String,
    /// The events that are wanted.
    pub pattern: Pattern,
    /// Take the events of every client. Only a webhook of `system` can.
    #[serde(default)]
    pub all_clients: bool,
}

/// An address that events are posted to.
#[model]
#[non_exhaustive]
pub struct Webhook {
    /// Its id.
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
    pub status: WebhookStatus,
    /// Nothing is sent before this time, as the endpoint has asked for a pause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub throttled_until: Option<Timestamp>,
}

/// Whether a webhook delivers. While it does not, its deliveries are `withheld`.
#[model]
#[derive(Default)]
#[non_exhaustive]
pub enum WebhookStatus {
    /// It delivers.
    #[default]
    Active,
    /// Its endpoint answered 410 Gone, or it was restored without its owner.
    Disabled,
    /// The API key that created or last changed it is revoked, expired or otherwise not accepted.
    KeyEnded,
    /// Its owner's password has been reset, or a passkey of theirs removed by an administrator,
    /// since they created or last changed it.
    PasswordReset,
}

/// A webhook with its secret.
#[model]
#[non_exhaustive]
pub struct NewWebhook {
    /// The webhook.
    #[serde(flatten)]
    pub webhook: Webhook,
    /// The key of its signatures. It is shown only now.
    pub secret: Secret,
}

/// Create a webhook for the events from now on.
///
/// The caller needs `event/list/event` too, and the webhook delivers under the caller's rights.
#[operation("event/create/webhook" -> Versioned<NewWebhook>, in_person, post = "~/webhooks")]
#[schema(examples(json!({"url": "https://portal.example.com/hooks/ebl", "pattern": "user/*/user"})))]
#[non_exhaustive]
pub struct CreateWebhook {
    /// Its URL and the rest.
    #[serde(flatten)]
    pub fields: WebhookFields,
}

/// List webhooks, oldest first.
#[operation("event/list/webhook" -> Page<Webhook>, get = "~/webhooks", filtered)]
#[non_exhaustive]
pub struct ListWebhooks {
    /// Only those whose URL has this in it.
    pub q: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Get a webhook.
#[operation(
    "event/get/webhook" -> Versioned<Webhook>,
    get = "~/webhooks/{id}", resource = "webhooks/{id}",
)]
#[non_exhaustive]
pub struct GetWebhook {
    /// The webhook's id.
    pub id: String,
}

/// Change a webhook, and become its owner.
///
/// Even an empty change takes it over, and starts one that has stopped.
#[operation(
    "event/update/webhook" -> Versioned<Webhook>,
    in_person, patch = "~/webhooks/{id}", resource = "webhooks/{id}",
)]
#[schema(examples(json!({"pattern": "user/created/user"})))]
#[non_exhaustive]
pub struct UpdateWebhook {
    /// The webhook's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = WebhookFields)]
    pub patch: MergePatch,
}

/// Delete a webhook, with its deliveries.
#[operation("event/delete/webhook" -> (), delete = "~/webhooks/{id}", resource = "webhooks/{id}")]
#[non_exhaustive]
pub struct DeleteWebhook {
    /// The webhook's id.
    pub id: String,
}

/// How far a delivery has come.
#[model]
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
#[model]
#[non_exhaustive]
pub struct Delivery {
    /// The event's id.
    pub event_id: String,
    /// How far it has come.
    pub status: DeliveryStatus,
    /// Its last 20 tries, oldest first.
    #[serde(default)]
    pub attempts: Vec<Attempt>,
    /// When it is tried next.
    pub next_attempt_at: Option<Timestamp>,
}

/// One try to deliver.
#[model]
#[non_exhaustive]
pub struct Attempt {
    /// When it ended.
    pub time: Timestamp,
    /// What the endpoint answered.
    pub http_status: Option<u16>,
    /// Why there was no answer.
    pub error: Option<String>,
}

/// List a webhook's deliveries, newest first.
#[operation(
    "event/list/delivery" -> Page<Delivery>,
    get = "~/webhooks/{id}/deliveries", resource = "webhooks/{id}",
)]
#[non_exhaustive]
pub struct ListDeliveries {
    /// The webhook's id.
    pub id: String,
    /// Which page.
    pub paging: Paging,
}

/// Deliver an event again, as soon as possible.
#[operation(
    "event/repeat/delivery" -> Delivery,
    post = "~/webhooks/{id}/deliveries/{event_id}/redeliver", resource = "webhooks/{id}",
)]
#[non_exhaustive]
pub struct Redeliver {
    /// The webhook's id.
    pub id: String,
    /// The event's id.
    pub event_id: u64,
}
