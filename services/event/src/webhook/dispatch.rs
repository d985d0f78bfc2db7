//! Turns events into deliveries, and wakes the couriers.

use std::sync::Arc;

use ebl_bus::{
    Address, Context, Event, Handle, Manifest, Operation, Pattern, Result, Service, Spec,
};
use ebl_store::Stored;
use futures_util::TryStreamExt;

use super::courier::{Couriers, RETRY_SECONDS};
use super::manage::REPEATED;
use super::records::{DeliveryRecord, WebhookRecord};

const WEBHOOK_DELETED: Address = Address::new("event/deleted/webhook");

/// Take up the deliveries that were pending when the server stopped.
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
struct Resume {}

impl Operation for Resume {
    type Reply = ();
    const SPEC: Spec = Spec::new("event/resume/delivery").internal();
}

pub(crate) struct Dispatcher(pub(crate) Arc<Couriers>);

impl Service for Dispatcher {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .annex(RETRY_SECONDS.declaration())
            .handle::<Resume>()
            .task(async |cx| cx.call(Resume {}).await)
            .subscribe_durably(Pattern::ALL, Self::dispatch);
    }
}

impl Handle<Resume> for Dispatcher {
    async fn handle(&mut self, _: Resume, cx: &Context) -> Result<()> {
        let mut webhooks = cx.records::<WebhookRecord>().across_clients("source").stream();
        while let Some(record) = webhooks.try_next().await? {
            self.0.wake(&record.webhook.id, &record.home(cx));
        }
        Ok(())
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
            Some(id) if event.address == REPEATED => self.0.wake(id, cx),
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
        self.0.wake(&record.webhook.id, cx);
        Ok(())
    }
}
