//! Creating and changing webhooks, and looking at their deliveries.

use std::array;

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64;
use ebl_api::event::{
    CreateWebhook, DeleteWebhook, Delivery, GetWebhook, ListDeliveries, ListEvents, ListWebhooks,
    NewWebhook, Redeliver, UpdateWebhook, Webhook, WebhookFields, WebhookStatus,
};
use ebl_bus::{
    Address, Context, Error, Event, Handle, Manifest, Operation, Page, Result, Revision, Service,
    Versioned,
};
use ebl_outbound::ALLOWED_NETWORKS;
use ebl_store::{Record, Stored, Tx, new_id, random_secret};
use jiff::Timestamp;
use serde_json::json;

use super::owner;
use super::records::{DeliveryRecord, WebhookRecord};
use super::selection::Selection;
use super::throttle::Throttle;

/// Somebody has asked for a delivery again. The event's `record_id` is the webhook's id.
const REPEATED: Address = Address::new("event/repeated/delivery");

/// Each event is compared with every webhook of its client.
const MAX_WEBHOOKS: usize = 100;

pub(crate) struct Webhooks;

impl Service for Webhooks {
    const CONTEXT: &str = "event";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateWebhook>()
            .handle::<ListWebhooks>()
            .handle::<GetWebhook>()
            .handle::<UpdateWebhook>()
            .handle::<DeleteWebhook>()
            .handle::<ListDeliveries>()
            .handle::<Redeliver>()
            .annex(ALLOWED_NETWORKS.declaration());
    }
}

async fn check(fields: &WebhookFields, cx: &Context) -> Result<()> {
    let reading = ListEvents::SPEC.address().into();
    if fields.all_clients {
        if !cx.client().is_system() {
            return Err(Error::invalid("`all_clients` is only for a webhook of `system`"));
        }
        cx.require(&reading).await?;
    } else if cx.allowed_for(&reading).await?.is_none() {
        return Err(Error::forbidden(format!(
            "a webhook delivers under your rights, which lack {reading}"
        )));
    }
    ebl_outbound::check_url("url", &fields.url, cx).await.map(drop)
}

/// The status and the throttle can change while the record does not, so where they differ from what
/// it holds, the revision is one that is made from all three.
async fn view(record: Versioned<WebhookRecord>, cx: &Context) -> Result<Versioned<Webhook>> {
    let present = (owner::status(&record, cx).await?, Throttle::until(&record.id(), cx).await?);
    let mut view = record.map(|record| record.webhook);
    if present != (view.status, None) {
        let digest = digest(&SHA256, json!([view.revision, present]).to_string().as_bytes());
        view.revision = Revision(u64::from_be_bytes(array::from_fn(|at| digest.as_ref()[at])));
    }
    (view.value.status, view.value.throttled_until) = present;
    Ok(view)
}

/// [`Tx::edit`], with the caller's precondition on the revision that [`view`] shows.
async fn edit(id: &str, tx: &Tx) -> Result<WebhookRecord> {
    let (record, cx) = (tx.records::<WebhookRecord>().get(id).await?, tx.context());
    cx.precondition().check(Some(view(record.clone(), cx).await?.revision))?;
    Ok(record.value)
}

impl Handle<CreateWebhook> for Webhooks {
    async fn handle(
        &mut self,
        create: CreateWebhook,
        cx: &Context,
    ) -> Result<Versioned<NewWebhook>> {
        check(&create.fields, cx).await?;
        let (storage, caller, id, key) =
            (cx.storage()?, cx.caller(), new_id("whk"), random_secret()?);
        let record = WebhookRecord {
            sealed_key: storage.vault().seal(&id, key.as_bytes())?,
            webhook: Webhook::new(id, create.fields, caller.actor(), Timestamp::now()),
            client_uid: cx.client().uid().into(),
            owner_client_uid: caller.client().uid().into(),
            owner_limits: caller.limits().map(Into::into),
            after_event: storage.log().latest().await?,
            owner_resets: Some(owner::resets_of_caller(cx).await?),
            possible_keys: Vec::new(),
        };
        let written = cx.transact(async |tx| {
            tx.hold(tx.guard("webhooks").await?);
            if tx.records::<WebhookRecord>().all().collect().await?.len() >= MAX_WEBHOOKS {
                return Err(Error::conflict(format!(
                    "a client may have {MAX_WEBHOOKS} webhooks; delete one first"
                )));
            }
            tx.put(&record).await
        });
        let secret = format!("whsec_{}", BASE64.encode(key.as_bytes()));
        Ok(written.await?.map(|()| NewWebhook::new(record.webhook, secret)))
    }
}

