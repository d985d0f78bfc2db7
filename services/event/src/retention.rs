//! Removes old events each minute, old deliveries each hour, and both when the setting changes.

use std::time::Duration;

use ebl_api::config::Policy;
use ebl_bus::{Context, Event, Manifest, Pattern, Result, Service};
use ebl_store::{LogEntry, Stored};
use jiff::Timestamp;

use crate::webhook;

const RETENTION_SECONDS: Policy<u32> = Policy::new(
    "ebl.event.retention_seconds",
    "How long events and webhook deliveries are kept. It is read in `system`, for all clients.",
    "31536000",
    r#"{"type": "integer", "minimum": 0, "maximum": 3153600000}"#,
)
.server_wide();

pub(crate) struct Retention;

impl Service for Retention {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .annex(RETENTION_SECONDS.declaration())
            .every(Duration::from_secs(60), Self::trim_log)
            .every(Duration::from_secs(3600), Self::sweep_deliveries)
            .subscribe(Pattern::new("config/*/*"), Self::follow_setting);
    }
}

async fn oldest_kept(now: Timestamp, cx: &Context) -> Result<Timestamp> {
    Ok(now - Duration::from_secs(RETENTION_SECONDS.read(cx).await?.into()))
}

impl Retention {
    async fn trim_log(&mut self, now: Timestamp, cx: &Context) -> Result<()> {
        let oldest = oldest_kept(now, cx).await?;
        let queued = webhook::queued_by_all(cx).await?;
        let is_expired = |entry: &LogEntry| entry.event.time < oldest && entry.number() <= queued;
        cx.storage()?.log().trim(cx.bus(), is_expired).await
    }

    /// It reads every delivery, so it runs seldom.
    async fn sweep_deliveries(&mut self, now: Timestamp, cx: &Context) -> Result<()> {
        webhook::sweep(oldest_kept(now, cx).await?, cx).await
    }

    async fn follow_setting(&mut self, event: Event, cx: &Context) -> Result<()> {
        if cx.client().is_system()
            && event.record_id.as_deref() == Some(RETENTION_SECONDS.declaration().key)
        {
            self.trim_log(event.time, cx).await?;
            self.sweep_deliveries(event.time, cx).await?;
        }
        Ok(())
    }
}
