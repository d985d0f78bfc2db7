//! Webhooks and their deliveries, as they are stored.

use ebl_api::event::{Delivery, DeliveryStatus, Webhook};
use ebl_bus::{ActorKey, Client, ClientUid, Context, Pattern, Resource, Result};
use ebl_store::{Index, Kind, Query, Record, Stored};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WebhookRecord {
    pub(super) webhook: Webhook,
    pub(super) client_uid: ClientUid,
    pub(super) sealed_key: String,
    pub(super) owner_client_uid: ClientUid,
    /// Those of the token that the owner used.
    pub(super) owner_limits: Option<Vec<Pattern>>,
    /// It takes only later events than this.
    pub(super) after_event: u64,
    /// How often its owner's password had been reset. The upgrade from format 1 begins that count,
    /// and gives `None` to a webhook that is older than a reset from before.
    #[serde(default = "never")]
    pub(super) owner_resets: Option<u64>,
    /// Format 1 did not note the owner's key. These are the keys that it may have been.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) possible_keys: Vec<PossibleKey>,
}

fn never() -> Option<u64> {
    Some(0)
}

/// The webhook stops if this key is revoked. As a session may have made it too, it does not when
/// the key merely expires.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PossibleKey {
    pub(super) id: String,
    pub(super) expires_at: Timestamp,
}

impl WebhookRecord {
    /// The value of the index `source` for a webhook that takes every client's events.
    pub(super) const ALL_CLIENTS: &str = "*";

    /// The webhooks of all clients, by their sources.
    pub(super) fn everywhere(cx: &Context) -> Query<Self> {
        cx.records().across_clients("source")
    }

    /// Whose events it takes: a client's uid, or [`ALL_CLIENTS`](Self::ALL_CLIENTS).
    pub(super) fn source(&self) -> &str {
        if self.webhook.fields.all_clients { Self::ALL_CLIENTS } else { &self.client_uid }
    }

    /// Names the key with which it was made.
    pub(super) fn tie_to(&mut self, key_id: &str) {
        self.webhook.owner.key = Some(Box::new(ActorKey::new(key_id, None)));
        self.possible_keys.clear();
    }

    pub(super) fn key(&self) -> WebhookKey {
        WebhookKey { client_uid: self.client_uid.clone(), id: self.id() }
    }
}

/// Finds a webhook from any client.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct WebhookKey {
    pub(super) client_uid: ClientUid,
    pub(super) id: String,
}

impl WebhookKey {
    /// The context in which the webhook and its deliveries are kept.
    pub(super) fn home(&self, cx: &Context) -> Context {
        cx.in_client(Client::from(&self.client_uid))
    }
}

impl Record for WebhookRecord {
    const KIND: Kind = Kind::new("webhook");

    fn id(&self) -> String {
        self.webhook.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.across_clients("source", [self.source()]);
        if !self.possible_keys.is_empty() {
            index.across_clients("unknown_key", [&self.webhook.owner.id]);
        }
    }

    fn audited(&self) -> Value {
        let mut audited = json!(self.webhook.fields);
        audited["status"] = json!(self.webhook.status);
        audited
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct DeliveryRecord {
    pub(super) delivery: Delivery,
    pub(super) webhook_id: String,
    pub(super) event: u64,
    /// The tries that have failed since it was created or last redelivered.
    pub(super) failures: usize,
    pub(super) created_at: Timestamp,
}

impl DeliveryRecord {
    pub(super) fn new(webhook_id: &str, event: u64) -> Self {
        let delivery = Delivery::new(event.to_string(), DeliveryStatus::Pending);
        let mut record = Self {
            delivery,
            webhook_id: webhook_id.into(),
            event,
            failures: 0,
            created_at: Timestamp::now(),
        };
        record.start_over();
        record
    }

    pub(super) fn start_over(&mut self) {
        self.failures = 0;
        self.delivery.status = DeliveryStatus::Pending;
        self.delivery.next_attempt_at = Some(Timestamp::now());
    }

    pub(super) fn id_of(webhook_id: &str, event: u64) -> String {
        format!("{webhook_id}/{event:016x}")
    }

    /// A webhook's deliveries, in the order of their events.
    pub(super) fn all_of(webhook_id: &str, cx: &Context) -> Query<Self> {
        cx.records().all().starting_with(&format!("{webhook_id}/"))
    }
}

impl Record for DeliveryRecord {
    const KIND: Kind = Kind::new("delivery").silent();

    fn id(&self) -> String {
        Self::id_of(&self.webhook_id, self.event)
    }

    fn due_at(&self) -> Option<Timestamp> {
        self.delivery.next_attempt_at
    }

    fn resource(&self) -> Resource {
        Resource::new(["webhooks", &self.webhook_id, "deliveries", &self.delivery.event_id])
    }
}

/// Deletes the deliveries that have ended and are older than `oldest`.
pub(crate) async fn sweep(oldest: Timestamp, cx: &Context) -> Result<()> {
    let mut webhooks = WebhookRecord::everywhere(cx).stream();
    while let Some(record) = webhooks.try_next().await? {
        let is_spent = move |old: &DeliveryRecord| {
            old.created_at < oldest && old.delivery.next_attempt_at.is_none()
        };
        DeliveryRecord::all_of(&record.webhook.id, &record.key().home(cx))
            .filter(is_spent)
            .delete_all()
            .await?;
    }
    Ok(())
}
