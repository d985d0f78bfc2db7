//! Runs the workers that queue deliveries, and wakes them. Nothing here waits for any one client's
//! work.

use ebl_api::authn::KEY_DELETED;
use ebl_bus::{Address, Context, Error, Event, Manifest, Pattern, Result, Service};
use ebl_migrations::{KeyRotation, Migration};
use ebl_store::{Cache, ManifestExt, Stored, WorkerSet};

use super::delivery::RETRY_SECONDS;
use super::queue::{self, QueueWorker};
use super::records::{DeliveryRecord, WebhookRecord};
use super::throttle::Throttle;
use super::{migrations, owner, transfer};

const DELETED: Address = Address::new("event/deleted/webhook");

pub(crate) struct Dispatcher;

/// By [source](WebhookRecord::source).
#[derive(Default)]
struct QueueWorkers(WorkerSet<String>);

impl Service for Dispatcher {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        for transfer in transfer::all() {
            manifest.annex(transfer);
        }
        manifest
            .annex(RETRY_SECONDS.declaration())
            .annex(QueueWorkers::default())
            .annex(ebl_outbound::HttpClients::default())
            .queue::<DeliveryRecord>()
            .annex(Migration::run(
                1,
                "start webhooks at the shared cursor",
                migrations::start_cursors,
            ))
            .annex(Migration::run(2, "name the keys that made webhooks", migrations::name_keys))
            .annex(Migration::reindex::<DeliveryRecord>(3, "queue deliveries in the store", &[]))
            .annex(KeyRotation::rewrite::<WebhookRecord>(|record, cx| {
                cx.storage()?.vault().reseal(&record.webhook.id, &mut record.sealed_key)
            }))
            .task(async |cx| cx.storage()?.on_duty(&cx, run).await)
            .subscribe_durably(Pattern::ALL, Self::wake)
            .subscribe_durably(KEY_DELETED, Self::note_revocation)
            .subscribe_durably(DELETED, Self::clean_up);
    }
}

fn workers(cx: &Context) -> Result<&WorkerSet<String>> {
    let workers = cx.bus().annexes().next().map(|(_, QueueWorkers(workers))| workers);
    workers.ok_or_else(|| Error::internal("the webhooks' workers are not declared"))
}

async fn run(cx: Context) -> Result<()> {
    let workers = workers(&cx)?;
    queue::sources(&cx).await?.into_iter().for_each(|source| workers.wake(source));
    let has_webhooks = Cache::new(1 << 20);
    workers.run(|source| QueueWorker::new(source, has_webhooks.clone(), &cx)).await
}

impl Dispatcher {
    async fn wake(&mut self, event: Event, cx: &Context) -> Result<()> {
        let workers = workers(cx)?;
        workers.wake(event.client_uid.to_string());
        workers.wake(WebhookRecord::ALL_CLIENTS.into());
        Ok(())
    }

    async fn note_revocation(&mut self, event: Event, cx: &Context) -> Result<()> {
        owner::after_revocation(&event, cx).await
    }

    async fn clean_up(&mut self, event: Event, cx: &Context) -> Result<()> {
        let Some(id) = &event.record_id else { return Ok(()) };
        cx.transact(async |tx| tx.remove::<Throttle>(id).await).await?;
        DeliveryRecord::all_of(id, cx).delete_all().await
    }
}
