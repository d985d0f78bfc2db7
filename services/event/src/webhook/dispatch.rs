//! Turns events into deliveries, and wakes the couriers.

use ebl_bus::{Address, Context, Event, Manifest, Pattern, Result, Service};
use ebl_store::Stored;

use super::courier::{Depot, RETRY_SECONDS};
use super::manage::REPEATED;
use super::records::{DeliveryRecord, WebhookRecord};

const WEBHOOK_DELETED: Address = Address::new("event/deleted/webhook");

pub(crate) struct Dispatcher;

impl Service for Dispatcher {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .annex(RETRY_SECONDS.declaration())
            .annex(Depot::default())
            .task(async |cx| cx.storage()?.on_duty(&cx, Depot::run).await)
            .subscribe_durably(Pattern::ALL, Self::dispatch);
    }
}

impl Dispatcher {
    async fn dispatch(&mut self, event: Event, cx: &Context) -> Result<()> {
        // One that was only published is in no log, and so is not for webhooks.
        let Ok(number) = event.id.parse() else { return Ok(()) };
        for source in [&*event.client_uid, WebhookRecord::ALL_CLIENTS] {
            for record in
                cx.records::<WebhookRecord>().across_clients("source").is(source).collect().await?
            {
                if number > record.after_event
                    && record.webhook.fields.pattern.matches(&event.address)
                {
                    self.queue(&record, number, &record.home(cx)).await?;
                }
            }
        }
        match &event.record_id {
            Some(id) if event.address == REPEATED => Depot::wake(id, cx),
            Some(id) if event.address == WEBHOOK_DELETED => {
                DeliveryRecord::all_of(id, cx).delete_all().await?
            }
            _ => {}
        }
        Ok(())
    }

    async fn queue(&self, record: &WebhookRecord, number: u64, cx: &Context) -> Result<()> {
        if cx.storage()?.log().get(number).await?.is_none_or(|entry| entry.is_internal()) {
            return Ok(());
        }
        match cx.records().create(DeliveryRecord::new(&record.webhook.id, number)).await {
            // The event has come again, or the webhook's client has just been deleted.
            Err(error) if matches!(error.code(), "already_exists" | "client_not_found") => {}
            created => drop(created?),
        }
        Depot::wake(&record.webhook.id, cx);
        Ok(())
    }
}
