//! A client's own identity providers, which its users sign in through by OpenID Connect.

use std::collections::BTreeMap;
use std::time::Duration;

use ebl_bus::{MergePatch, Page, Paging, Versioned, model, operation};
use jiff::Timestamp;
use serde_json::Value;

use crate::{Name, Secret, Slug};

/// For up to three requests to a provider.
const TIMEOUT: Duration = Duration::from_secs(50);

fn yes() -> bool {
    true
}

/// Which existing user a person is taken for at their first sign-in. It is never one who is linked
/// to a provider already.
#[model]
#[derive(Default)]
#[non_exhaustive]
pub enum MatchBy {
    /// One whom SCIM has made with the person's id as `externalId`.
    #[default]
    ScimId,
    /// That, or else one whom SCIM has made with the person's `preferred_username` as `userName`.
    ScimUsername,
    /// Any user who has the person's id as `external_id`, as after an import.
    ExternalId,
}

/// What can be changed about a connection.
#[model]
#[non_exhaustive]
pub struct ConnectionFields {
    /// What its button on the sign-in page is called.
    pub name: Name,
    /// What the provider calls this server.
    pub client_id: Name,
    /// Whether people can sign in through it. One that is not can still be tried.
    #[serde(default = "yes")]
    #[new(default = true)]
    pub enabled: bool,
    /// Whether a person who matches no user gets a new one.
    #[serde(default = "yes")]
    #[new(default = true)]
    pub create_users: bool,
    /// Which existing user a person is taken for.
    #[serde(default)]
    pub match_by: MatchBy,
    /// The provider's groups, each with the id of the group that its members are in here.
    #[serde(default)]
    pub groups: BTreeMap<String, String>,
    /// Scopes to ask for besides `openid profile email`, such as Okta's `groups`.
    #[serde(default)]
    pub scopes: Vec<Name>,
    /// For Google, whose customers share one issuer: the Workspace domain whose people may sign in.
    pub hosted_domain: Option<Name>,
    /// Whether passwords and passkeys stop signing in.
    #[serde(default)]
    pub exclusive: bool,
    /// The ids of the users who can still use those, for emergencies.
    #[serde(default)]
    pub exceptions: Vec<String>,
}

/// A client's connection to an identity provider.
#[model]
#[non_exhaustive]
pub struct Connection {
    /// Its id, unique in the client.
    pub id: Slug,
    /// The provider's issuer, which cannot be changed.
    pub issuer: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: ConnectionFields,
    /// What the provider must allow as the redirect URI.
    #[new(default)]
    pub redirect_uri: String,
    /// When it was created.
    pub created_at: Timestamp,
}

/// Connect an identity provider, such as Entra ID, Google Workspace or Okta.
///
/// This needs `*/*/*` in the client, as each change of a connection does.
#[operation("federation/create/connection" -> Versioned<Connection>, in_person, post = "~/connections")]
#[schema(examples(json!({
    "id": "okta", "name": "Okta", "issuer": "https://acme.okta.example", "client_id": "…", "client_secret": "…",
})))]
#[non_exhaustive]
pub struct CreateConnection {
    /// Its id.
    pub id: Slug,
    /// The provider's issuer, below which it has its discovery document.
    pub issuer: String,
    /// What the provider has given this server. It is never shown again.
    pub client_secret: Secret,
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: ConnectionFields,
}

/// List connections, by id.
#[operation("federation/list/connection" -> Page<Connection>, get = "~/connections", filtered)]
#[non_exhaustive]
pub struct ListConnections {
    /// Which page.
    pub paging: Paging,
}

/// Get a connection.
#[operation("federation/get/connection" -> Versioned<Connection>, get = "~/connections/{id}", resource = "connections/{id}")]
#[non_exhaustive]
pub struct GetConnection {
    /// The connection's id.
    pub id: String,
}

/// What a patch of a connection can change.
#[model]
#[non_exhaustive]
pub struct ConnectionChanges {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: ConnectionFields,
    /// A new secret.
    #[schema(nullable = false)]
    pub client_secret: Option<Secret>,
}

/// Change a connection. Disabling it ends the sessions that began through a provider.
#[operation("federation/update/connection" -> Versioned<Connection>, in_person, patch = "~/connections/{id}")]
#[schema(examples(json!({"enabled": true})))]
#[non_exhaustive]
pub struct UpdateConnection {
    /// The connection's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = ConnectionChanges)]
    pub patch: MergePatch,
}

/// Delete a connection, and end the sessions that began through a provider. Its users stay.
#[operation("federation/delete/connection" -> (), in_person, delete = "~/connections/{id}")]
#[non_exhaustive]
pub struct DeleteConnection {
    /// The connection's id.
    pub id: String,
}

/// Get a link that leads through the provider and shows what a sign-in would do, without doing it.
#[operation("federation/try/connection" -> Redirect, in_person, post = "~/connections/{id}/trial", timeout = TIMEOUT)]
#[non_exhaustive]
pub struct TryConnection {
    /// The connection's id.
    pub id: String,
}

