//! Groups: subjects whose grants their members share.

use ebl_bus::{Address, MergePatch, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;

use crate::Name;

/// A group was deleted.
pub const GROUP_DELETED: Address = Address::new("authz/deleted/group");

/// What can be changed about a group.
#[model]
#[non_exhaustive]
pub struct GroupFields {
    /// Unique in the client, whatever its letter case.
    pub name: Name,
    /// What it is for.
    pub description: Option<Name>,
}

/// Users, apps and other groups that share its grants.
#[model]
#[non_exhaustive]
pub struct Group {
    /// Its id, unique in the server.
    pub id: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: GroupFields,
    /// When it was created.
    pub created_at: Timestamp,
}

/// Create a group.
#[operation("authz/create/group" -> Versioned<Group>, post = "~/groups")]
#[schema(examples(json!({"name": "Sales"})))]
#[non_exhaustive]
pub struct CreateGroup {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: GroupFields,
}

/// List groups, oldest first.
#[operation("authz/list/group" -> Page<Group>, get = "~/groups", filtered)]
#[non_exhaustive]
pub struct ListGroups {
    /// Only those whose name has this in it.
    pub q: Option<String>,
    /// Only those that this subject is in, directly or through other groups.
    pub member: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Get a group.
#[operation("authz/get/group" -> Versioned<Group>, get = "~/groups/{id}", resource = "groups/{id}")]
#[non_exhaustive]
pub struct GetGroup {
    /// The group's id.
    pub id: String,
}

/// Change a group.
#[operation(
    "authz/update/group" -> Versioned<Group>,
    patch = "~/groups/{id}", resource = "groups/{id}",
)]
#[schema(examples(json!({"description": "All who sell"})))]
#[non_exhaustive]
pub struct UpdateGroup {
    /// The group's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = GroupFields)]
    pub patch: MergePatch,
}

/// Delete a group, with its grants. Its members stay.
#[operation("authz/delete/group" -> (), delete = "~/groups/{id}", resource = "groups/{id}")]
#[non_exhaustive]
pub struct DeleteGroup {
    /// The group's id.
    pub id: String,
}

/// A subject's place in a group.
#[model]
#[non_exhaustive]
pub struct Member {
    /// The group's id.
    pub group: String,
    /// The id of the user, app or group.
    pub member: String,
    /// What the member is called. A list has this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A user's username, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
}

/// Add a user, an app or a group of this client to a group.
///
/// The caller must hold all that the group does, or a role that `assigns` it. A group cannot come
/// to contain itself.
#[operation(
    "authz/set/member" -> Versioned<Member>,
    put = "~/groups/{id}/members/{member}", resource = "groups/{id}",
)]
#[non_exhaustive]
pub struct SetMember {
    /// The group's id.
    pub id: String,
    /// The id of the user, app or group.
    pub member: String,
}

/// List a group's direct members.
#[operation(
    "authz/list/member" -> Page<Member>,
    get = "~/groups/{id}/members", resource = "groups/{id}",
)]
#[non_exhaustive]
pub struct ListMembers {
    /// The group's id.
    pub id: String,
    /// Which page.
    pub paging: Paging,
}

/// Take a member out of a group.
#[operation(
    "authz/delete/member" -> (),
    delete = "~/groups/{id}/members/{member}", resource = "groups/{id}",
)]
#[non_exhaustive]
pub struct DeleteMember {
    /// The group's id.
    pub id: String,
    /// The id of the user, app or group.
    pub member: String,
}

/// Fail unless the caller may hand out what a user or a group would gain in a group of this client.
#[operation("authz/check/member" -> (), internal)]
#[non_exhaustive]
pub struct CheckMember {
    /// The group's id.
    pub group: String,
    /// The id of the user or group.
    pub member: String,
}

/// Find a group of this client by its name, in any letter case.
#[operation("authz/find/group" -> Option<Group>, internal)]
#[non_exhaustive]
pub struct FindGroup {
    /// The name.
    pub name: Name,
}

/// Find the ids of the users in a group of this client, at any depth and in order.
#[operation("authz/find/member" -> Vec<String>, internal)]
#[non_exhaustive]
pub struct FindMembers {
    /// The group's id.
    pub group: String,
    /// Only those that come after this id.
    pub after: Option<String>,
    /// How many at most.
    pub limit: usize,
}

/// The groups and roles that a user is to have, besides any that they have.
#[model]
#[non_exhaustive]
pub struct Placement {
    /// The groups that they join, by name or id.
    #[serde(default)]
    pub groups: Vec<String>,
    /// The roles that they are granted, in the whole client and for good.
    #[serde(default)]
    pub roles: Vec<String>,
}

impl Placement {
    /// Whether it names nothing.
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.roles.is_empty()
    }
}

/// Give a user groups and roles, under the rules that hold for each, and say whether any was new.
#[operation("authz/place/user" -> bool, internal)]
#[non_exhaustive]
pub struct PlaceUser {
    /// The user's id.
    pub id: String,
    /// What they get.
    pub placement: Placement,
    /// Whether they are being created.
    pub is_new: bool,
    /// Whether a service does it by its own authority, and not by the caller's.
    pub is_unchecked: bool,
}
