//! Clients (tenants), and the apps that sign in to them.

mod app;
mod deletion;

pub use app::*;
pub use deletion::*;
use ebl_bus::{ClientUid, Context, MergePatch, Page, Paging, Result, Versioned, model, operation};
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::authn::CreateInvitation;
use crate::config::Policy;
use crate::text::checked_text;
use crate::{Name, Slug};

/// The JSON Schema that clients' attributes must satisfy, as it is set for `system`.
pub const ATTRIBUTES_SCHEMA: Policy<Value> = Policy::holding_schema(
    "ebl.client.attributes_schema",
    "The JSON Schema that clients' attributes must satisfy. It is read in `system`.",
)
.server_wide();

checked_text!(
    /// What follows the `@` of an e-mail address, such as `example.com`.
    Domain,
    |text| text.contains('.') && !text.contains(['@', '[']) && format!("a@{text}").parse::<crate::Email>().is_ok(),
    "a domain is what follows the @ of an e-mail address, such as example.com"
);

/// Whether a client can be worked in.
#[model]
#[derive(Default)]
#[non_exhaustive]
pub enum ClientStatus {
    /// In use.
    #[default]
    Active,
    /// Closed to all but operators. Suspending ends every session.
    Suspended,
}

/// What can be changed about a client.
#[model]
#[non_exhaustive]
pub struct ClientFields {
    /// What people call it.
    pub name: Name,
    /// Only an operator can change it.
    #[serde(default)]
    pub status: ClientStatus,
    /// Its id in another system; unique in the server. Only an operator can change it.
    pub external_id: Option<Name>,
    /// Anything else, as the setting `ebl.client.attributes_schema` allows. Only an operator can change them.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    /// The domains whose people are led to it when they sign in; each belongs to one client. Only an
    /// operator can change them.
    #[serde(default)]
    pub domains: Vec<Domain>,
}

/// A customer organisation of the portal.
#[model]
#[non_exhaustive]
pub struct Client {
    /// The slug that routes name it by.
    pub id: Slug,
    /// An id that is never used again, even after the client is deleted.
    #[schema(value_type = String)]
    pub uid: ClientUid,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: ClientFields,
    /// When it was created.
    pub created_at: Timestamp,
}

/// Create a client, perhaps from a template and with its first administrator.
///
/// All of it is done, or nothing. The caller needs the rights for each part, in `system`.
#[operation("client/create/client" -> Versioned<Client>, operator, post = "/v1/clients")]
#[schema(examples(json!({"id": "acme", "name": "Acme Ltd"})))]
#[non_exhaustive]
pub struct CreateClient {
    /// The slug that routes will name it by.
    pub id: Slug,
    /// What people call it.
    pub name: Name,
    /// Its id in another system; unique in the server.
    pub external_id: Option<Name>,
    /// Anything else, as the setting `ebl.client.attributes_schema` allows.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    /// The domains whose people are led to it when they sign in.
    #[serde(default)]
    pub domains: Vec<Domain>,
    /// The id of a client whose roles, groups, settings and books it starts with.
    pub template: Option<Slug>,
    /// Whom to invite. They get the role `admin`, unless this names roles or groups.
    pub admin: Option<CreateInvitation>,
}

/// List clients, by id.
#[operation("client/list/client" -> Page<Client>, operator, get = "/v1/clients")]
#[non_exhaustive]
pub struct ListClients {
    /// Only those in whose id or name each of these words starts a word.
    pub q: Option<String>,
    /// Only the one with this external id.
    pub external_id: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Get a client.
#[operation("client/get/client" -> Versioned<Client>, get = "~")]
#[non_exhaustive]
pub struct GetClient {}

/// Rename a client or, as an operator, suspend or resume it.
#[operation("client/update/client" -> Versioned<Client>, patch = "~")]
#[schema(examples(json!({"name": "Acme Ltd"})))]
#[non_exhaustive]
pub struct UpdateClient {
    /// The changes.
    #[schema(value_type = ClientFields)]
    pub patch: MergePatch,
}

/// A client as a message needs it.
#[model]
#[non_exhaustive]
pub struct ClientState {
    /// Its slug.
    pub id: String,
    /// Its lasting id.
    pub uid: ClientUid,
    /// What people call it.
    pub name: String,
    /// Whether it can be worked in.
    pub status: ClientStatus,
    /// Raised by each suspension. A session from an earlier epoch has ended.
    pub epoch: u64,
    /// Whether it is deleted and can still be restored. It is then suspended, and its slug is free.
    #[serde(default)]
    pub is_deleted: bool,
}

impl From<&ClientState> for ebl_bus::Client {
    fn from(state: &ClientState) -> Self {
        let client = Self::new(&*state.id, &*state.uid);
        if state.status == ClientStatus::Active { client } else { client.suspended() }
    }
}

/// Find a client by its slug.
#[operation("client/find/client" -> Option<ClientState>, internal)]
#[non_exhaustive]
pub struct FindClient {
    /// The slug.
    pub id: String,
}

/// Find the client that an operator has given a domain to.
#[operation("client/find/domain" -> Option<ClientState>, internal)]
#[non_exhaustive]
pub struct FindClientByDomain {
    /// The domain, in any letter case.
    pub domain: Domain,
}

/// Find a client by its lasting id, also one that is deleted and not yet purged.
#[operation("client/find/uid" -> Option<ClientState>, internal)]
#[non_exhaustive]
pub struct FindClientByUid {
    /// The lasting id.
    pub uid: ClientUid,
}

/// Create `system`, unless it is there.
#[operation("client/ensure/system" -> (), internal)]
#[non_exhaustive]
pub struct EnsureSystem {}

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

/// The client with this uid, whatever its status and the caller's rights.
pub async fn find_by_uid(uid: &ClientUid, cx: &Context) -> Result<Option<ClientState>> {
    cx.as_service().call(FindClientByUid::new(uid)).await
}

/// The client with this uid, if it can be worked in, and a context in it.
pub async fn enter_active(uid: &ClientUid, cx: &Context) -> Result<Option<(ClientState, Context)>> {
    Ok(find_by_uid(uid, cx).await?.filter(|client| client.status == ClientStatus::Active).map(
        |client| {
            let cx = cx.in_client((&client).into());
            (client, cx)
        },
    ))
}