/// Where a browser is to go.
#[model]
#[non_exhaustive]
pub struct Redirect {
    /// It works once, for ten minutes.
    pub url: String,
}

/// The person at a provider whom a user is.
#[model]
#[non_exhaustive]
pub struct LinkedIdentity {
    /// The provider's issuer.
    pub issuer: String,
    /// The person's `sub` there, or in Entra ID their object id.
    pub subject: Name,
    /// When the two were linked.
    pub created_at: Timestamp,
}

/// List who a user is at providers.
#[operation("federation/list/identity" -> Page<LinkedIdentity>, get = "~/users/{id}/identities", resource = "users/{id}")]
#[non_exhaustive]
pub struct ListIdentities {
    /// The user's id.
    pub id: String,
}

/// Say who a user is at a connection's provider, in place of anybody else there.
///
/// This needs all the rights that the user holds.
#[operation(
    "federation/set/identity" -> LinkedIdentity,
    in_person, put = "~/users/{id}/identities/{connection}", resource = "users/{id}",
)]
#[schema(examples(json!({"subject": "00u1a2b3c4d5e6f7g8h9"})))]
#[non_exhaustive]
pub struct SetIdentity {
    /// The user's id.
    pub id: String,
    /// The connection's id.
    pub connection: String,
    /// The person's `sub` there, or in Entra ID their object id.
    pub subject: Name,
}

/// Unlink a user from a connection's provider.
///
/// This needs all the rights that the user holds.
#[operation(
    "federation/delete/identity" -> (),
    in_person, delete = "~/users/{id}/identities/{connection}", resource = "users/{id}",
)]
#[non_exhaustive]
pub struct DeleteIdentity {
    /// The user's id.
    pub id: String,
    /// The connection's id.
    pub connection: String,
}

/// A connection that people can sign in through.
#[model]
#[non_exhaustive]
pub struct Provider {
    /// Its id.
    pub id: Slug,
    /// What its button is called.
    pub name: Name,
    /// Whether passwords and passkeys do not sign in beside it.
    pub is_exclusive: bool,
}

/// List the connections that people can sign in through.
#[operation("federation/list/provider" -> Vec<Provider>, internal)]
#[non_exhaustive]
pub struct ListProviders {}

/// Say how a user stands to this client's providers.
#[operation("federation/check/user" -> ProviderStanding, internal)]
#[non_exhaustive]
pub struct GetProviderStanding {
    /// The user's id.
    pub user_id: String,
}

/// How a user stands to their client's providers.
#[model]
#[derive(Default)]
#[non_exhaustive]
pub struct ProviderStanding {
    /// Whether they can sign in through one.
    pub is_linked: bool,
    /// Whether they can in no other way.
    pub is_required: bool,
    /// Whether a person at one could still be taken for them by their username.
    pub is_matched_by_name: bool,
}

/// Begin a sign-in through a provider.
#[operation("federation/begin/sign-in" -> Redirect, internal, timeout = TIMEOUT)]
#[non_exhaustive]
pub struct BeginProviderSignIn {
    /// The connection's id.
    pub connection: String,
    /// A secret of this browser, in which alone the sign-in can end.
    pub browser: Secret,
    /// That of the page that the user has come from, to be given back at their return.
    pub query: String,
    /// Whether the provider is to ask them again, though they are signed in there.
    pub must_ask: bool,
    /// The name or address that they have typed.
    pub login_hint: Option<String>,
}

/// Which sign-in a browser has come back to.
#[model]
#[non_exhaustive]
pub struct ProviderReturn {
    /// What the provider has given back.
    pub state: Secret,
    /// The secret of the browser.
    pub browser: Secret,
}

/// Ask the provider who has signed in, and find or make their user.
#[operation("federation/finish/sign-in" -> ProviderOutcome, internal, timeout = TIMEOUT)]
#[non_exhaustive]
pub struct FinishProviderSignIn {
    /// Which sign-in it is.
    pub returned: ProviderReturn,
    /// The provider's code.
    pub code: Option<Secret>,
    /// Or else its error.
    pub error: Option<String>,
    /// The issuer that it says it is (RFC 9207).
    pub iss: Option<String>,
}

/// How a sign-in at a provider has ended.
#[model]
#[non_exhaustive]
pub struct ProviderOutcome {
    /// What it was begun with.
    pub query: String,
    /// The code of what has gone wrong, if anything has.
    pub problem: Option<String>,
    /// For a trial: what the provider has said, and what would come of it.
    pub trial: Option<Value>,
}

/// Use up a sign-in at a provider that has ended well, and give the id of its user.
#[operation("federation/redeem/sign-in" -> Option<String>, internal)]
#[non_exhaustive]
pub struct RedeemProviderSignIn {
    /// Which sign-in it is.
    pub returned: ProviderReturn,
}
