//! Which events a webhook takes. Each event is judged by what held when it was logged, however
//! late its deliveries are queued.

use ebl_bus::{Address, Pattern, Result};
use ebl_store::{Index, Kind, LogEntry, Record, Records};
use serde::{Deserialize, Serialize};

use super::records::{WebhookKey, WebhookRecord};

pub(super) const UPDATED: Address = Address::new("event/updated/webhook");

/// A webhook's present selection, or a former one. Only those are stored, until their source's
/// queue has come to the change that ended them.
#[derive(Serialize, Deserialize)]
pub(super) struct Selection {
    pub(super) webhook: WebhookKey,
    source: String,
    pattern: Pattern,
    /// It takes only later events than this.
    pub(super) after_event: u64,
    /// It was ended by the first change of the webhook after this event.
    changed_after: Option<u64>,
}

impl Record for Selection {
    const KIND: Kind = Kind::new("former-selection").silent();

    fn id(&self) -> String {
        format!("{}/{:016x}", self.webhook.id, self.changed_after.unwrap_or_default())
    }

    fn index(&self, index: &mut Index) {
        index.across_clients("source", [&self.source]);
    }
}

impl Selection {
    pub(super) fn of(record: &WebhookRecord) -> Self {
        Self {
            webhook: record.key(),
            source: record.source().into(),
            pattern: record.webhook.fields.pattern.clone(),
            after_event: record.after_event,
            changed_after: None,
        }
    }

    /// As it is stored by a change that comes after the event `latest`.
    pub(super) fn ended_after(self, latest: u64) -> Self {
        Self { changed_after: Some(latest), ..self }
    }

    /// All that take events from `source`, the former ones too.
    pub(super) async fn all_from(
        source: &str,
        webhooks: Records<WebhookRecord>,
        former: Records<Self>,
    ) -> Result<Vec<Self>> {
        // In this order, so that one which ends meanwhile is found twice and not never.
        let present = webhooks.across_clients("source").is(source).collect().await?;
        let mut all = former.across_clients("source").is(source).collect().await?;
        all.extend(present.iter().map(Self::of));
        Ok(all)
    }

    pub(super) fn wants(&self, entry: &LogEntry) -> bool {
        entry.number() > self.after_event
            && !entry.is_internal()
            && !entry.is_restored()
            && self.pattern.matches(&entry.event.address)
    }

    pub(super) fn ends_with(&self, entry: &LogEntry) -> bool {
        self.changed_after.is_some_and(|after| entry.number() > after)
            && entry.event.address == UPDATED
            && entry.event.record_id.as_ref() == Some(&self.webhook.id)
    }
}
