//! Webhooks in the backup of a client. They go on from the restore, and send nothing from before it.

use ebl_api::event::WebhookStatus;
use ebl_bus::{CallerKind, Result};
use ebl_store::{Arrival, Stored, Transfer};

use super::queue::Cursor;
use super::records::{DeliveryRecord, WebhookRecord};
use super::selection::Selection;
use super::throttle::Throttle;

pub(super) fn all() -> [Transfer; 5] {
    [
        Transfer::check(arrive),
        Transfer::leave::<DeliveryRecord>(
            "deliveries are not carried, whether they were made or not",
        ),
        Transfer::skip::<Cursor>(),
        Transfer::skip::<Selection>(),
        Transfer::skip::<Throttle>(),
    ]
}

/// A webhook delivers under its owner's rights, so a file must not lend it an outsider's.
async fn arrive(mut record: WebhookRecord, arrival: Arrival) -> Result<Option<WebhookRecord>> {
    let (cx, owner) = (arrival.context(), &record.webhook.owner);
    let is_subject = matches!(owner.kind, CallerKind::User | CallerKind::App);
    // The client's own users are hidden still, so whoever is found is an outsider.
    let is_own = is_subject
        && record.owner_client_uid == cx.client().uid()
        && ebl_api::Subject::find(&owner.id, cx).await?.is_none();
    if !is_own && !arrival.is_trusted() {
        arrival.report(
            "its owner is not of this client, so it is disabled; take it over with a PATCH of {}",
        );
        (record.webhook.status, record.owner_client_uid) =
            (WebhookStatus::Disabled, cx.client().uid().into());
    }
    (record.client_uid, record.webhook.fields.all_clients) = (cx.client().uid().into(), false);
    record.after_event = cx.storage()?.log().latest().await?;
    Ok(Some(record))
}
