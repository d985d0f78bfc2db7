//! Apps: programs that sign in, which OAuth calls clients.

use derive_new::new;
use ebl_bus::{Address, MergePatch, Operation, Page, Paging, Pattern, Spec, Versioned};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Name, Secret};

/// An app was deleted.
pub const APP_DELETED: Address = Address::new("client/deleted/app");

/// What can be changed about an app. All but its name needs `*/*/*` in the client.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct AppFields {
    /// What people call it.
    #[schema(value_type = String, examples("Shop"))]
    pub name: Name,
    /// Where a sign-in may return to. A request must name one of them exactly, but for the port
    /// of one on loopback.
    #[serde(default)]
    #[new(default)]
    pub redirect_uris: Vec<String>,
    /// Where a sign-out may return to, besides those.
    #[serde(default)]
    #[new(default)]
    pub post_logout_redirect_uris: Vec<String>,
    /// What it may do in this API in the name of a user who signs in to it; by default nothing.
    #[serde(default)]
    #[new(default)]
    pub permissions: Vec<Pattern>,
    /// For an app of `system`: whether the users of every client can sign in to it.
    #[serde(default)]
    #[new(default)]
    pub all_clients: bool,
    /// Whether it must use PKCE although it has a secret. A public app always must.
    #[serde(default)]
    #[new(default)]
    pub require_pkce: bool,
    /// How its access tokens are signed: `ES256`, the default, or `RS256`.
    #[serde(default)]
    #[new(default)]
    pub access_token_alg: SigningAlgorithm,
}

/// An algorithm that signs tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SigningAlgorithm {
    /// ECDSA with P-256, which is the quicker to sign with.
    #[default]
    Es256,
    /// RSA, which every library can check.
    Rs256,
}

/// A program that signs in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct App {
    /// Its id, which is OAuth's `client_id`.
    #[new(into)]
    pub id: String,
    /// What can be changed.
    #[serde(flatten)]
    pub fields: AppFields,
    /// Whether it runs where it cannot keep a secret, such as in a browser.
    pub public: bool,
    /// When it was created.
    pub created_at: Timestamp,
}

/// An app with its new secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct AppWithSecret {
    /// The app.
    #[serde(flatten)]
    pub app: App,
    /// Shown only now. A public app has none.
    #[new(default)]
    pub secret: Option<Secret>,
}

/// Create an app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct CreateApp {
    /// Its name and the rest.
    #[serde(flatten)]
    pub fields: AppFields,
    /// Whether it runs where it cannot keep a secret, such as in a browser.
    #[serde(default)]
    #[new(default)]
    pub public: bool,
}

impl Operation for CreateApp {
    type Reply = Versioned<AppWithSecret>;
    const SPEC: Spec = Spec::new("client/create/app").post("~/apps");
}

/// List apps, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListApps {
    /// Which page.
    #[serde(flatten)]
    #[new(default)]
    pub paging: Paging,
}

impl Operation for ListApps {
    type Reply = Page<App>;
    const SPEC: Spec = Spec::new("client/list/app").get("~/apps").filtered();
}

/// Get an app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetApp {
    /// The app's id.
    #[new(into)]
    pub id: String,
}

impl Operation for GetApp {
    type Reply = Versioned<App>;
    const SPEC: Spec = Spec::new("client/get/app").get("~/apps/{id}").resource("apps/{id}");
}

/// Change an app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct UpdateApp {
    /// The app's id.
    #[new(into)]
    pub id: String,
    /// The changes.
    #[serde(flatten)]
    #[schema(value_type = AppFields)]
    pub patch: MergePatch,
}

impl Operation for UpdateApp {
    type Reply = Versioned<App>;
    const SPEC: Spec = Spec::new("client/update/app").patch("~/apps/{id}").resource("apps/{id}");
}

/// Give an app a new secret in place of the old one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RotateAppSecret {
    /// The app's id.
    #[new(into)]
    pub id: String,
}

impl Operation for RotateAppSecret {
    type Reply = Versioned<AppWithSecret>;
    const SPEC: Spec =
        Spec::new("client/rotate/secret").post("~/apps/{id}/secret").resource("apps/{id}");
}

/// Delete an app, with its grants and tokens.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteApp {
    /// The app's id.
    #[new(into)]
    pub id: String,
}

impl Operation for DeleteApp {
    type Reply = ();
    const SPEC: Spec = Spec::new("client/delete/app").delete("~/apps/{id}").resource("apps/{id}");
}

/// Find the uid of the client that an app belongs to.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct LocateApp {
    /// The app's id.
    #[new(into)]
    pub id: String,
}

impl Operation for LocateApp {
    type Reply = Option<String>;
    const SPEC: Spec = Spec::new("client/locate/app").internal();
}

/// List the web sites of the apps that this client's users can sign in to.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct ListAppSites {}

impl Operation for ListAppSites {
    type Reply = Vec<AppSite>;
    const SPEC: Spec = Spec::new("client/list/app-site").internal();
}

/// Where people find an app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct AppSite {
    /// What they call it.
    pub name: Name,
    /// The origin that its sign-ins return to.
    pub url: String,
}

/// Find an app of any client, and check its secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct FindApp {
    /// The app's id.
    #[new(into)]
    pub id: String,
    /// What was shown as its secret.
    #[new(default)]
    pub secret: Option<Secret>,
}

impl Operation for FindApp {
    type Reply = Option<AppState>;
    const SPEC: Spec = Spec::new("client/find/app").internal();
}

/// An app as sign-in needs it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct AppState {
    /// The app.
    pub app: App,
    /// The uid of the client that it belongs to.
    #[new(into)]
    pub client_uid: String,
    /// Whether its secret was shown.
    pub secret_matches: bool,
}
