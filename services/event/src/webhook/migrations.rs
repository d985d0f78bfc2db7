//! Brings stored webhooks up to date.

use ebl_api::authn::{ApiKey, ListAppKeys, ListUserKeys};
use ebl_bus::{ActorKey, CallerKind, Client, Context, ErrorKind, Paging, Pattern, Result};
use ebl_store::Stored;
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::records::WebhookRecord;

/// One subscriber used to queue the deliveries of all clients. Each goes on from where that stood.
pub(super) async fn start_cursors(cx: Context) -> Result<()> {
    let is_ours = |it: &&ebl_bus::Subscription| {
        it.context() == cx.service() && it.is_durable() && *it.pattern() == Pattern::ALL
    };
    let Some(subscription) = cx.bus().subscriptions().find(is_ours) else { return Ok(()) };
    let position = cx.storage()?.log().position(subscription).await?;
    let mut webhooks = WebhookRecord::everywhere(&cx).stream();
    while let Some(record) = webhooks.try_next().await? {
        set(&record, "/after_event", record.after_event.max(position).into(), &cx).await?;
    }
    Ok(())
}

/// Only the limits of the owner's token were kept. They tell the key if just one has them.
/// If none has, it was most likely revoked, and the webhook stops until someone takes it over.
pub(super) async fn name_keys(cx: Context) -> Result<()> {
    let is_limited =
        |it: &WebhookRecord| it.owner_limits.is_some() && it.webhook.owner.key.is_none();
    let mut webhooks = WebhookRecord::everywhere(&cx).filter(is_limited).stream();
    while let Some(record) = webhooks.try_next().await? {
        let mut keys = keys_of_owner(&record, &cx).await?;
        keys.retain(|key| key.permissions == record.owner_limits);
        let id = match &keys[..] {
            [] => "key_unknown",
            [key] => &key.id,
            _ => continue,
        };
        let mut owner = record.webhook.owner.clone();
        owner.key = Some(Box::new(ActorKey::new(id, None)));
        set(&record, "/webhook/owner", json!(owner), &cx).await?;
    }
    Ok(())
}

async fn keys_of_owner(record: &WebhookRecord, cx: &Context) -> Result<Vec<ApiKey>> {
    let owner = &record.webhook.owner;
    let cx = cx.in_client(Client::new(&*owner.client, &*record.owner_client_uid));
    let (mut keys, mut paging) = (Vec::new(), Paging::default());
    loop {
        let (mut of_app, mut of_user) = (ListAppKeys::new(&owner.id), ListUserKeys::new(&owner.id));
        (of_app.paging, of_user.paging) = (paging.clone(), paging.clone());
        let page = match owner.kind {
            CallerKind::App => cx.call(of_app).await,
            _ => cx.call(of_user).await,
        };
        let page = match page {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(keys),
            page => page?,
        };
        keys.extend(page.items);
        paging.cursor = page.next_cursor;
        if paging.cursor.is_none() {
            return Ok(keys);
        }
    }
}

async fn set(record: &WebhookRecord, pointer: &str, value: Value, cx: &Context) -> Result<()> {
    let change = |stored: &mut Value| {
        stored.pointer_mut(pointer).into_iter().for_each(|field| field.clone_from(&value));
        Ok(())
    };
    let rewrite = async |tx: ebl_store::Tx| {
        tx.rewrite_keeping_revision::<WebhookRecord>(&record.webhook.id, change).await
    };
    record.key().home(cx).transact(rewrite).await.map(drop)
}
