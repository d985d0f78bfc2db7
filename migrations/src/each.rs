//! Walks for steps that are safe to repeat, and so keep no note of how far they have come.

use ebl_bus::{Client, Context, Result};
use ebl_store::{ClientLookup, Record, Storage, Stored, Tx};
use serde_json::Value;

/// Runs `work` for the id of every `T`, a hundred in each transaction. Each is in its client, which
/// it knows by the uid alone.
///
/// It fails the restore of a client whose backup has a server-wide `T`, as only [`rewrite_each`]
/// reaches that.
pub async fn for_each_record<T: Record, F: Future<Output = Result<()>>>(
    cx: &Context,
    work: impl Fn(Tx, String) -> F,
) -> Result<()> {
    Storage::require_none_arriving(T::KIND, cx)?;
    for_each_stored::<T, F>(cx, work).await
}

/// The server-wide records in a client's backup are not among the stored ones until they are checked.
pub(crate) fn is_arriving<T: Record>(cx: &Context) -> Result<bool> {
    Ok(T::KIND.is_server_wide() && cx.storage()?.is_for_one_client())
}

pub(crate) async fn for_each_stored<T: Record, F: Future<Output = Result<()>>>(
    cx: &Context,
    work: impl Fn(Tx, String) -> F,
) -> Result<()> {
    for cx in contexts_of::<T>(cx).await? {
        let mut ids = cx.records::<T>().ids_after(None).await?;
        while let Some(last) = ids.last() {
            cx.transact(async |tx| {
                for id in &ids {
                    work(tx.clone(), id.clone()).await?;
                }
                Ok(())
            })
            .await?;
            ids = cx.records::<T>().ids_after(Some(last)).await?;
        }
    }
    Ok(())
}

/// Has `change` work on the JSON of every `T`, in the context of its client. The revisions stay.
pub async fn rewrite_each<T: Record>(
    cx: Context,
    change: impl Fn(&mut Value, &Context) -> Result<()> + Copy + Send + Sync,
) -> Result<()> {
    if is_arriving::<T>(&cx)? {
        return Storage::rewrite_arrivals(T::KIND.noun(), &change, &cx).await;
    }
    let rewrite = move |tx: Tx, id: String| async move {
        tx.rewrite_keeping_revision::<T>(&id, |json| change(json, tx.context())).await
    };
    for_each_stored::<T, _>(&cx, rewrite).await
}

/// A context in each client that has data. A deleted client is among them, with its uid for an id.
pub async fn in_each_client(cx: &Context) -> Result<Vec<Context>> {
    let mut contexts = in_each_client_by_uid(cx).await?;
    for cx in &mut contexts {
        if let Some(named) = ClientLookup::enter(cx.client().uid(), cx).await? {
            *cx = named;
        }
    }
    Ok(contexts)
}

/// [`in_each_client`] for work that needs no client's id, and so no node that runs `client`.
pub async fn in_each_client_by_uid(cx: &Context) -> Result<Vec<Context>> {
    let uids = cx.storage()?.client_uids().await?;
    Ok(Vec::from_iter(uids.iter().map(|uid| cx.in_client(Client::from(uid)))))
}

/// One for each client that may have a `T`.
pub(crate) async fn contexts_of<T: Record>(cx: &Context) -> Result<Vec<Context>> {
    if !T::KIND.is_server_wide() {
        return in_each_client_by_uid(cx).await;
    }
    Ok(Vec::from_iter((!is_arriving::<T>(cx)?).then(|| cx.clone())))
}
