//! Roles: named sets of permissions.

use ebl_bus::{Page, Paging, Pattern, Versioned, model, operation};

use crate::Slug;

/// Where a role is defined.
#[model]
#[non_exhaustive]
pub enum RoleSource {
    /// In EBL: `admin` and `viewer`, which cannot be changed or shadowed.
    BuiltIn,
    /// For the whole server.
    Server,
    /// In this client, where it holds over a server-wide role of the same name.
    Client,
}

/// What a role's holder may hand out to others without holding it.
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct Assigns {
    /// The roles that they may grant, by name.
    #[serde(default)]
    pub roles: Vec<Slug>,
    /// The groups that they may add members to, by id.
    #[serde(default)]
    pub groups: Vec<String>,
}

impl Assigns {
    /// Whether it lists nothing.
    pub fn is_empty(&self) -> bool {
        self.roles.is_empty() && self.groups.is_empty()
    }
}

/// A named set of permissions.
#[model]
#[non_exhaustive]
pub struct Role {
    /// Its name.
    pub name: Slug,
    /// The addresses that it allows, with `*` for any part.
    pub permissions: Vec<Pattern>,
    /// What its holder may hand out to others without holding it.
    #[serde(default)]
    pub assigns: Assigns,
    /// Where it is defined.
    pub source: RoleSource,
}

/// Create or replace a role of this client.
///
/// The caller must hold each permission that is added, and all that is added to `assigns`.
#[operation(
    "authz/set/role" -> Versioned<Role>,
    in_person, put = "~/roles/{name}", resource = "roles/{name}",
)]
#[schema(examples(json!({"name": "librarian", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct SetRole {
    /// The role's name.
    pub name: Slug,
    /// The addresses that it allows, with `*` for any part.
    pub permissions: Vec<Pattern>,
    /// What its holder may hand out to others without holding it.
    #[serde(default)]
    pub assigns: Assigns,
}

/// Get the role that a name stands for in this client.
#[operation("authz/get/role" -> Versioned<Role>, get = "~/roles/{name}", resource = "roles/{name}")]
#[schema(examples(json!({"name": "admin"})))]
#[non_exhaustive]
pub struct GetRole {
    /// The role's name.
    pub name: String,
}

/// List the roles that can be granted in this client, by name.
#[operation("authz/list/role" -> Page<Role>, get = "~/roles", filtered)]
#[non_exhaustive]
pub struct ListRoles {
    /// Only those whose name has this in it.
    pub q: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Delete a role of this client that no grant uses.
#[operation("authz/delete/role" -> (), delete = "~/roles/{name}", resource = "roles/{name}")]
#[schema(examples(json!({"name": "librarian"})))]
#[non_exhaustive]
pub struct DeleteRole {
    /// The role's name.
    pub name: String,
}

/// Create or replace a role that every client can grant.
#[operation("authz/set/server-role" -> Versioned<Role>, operator, in_person, put = "/v1/roles/{name}")]
#[schema(examples(json!({"name": "support", "permissions": ["user/get/*", "user/list/*"]})))]
#[non_exhaustive]
pub struct SetServerRole {
    /// The role's name.
    pub name: Slug,
    /// The addresses that it allows, with `*` for any part.
    pub permissions: Vec<Pattern>,
    /// What its holder may hand out to others without holding it.
    #[serde(default)]
    pub assigns: Assigns,
}

/// Get a server-wide role.
#[operation("authz/get/server-role" -> Versioned<Role>, operator, get = "/v1/roles/{name}")]
#[schema(examples(json!({"name": "viewer"})))]
#[non_exhaustive]
pub struct GetServerRole {
    /// The role's name.
    pub name: String,
}

/// List the server-wide roles, by name.
#[operation("authz/list/server-role" -> Page<Role>, operator, get = "/v1/roles")]
#[non_exhaustive]
pub struct ListServerRoles {
    /// Which page.
    pub paging: Paging,
}

/// Delete a server-wide role that no grant uses.
#[operation("authz/delete/server-role" -> (), operator, delete = "/v1/roles/{name}")]
#[schema(examples(json!({"name": "support"})))]
#[non_exhaustive]
pub struct DeleteServerRole {
    /// The role's name.
    pub name: String,
}
