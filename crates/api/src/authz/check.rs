//! Questions about who may do what.

use derive_new::new;
use ebl_bus::{Operation, Page, Paging, Pattern, Resource, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Check whether a subject has a permission in this client.
///
/// The permission need not be one of EBL's: a portal can check its own, such as `shop/refund/order`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"subject": "usr_…", "permission": "shop/refund/order"})))]
#[non_exhaustive]
pub struct CheckPermission {
    /// The id of a user, a group or an app.
    #[new(into)]
    pub subject: String,
    /// An address. With `*` in it, one grant must cover it all.
    pub permission: Pattern,
    /// The path of what is touched. Without it, only grants that are not narrowed count.
    #[new(default)]
    pub resource: Option<String>,
}

impl Operation for CheckPermission {
    type Reply = Decision;
    const SPEC: Spec = Spec::new("authz/check/permission").post("~/checks");
}

/// Check up to 1,000 permissions at once.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"checks": [{"subject": "usr_…", "permission": "shop/refund/order"}]})))]
#[non_exhaustive]
pub struct CheckBatch {
    /// The questions.
    pub checks: Vec<CheckPermission>,
}

impl Operation for CheckBatch {
    type Reply = Decisions;
    const SPEC: Spec =
        Spec::new("authz/check/batch").granted_as(CheckPermission::SPEC).post("~/checks/batch");
}

/// The answer to a check.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the subject may.
    pub allowed: bool,
    /// Why, in words.
    #[new(into)]
    pub reason: String,
    /// The id of the grant that allows it.
    #[new(default)]
    pub grant: Option<String>,
    /// That grant's role.
    #[new(default)]
    pub role: Option<String>,
    /// The id of the group that holds that grant, unless the subject itself does.
    #[new(default)]
    pub group: Option<String>,
}

/// The answers to a batch of checks.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Decisions {
    /// One for each question, in their order.
    pub results: Vec<Decision>,
}

/// One permission of one subject, and where it comes from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Right {
    /// The id of the user, group or app.
    #[new(into)]
    pub subject: String,
    /// What it may do.
    pub permission: Pattern,
    /// The path that this is narrowed to.
    #[new(default)]
    pub resource: Option<Resource>,
    /// When it ends.
    #[new(default)]
    pub expires_at: Option<Timestamp>,
    /// The id of the grant.
    #[new(into)]
    pub grant: String,
    /// That grant's role.
    #[new(into)]
    pub role: String,
    /// The id of the group that holds that grant, unless the subject itself does.
    #[new(default)]
    pub group: Option<String>,
}

/// List what a subject may do in this client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListRights {
    /// The id of a user, a group or an app.
    #[new(into)]
    pub subject: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListRights {
    type Reply = Page<Right>;
    const SPEC: Spec = Spec::new("authz/list/right").get("~/subjects/{subject}/rights");
}

/// List who may do something by a grant in this client, each subject once.
///
/// Members of groups are included. Operators, whose grants are in `system`, are not.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"permission": "user/create/user"})))]
#[non_exhaustive]
pub struct ListHolders {
    /// An address.
    pub permission: Pattern,
    /// The path of what is touched. Without it, only grants that are not narrowed count.
    #[new(default)]
    pub resource: Option<String>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListHolders {
    type Reply = Page<Right>;
    const SPEC: Spec = Spec::new("authz/list/holder").get("~/holders");
}

/// List the clients that one can work in: one's own, and those where one has a grant.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListOwnClients {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListOwnClients {
    type Reply = Page<Workplace>;
    const SPEC: Spec = Spec::new("authz/list/workplace").own().get("/v1/me/clients");
}

/// A client that the caller can work in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Workplace {
    /// The client's id.
    #[new(into)]
    pub id: String,
    /// What people call it.
    #[new(into)]
    pub name: String,
    /// The roles that the caller has there.
    pub roles: Vec<String>,
}
