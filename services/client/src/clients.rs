//! Creating, finding, suspending and deleting clients.

use ebl_api::client::{
    ATTRIBUTES_SCHEMA, Client, ClientFields, ClientState, ClientStatus, CreateClient, DeleteClient,
    EnsureSystem, FindClient, FindClientByUid, GetClient, ListClients, UpdateClient,
};
use ebl_bus::{
    Context, Error, Handle, Manifest, Operation, Page, Resource, Result, Service, Versioned,
};
use ebl_store::{Index, Kind, Record, Stored, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const SYSTEM: &str = ebl_bus::Client::SYSTEM;

#[derive(Serialize, Deserialize)]
struct ClientRecord {
    client: Client,
    epoch: u64,
}

impl Record for ClientRecord {
    const KIND: Kind = Kind::new("client").server_wide();

    fn id(&self) -> String {
        self.client.id.to_string()
    }

    fn index(&self, index: &mut Index) {
        let Client { id, uid, fields, .. } = &self.client;
        index.unique("uid", [uid]);
        if let Some(external_id) = &fields.external_id {
            index.unique("external_id", [external_id]);
        }
        index.words("word", &format!("{id} {}", fields.name));
    }

    fn resource(&self) -> Resource {
        Resource::new(["clients", &self.client.id])
    }

    fn audited(&self) -> Value {
        json!(self.client.fields)
    }

    fn home(&self) -> Option<ebl_bus::Client> {
        Some(ebl_bus::Client::new(&*self.client.id, &*self.client.uid))
    }
}

fn view(record: Versioned<ClientRecord>) -> Versioned<Client> {
    record.map(|record| record.client)
}

fn state(record: Versioned<ClientRecord>) -> ClientState {
    let ClientRecord { client: Client { id, uid, fields, .. }, epoch } = record.value;
    ClientState::new(&*id, uid, &*fields.name, fields.status, epoch)
}

/// The slug may have gone to another client since this request was let in.
fn require_same(record: &ClientRecord, cx: &Context) -> Result<()> {
    if record.client.uid == cx.client().uid() {
        Ok(())
    } else {
        Err(Error::not_found("there is no such client"))
    }
}

async fn check_attributes(fields: &ClientFields, cx: &Context) -> Result<()> {
    let in_system = cx.in_client(ebl_bus::Client::system());
    ATTRIBUTES_SCHEMA.check("attributes", fields.attributes.clone().into(), &in_system).await
}

pub(crate) struct Clients;

impl Service for Clients {
    const CONTEXT: &str = "client";
    const ABOUT: &str = "Customer organisations (tenants), and the apps that sign in to them.";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .handle::<CreateClient>()
            .handle::<ListClients>()
            .handle::<GetClient>()
            .handle::<UpdateClient>()
            .handle::<DeleteClient>()
            .handle::<FindClient>()
            .handle::<FindClientByUid>()
            .handle::<EnsureSystem>()
            .annex(ATTRIBUTES_SCHEMA.declaration());
    }
}

impl Handle<CreateClient> for Clients {
    async fn handle(&mut self, create: CreateClient, cx: &Context) -> Result<Versioned<Client>> {
        let mut fields = ClientFields::new(create.name);
        (fields.external_id, fields.attributes) = (create.external_id, create.attributes);
        check_attributes(&fields, cx).await?;
        let client = Client::new(create.id, new_id("cli"), fields, Timestamp::now());
        cx.records().create(ClientRecord { client, epoch: 0 }).await.map(view)
    }
}

impl Handle<ListClients> for Clients {
    async fn handle(&mut self, list: ListClients, cx: &Context) -> Result<Page<Client>> {
        let clients = cx.records::<ClientRecord>();
        let query = match (list.q.as_deref().filter(|q| !q.trim().is_empty()), &list.external_id) {
            (Some(_), Some(_)) => {
                return Err(Error::invalid("give `q` or `external_id`, not both"));
            }
            (Some(q), None) => clients.by("word").search(q),
            (None, Some(external_id)) => clients.by("external_id").is(external_id),
            (None, None) => clients.all(),
        };
        Ok(query.page(&list.paging).await?.map(|record| record.client))
    }
}

impl Handle<GetClient> for Clients {
    async fn handle(&mut self, _: GetClient, cx: &Context) -> Result<Versioned<Client>> {
        let record = cx.records().get(cx.client().id()).await?;
        require_same(&record, cx).map(|()| view(record))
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
            if (new.status, &new.external_id, &new.attributes)
                != (old.status, &old.external_id, &old.attributes)
            {
                cx.require_operator(&UpdateClient::SPEC.address().into()).await?;
            }
            if new.attributes != old.attributes {
                check_attributes(&new, cx).await?;
            }
            if new.status != old.status && new.status == ClientStatus::Suspended {
                require_not_system(cx)?;
                record.epoch += 1;
            }
            record.client.fields = new;
            tx.put(&record).await?;
            Ok(record.client)
        })
        .await
    }
}

impl Handle<DeleteClient> for Clients {
    async fn handle(&mut self, _: DeleteClient, cx: &Context) -> Result<()> {
        require_not_system(cx)?;
        cx.transact(async |tx| {
            let record: ClientRecord = tx.edit(cx.client().id()).await?;
            require_same(&record, cx)?;
            if record.client.fields.status != ClientStatus::Suspended {
                let detail = "only a suspended client can be deleted; set its `status` first";
                return Err(Error::conflict(detail).with_code("not_suspended"));
            }
            tx.delete(&record).await?;
            tx.retire(cx.client().clone())
        })
        .await
        .map(drop)
    }
}

fn require_not_system(cx: &Context) -> Result<()> {
    if cx.client().is_system() {
        return Err(
            Error::conflict("`system` cannot be suspended or deleted").with_code("built_in")
        );
    }
    Ok(())
}

impl Handle<FindClient> for Clients {
    async fn handle(&mut self, find: FindClient, cx: &Context) -> Result<Option<ClientState>> {
        Ok(cx.records().find(&find.id).await?.map(state))
    }
}

impl Handle<FindClientByUid> for Clients {
    async fn handle(&mut self, find: FindClientByUid, cx: &Context) -> Result<Option<ClientState>> {
        let found = cx.records::<ClientRecord>().find_by("uid", [&find.uid]).await?;
        Ok(found.filter(|record| record.client.uid == find.uid).map(state))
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
