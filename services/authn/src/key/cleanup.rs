//! Deletes the keys that an event has ended, so that the audit trail and webhooks learn of it.

use ebl_api::client;
use ebl_bus::{Client, Context, Event, Result};
use ebl_store::{Query, Record, Stored};
use futures_util::TryStreamExt;

use super::{Key, Standing};

/// After a user or an app was deleted, or a password was set.
pub(crate) async fn of_subject(id: &str, cx: &Context) -> Result<()> {
    for keys in [Key::of(id, cx), Key::made_by(id, cx)] {
        let mut keys = keys.stream();
        while let Some(key) = keys.try_next().await? {
            if key.standing(cx).await? == Standing::Ended {
                end(&key, cx).await?;
            }
        }
    }
    Ok(())
}

/// A maker was active, so any later change of their status shows that they have been disabled.
pub(crate) async fn after_user_change(event: &Event, cx: &Context) -> Result<()> {
    let changes_status = event.changes.iter().any(|change| change.field == "status");
    let Some(id) = event.record_id.as_deref().filter(|_| changes_status) else { return Ok(()) };
    let time = event.time;
    end_all(Key::made_by(id, cx).filter(move |key| key.shown.created_at <= time), cx).await
}

pub(crate) async fn of_parent(key_id: &str, cx: &Context) -> Result<()> {
    end_all(Key::made_with(key_id, cx), cx).await
}

async fn end_all(keys: Query<Key>, cx: &Context) -> Result<()> {
    keys.stream().try_for_each(async |key| end(&key, cx).await).await
}

pub(super) async fn end(key: &Key, cx: &Context) -> Result<()> {
    // A deleted client's keys go with it.
    let Some(home) = client::find_by_uid(&key.client_uid, cx).await? else { return Ok(()) };
    let cx = cx.in_client(Client::from(&home));
    let ended = cx.transact(async |tx| match tx.find::<Key>(&key.id()).await? {
        Some(key) => key.end(&tx).await,
        None => Ok(()),
    });
    ended.await.map(drop)
}
