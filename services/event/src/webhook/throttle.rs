//! Slows all deliveries of a webhook whose endpoint is under load, as Standard Webhooks asks.

use std::time::Duration;

use ebl_bus::{Context, Result};
use ebl_store::{Kind, Record, Stored, Tx};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::post::Outcome;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Serialize, Deserialize)]
pub(super) struct Throttle {
    webhook_id: String,
    until: Timestamp,
    /// How often the endpoint has signalled load since its last success.
    signals: u32,
}

impl Record for Throttle {
    const KIND: Kind = Kind::new("throttle").silent();

    fn id(&self) -> String {
        self.webhook_id.clone()
    }
}

impl Throttle {
    /// The time before which nothing is sent to the webhook, unless that has passed.
    pub(super) async fn until(webhook_id: &str, cx: &Context) -> Result<Option<Timestamp>> {
        let throttle = cx.records::<Self>().find(webhook_id).await?;
        Ok(throttle.map(|throttle| throttle.until).filter(|until| *until > Timestamp::now()))
    }

    pub(super) async fn note(webhook_id: &str, outcome: &Outcome, tx: &Tx) -> Result<()> {
        let Outcome { attempt, retry_after } = outcome;
        if outcome.is_success() {
            return tx.remove::<Self>(webhook_id).await.map(drop);
        }
        if retry_after.is_none() && !matches!(attempt.http_status, Some(429 | 502 | 504)) {
            return Ok(());
        }
        let earlier = tx.find::<Self>(webhook_id).await?.map_or(0, |throttle| throttle.signals);
        let doubled = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(earlier)).min(LONGEST_PAUSE);
        let until = attempt.time + retry_after.unwrap_or(doubled).max(FIRST_PAUSE);
        let signals = earlier.saturating_add(1);
        tx.put(&Self { webhook_id: webhook_id.into(), until, signals }).await
    }
}
