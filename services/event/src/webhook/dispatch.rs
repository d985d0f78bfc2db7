//! Runs the webhooks' workers, and wakes them. Nothing here waits for any one client's work.

use std::sync::Arc;

use ebl_api::authn::KEY_DELETED;
use ebl_bus::{Address, Context, Error, Event, Manifest, Pattern, Result, Service};
use ebl_migrations::{KeyRotation, Migration};
use ebl_store::{Stored, WorkerSet};
use futures_util::TryStreamExt;
use futures_util::future::try_join;

use super::delivery::{DeliveryWorker, RETRY_SECONDS};
use super::manage::REPEATED;
use super::post::Poster;
use super::queue::{self, QueueWorker};
use super::records::{DeliveryRecord, WebhookKey, WebhookRecord};
use super::selection::UPDATED;
use super::throttle::Throttle;
use super::{migrations, owner};

const DELETED: Address = Address::new("event/deleted/webhook");

pub(crate) struct Dispatcher;

#[derive(Clone, Default)]
struct WorkerSets {
    /// By [source](WebhookRecord::source).
    queues: WorkerSet<String>,
    deliveries: WorkerSet<WebhookKey>,
}

impl Service for Dispatcher {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .annex(RETRY_SECONDS.declaration())
            .annex(WorkerSets::default())
            .annex(Migration::run(
                1,
                "start webhooks at the shared cursor",
                migrations::start_cursors,
            ))
            .annex(Migration::run(2, "name the keys that made webhooks", migrations::name_keys))
            .annex(KeyRotation::rewrite::<WebhookRecord>(|record, cx| {
                cx.storage()?.vault().reseal(&record.webhook.id, &mut record.sealed_key)
            }))
            .task(async |cx| cx.storage()?.on_duty(&cx, run).await)
            .subscribe_durably(Pattern::ALL, Self::wake)
            .subscribe_durably(KEY_DELETED, Self::note_revocation)
            .subscribe_durably(DELETED, Self::clean_up);
    }
}

impl WorkerSets {
    fn of(cx: &Context) -> Result<&Self> {
        let sets = cx.bus().annexes().next().map(|(_, sets)| sets);
        sets.ok_or_else(|| Error::internal("the webhooks' workers are not declared"))
    }
}

async fn run(cx: Context) -> Result<()> {
    let WorkerSets { queues, deliveries } = WorkerSets::of(&cx)?;
    let mut webhooks = WebhookRecord::everywhere(&cx).stream();
    while let Some(record) = webhooks.try_next().await? {
        deliveries.wake(record.key());
    }
    queue::sources(&cx).await?.into_iter().for_each(|source| queues.wake(source));
    let poster = Arc::new(Poster::default());
    let queueing = queues.run(|source| QueueWorker::new(source, deliveries.clone(), &cx));
    let delivering = deliveries.run(|key| DeliveryWorker::new(key, poster.clone(), &cx));
    try_join(queueing, delivering).await.map(drop)
}

impl Dispatcher {
    async fn wake(&mut self, event: Event, cx: &Context) -> Result<()> {
        let WorkerSets { queues, deliveries } = WorkerSets::of(cx)?;
        queues.wake(event.client_uid.clone());
        queues.wake(WebhookRecord::ALL_CLIENTS.into());
        if let Some(id) = event.record_id.filter(|_| [REPEATED, UPDATED].contains(&event.address)) {
            deliveries.wake(WebhookKey { client_uid: event.client_uid, id });
        }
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
