//! Deleting a client, bringing it back, and purging it. Each is one commit.

use std::time::Duration;

use ebl_api::client::{
    AdoptClient, Client, ClientStatus, DELETED, DeleteClient, DeletedClient, ListDeletedClients,
    PurgeDeletedClient, RESTORED, RestoreDeletedClient, TRASHED,
};
use ebl_api::config::Policy;
use ebl_bus::{Address, Context, Error, Event, Handle, Manifest, Page, Result, Service, Versioned};
use ebl_store::{ManifestExt, Record, Stored, Tx, is_id};
use jiff::Timestamp;

use crate::creation::UID_PREFIX;
use crate::record::{ClientRecord, DeletedRecord, Unlogged};
use crate::rules::{check_attributes, require_not_system, require_same};

const KEEP_DELETED: Policy<u32> = Policy::new(
    "ebl.client.keep_deleted_seconds",
    "How long a client can be restored after its deletion. It is read in `system`.",
    "2592000",
    r#"{"type": "integer", "minimum": 0, "maximum": 315360000}"#,
)
.server_wide();

pub(crate) struct Deletion;

impl Service for Deletion {
    const CONTEXT: &str = "client";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<DeleteClient>()
            .handle::<ListDeletedClients>()
            .handle::<RestoreDeletedClient>()
            .handle::<PurgeDeletedClient>()
            .handle::<AdoptClient>()
            .annex(KEEP_DELETED.declaration())
            .on_expiry(purge);
    }
}

/// Logs in the client's own trail, and returns the client.
fn log(address: Address, record: &ClientRecord, tx: &Tx) -> Result<ebl_bus::Client> {
    let client = ebl_bus::Client::new(&*record.client.id, &record.client.uid);
    let mut event =
        Event::new(address, &tx.context().in_client(client.clone())).about(record.resource());
    event.record_id = Some(record.id());
    tx.exempt_from_quota();
    tx.log(event).map(|()| client)
}

async fn purge(deleted: DeletedRecord, tx: Tx) -> Result<()> {
    tx.delete(&deleted).await?;
    tx.retire(log(DELETED, &deleted.record, &tx)?)
}

/// Gives a client its place among the others again.
async fn reinstate(record: ClientRecord, tx: &Tx) -> Result<Client> {
    if let Some(external_id) = &record.client.fields.external_id
        && let Some(other) =
            tx.records::<ClientRecord>().find_by("external_id", [external_id]).await?
    {
        let detail = format!(
            "the client `{}` now has its `external_id`, {external_id}; change that one's first",
            other.client.id
        );
        return Err(Error::conflict(detail).with_code("already_exists"));
    }
    let record = Unlogged(record);
    tx.insert(&record).await?;
    log(RESTORED, &record.0, tx).map(|_| record.0.client)
}

impl Handle<DeleteClient> for Deletion {
    async fn handle(&mut self, delete: DeleteClient, cx: &Context) -> Result<()> {
        require_not_system(cx)?;
        let kept_for = KEEP_DELETED.read(cx).await?;
        cx.transact(async |tx| {
            let record: ClientRecord = tx.edit(cx.client().id()).await?;
            require_same(&record, cx)?;
            if record.client.fields.status != ClientStatus::Suspended {
                let detail = "only a suspended client can be deleted; set its `status` first";
                return Err(Error::conflict(detail).with_code("not_suspended"));
            }
            if delete.purge || kept_for == 0 {
                tx.delete(&record).await?;
                return tx.retire(cx.client().clone());
            }
            tx.remove::<Unlogged>(&record.id()).await?;
            log(TRASHED, &record, &tx)?;
            let deleted_at = Timestamp::now();
            let purge_at = deleted_at + Duration::from_secs(kept_for.into());
            tx.put(&DeletedRecord { record, deleted_at, purge_at }).await
        })
        .await
        .map(drop)
    }
}

impl Handle<ListDeletedClients> for Deletion {
    async fn handle(
        &mut self,
        list: ListDeletedClients,
        cx: &Context,
    ) -> Result<Page<DeletedClient>> {
        let page = cx.records::<DeletedRecord>().page(&list.paging).await?;
        Ok(page.map(|it| DeletedClient::new(it.record.client, it.deleted_at, it.purge_at)))
    }
}

impl Handle<RestoreDeletedClient> for Deletion {
    async fn handle(
        &mut self,
        restore: RestoreDeletedClient,
        cx: &Context,
    ) -> Result<Versioned<Client>> {
        let restored = cx.transact(async |tx| {
            let deleted: DeletedRecord = tx.get(&restore.uid).await?;
            tx.delete(&deleted).await?;
            let mut record = deleted.record;
            record.client.id = restore.id.clone().unwrap_or(record.client.id);
            reinstate(record, &tx).await
        });
        let restored = restored.await?;
        Ok(Versioned::new(restored.value, restored.revision))
    }
}

impl Handle<PurgeDeletedClient> for Deletion {
    async fn handle(&mut self, input: PurgeDeletedClient, cx: &Context) -> Result<()> {
        cx.transact(async |tx| purge(tx.get(&input.uid).await?, tx).await).await.map(drop)
    }
}

impl Handle<AdoptClient> for Deletion {
    async fn handle(
        &mut self,
        AdoptClient { client, .. }: AdoptClient,
        cx: &Context,
    ) -> Result<()> {
        if !is_id(UID_PREFIX, &client.uid) {
            return Err(Error::invalid("the backup names no client that can be restored"));
        }
        check_attributes(&client.fields, cx).await?;
        // It lies past each epoch that the client has had since its backup, so no token revives.
        let epoch = Timestamp::now().as_second().unsigned_abs();
        cx.transact(async |tx| {
            let uid = &client.uid;
            let advice = match tx.records::<ClientRecord>().find_by("uid", [uid]).await? {
                Some(live) => {
                    format!("as `{}`; suspend it and delete it with `purge=true`", live.client.id)
                }
                None if tx.find::<DeletedRecord>(uid).await?.is_some() => {
                    format!(
                        "as a deleted one; restore that, or purge it at /v1/deleted-clients/{uid}"
                    )
                }
                None => {
                    return reinstate(ClientRecord { client: client.clone(), epoch }, &tx).await;
                }
            };
            let detail =
                format!("ids are unique in a server, and this one still has the client {advice}");
            Err(Error::conflict(detail).with_code("already_exists"))
        })
        .await
        .map(drop)
    }
}
