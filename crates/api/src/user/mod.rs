//! Users: the people of a client.

mod bulk;
mod profile;

pub use bulk::*;
use derive_new::new;
use ebl_bus::{Address, MergePatch, Operation, Page, Paging, Spec, Versioned};
use jiff::Timestamp;
pub use profile::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::config::Policy;
use crate::text::{checked_text, is_line};
use crate::{Email, Name, Secret};

/// A user was deleted. The event's `record_id` is the user's id.
pub const DELETED: Address = Address::new("user/deleted/user");

/// The JSON Schema that users' attributes must satisfy.
pub const ATTRIBUTES_SCHEMA: Policy<Value> = Policy::holding_schema(
    "ebl.user.attributes_schema",
    "The JSON Schema that users' attributes must satisfy.",
);

checked_text!(
    /// One line of 1 to 128 characters, with no space at either end.
    Username,
    |text| is_line(text, 128) && text.trim() == text,
    "`username` must be one line of 1 to 128 characters, with no space at either end"
);

checked_text!(
    /// A language tag such as `de-CH`.
    Locale,
    |text| {
        let is_subtag = |tag: &str| matches!(tag.len(), 1..=8) && tag.bytes().all(|b| b.is_ascii_alphanumeric());
        text.len() <= 35 && text.split('-').all(is_subtag)
    },
    "`locale` must be a language tag such as en or de-CH"
);

/// Whether a user can sign in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UserStatus {
    /// They can.
    #[default]
    Active,
    /// They cannot. Disabling ends every session, and enabling revives none.
    Disabled,
    /// Not until they have accepted an invitation.
    Invited,
}

/// What an administrator can change about a user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UserFields {
    /// Unique in the client, whatever its letter case or Unicode form.
    pub username: Username,
    /// Unique in the same way.
    #[new(default)]
    pub email: Option<Email>,
    /// What the user can change too.
    #[serde(flatten)]
    #[new(default)]
    pub profile: Profile,
    /// Their id in another system; unique in the client.
    #[new(default)]
    pub external_id: Option<Name>,
    /// Anything else, as the setting `ebl.user.attributes_schema` allows.
    #[serde(default)]
    #[schema(value_type = Object)]
    #[new(default)]
    pub attributes: Map<String, Value>,
    /// Whether they can sign in.
    #[serde(default)]
    #[new(default)]
    pub status: UserStatus,
}

/// A person of a client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct User {
    /// Their id, unique in the server.
    #[new(into)]
    pub id: String,
    /// The client that they belong to.
    #[new(into)]
    pub client: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether they have shown, or an administrator has said, that the e-mail address is theirs.
    #[serde(default)]
    #[new(default)]
    pub email_verified: bool,
    /// When they were created.
    pub created_at: Timestamp,
}

/// Create a user.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"username": "ada", "email": "ada@example.com", "display_name": "Ada Lovelace"})))]
#[non_exhaustive]
pub struct CreateUser {
    /// Their username and the rest.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether the e-mail address is known to be theirs.
    #[serde(default)]
    #[new(default)]
    pub email_verified: bool,
    /// Without one, they cannot sign in until one is set.
    #[new(default)]
    pub password: Option<Secret>,
    /// In place of `password`: its hash from another system.
    #[new(default)]
    pub password_hash: Option<Secret>,
}

impl Operation for CreateUser {
    type Reply = Versioned<User>;
    const SPEC: Spec = Spec::new("user/create/user").post("~/users");
}

/// List or search users, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListUsers {
    /// Only those in whose names, username or e-mail each of these words starts a word, ignoring case and accents.
    #[new(default)]
    pub q: Option<String>,
    /// Only the one with this external id.
    #[new(default)]
    pub external_id: Option<String>,
    /// Only those with this status.
    #[new(default)]
    pub status: Option<UserStatus>,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListUsers {
    type Reply = Page<User>;
    const SPEC: Spec = Spec::new("user/list/user").get("~/users").filtered();
}

/// Search the users of all clients.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"q": "ada"})))]
#[non_exhaustive]
pub struct SearchUsers {
    /// Words that each start a word of the names, username or e-mail, ignoring case and accents.
    #[new(into)]
    pub q: String,
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for SearchUsers {
    type Reply = Page<User>;
    const SPEC: Spec = Spec::new("user/search/user").operator().get("/v1/users");
}

/// Get a user.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetUser {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetUser {
    type Reply = Versioned<User>;
    const SPEC: Spec = Spec::new("user/get/user").get("~/users/{id}").resource("users/{id}");
}

/// What a patch of a user can change.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UserChanges {
    /// Their username and the rest.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether the e-mail address is known to be theirs. Left out, it stays as it was, but is false
    /// for a new address.
    #[schema(nullable = false)]
    #[new(default)]
    pub email_verified: Option<bool>,
}

/// Change, disable or enable a user.
///
/// Changing the e-mail address or `email_verified` needs all the rights that the user holds, and
/// changing the status those that they hold in this client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[schema(examples(json!({"display_name": "Ada King"})))]
#[non_exhaustive]
pub struct UpdateUser {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = UserChanges)]
    pub patch: MergePatch,
}

impl Operation for UpdateUser {
    type Reply = Versioned<User>;
    const SPEC: Spec = Spec::new("user/update/user").patch("~/users/{id}").resource("users/{id}");
}

/// Delete a user, with all that any service holds for them.
///
/// It needs the rights that the user holds in this client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteUser {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteUser {
    type Reply = ();
    const SPEC: Spec = Spec::new("user/delete/user").delete("~/users/{id}").resource("users/{id}");
}

/// A user as sign-in needs them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Account {
    /// The user.
    pub user: User,
    /// Raised each time that they stop being active or are disabled. Sessions and links from an
    /// earlier epoch have ended.
    pub epoch: u64,
    /// Raised each time that their e-mail address changes. A link from an earlier epoch has ended.
    #[serde(default)]
    #[new(default)]
    pub email_epoch: u64,
}

/// Find a user of this client by id.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FindAccount {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for FindAccount {
    type Reply = Option<Account>;
    const SPEC: Spec = Spec::new("user/find/account").internal();
}

/// Find a user of this client by what they type to sign in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FindLogin {
    /// A username or an e-mail address, in any letter case or Unicode form.
    #[new(into)]
    pub login: String,
}

impl Operation for FindLogin {
    type Reply = Option<Account>;
    const SPEC: Spec = Spec::new("user/find/login").internal();
}

/// Find the uid of the client that a user belongs to.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct LocateUser {
    /// The user's id.
    #[new(into)]
    pub id: String,
}

impl Operation for LocateUser {
    type Reply = Option<String>;
    const SPEC: Spec = Spec::new("user/locate/user").internal();
}

/// Record that a user has shown an e-mail address to be theirs, and make it their address.
///
/// An invited user becomes active.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ConfirmEmail {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The address.
    pub email: Email,
}

impl Operation for ConfirmEmail {
    type Reply = Versioned<User>;
    const SPEC: Spec = Spec::new("user/confirm/email").internal();
}
