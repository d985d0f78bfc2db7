//! A new client, with what it takes from a template and its first administrator, in one commit.

use ebl_api::client::{Client, ClientFields, CreateClient, resolve};
use ebl_bus::{ClientStatus, Context, Error, Handle, Manifest, Result, Service, Versioned};
use ebl_store::{Stored, new_id};
use jiff::Timestamp;

use crate::record::ClientRecord;
use crate::rules::check_attributes;
use crate::template::Template;

pub(crate) const UID_PREFIX: &str = "cli";

pub(crate) struct Creation;

impl Service for Creation {
    const CONTEXT: &str = "client";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.handle::<CreateClient>();
    }
}

impl Handle<CreateClient> for Creation {
    async fn handle(&mut self, create: CreateClient, cx: &Context) -> Result<Versioned<Client>> {
        let CreateClient {
            id, name, external_id, attributes, domains, template, mut admin, ..
        } = create;
        let mut fields = ClientFields::new(name);
        (fields.external_id, fields.attributes, fields.domains) =
            (external_id, attributes, domains);
        check_attributes(&fields, cx).await?;
        let client = Client::new(id, new_id(UID_PREFIX), fields, Timestamp::now());
        let record = ClientRecord { client, epoch: 0 };
        if template.is_none() && admin.is_none() {
            return Ok(cx.records().create(record).await?.map(ClientRecord::view));
        }
        let template = match template {
            Some(id) => read_template(&id, cx).await?,
            None => Template::default(),
        };
        if let Some(admin) = admin.as_mut().filter(|admin| admin.placement.is_empty()) {
            admin.placement.roles.push("admin".into());
        }
        let created = cx.atomically(async |cx| {
            cx.records().create(record.clone()).await?;
            let cx = cx.in_client(ebl_bus::Client::new(&*record.client.id, &record.client.uid));
            template.copy_into(&cx).await?;
            if let Some(admin) = &admin {
                cx.call(admin.clone()).await?;
            }
            template.constrain_users(&cx).await
        });
        let mut created = created.await?.map(|()| record.view());
        created.created = true;
        Ok(created)
    }
}

async fn read_template(id: &str, cx: &Context) -> Result<Template> {
    let source = resolve(id, cx).await?;
    if source.status() == ClientStatus::Unknown || source.is_system() {
        return Err(Error::invalid("`template` must be the id of a client other than `system`"));
    }
    Template::read(&cx.in_client(source)).await
}
