//! Ending a browser's session at an app's request.

use derive_new::new;
use ebl_bus::{Operation, Spec};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Secret;

/// The parameters of a logout request (OpenID Connect RP-Initiated Logout).
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct LogoutRequest {
    /// An ID token of the session, even an expired one.
    #[new(default)]
    pub id_token_hint: Option<Secret>,
    /// The app's id.
    #[new(default)]
    pub client_id: Option<String>,
    /// One of the app's.
    #[new(default)]
    pub post_logout_redirect_uri: Option<String>,
    /// Returned as it is.
    #[new(default)]
    pub state: Option<String>,
}

/// End a browser's session, with the tokens that apps got from it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct LogOut {
    /// The request.
    pub request: LogoutRequest,
    /// Whether the user has said that they want to.
    pub confirmed: bool,
    /// The browser's session.
    #[new(default)]
    pub session: Option<Secret>,
}

impl Operation for LogOut {
    type Reply = LogoutStep;
    const SPEC: Spec = Spec::new("authn/delete/browser-session").internal();
}

/// What a browser is to do after a logout request.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum LogoutStep {
    /// Ask the user, as anybody could have sent them here.
    Confirm,
    /// Forget the session, and go to this URL if there is one.
    Done(Option<String>),
}
