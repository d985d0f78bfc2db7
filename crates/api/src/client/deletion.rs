//! Deleting a client, bringing it back, and purging it.

use ebl_bus::{Address, ClientUid, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;

use super::Client;
use crate::Slug;

/// A client was deleted, and can still be restored.
pub const TRASHED: Address = Address::new("client/trashed/client");

/// A client was brought back, after its deletion or from its backup.
pub const RESTORED: Address = Address::new("client/restored/client");

/// A client is gone for good. The store removes what services kept in it; a subscriber is needed
/// only for server-wide records that name it.
pub const DELETED: Address = Address::new("client/deleted/client");

/// Delete a suspended client, with all that any service holds for it.
///
/// It is unreachable at once. For 30 days, or as `ebl.client.keep_deleted_seconds` says, it can be
/// restored.
#[operation("client/delete/client" -> (), operator, delete = "~")]
#[non_exhaustive]
pub struct DeleteClient {
    /// Remove it now. That cannot be undone.
    #[serde(default)]
    pub purge: bool,
}

/// A client that can still be restored.
#[model]
#[non_exhaustive]
pub struct DeletedClient {
    /// The client as it was.
    #[serde(flatten)]
    pub client: Client,
    /// When it was deleted.
    pub deleted_at: Timestamp,
    /// When it is removed for good.
    pub purge_at: Timestamp,
}

/// List the clients that can still be restored.
#[operation("client/list/deleted-client" -> Page<DeletedClient>, operator, get = "/v1/deleted-clients")]
#[non_exhaustive]
pub struct ListDeletedClients {
    /// Which page.
    pub paging: Paging,
}

/// Bring a deleted client back. It is still suspended, as it was when it was deleted.
#[operation(
    "client/restore/deleted-client" -> Versioned<Client>,
    operator, post = "/v1/deleted-clients/{uid}/restore",
)]
#[non_exhaustive]
pub struct RestoreDeletedClient {
    /// The client's `uid`.
    #[schema(value_type = String)]
    pub uid: ClientUid,
    /// The slug that it is to have; unless given, its old one.
    pub id: Option<Slug>,
}

/// Remove a deleted client now. That cannot be undone.
#[operation(
    "client/purge/deleted-client" -> (),
    operator, delete = "/v1/deleted-clients/{uid}", granted_as = DeleteClient::SPEC,
)]
#[non_exhaustive]
pub struct PurgeDeletedClient {
    /// The client's `uid`.
    #[schema(value_type = String)]
    pub uid: ClientUid,
}

/// Make a client known whose data comes from a backup. It fails if its uid or its slug is taken.
#[operation("client/adopt/client" -> (), internal)]
#[non_exhaustive]
pub struct AdoptClient {
    /// The client.
    pub client: Client,
}
