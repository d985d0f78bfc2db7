//! What a webhook's owner may see, through the key that they used.

use ebl_api::authn::revocations::owner_of_deleted_key;
use ebl_api::authn::{CountResets, IsKeyWorking, VerifyCredential};
use ebl_api::authz::CheckPermission;
use ebl_api::client::FindClientByUid;
use ebl_api::event::{ListEvents, WebhookStatus};
use ebl_bus::{
    Actor, Caller, CallerKind, Client, ClientUid, Context, Event, Operation, Pattern, Result,
};
use ebl_store::{Stored, Tx};

use super::records::WebhookRecord;
use crate::visibility::shown;

/// The key is asked about each time, as it can also expire, or rest and work again.
pub(super) async fn status(record: &WebhookRecord, cx: &Context) -> Result<WebhookStatus> {
    let owner = &record.webhook.owner;
    let home = cx.as_service().in_client(Client::new(&*owner.client, &record.owner_client_uid));
    let possible = record.possible_keys.iter().filter(|key| !cx.is_past(key.expires_at));
    let mut keys = Vec::from_iter(possible.map(|key| &key.id));
    keys.extend(owner.key.as_ref().map(|key| &key.id));
    for id in keys {
        if !home.call(IsKeyWorking::new(id)).await? {
            return Ok(WebhookStatus::KeyEnded);
        }
    }
    if owner.key.is_none() && Some(resets(owner, &home).await?) != record.owner_resets {
        return Ok(WebhookStatus::PasswordReset);
    }
    Ok(record.webhook.status)
}

/// What a webhook that the caller makes or takes over notes as its `owner_resets`.
pub(super) async fn resets_of_caller(cx: &Context) -> Result<u64> {
    let home = cx.as_service().in_client(cx.caller().client().clone());
    let count = resets(&cx.caller().actor(), &home).await?;
    // A reset that came before that read has ended the caller. One after it stops the webhook.
    if let Some(credential) = cx.caller().credential().filter(|_| count > 0) {
        home.call(VerifyCredential::new(credential)).await?;
    }
    Ok(count)
}

async fn resets(owner: &Actor, home: &Context) -> Result<u64> {
    // A program's own `authn` may know nothing of resets.
    let is_counted = home.bus().entry(CountResets::SPEC.address().as_str()).is_some();
    if owner.kind != CallerKind::User || !is_counted {
        return Ok(0);
    }
    home.call(CountResets::new(&owner.id)).await
}

/// Ties to a revoked key the webhooks that it may have made, so that they stay stopped when its time
/// would have run out.
pub(super) async fn after_revocation(event: &Event, cx: &Context) -> Result<()> {
    let Some((owner, id)) = owner_of_deleted_key(event).zip(event.record_id.as_ref()) else {
        return Ok(());
    };
    let unsure = cx.records::<WebhookRecord>().across_clients("unknown_key").is(owner);
    for webhook in unsure.collect().await? {
        let key = webhook.key();
        let Some(home) = client(&key.client_uid, cx).await? else { continue };
        let tie = async |tx: Tx| match tx.find::<WebhookRecord>(&key.id).await? {
            Some(mut record) if record.possible_keys.iter().any(|it| it.id == *id) => {
                record.tie_to(id);
                tx.put(&record).await
            }
            _ => Ok(()),
        };
        cx.in_client(home).transact(tie).await?;
    }
    Ok(())
}

pub(super) async fn client(uid: &ClientUid, cx: &Context) -> Result<Option<Client>> {
    Ok(cx.call(FindClientByUid::new(uid)).await?.as_ref().map(Client::from))
}

/// The event as the webhook's owner would be shown it now, if at all.
pub(super) async fn as_owner_sees(
    number: u64,
    record: &WebhookRecord,
    cx: &Context,
) -> Result<Option<Event>> {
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
    if entry.event.client_uid == cx.client().uid() {
        let path = entry.event.resource.as_ref().map(ToString::to_string);
        check.resource = path.filter(|path| path.parse::<ebl_bus::Resource>().is_ok());
        check.owner = entry.owner().map(Into::into);
    }
    if owner.kind() != CallerKind::Service && !cx.call(check).await?.allowed {
        return Ok(None);
    }
    shown(entry, &cx.as_caller(owner)).await.map(Some)
}