impl Handle<ListWebhooks> for Webhooks {
    async fn handle(&mut self, list: ListWebhooks, cx: &Context) -> Result<Page<Webhook>> {
        let page = cx
            .records::<WebhookRecord>()
            .all()
            .containing(list.q.as_deref(), |it| &it.webhook.fields.url)
            .page(&list.paging)
            .await?;
        let mut webhooks = Vec::new();
        for record in page.items {
            webhooks.push(view(Versioned::new(record, Revision::default()), cx).await?.value);
        }
        Ok(Page::new(webhooks, page.next_cursor))
    }
}

impl Handle<GetWebhook> for Webhooks {
    async fn handle(&mut self, get: GetWebhook, cx: &Context) -> Result<Versioned<Webhook>> {
        view(cx.records().get(&get.id).await?, cx).await
    }
}

impl Handle<UpdateWebhook> for Webhooks {
    async fn handle(&mut self, update: UpdateWebhook, cx: &Context) -> Result<Versioned<Webhook>> {
        let updated = cx.transact(async |tx| {
            let mut record = edit(&update.id, &tx).await?;
            let fields: WebhookFields = update.patch.apply(&record.webhook.fields)?;
            check(&fields, cx).await?;
            if fields.url != record.webhook.fields.url {
                tx.remove::<Throttle>(&update.id).await?;
                tx.wake::<DeliveryRecord>(&update.id);
            }
            let (old, mut former) = (&record.webhook.fields, None);
            if (fields.all_clients, &fields.pattern) != (old.all_clients, &old.pattern) {
                let latest = cx.storage()?.log().latest().await?;
                former = Some(Selection::of(&record).ended_after(latest));
                record.after_event = latest;
            }
            (record.webhook.fields, record.webhook.status) = (fields, WebhookStatus::Active);
            // Or else a new URL would get what only the former owner may see.
            record.webhook.owner = cx.caller().actor();
            record.owner_client_uid = cx.caller().client().uid().into();
            record.owner_limits = cx.caller().limits().map(Into::into);
            record.owner_resets = Some(owner::resets_of_caller(cx).await?);
            record.possible_keys.clear();
            tx.put(&record).await?;
            if let Some(former) = former {
                tx.put(&former).await?;
            }
            Ok(record)
        });
        view(updated.await?, cx).await
    }
}

impl Handle<DeleteWebhook> for Webhooks {
    async fn handle(&mut self, delete: DeleteWebhook, cx: &Context) -> Result<()> {
        cx.transact(async |tx| tx.delete(&edit(&delete.id, &tx).await?).await).await.map(drop)
    }
}

impl Handle<ListDeliveries> for Webhooks {
    async fn handle(&mut self, list: ListDeliveries, cx: &Context) -> Result<Page<Delivery>> {
        cx.records::<WebhookRecord>().get(&list.id).await?;
        let page = DeliveryRecord::all_of(&list.id, cx).reversed().page(&list.paging).await?;
        Ok(page.map(|record| record.delivery))
    }
}

impl Handle<Redeliver> for Webhooks {
    async fn handle(&mut self, redeliver: Redeliver, cx: &Context) -> Result<Delivery> {
        let queued = cx.transact(async |tx| {
            tx.get::<WebhookRecord>(&redeliver.id).await?;
            let mut record: DeliveryRecord =
                tx.get(&DeliveryRecord::id_of(&redeliver.id, redeliver.event_id)).await?;
            record.start_over();
            tx.put(&record).await?;
            let mut event = Event::new(REPEATED, cx).about(record.resource());
            event.record_id = Some(record.webhook_id);
            tx.log(event)?;
            Ok(record.delivery)
        });
        Ok(queued.await?.value)
    }
}
