//! Roles: named sets of permissions.

use derive_new::new;
use ebl_bus::{Operation, Page, Paging, Pattern, Spec, Versioned};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Slug;

/// Where a role is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RoleSource {
    /// In EBL: `admin` and `viewer`, which cannot be changed or shadowed.
    BuiltIn,
    /// For the whole server.
    Server,
    /// In this client, where it holds over a server-wide role of the same name.
    Client,
}

/// A named set of permissions.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Role {
    /// Its name.
    pub name: Slug,
    /// The addresses that it allows, with `*` for any part.
    pub permissions: Vec<Pattern>,
    /// Where it is defined.
    pub source: RoleSource,
}

/// Create or replace a role of this client.
///
/// The caller must hold each permission that is added.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "librarian", "permissions": ["address/*/*"]})))]
#[non_exhaustive]
pub struct SetRole {
    /// The role's name.
    pub name: Slug,
    /// The addresses that it allows, with `*` for any part.
    pub permissions: Vec<Pattern>,
}

impl Operation for SetRole {
    type Reply = Versioned<Role>;
    const SPEC: Spec = Spec::new("authz/set/role").put("~/roles/{name}").resource("roles/{name}");
}

/// Get the role that a name stands for in this client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "admin"})))]
#[non_exhaustive]
pub struct GetRole {
    /// The role's name.
    #[new(into)]
    pub name: String,
}

impl Operation for GetRole {
    type Reply = Versioned<Role>;
    const SPEC: Spec = Spec::new("authz/get/role").get("~/roles/{name}").resource("roles/{name}");
}

/// List the roles that can be granted in this client, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListRoles {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListRoles {
    type Reply = Page<Role>;
    const SPEC: Spec = Spec::new("authz/list/role").get("~/roles").filtered();
}

/// Delete a role of this client that no grant uses.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "librarian"})))]
#[non_exhaustive]
pub struct DeleteRole {
    /// The role's name.
    #[new(into)]
    pub name: String,
}

impl Operation for DeleteRole {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authz/delete/role").delete("~/roles/{name}").resource("roles/{name}");
}

/// Create or replace a role that every client can grant.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "support", "permissions": ["user/get/*", "user/list/*"]})))]
#[non_exhaustive]
pub struct SetServerRole {
    /// The role's name.
    pub name: Slug,
    /// The addresses that it allows, with `*` for any part.
    pub permissions: Vec<Pattern>,
}

impl Operation for SetServerRole {
    type Reply = Versioned<Role>;
    const SPEC: Spec = Spec::new("authz/set/server-role").operator().put("/v1/roles/{name}");
}

/// Get a server-wide role.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "viewer"})))]
#[non_exhaustive]
pub struct GetServerRole {
    /// The role's name.
    #[new(into)]
    pub name: String,
}

impl Operation for GetServerRole {
    type Reply = Versioned<Role>;
    const SPEC: Spec = Spec::new("authz/get/server-role").operator().get("/v1/roles/{name}");
}

/// List the server-wide roles, by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListServerRoles {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListServerRoles {
    type Reply = Page<Role>;
    const SPEC: Spec = Spec::new("authz/list/server-role").operator().get("/v1/roles");
}

/// Delete a server-wide role that no grant uses.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "support"})))]
#[non_exhaustive]
pub struct DeleteServerRole {
    /// The role's name.
    #[new(into)]
    pub name: String,
}

impl Operation for DeleteServerRole {
    type Reply = ();
    const SPEC: Spec = Spec::new("authz/delete/server-role").operator().delete("/v1/roles/{name}");
}
