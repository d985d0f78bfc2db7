//! The service that runs all other services' queues and expiry, each on the node that has its duty.

use std::collections::BTreeSet;
use std::time::Duration;

use ebl_bus::{Context, Event, Manifest, Result, Service};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use tokio::time::sleep;

use super::expiry::Expiry;
use super::lane::caught;
use super::queue::{Queue, SCHEDULED};
use crate::{Storage, Stored};

const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Apart from `Housekeeping`, whose long deletions must not hold up a wake-up.
pub(crate) struct Scheduler;

impl Service for Scheduler {
    const CONTEXT: &str = "store";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.subscribe(SCHEDULED, Self::wake).task(run_queues).task(run_expiry);
    }
}

impl Scheduler {
    async fn wake(&mut self, event: Event, cx: &Context) -> Result<()> {
        Queue::wake(event, cx)
    }
}

/// A node that does not run a service never has its duty.
async fn on_duty_of<F: Future<Output = Result<()>>>(
    context: &'static str,
    cx: &Context,
    work: impl Fn(Context) -> F,
) -> Result<()> {
    cx.storage()?.on_duty(&cx.bus().context_of(context), work).await
}

async fn run_queues(cx: Context) -> Result<()> {
    let mut running = Vec::new();
    for (context, queue) in Queue::all(&cx).into_values() {
        running.push(on_duty_of(context, &cx, |cx| (queue.work)(queue.workers.clone(), cx)));
    }
    try_join_all(running).await.map(drop)
}

async fn run_expiry(cx: Context) -> Result<()> {
    let contexts = BTreeSet::from_iter(cx.bus().annexes::<Expiry>().map(|(context, _)| context));
    let mut running = Vec::new();
    for context in contexts {
        running.push(on_duty_of(context, &cx, keep_sweeping));
    }
    try_join_all(running).await.map(drop)
}

async fn keep_sweeping(cx: Context) -> Result<()> {
    loop {
        sleep(SWEEP_EVERY).await;
        if let Err(error) = caught(Storage::remove_expired(Timestamp::now(), &cx)).await {
            tracing::warn!(context = cx.service(), "expired records are left for now: {error:#}");
        }
    }
}
