//! Apps: programs that sign in, which OAuth calls clients.

use std::collections::BTreeMap;

use ebl_bus::{Address, ClientUid, MergePatch, Page, Paging, Pattern, Versioned, model, operation};
use jiff::Timestamp;

use crate::{Name, Secret};

/// An app was deleted.
pub const APP_DELETED: Address = Address::new("client/deleted/app");

/// What can be changed about an app. All but its name needs `*/*/*` in the client.
#[model]
#[non_exhaustive]
pub struct AppFields {
    /// What people call it.
    #[schema(value_type = String, examples("Shop"))]
    pub name: Name,
    /// Where a sign-in may return to. A request must name one of them exactly, but for the port
    /// of one on loopback.
    #[serde(default)]
    pub redirect_uris: Vec<String>,
    /// Where a sign-out may return to, besides those.
    #[serde(default)]
    pub post_logout_redirect_uris: Vec<String>,
    /// What it may do in this API in the name of a user who signs in to it; by default nothing.
    #[serde(default)]
    pub permissions: Vec<Pattern>,
    /// For an app of `system`: whether the users of every client can sign in to it.
    #[serde(default)]
    pub all_clients: bool,
    /// Whether it must use PKCE although it has a secret. A public app always must.
    #[serde(default)]
    pub require_pkce: bool,
    /// How its access tokens are signed: `ES256`, the default, or `RS256`.
    #[serde(default)]
    pub access_token_alg: SigningAlgorithm,
    /// Which of `profile`, `email`, `groups` and `roles` it gets at a sign-in without asking.
    #[serde(default)]
    pub default_scopes: Vec<String>,
    /// Whether it gets tokens only for users who sign in, and none in its own name.
    #[serde(default)]
    pub users_only: bool,
    /// Further claims for its tokens and userinfo, each with its source, such as
    /// `{"customer": "user.attributes.customer", "firm": "client.external_id"}`.
    #[serde(default)]
    pub claims: BTreeMap<String, String>,
    /// Where it is told that a user's session has ended.
    pub backchannel_logout_uri: Option<String>,
    /// Whether it may use the device flow. Unless this says, it may if it has a secret or no
    /// `redirect_uris`.
    pub device_flow: Option<bool>,
}

/// An algorithm that signs tokens.
#[model]
#[derive(Default)]
#[serde(rename_all = "UPPERCASE")]
pub enum SigningAlgorithm {
    /// ECDSA with P-256, which is the quicker to sign with.
    #[default]
    Es256,
    /// RSA, which every library can check.
    Rs256,
}

/// A program that signs in.
#[model]
#[non_exhaustive]
pub struct App {
    /// Its id, which is OAuth's `client_id` unless it has brought its own.
    pub id: String,
    /// The `client_id` that it had at another provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_id: Option<Name>,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: AppFields,
    /// Whether it runs where it cannot keep a secret, such as in a browser.
    pub public: bool,
    /// When it was created.
    pub created_at: Timestamp,
}

impl App {
    /// What it goes by in OAuth.
    pub fn client_id(&self) -> &str {
        self.client_id.as_deref().unwrap_or(&self.id)
    }
}

/// An app with its new secret.
#[model]
#[non_exhaustive]
pub struct AppWithSecret {
    /// The app.
    #[serde(flatten)]
    pub app: App,
    /// Shown only now. A public app has none.
    pub secret: Option<Secret>,
}

/// Create an app.
#[operation("client/create/app" -> Versioned<AppWithSecret>, in_person, post = "~/apps")]
#[non_exhaustive]
pub struct CreateApp {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: AppFields,
    /// Whether it runs where it cannot keep a secret, such as in a browser.
    #[serde(default)]
    pub public: bool,
    /// The `client_id` that it had at another provider; unique in the client. It needs `*/*/*`, and
    /// cannot be changed.
    pub client_id: Option<Name>,
    /// The secret that it had there, in place of a new one. It needs `*/*/*`.
    pub secret: Option<Secret>,
}

/// List apps, oldest first.
#[operation("client/list/app" -> Page<App>, get = "~/apps", filtered)]
#[non_exhaustive]
pub struct ListApps {
    /// Only those whose name has this in it.
    pub q: Option<String>,
    /// Which page.
    pub paging: Paging,
}

/// Get an app.
#[operation("client/get/app" -> Versioned<App>, get = "~/apps/{id}", resource = "apps/{id}")]
#[non_exhaustive]
pub struct GetApp {
    /// The app's id.
    pub id: String,
}

/// Change an app.
#[operation(
    "client/update/app" -> Versioned<App>,
    in_person, patch = "~/apps/{id}", resource = "apps/{id}",
)]
#[non_exhaustive]
pub struct UpdateApp {
    /// The app's id.
    pub id: String,
    /// The changes.
    #[schema(value_type = AppFields)]
    pub patch: MergePatch,
}

/// Give an app a new secret in place of the old one.
#[operation(
    "client/rotate/secret" -> Versioned<AppWithSecret>,
    post = "~/apps/{id}/secret", resource = "apps/{id}",
)]
#[non_exhaustive]
pub struct RotateAppSecret {
    /// The app's id.
    pub id: String,
}

/// Delete an app, with its grants and tokens.
#[operation("client/delete/app" -> (), delete = "~/apps/{id}", resource = "apps/{id}")]
#[non_exhaustive]
pub struct DeleteApp {
    /// The app's id.
    pub id: String,
}

/// Find the uid of the client that an app belongs to.
#[operation("client/locate/app" -> Option<ClientUid>, internal)]
#[non_exhaustive]
pub struct LocateApp {
    /// The app's id.
    pub id: String,
}

/// List the web sites of the apps that this client's users can sign in to.
#[operation("client/list/app-site" -> Vec<AppSite>, internal)]
#[non_exhaustive]
pub struct ListAppSites {}

/// Where people find an app.
#[model]
#[non_exhaustive]
pub struct AppSite {
    /// What they call it.
    pub name: Name,
    /// The origin that its sign-ins return to.
    #[new(required)]
    pub url: String,
}

/// Find an app, and check its secret.
#[operation("client/find/app" -> Option<AppState>, internal)]
#[non_exhaustive]
pub struct FindApp {
    /// The id of an app of any client, or the `client_id` that one of this client has brought.
    pub id: String,
    /// What was shown as its secret.
    pub secret: Option<Secret>,
}

/// An app as sign-in needs it.
#[model]
#[non_exhaustive]
pub struct AppState {
    /// The app.
    pub app: App,
    /// The uid of the client that it belongs to.
    pub client_uid: ClientUid,
    /// Whether its secret was shown.
    pub secret_matches: bool,
}
