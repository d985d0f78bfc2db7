//! A client as it is stored.

use ebl_api::client::{Client, ClientState};
use ebl_bus::Resource;
use ebl_store::{Index, Kind, Record, caseless};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ClientRecord {
    pub(crate) client: Client,
    pub(crate) epoch: u64,
}

impl ClientRecord {
    pub(crate) fn view(self) -> Client {
        self.client
    }

    pub(crate) fn state(self) -> ClientState {
        let Client { id, uid, fields, .. } = self.client;
        ClientState::new(&*id, uid, &*fields.name, fields.status, self.epoch)
    }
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
        fields.domains.iter().for_each(|domain| index.unique("domains", [caseless(domain)]));
        index.words("word", &format!("{id} {}", fields.name));
    }

    fn resource(&self) -> Resource {
        Resource::new(["clients", &self.client.id])
    }

    fn audited(&self) -> Value {
        json!(self.client.fields)
    }

    fn home(&self) -> Option<ebl_bus::Client> {
        Some(ebl_bus::Client::new(&*self.client.id, &self.client.uid))
    }
}

/// A [`ClientRecord`] whose writes log nothing. Subscribers take `deleted` and `created` to be
/// final, which moving a client to the deleted ones and back is not.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Unlogged(pub(crate) ClientRecord);

impl Record for Unlogged {
    const KIND: Kind = ClientRecord::KIND.silent();

    fn id(&self) -> String {
        self.0.id()
    }

    fn index(&self, index: &mut Index) {
        self.0.index(index);
    }

    fn home(&self) -> Option<ebl_bus::Client> {
        self.0.home()
    }
}

/// A client that can still be restored.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeletedRecord {
    pub(crate) record: ClientRecord,
    pub(crate) deleted_at: Timestamp,
    pub(crate) purge_at: Timestamp,
}

impl DeletedRecord {
    pub(crate) fn state(self) -> ClientState {
        let mut state = self.record.state();
        state.is_deleted = true;
        state
    }
}

impl Record for DeletedRecord {
    const KIND: Kind = Kind::new("deleted-client").server_wide().silent();

    fn id(&self) -> String {
        self.record.client.uid.to_string()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.purge_at)
    }
}
