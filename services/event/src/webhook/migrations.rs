//! Brings stored webhooks up to date.

use std::collections::HashMap;

use ebl_api::authn::revocations::{Revocations, may_have_been_used};
use ebl_api::authn::{ApiKey, ListAppKeys, ListUserKeys};
use ebl_bus::{CallerKind, Client, Context, Error, ErrorKind, Paging, Pattern, Result};
use ebl_store::{LogEntry, Stored, Tx};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::records::{PossibleKey, WebhookRecord};

/// One subscriber used to queue the deliveries of all clients. Each goes on from where that stood.
pub(super) async fn start_cursors(cx: Context) -> Result<()> {
    let is_ours = |it: &&ebl_bus::Subscription| {
        it.context() == cx.service() && it.is_durable() && *it.pattern() == Pattern::ALL
    };
    let Some(subscription) = cx.bus().subscriptions().find(is_ours) else { return Ok(()) };
    let position = cx.storage()?.log().position(subscription).await?;
    let mut webhooks = WebhookRecord::everywhere(&cx).stream();
    while let Some(record) = webhooks.try_next().await? {
        amend(&record, |it| it.after_event = it.after_event.max(position), &cx).await?;
    }
    Ok(())
}

/// Only the limits of the owner's token were kept. A webhook stops, until someone takes it over,
/// with any key that may have been that token, and with a later reset of its owner's password.
pub(super) async fn name_keys(cx: Context) -> Result<()> {
    let (mut revocations, mut changed_at, mut first) =
        (Revocations::default(), HashMap::new(), None);
    let mut entries = cx.storage()?.log().walk(Pattern::ALL);
    while let Some(LogEntry { event, .. }) = entries.try_next().await? {
        first.get_or_insert(event.time);
        revocations.note(&event);
        if matches!(event.address.as_str(), "event/created/webhook" | "event/updated/webhook") {
            changed_at.extend(event.record_id.map(|id| (id, event.time)));
        }
    }
    let is_unsure = |it: &WebhookRecord| it.webhook.owner.key.is_none();
    let mut webhooks = WebhookRecord::everywhere(&cx).filter(is_unsure).stream();
    while let Some(record) = webhooks.try_next().await? {
        let time = match changed_at.get(&record.webhook.id) {
            Some(&time) => time..=time,
            // It was last changed before the events that are kept.
            None => record.webhook.created_at..=first.unwrap_or_else(Timestamp::now),
        };
        let mut keys = keys_of_owner(&record, &cx).await?;
        keys.retain(|key| {
            key.permissions == record.owner_limits
                && may_have_been_used(key, key.last_used_at, &time)
        });
        let revoked = revocations.held_by(&record.webhook.owner.id, &time);
        let possible =
            |key: &ApiKey| PossibleKey { id: key.id.clone(), expires_at: key.expires_at };
        let may_be_from_session =
            record.owner_limits.is_none() && !revocations.is_without_session(&record.webhook.id);
        let name = |record: &mut WebhookRecord| match (revoked, &record.owner_limits, &keys[..]) {
            _ if may_be_from_session => {}
            (Some(id), ..) => record.tie_to(id),
            // A session has no limits, so this was a key that is gone, or an access token.
            (None, Some(_), []) => record.tie_to("key_unknown"),
            (None, Some(_), [key]) => record.tie_to(&key.id),
            (None, _, keys) => record.possible_keys = keys.iter().map(possible).collect(),
        };
        let was_reset = revocations.was_reset(&record.webhook.owner.id, *time.start());
        let change = |record: &mut WebhookRecord| {
            record.owner_resets.take_if(|_| was_reset);
            name(record);
        };
        amend(&record, change, &cx).await?;
    }
    Ok(())
}

async fn keys_of_owner(record: &WebhookRecord, cx: &Context) -> Result<Vec<ApiKey>> {
    let owner = &record.webhook.owner;
    let cx = cx.in_client(Client::new(&*owner.client, &record.owner_client_uid));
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

async fn amend(
    record: &WebhookRecord,
    change: impl Fn(&mut WebhookRecord),
    cx: &Context,
) -> Result<()> {
    let change = |stored: &mut Value| {
        let mut record = serde_json::from_value(stored.take()).map_err(Error::internal)?;
        change(&mut record);
        *stored = json!(record);
        Ok(())
    };
    let rewrite = async |tx: Tx| {
        tx.rewrite_keeping_revision::<WebhookRecord>(&record.webhook.id, change).await
    };
    record.key().home(cx).transact(rewrite).await.map(drop)
}
