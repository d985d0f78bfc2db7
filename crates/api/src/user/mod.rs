//! Users: the people of a client.

mod bulk;
mod profile;

pub use bulk::*;
use ebl_bus::{Address, ClientUid, MergePatch, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;
pub use profile::*;
use serde_json::{Map, Value};

use crate::authz::Placement;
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
#[model]
#[derive(Default)]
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
#[model]
#[derive(PartialEq)]
#[non_exhaustive]
pub struct UserFields {
    /// Unique in the client, whatever its letter case or Unicode form.
    pub username: Username,
    /// Unique in the same way.
    pub email: Option<Email>,
    /// What the user can change too.
    #[serde(flatten)]
    #[new(default)]
    pub profile: Profile,
    /// Their id in another system; unique in the client.
    pub external_id: Option<Name>,
    /// Anything else, as the setting `ebl.user.attributes_schema` allows.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    /// Whether they can sign in.
    #[serde(default)]
    pub status: UserStatus,
}

/// A person of a client.
#[model]
#[non_exhaustive]
pub struct User {
    /// Their id, unique in the server.
    pub id: String,
    /// The client that they belong to.
    pub client: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether they have shown, or an administrator has said, that the e-mail address is theirs.
    #[serde(default)]
    pub email_verified: bool,
    /// What the client's own apps get as `sub`, if that is not `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Name>,
    /// When they were created.
    pub created_at: Timestamp,
}

impl User {
    /// What people call them: their display name, or else their other names, or else their username.
    pub fn name(&self) -> String {
        self.fields.profile.full_name().unwrap_or_else(|| self.fields.username.to_string())
    }
}

/// Create a user.
///
/// Under a grant for the members of a group, `groups` must name that one.
#[operation("user/create/user" -> Versioned<User>, post = "~/users", filtered)]
#[schema(examples(json!({"username": "ada", "email": "ada@example.com", "display_name": "Ada Lovelace"})))]
#[non_exhaustive]
pub struct CreateUser {
    /// Their username and the rest.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether the e-mail address is known to be theirs.
    #[serde(default)]
    pub email_verified: bool,
    /// Without one, they cannot sign in until one is set.
    pub password: Option<Secret>,
    /// In place of `password`: its hash from another system.
    pub password_hash: Option<Secret>,
    /// The `sub` that the client's apps know them by from another provider. It needs `*/*/*`, and
    /// cannot be changed.
    pub subject: Option<Name>,
    /// Their groups and roles.
    #[serde(flatten)]
    #[new(default)]
    pub placement: Placement,
}

/// List or search users, oldest first.
#[operation("user/list/user" -> Page<User>, get = "~/users", filtered)]
#[non_exhaustive]
pub struct ListUsers {
    /// Only those in whose names, username or e-mail each of these words starts a word, ignoring case and accents.
    pub q: Option<String>,
    /// Only the one with this external id.
    pub external_id: Option<String>,
    /// Only those with this status.
    pub status: Option<UserStatus>,
    /// Only the members of the group with this id, at any depth.
    pub group: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Search the users of all clients.
#[operation("user/search/user" -> Page<User>, operator, get = "/v1/users")]
#[schema(examples(json!({"q": "ada"})))]
#[non_exhaustive]
pub struct SearchUsers {
    /// Words that each start a word of the names, username or e-mail, ignoring case and accents.
    pub q: String,
    /// Which page.
    pub paging: Paging,
}

/// Get a user.
#[operation("user/get/user" -> Versioned<User>, get = "~/users/{id}", resource = "users/{id}")]
#[non_exhaustive]
pub struct GetUser {
    /// The user's id.
    pub id: String,
}

/// What a patch of a user can change.
#[model]
#[non_exhaustive]
pub struct UserChanges {
    /// Their username and the rest.
    #[serde(flatten)]
    pub fields: UserFields,
    /// Whether the e-mail address is known to be theirs. Left out, it stays as it was, but is false
    /// for a new address.
    #[schema(nullable = false)]
    pub email_verified: Option<bool>,
}

/// Change, disable or enable a user.
///
/// Changing the e-mail address or `email_verified` needs all the rights that the user holds, and
/// changing the status those that they hold in this client.
#[operation("user/update/user" -> Versioned<User>, patch = "~/users/{id}", resource = "users/{id}")]
#[schema(examples(json!({"display_name": "Ada King"})))]
#[non_exhaustive]
pub struct UpdateUser {
    /// The user's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = UserChanges)]
    pub patch: MergePatch,
}

/// Delete a user, with all that any service holds for them.
///
/// It needs the rights that the user holds in this client.
#[operation("user/delete/user" -> (), delete = "~/users/{id}", resource = "users/{id}")]
#[non_exhaustive]
pub struct DeleteUser {
    /// The user's id.
    pub id: String,
}

/// A user as sign-in needs them.
#[model]
#[non_exhaustive]
pub struct Account {
    /// The user.
    pub user: User,
    /// Raised each time that they stop being active or are disabled. Sessions and links from an
    /// earlier epoch have ended.
    pub epoch: u64,
    /// Raised each time that their e-mail address changes. A link from an earlier epoch has ended.
    #[serde(default)]
    pub email_epoch: u64,
}

/// Find a user of this client by id.
#[operation("user/find/account" -> Option<Account>, internal)]
#[non_exhaustive]
pub struct FindAccount {
    /// The user's id.
    pub id: String,
}

/// Find a user of this client by what they type to sign in.
#[operation("user/find/login" -> Option<Account>, internal)]
#[non_exhaustive]
pub struct FindLogin {
    /// A username or an e-mail address, in any letter case or Unicode form.
    pub login: String,
}

/// Find the ids of this client's users, oldest first.
#[operation("user/find/id" -> Vec<String>, internal)]
#[non_exhaustive]
pub struct FindUserIds {}

/// Find the uid of the client that a user belongs to.
#[operation("user/locate/user" -> Option<ClientUid>, internal)]
#[non_exhaustive]
pub struct LocateUser {
    /// The user's id.
    pub id: String,
}

/// Record that a user has shown an e-mail address to be theirs, and make it their address.
///
/// An invited user becomes active.
#[operation("user/confirm/email" -> Versioned<User>, internal)]
#[non_exhaustive]
pub struct ConfirmEmail {
    /// The user's id.
    pub id: String,
    /// The address.
    pub email: Email,
}
