//! One try at a delivery. Each webhook is a lane, which sends one at a time.

use std::time::Duration;

use ebl_api::config::Policy;
use ebl_api::event::{DeliveryStatus, WebhookStatus};
use ebl_bus::{Context, Result};
use ebl_store::{Queued, Record, Stored, Tx};
use jiff::Timestamp;

use super::owner;
use super::post::{Outcome, post};
use super::records::{DeliveryRecord, WebhookRecord};
use super::throttle::Throttle;

pub(super) const RETRY_SECONDS: Policy<Vec<u32>> = Policy::new(
    "ebl.webhook.retry_seconds",
    "The pause before each further try of a webhook delivery. After the last, it has failed.",
    "[5, 60, 300, 1800, 7200, 18000, 36000, 86400]",
    r#"{"type": "array", "maxItems": 20, "items": {"type": "integer", "minimum": 1, "maximum": 604800}}"#,
);

const ATTEMPTS_KEPT: usize = 20;

impl Queued for DeliveryRecord {
    fn lane(&self) -> String {
        self.webhook_id.clone()
    }

    async fn paused_until(&self, cx: &Context) -> Result<Option<Timestamp>> {
        Throttle::until(&self.webhook_id, cx).await
    }

    async fn run(self, cx: &Context) -> Result<()> {
        let id = self.id();
        let Some(webhook) = cx.records::<WebhookRecord>().find(&self.webhook_id).await? else {
            return cx.transact(async |tx| tx.delete(&self).await).await.map(drop);
        };
        let pauses = RETRY_SECONDS.read(cx).await?;
        let outcome = send(self.event, &webhook, cx).await?;
        let noted = cx.transact(async |tx| {
            let Some(mut record) = tx.find::<Self>(&id).await? else { return Ok(()) };
            if let Some(outcome) = &outcome {
                heed(outcome, &webhook, &tx).await?;
            }
            conclude(&mut record, outcome.as_ref(), &pauses);
            tx.put(&record).await
        });
        noted.await.map(drop)
    }
}

/// `None` if the event is withheld.
async fn send(event: u64, to: &WebhookRecord, cx: &Context) -> Result<Option<Outcome>> {
    if owner::status(to, cx).await? != WebhookStatus::Active {
        return Ok(None);
    }
    let Some(event) = owner::as_owner_sees(event, to, cx).await? else { return Ok(None) };
    post(to, &event, cx).await.map(Some)
}

/// Applies what an answer says about the endpoint as a whole, if that is still the webhook's.
async fn heed(outcome: &Outcome, posted: &WebhookRecord, tx: &Tx) -> Result<()> {
    let current = tx.find::<WebhookRecord>(&posted.id()).await?;
    match current.filter(|it| it.webhook.fields.url == posted.webhook.fields.url) {
        Some(mut record) if outcome.is_gone() => {
            record.webhook.status = WebhookStatus::Disabled;
            tx.put(&record).await
        }
        Some(record) => Throttle::note(&record.id(), outcome, tx).await,
        None => Ok(()),
    }
}

/// Notes a try, or that there was none to make, and decides what follows.
fn conclude(record: &mut DeliveryRecord, outcome: Option<&Outcome>, pauses: &[u32]) {
    let delivery = &mut record.delivery;
    (delivery.status, delivery.next_attempt_at) = match (outcome, pauses.get(record.failures)) {
        (None, _) => (DeliveryStatus::Withheld, None),
        (Some(outcome), _) if outcome.is_success() => (DeliveryStatus::Delivered, None),
        (Some(failed), Some(&pause)) if !failed.is_gone() => {
            record.failures += 1;
            let pause =
                Duration::from_secs(pause.into()).max(failed.retry_after.unwrap_or_default());
            (DeliveryStatus::Pending, Some(failed.attempt.time + pause))
        }
        (Some(_), _) => (DeliveryStatus::Failed, None),
    };
    delivery.attempts.extend(outcome.map(|outcome| outcome.attempt.clone()));
    delivery.attempts.drain(..delivery.attempts.len().saturating_sub(ATTEMPTS_KEPT));
}
