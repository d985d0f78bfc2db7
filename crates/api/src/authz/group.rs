//! Groups: subjects whose grants their members share.

use derive_new::new;
use ebl_bus::{Address, MergePatch, Operation, Page, Paging, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Name;

/// A group was deleted.
pub const GROUP_DELETED: Address = Address::new("authz/deleted/group");

/// What can be changed about a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GroupFields {
    /// Unique in the client, whatever its letter case.
    pub name: Name,
    /// What it is for.
    #[new(default)]
    pub description: Option<Name>,
}

/// Users, apps and other groups that share its grants.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Group {
    /// Its id, unique in the server.
    #[new(into)]
    pub id: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: GroupFields,
    /// When it was created.
    pub created_at: Timestamp,
}

/// Create a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"name": "Sales"})))]
#[non_exhaustive]
pub struct CreateGroup {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: GroupFields,
}

impl Operation for CreateGroup {
    type Reply = Versioned<Group>;
    const SPEC: Spec = Spec::new("authz/create/group").post("~/groups");
}

/// List groups, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListGroups {
    /// Only those that this subject is in, directly or through other groups.
    #[new(default)]
    pub member: Option<String>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListGroups {
    type Reply = Page<Group>;
    const SPEC: Spec = Spec::new("authz/list/group").get("~/groups").filtered();
}

/// Get a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetGroup {
    /// The group's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetGroup {
    type Reply = Versioned<Group>;
    const SPEC: Spec = Spec::new("authz/get/group").get("~/groups/{id}").resource("groups/{id}");
}

/// Change a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"description": "All who sell"})))]
#[non_exhaustive]
pub struct UpdateGroup {
    /// The group's id.
    #[new(into)]
    pub id: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = GroupFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateGroup {
    type Reply = Versioned<Group>;
    const SPEC: Spec =
        Spec::new("authz/update/group").patch("~/groups/{id}").resource("groups/{id}");
}

/// Delete a group, with its grants. Its members stay.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteGroup {
    /// The group's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteGroup {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authz/delete/group").delete("~/groups/{id}").resource("groups/{id}");
}

/// A subject's place in a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Member {
    /// The group's id.
    #[new(into)]
    pub group: String,
    /// The id of the user, app or group.
    #[new(into)]
    pub member: String,
}

/// Add a user, an app or a group of this client to a group.
///
/// The caller must hold all that the group does. A group cannot come to contain itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SetMember {
    /// The group's id.
    #[new(into)]
    pub id: String,
    /// The id of the user, app or group.
    #[new(into)]
    pub member: String,
}

impl Operation for SetMember {
    type Reply = Versioned<Member>;
    const SPEC: Spec =
        Spec::new("authz/set/member").put("~/groups/{id}/members/{member}").resource("groups/{id}");
}

/// List a group's direct members.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListMembers {
    /// The group's id.
    #[new(into)]
    pub id: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListMembers {
    type Reply = Page<Member>;
    const SPEC: Spec =
        Spec::new("authz/list/member").get("~/groups/{id}/members").resource("groups/{id}");
}

/// Take a member out of a group.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteMember {
    /// The group's id.
    #[new(into)]
    pub id: String,
    /// The id of the user, app or group.
    #[new(into)]
    pub member: String,
}

impl Operation for DeleteMember {
    type Reply = ();
    const SPEC: Spec = Spec::new("authz/delete/member")
        .delete("~/groups/{id}/members/{member}")
        .resource("groups/{id}");
}
