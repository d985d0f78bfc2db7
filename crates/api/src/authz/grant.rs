//! Grants: who has which role, on what and until when.

use derive_new::new;
use ebl_bus::{Operation, Page, Paging, Resource, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A subject's role in a client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Grant {
    /// Its id.
    #[new(into)]
    pub id: String,
    /// The id of the client that it is given in. One in `system` holds in every client.
    #[new(default)]
    pub client: String,
    /// The id of the user, group or app that holds it.
    #[new(into)]
    pub subject: String,
    /// The role's name.
    #[new(into)]
    pub role: String,
    /// The path that it is narrowed to, with all that lies below.
    #[new(default)]
    pub resource: Option<Resource>,
    /// When it ends.
    #[new(default)]
    pub expires_at: Option<Timestamp>,
    /// When it was given.
    pub created_at: Timestamp,
}

/// Grant a role to a user, a group or an app.
///
/// The caller must hold all that the grant gives. Only an operator can name a subject of another client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"subject": "usr_…", "role": "viewer"})))]
#[non_exhaustive]
pub struct CreateGrant {
    /// The id of a user, a group or an app.
    #[new(into)]
    pub subject: String,
    /// The role's name.
    #[new(into)]
    pub role: String,
    /// Narrows the grant to a path such as `books/42`, with all that lies below.
    #[new(default)]
    pub resource: Option<String>,
    /// When it is to end.
    #[new(default)]
    pub expires_at: Option<Timestamp>,
}

impl Operation for CreateGrant {
    type Reply = Versioned<Grant>;
    const SPEC: Spec = Spec::new("authz/create/grant").post("~/grants").filtered();
}

/// List the grants of this client, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListGrants {
    /// Only those given to this subject itself.
    #[new(default)]
    pub subject: Option<String>,
    /// Only those of this role.
    #[new(default)]
    pub role: Option<String>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListGrants {
    type Reply = Page<Grant>;
    const SPEC: Spec = Spec::new("authz/list/grant").get("~/grants").filtered();
}

/// Get a grant.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetGrant {
    /// The grant's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetGrant {
    type Reply = Versioned<Grant>;
    const SPEC: Spec = Spec::new("authz/get/grant").get("~/grants/{id}").filtered();
}

/// Revoke a grant.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteGrant {
    /// The grant's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteGrant {
    type Reply = ();
    const SPEC: Spec = Spec::new("authz/delete/grant").delete("~/grants/{id}").filtered();
}
