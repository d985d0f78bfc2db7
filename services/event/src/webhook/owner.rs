//! What a webhook's owner may see, through the key that they used.

use ebl_api::authn::IsKeyWorking;
use ebl_api::authz::CheckPermission;
use ebl_api::client::FindClientByUid;
use ebl_api::event::{ListEvents, WebhookStatus};
use ebl_bus::{Caller, CallerKind, Client, Context, Event, Operation, Pattern, Result};
use ebl_store::Stored;

use super::records::WebhookRecord;
use crate::visibility::shown;

/// The key is asked about each time, as it can also expire, or rest and work again.
pub(super) async fn status(record: &WebhookRecord, cx: &Context) -> Result<WebhookStatus> {
    let owner = &record.webhook.owner;
    let Some(key) = &owner.key else { return Ok(record.webhook.status) };
    let home = cx.as_service().in_client(Client::new(&*owner.client, &*record.owner_client_uid));
    let is_working = home.call(IsKeyWorking::new(&key.id)).await?;
    Ok(if is_working { record.webhook.status } else { WebhookStatus::KeyEnded })
}

pub(super) async fn client(uid: &str, cx: &Context) -> Result<Option<Client>> {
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
    let resource =
        entry.event.resource.as_ref().filter(|_| entry.event.client_uid == cx.client().uid());
    check.resource =
        resource.map(ToString::to_string).filter(|path| path.parse::<ebl_bus::Resource>().is_ok());
    if owner.kind() != CallerKind::Service && !cx.call(check).await?.allowed {
        return Ok(None);
    }
    shown(entry, &cx.as_caller(owner)).await.map(Some)
}
