//! SCIM 2.0 (RFC 7643 and 7644): a directory keeps a client's users and groups up to date.
//!
//! Resources are JSON as those documents define it. The routes are below `/scim/{client}/v2`.
//! Each change needs all of `scim/*/*`.

use std::time::Duration;

use ebl_bus::{model, operation};
use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::{Name, Secret};

const TIMEOUT: Duration = Duration::from_secs(120);

/// What a resource is.
#[model]
#[derive(Hash)]
pub enum ResourceType {
    /// A user.
    User,
    /// A group.
    Group,
}

/// Which attributes a reply is to have.
#[model]
#[non_exhaustive]
pub struct Projection {
    /// Only these.
    #[serde(default)]
    pub attributes: Vec<String>,
    /// All but these.
    #[serde(default)]
    pub excluded_attributes: Vec<String>,
}

/// A user or a group as SCIM shows it.
#[model]
#[non_exhaustive]
pub struct ScimResource {
    /// Its attributes.
    #[schema(value_type = Object)]
    pub resource: Map<String, Value>,
    /// Its URL.
    pub location: String,
    /// Its `ETag`. It has none unless its `groups` or `members` were read.
    pub version: Option<u64>,
}

/// Make a credential with which a directory provisions this client, and can do nothing else.
///
/// It is the key of a new app that has the role `scim-provisioning`; deleting that app ends it. This
/// needs `*/*/*` in the client.
#[operation("scim/create/token" -> ScimToken, in_person, post = "~/scim-tokens")]
#[schema(examples(json!({"name": "Entra ID"})))]
#[non_exhaustive]
pub struct CreateScimToken {
    /// What to call the app; by default `SCIM`.
    pub name: Option<Name>,
    /// When it ends; by default as the setting `ebl.authn.key_lifetime_seconds` says.
    pub expires_at: Option<Timestamp>,
}

/// What a directory is to be given.
#[model]
#[non_exhaustive]
pub struct ScimToken {
    /// Its tenant URL, or base URL.
    pub url: String,
    /// Its bearer token. It is shown only now.
    pub token: Secret,
    /// The id of the app that it acts as.
    pub app_id: String,
    /// When the token ends.
    pub expires_at: Timestamp,
}

/// Say whether a directory has created this user.
#[operation("scim/check/user" -> bool, internal)]
#[non_exhaustive]
pub struct IsProvisioned {
    /// The user's id.
    pub user_id: String,
}

/// Describe what this server does of SCIM.
#[operation("scim/get/description" -> Value)]
#[schema(examples(json!({"endpoint": "ServiceProviderConfig"})))]
#[non_exhaustive]
pub struct DescribeScim {
    /// `ServiceProviderConfig`, `ResourceTypes` or `Schemas`.
    pub endpoint: String,
    /// One of those that it lists.
    pub id: Option<String>,
}

/// List or search users and groups, oldest first. The reply is SCIM's `ListResponse`.
#[operation("scim/list/resource" -> Value, timeout = TIMEOUT)]
#[non_exhaustive]
pub struct ListResources {
    /// Only those of this type.
    pub resource_type: Option<ResourceType>,
    /// Only those that match, such as `userName eq "ada"`.
    pub filter: Option<String>,
    /// Where the page starts, counted from 1.
    pub start_index: Option<i64>,
    /// How many it has: by default 100, and 1,000 at most.
    pub count: Option<i64>,
    /// What is shown of each.
    #[serde(flatten)]
    #[new(default)]
    pub projection: Projection,
}

/// Get a user or a group.
#[operation("scim/get/resource" -> ScimResource, timeout = TIMEOUT)]
#[schema(examples(json!({"resource_type": "user", "id": "usr_…"})))]
#[non_exhaustive]
pub struct GetResource {
    /// What it is.
    pub resource_type: ResourceType,
    /// Its id.
    pub id: String,
    /// What is shown of it.
    #[serde(flatten)]
    #[new(default)]
    pub projection: Projection,
}

/// Create a user or a group.
#[operation("scim/create/resource" -> ScimResource, in_person, timeout = TIMEOUT)]
#[schema(examples(json!({"resource_type": "user", "resource": {"userName": "ada"}})))]
#[non_exhaustive]
pub struct CreateResource {
    /// What it is.
    pub resource_type: ResourceType,
    /// Its attributes.
    #[schema(value_type = Object)]
    pub resource: Map<String, Value>,
    /// What is shown of it.
    #[serde(flatten)]
    #[new(default)]
    pub projection: Projection,
}

/// Replace the attributes of a user or a group.
#[operation("scim/set/resource" -> ScimResource, in_person, timeout = TIMEOUT)]
#[schema(examples(json!({"resource_type": "user", "id": "usr_…", "resource": {"userName": "ada"}})))]
#[non_exhaustive]
pub struct SetResource {
    /// What it is.
    pub resource_type: ResourceType,
    /// Its id.
    pub id: String,
    /// Its attributes.
    #[schema(value_type = Object)]
    pub resource: Map<String, Value>,
    /// What is shown of it.
    #[serde(flatten)]
    #[new(default)]
    pub projection: Projection,
}

/// Change a user or a group. A group is shown only if the projection names attributes.
#[operation("scim/update/resource" -> Option<ScimResource>, in_person, timeout = TIMEOUT)]
#[schema(examples(json!({"resource_type": "user", "id": "usr_…", "changes": {
    "Operations": [{"op": "replace", "path": "active", "value": false}],
}})))]
#[non_exhaustive]
pub struct UpdateResource {
    /// What it is.
    pub resource_type: ResourceType,
    /// Its id.
    pub id: String,
    /// SCIM's `PatchOp`.
    #[schema(value_type = Object)]
    pub changes: Map<String, Value>,
    /// What is shown of it.
    #[serde(flatten)]
    #[new(default)]
    pub projection: Projection,
}

/// Delete a user or a group.
#[operation("scim/delete/resource" -> (), in_person)]
#[schema(examples(json!({"resource_type": "user", "id": "usr_…"})))]
#[non_exhaustive]
pub struct DeleteResource {
    /// What it is.
    pub resource_type: ResourceType,
    /// Its id.
    pub id: String,
}
