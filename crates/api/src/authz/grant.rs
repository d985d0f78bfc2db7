//! Grants: who has which role, on what and until when.

use ebl_bus::{Page, Paging, Resource, Versioned, model, operation};
use jiff::Timestamp;

/// A subject's role in a client.
#[model]
#[non_exhaustive]
pub struct Grant {
    /// Its id.
    pub id: String,
    /// The id of the client that it is given in. One in `system` holds in every client.
    #[new(default)]
    pub client: String,
    /// The id of the user, group or app that holds it.
    pub subject: String,
    /// In a list: what its subject is called now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject_name: Option<String>,
    /// The role's name.
    pub role: String,
    /// The path that it is narrowed to, with all that lies below.
    pub resource: Option<Resource>,
    /// Whether it covers only the records that its holder owns.
    #[serde(default)]
    pub own_only: bool,
    /// When it ends.
    pub expires_at: Option<Timestamp>,
    /// When it was given.
    pub created_at: Timestamp,
}

impl Grant {
    /// Whether it covers less than its whole client: a path, or its holder's own records.
    pub fn is_narrowed(&self) -> bool {
        self.resource.is_some() || self.own_only
    }
}

/// Grant a role to a user, a group or an app.
///
/// The caller must hold all that the grant gives, or a role that `assigns` this one. Only an operator
/// can name a subject of another client.
#[operation("authz/create/grant" -> Versioned<Grant>, in_person, post = "~/grants", filtered)]
#[schema(examples(json!({"subject": "usr_…", "role": "viewer"})))]
#[non_exhaustive]
pub struct CreateGrant {
    /// The id of a user, a group or an app.
    pub subject: String,
    /// The role's name.
    pub role: String,
    /// Narrows the grant to a path such as `books/42`, with all that lies below. `users/` and the
    /// id of a group stands for each of its members.
    pub resource: Option<String>,
    /// Narrows the grant to the records that its holder owns; for a group, to each member's own.
    #[serde(default)]
    pub own_only: bool,
    /// When it is to end.
    pub expires_at: Option<Timestamp>,
}

/// List the grants of this client, oldest first.
#[operation("authz/list/grant" -> Page<Grant>, get = "~/grants", filtered)]
#[non_exhaustive]
pub struct ListGrants {
    /// Only those given to this subject itself.
    pub subject: Option<String>,
    /// Only those of this role.
    pub role: Option<String>,
    /// Only those that are narrowed to just this path.
    pub resource: Option<Resource>,
    /// Which page.
    pub paging: Paging,
}

/// Get a grant.
#[operation("authz/get/grant" -> Versioned<Grant>, get = "~/grants/{id}", filtered)]
#[non_exhaustive]
pub struct GetGrant {
    /// The grant's id.
    pub id: String,
}

/// Revoke a grant.
#[operation("authz/delete/grant" -> (), delete = "~/grants/{id}", filtered)]
#[non_exhaustive]
pub struct DeleteGrant {
    /// The grant's id.
    pub id: String,
}
