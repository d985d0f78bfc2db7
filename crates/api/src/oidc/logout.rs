//! Ending a browser's session at an app's request.

use ebl_bus::{model, operation};

use crate::Secret;

/// The parameters of a logout request (OpenID Connect RP-Initiated Logout).
#[model]
#[non_exhaustive]
pub struct LogoutRequest {
    /// An ID token of the session, even an expired one.
    pub id_token_hint: Option<Secret>,
    /// The app's id.
    pub client_id: Option<String>,
    /// One of the app's.
    pub post_logout_redirect_uri: Option<String>,
    /// Returned as it is.
    pub state: Option<String>,
}

/// End a browser's session, with the tokens that apps got from it.
#[operation("authn/delete/browser-session" -> LogoutStep, internal)]
#[non_exhaustive]
pub struct LogOut {
    /// The request.
    pub request: LogoutRequest,
    /// Whether the user has said that they want to.
    pub confirmed: bool,
    /// The browser's session.
    pub session: Option<Secret>,
}

/// What a browser is to do after a logout request.
#[model]
#[non_exhaustive]
pub enum LogoutStep {
    /// Ask the user, as anybody could have sent them here.
    Confirm,
    /// Forget the session, and go to this URL if there is one.
    Done(Option<String>),
}
