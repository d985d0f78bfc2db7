//! Questions about who may do what.

use ebl_bus::{Page, Paging, Pattern, Resource, model, operation};
use jiff::Timestamp;

/// Check whether a subject has a permission in this client.
///
/// The permission need not be one of EBL's: a portal can check its own, such as `shop/refund/order`.
#[operation("authz/check/permission" -> Decision, post = "~/checks")]
#[schema(examples(json!({"subject": "usr_…", "permission": "shop/refund/order"})))]
#[non_exhaustive]
pub struct CheckPermission {
    /// The id of a user, a group or an app.
    pub subject: String,
    /// An address. With `*` in it, one grant must cover it all.
    pub permission: Pattern,
    /// The path of what is touched. Without it, only grants that are not narrowed to a path count.
    pub resource: Option<String>,
    /// The id of the user or app that owns what is touched. Own-only grants count for them alone.
    pub owner: Option<String>,
}

/// Check up to 1,000 permissions at once.
#[operation(
    "authz/check/batch" -> Decisions,
    post = "~/checks/batch", granted_as = CheckPermission::SPEC,
)]
#[schema(examples(json!({"checks": [{"subject": "usr_…", "permission": "shop/refund/order"}]})))]
#[non_exhaustive]
pub struct CheckBatch {
    /// The questions.
    pub checks: Vec<CheckPermission>,
}

/// The answer to a check.
#[model]
#[non_exhaustive]
pub struct Decision {
    /// Whether the subject may.
    pub allowed: bool,
    /// Why, in words.
    pub reason: String,
    /// The id of the grant that allows it.
    pub grant: Option<String>,
    /// That grant's role.
    pub role: Option<String>,
    /// The id of the group that holds that grant, unless the subject itself does.
    pub group: Option<String>,
}

/// The answers to a batch of checks.
#[model]
#[non_exhaustive]
pub struct Decisions {
    /// One for each question, in their order.
    pub results: Vec<Decision>,
}

/// One permission of one subject, and where it comes from.
#[model]
#[non_exhaustive]
pub struct Right {
    /// The id of the user, group or app.
    pub subject: String,
    /// What it may do.
    pub permission: Pattern,
    /// The path that this is narrowed to.
    pub resource: Option<Resource>,
    /// Whether it covers only the records that the subject owns.
    #[serde(default)]
    pub own_only: bool,
    /// When it ends.
    pub expires_at: Option<Timestamp>,
    /// The id of the grant.
    pub grant: String,
    /// That grant's role.
    pub role: String,
    /// The id of the group that holds that grant, unless the subject itself does.
    pub group: Option<String>,
}

/// List what a subject may do in this client.
#[operation("authz/list/right" -> Page<Right>, get = "~/subjects/{subject}/rights")]
#[non_exhaustive]
pub struct ListRights {
    /// The id of a user, a group or an app.
    pub subject: String,
    /// Which page.
    pub paging: Paging,
}

/// List who may do something by a grant in this client, each subject once.
///
/// Members of groups are included. Operators, whose grants are in `system`, are not.
#[operation("authz/list/holder" -> Page<Right>, get = "~/holders")]
#[schema(examples(json!({"permission": "user/create/user"})))]
#[non_exhaustive]
pub struct ListHolders {
    /// An address.
    pub permission: Pattern,
    /// The path of what is touched. Without it, only grants that are not narrowed to a path count.
    pub resource: Option<String>,
    /// The id of the user or app that owns what is touched. Own-only grants count for them alone.
    pub owner: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// List the clients that one can work in: one's own, and those where one has a grant.
#[operation("authz/list/workplace" -> Page<Workplace>, own, get = "/v1/me/clients")]
#[non_exhaustive]
pub struct ListOwnClients {
    /// Which page.
    pub paging: Paging,
}

/// A client that the caller can work in.
#[model]
#[non_exhaustive]
pub struct Workplace {
    /// The client's id.
    pub id: String,
    /// What people call it.
    pub name: String,
    /// The roles that the caller has there.
    pub roles: Vec<String>,
}
