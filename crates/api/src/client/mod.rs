//! Clients (tenants), and the apps that sign in to them.

mod app;

pub use app::*;
use derive_new::new;
use ebl_bus::{Address, Context, MergePatch, Operation, Page, Paging, Result, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::config::Policy;
use crate::{Name, Slug};

/// A client was deleted. The store removes what services kept in it; a subscriber is needed only
/// for server-wide records that name it.
pub const DELETED: Address = Address::new("client/deleted/client");

/// The JSON Schema that clients' attributes must satisfy, as it is set for `system`.
pub const ATTRIBUTES_SCHEMA: Policy<Value> = Policy::holding_schema(
    "ebl.client.attributes_schema",
    "The JSON Schema that clients' attributes must satisfy. It is read in `system`.",
);

/// Whether a client can be worked in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ClientStatus {
    /// In use.
    #[default]
    Active,
    /// Closed to all but operators. Suspending ends every session.
    Suspended,
}

/// What can be changed about a client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ClientFields {
    /// What people call it.
    pub name: Name,
    /// Only an operator can change it.
    #[serde(default)]
    #[new(default)]
    pub status: ClientStatus,
    /// Its id in another system; unique in the server. Only an operator can change it.
    #[new(default)]
    pub external_id: Option<Name>,
    /// Anything else, as the setting `ebl.client.attributes_schema` allows. Only an operator can change them.
    #[serde(default)]
    #[schema(value_type = Object)]
    #[new(default)]
    pub attributes: Map<String, Value>,
}

/// A customer organisation of the portal.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Client {
    /// The slug that routes name it by.
    pub id: Slug,
    /// An id that is never used again, even after the client is deleted.
    #[new(into)]
    pub uid: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: ClientFields,
    /// When it was created.
    pub created_at: Timestamp,
}

/// Create a client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"id": "acme", "name": "Acme Ltd"})))]
#[non_exhaustive]
pub struct CreateClient {
    /// The slug that routes will name it by.
    pub id: Slug,
    /// What people call it.
    pub name: Name,
    /// Its id in another system; unique in the server.
    #[new(default)]
    pub external_id: Option<Name>,
    /// Anything else, as the setting `ebl.client.attributes_schema` allows.
    #[serde(default)]
    #[schema(value_type = Object)]
    #[new(default)]
    pub attributes: Map<String, Value>,
}

impl Operation for CreateClient {
    type Reply = Versioned<Client>;
    const SPEC: Spec = Spec::new("client/create/client").operator().post("/v1/clients");
}

/// List clients, by id.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListClients {
    /// Only those in whose id or name each of these words starts a word.
    #[new(default)]
    pub q: Option<String>,
    /// Only the one with this external id.
    #[new(default)]
    pub external_id: Option<String>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListClients {
    type Reply = Page<Client>;
    const SPEC: Spec = Spec::new("client/list/client").operator().get("/v1/clients");
}

/// Get a client.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetClient {}

impl Operation for GetClient {
    type Reply = Versioned<Client>;
    const SPEC: Spec = Spec::new("client/get/client").get("~");
}

/// Rename a client or, as an operator, suspend or resume it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Acme Ltd"})))]
#[non_exhaustive]
pub struct UpdateClient {
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = ClientFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateClient {
    type Reply = Versioned<Client>;
    const SPEC: Spec = Spec::new("client/update/client").patch("~");
}

/// Delete a suspended client, with all that any service holds for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteClient {}

impl Operation for DeleteClient {
    type Reply = ();
    const SPEC: Spec = Spec::new("client/delete/client").operator().delete("~");
}

/// A client as a message needs it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ClientState {
    /// Its slug.
    #[new(into)]
    pub id: String,
    /// Its lasting id.
    #[new(into)]
    pub uid: String,
    /// What people call it.
    #[new(into)]
    pub name: String,
    /// Whether it can be worked in.
    pub status: ClientStatus,
    /// Raised by each suspension. A session from an earlier epoch has ended.
    pub epoch: u64,
}

impl From<&ClientState> for ebl_bus::Client {
    fn from(state: &ClientState) -> Self {
        let client = Self::new(&*state.id, &*state.uid);
        if state.status == ClientStatus::Active { client } else { client.suspended() }
    }
}

/// Find a client by its slug.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FindClient {
    /// The slug.
    #[new(into)]
    pub id: String,
}

impl Operation for FindClient {
    type Reply = Option<ClientState>;
    const SPEC: Spec = Spec::new("client/find/client").internal();
}

/// Find a client by its lasting id.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FindClientByUid {
    /// The lasting id.
    #[new(into)]
    pub uid: String,
}

impl Operation for FindClientByUid {
    type Reply = Option<ClientState>;
    const SPEC: Spec = Spec::new("client/find/uid").internal();
}

/// Create `system`, unless it is there.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct EnsureSystem {}

impl Operation for EnsureSystem {
    type Reply = ();
    const SPEC: Spec = Spec::new("client/ensure/system").internal();
}

/// The client that a request names, for its context: [unknown](ebl_bus::Client::unknown) if there
/// is none, which the access check then deals with.
pub async fn resolve(id: &str, cx: &Context) -> Result<ebl_bus::Client> {
    // The caller's own was looked up with their token.
    if cx.caller().credential().is_some() && cx.caller().client().id() == id {
        return Ok(cx.caller().client().clone());
    }
    let found = cx.as_service().call(FindClient::new(id)).await?;
    Ok(found.as_ref().map_or_else(|| ebl_bus::Client::unknown(id), Into::into))
}
