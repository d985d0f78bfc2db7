//! Works off one webhook's deliveries as they fall due, and ends when there are none.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use ebl_api::authz::CheckPermission;
use ebl_api::client::FindClientByUid;
use ebl_api::config::Policy;
use ebl_api::event::{Attempt, DeliveryStatus, ListEvents};
use ebl_bus::{Backoff, Caller, CallerKind, Client, Context, Event, Operation, Pattern, Result};
use ebl_store::{Record, Stored};
use futures_util::{FutureExt, TryStreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::post::Poster;
use super::records::{DeliveryRecord, WebhookRecord};
use crate::visibility::shown;

pub(super) const RETRY_SECONDS: Policy<Vec<u32>> = Policy::new(
    "ebl.webhook.retry_seconds",
    "The pause before each further try of a webhook delivery. After the last, it has failed.",
    "[5, 60, 300, 1800, 7200, 18000, 36000, 86400]",
    r#"{"type": "array", "maxItems": 20, "items": {"type": "integer", "minimum": 1, "maximum": 604800}}"#,
);

const ATTEMPTS_KEPT: usize = 20;

/// Has couriers while this node is on duty.
#[derive(Default)]
pub(super) struct Depot(Mutex<Weak<Couriers>>);

/// The couriers of one spell of duty.
struct Couriers {
    duty: Context,
    off_duty: CancellationToken,
    /// Those at work, by their webhook's id.
    working: Mutex<HashMap<String, Arc<Notify>>>,
    poster: Poster,
}

enum Next {
    Now,
    In(Duration),
    Nothing,
}

impl Depot {
    /// Takes up the deliveries that are pending, and keeps couriers until it is dropped.
    pub(super) async fn run(duty: Context) -> Result<()> {
        let off_duty = CancellationToken::new();
        let _on_duty = off_duty.clone().drop_guard();
        let (working, poster) = Default::default();
        let couriers = Arc::new(Couriers { duty: duty.clone(), off_duty, working, poster });
        for (_, depot) in duty.bus().annexes::<Self>() {
            *depot.0.lock() = Arc::downgrade(&couriers);
        }
        let mut webhooks = duty.records::<WebhookRecord>().across_clients("source").stream();
        while let Some(record) = webhooks.try_next().await? {
            couriers.wake(&record.webhook.id, record.home(&duty).client());
        }
        std::future::pending().await
    }

    /// Has the courier of a webhook in the context's client look for work. Without couriers
    /// nothing is lost, as the next ones begin with a look at every webhook.
    pub(super) fn wake(webhook_id: &str, cx: &Context) {
        for couriers in cx.bus().annexes::<Self>().filter_map(|(_, depot)| depot.0.lock().upgrade())
        {
            couriers.wake(webhook_id, cx.client());
        }
    }
}

impl Couriers {
    fn wake(self: &Arc<Self>, webhook_id: &str, home: &Client) {
        let mut working = self.working.lock();
        if let Some(bell) = working.get(webhook_id) {
            return bell.notify_one();
        }
        let bell = working.entry(webhook_id.into()).or_default().clone();
        let work = self.clone().work(webhook_id.into(), bell, self.duty.in_client(home.clone()));
        tokio::spawn(self.off_duty.clone().run_until_cancelled_owned(work));
    }

    async fn work(self: Arc<Self>, id: String, bell: Arc<Notify>, cx: Context) {
        let mut backoff = Backoff::default();
        loop {
            match self.step(&id, &cx).await {
                Ok(Next::Now) => backoff = Backoff::default(),
                Ok(Next::In(wait)) => drop(tokio::time::timeout(wait, bell.notified()).await),
                Ok(Next::Nothing) => {
                    // Under the lock, so that no ring falls between the look and the leaving.
                    let mut working = self.working.lock();
                    if bell.notified().now_or_never().is_none() {
                        working.remove(&id);
                        return;
                    }
                }
                Err(error) => {
                    tracing::warn!(webhook = id, "deliveries are held up: {error:#}");
                    tokio::time::sleep(backoff.next_pause()).await;
                }
            }
        }
    }

    async fn step(&self, id: &str, cx: &Context) -> Result<Next> {
        let Some(first) = cx.records::<DeliveryRecord>().by("due").is(id).first().await? else {
            return Ok(Next::Nothing);
        };
        let due = first.delivery.next_attempt_at.unwrap_or_default();
        if let Ok(wait) = Duration::try_from(Timestamp::now().duration_until(due)) {
            return Ok(Next::In(wait));
        }
        let Some(client) = client(cx.client().uid(), cx).await? else { return Ok(Next::Nothing) };
        let cx = cx.in_client(client);
        let Some(webhook) = cx.records::<WebhookRecord>().find(id).await? else {
            return Ok(Next::Nothing);
        };

        let attempt = match as_owner_sees(first.event, &webhook, &cx).await? {
            Some(event) => Some(self.poster.post(&webhook, &event, &cx).await?),
            None => None,
        };
        let pauses = RETRY_SECONDS.read(&cx).await?;
        cx.transact(async |tx| {
            let Some(mut record) = tx.find::<DeliveryRecord>(&first.id()).await? else {
                return Ok(());
            };
            conclude(&mut record, attempt.clone(), &pauses);
            tx.put(&record).await
        })
        .await?;
        Ok(Next::Now)
    }
}

async fn client(uid: &str, cx: &Context) -> Result<Option<Client>> {
    Ok(cx.call(FindClientByUid::new(uid)).await?.as_ref().map(Client::from))
}

/// The event as the webhook's owner would be shown it now, if at all.
async fn as_owner_sees(number: u64, record: &WebhookRecord, cx: &Context) -> Result<Option<Event>> {
    let entry = cx.storage()?.log().get(number).await?;
    let Some((entry, home)) = entry.zip(client(&record.owner_client_uid, cx).await?) else {
        return Ok(None);
    };
    let mut owner = Caller::new(record.webhook.owner.kind, &*record.webhook.owner.id, home);
    if let Some(limits) = &record.owner_limits {
        owner = owner.limited_to(limits.clone());
    }
    let reading = Pattern::from(ListEvents::SPEC.address());
    let mut check = CheckPermission::new(owner.id(), reading);
    // A narrowed grant holds for its own client's events only.
    let resource =
        entry.event.resource.as_ref().filter(|_| entry.event.client_uid == cx.client().uid());
    check.resource =
        resource.map(ToString::to_string).filter(|path| path.parse::<ebl_bus::Resource>().is_ok());
    if owner.kind() != CallerKind::Service && !cx.call(check).await?.allowed {
        return Ok(None);
    }
    shown(entry, &cx.as_caller(owner)).await.map(Some)
}

/// Notes a try, or that there was none to make, and decides what follows.
fn conclude(record: &mut DeliveryRecord, attempt: Option<Attempt>, pauses: &[u32]) {
    let delivery = &mut record.delivery;
    (delivery.status, delivery.next_attempt_at) = match (&attempt, pauses.get(record.failures)) {
        (None, _) => (DeliveryStatus::Withheld, None),
        (Some(Attempt { http_status: Some(200..300), .. }), _) => (DeliveryStatus::Delivered, None),
        (Some(failed), Some(&pause)) => {
            record.failures += 1;
            (DeliveryStatus::Pending, Some(failed.time + Duration::from_secs(pause.into())))
        }
        (Some(_), None) => (DeliveryStatus::Failed, None),
    };
    delivery.attempts.extend(attempt);
    delivery.attempts.drain(..delivery.attempts.len().saturating_sub(ATTEMPTS_KEPT));
}
