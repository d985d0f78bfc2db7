//! Listing, renaming and suspending clients.

use ebl_api::Lookup;
use ebl_api::client::{
    ATTRIBUTES_SCHEMA, Client, ClientFields, ClientStatus, EnsureSystem, GetClient, ListClients,
    UpdateClient,
};
use ebl_bus::{Context, Handle, Manifest, Operation, Page, Result, Service, Versioned};
use ebl_migrations::Migration;
use ebl_store::Stored;
use jiff::Timestamp;

use crate::record::ClientRecord;
use crate::rules::{check_attributes, require_not_system, require_same};

const SYSTEM: &str = ebl_bus::Client::SYSTEM;

pub(crate) struct Clients;

impl Service for Clients {
    const CONTEXT: &str = "client";
    const ABOUT: &str = "Customer organisations (tenants), and the apps that sign in to them.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<ListClients>()
            .handle::<GetClient>()
            .handle::<UpdateClient>()
            .handle::<EnsureSystem>()
            .annex(ATTRIBUTES_SCHEMA.declaration())
            .annex(Migration::reindex::<ClientRecord>(1, "index the words of clients", &["word"]))
            .annex(Migration::count::<ClientRecord>(2));
    }
}

impl Handle<ListClients> for Clients {
    async fn handle(&mut self, list: ListClients, cx: &Context) -> Result<Page<Client>> {
        let clients = cx.records::<ClientRecord>();
        let query = match Lookup::of(list.q.as_deref(), list.external_id.as_deref())? {
            Lookup::Words(q) => clients.by("word").search(q),
            Lookup::ExternalId(id) => clients.by("external_id").is(id),
            Lookup::All => clients.all(),
        };
        Ok(query.page(&list.paging).await?.map(ClientRecord::view))
    }
}

impl Handle<GetClient> for Clients {
    async fn handle(&mut self, _: GetClient, cx: &Context) -> Result<Versioned<Client>> {
        let record = cx.records().get(cx.client().id()).await?;
        require_same(&record, cx).map(|()| record.map(ClientRecord::view))
    }
}

impl Handle<UpdateClient> for Clients {
    async fn handle(&mut self, update: UpdateClient, cx: &Context) -> Result<Versioned<Client>> {
        cx.transact(async |tx| {
            let mut record: ClientRecord = tx.edit(cx.client().id()).await?;
            require_same(&record, cx)?;
            let old = &record.client.fields;
            let new = update.patch.keeping("status")?.apply(old)?;
            // The portal may bill or route by these, so they are not the client's own to change.
            if (new.status, &new.external_id, &new.attributes, &new.domains)
                != (old.status, &old.external_id, &old.attributes, &old.domains)
            {
                cx.require_operator(&UpdateClient::SPEC.address().into()).await?;
            }
            if new.attributes != old.attributes {
                check_attributes(&new, cx).await?;
            }
            if new.status != old.status && new.status == ClientStatus::Suspended {
                require_not_system(cx)?;
                record.epoch += 1;
                tx.exempt_from_quota();
            }
            record.client.fields = new;
            tx.put(&record).await?;
            Ok(record.client)
        })
        .await
    }
}

impl Handle<EnsureSystem> for Clients {
    async fn handle(&mut self, _: EnsureSystem, cx: &Context) -> Result<()> {
        cx.transact(async |tx| {
            if tx.find::<ClientRecord>(SYSTEM).await?.is_some() {
                return Ok(());
            }
            let fields = ClientFields::new("System".parse()?);
            let client = Client::new(SYSTEM.parse()?, SYSTEM, fields, Timestamp::now());
            tx.put(&ClientRecord { client, epoch: 0 }).await
        })
        .await
        .map(drop)
    }
}
