//! A browser's way from an authorization request back to the app.

use std::collections::BTreeMap;

use ebl_bus::{model, operation};

use crate::Secret;
use crate::authn::{CreateBrowserSession, SecondStep, SignInProblem};

/// The parameters of an authorization request (OpenID Connect Core, 3.1.2.1).
#[model]
#[non_exhaustive]
pub struct AuthorizationRequest {
    /// The app's id.
    pub client_id: Option<String>,
    /// One of the app's.
    pub redirect_uri: Option<String>,
    /// `code`.
    pub response_type: Option<String>,
    /// `query`, which is the default, `fragment` or `form_post`.
    pub response_mode: Option<String>,
    /// What the app asks for.
    pub scope: Option<String>,
    /// Returned as it is.
    pub state: Option<String>,
    /// Put into the ID token.
    pub nonce: Option<String>,
    /// The digest of the PKCE verifier.
    pub code_challenge: Option<String>,
    /// `S256`.
    pub code_challenge_method: Option<String>,
    /// Whether the user must or must not be asked.
    pub prompt: Option<String>,
    /// How many seconds ago they may have signed in.
    pub max_age: Option<String>,
    /// An ID token of the user who is expected.
    pub id_token_hint: Option<Secret>,
    /// Refused.
    pub request: Option<Secret>,
    /// Refused.
    pub request_uri: Option<String>,
}

/// Answer an authorization request from the browser's session, if that will do.
///
/// An error is one that must not be sent to the `redirect_uri`.
#[operation("authn/authorize/app" -> SignInStep, internal)]
#[non_exhaustive]
pub struct Authorize {
    /// The request.
    pub request: AuthorizationRequest,
    /// The browser's session.
    pub session: Option<Secret>,
}

/// Take a user one step through signing in to an app.
#[operation("authn/authenticate/app-user" -> SignInStep, internal)]
#[non_exhaustive]
pub struct SignInToApp {
    /// The request that led here. Without one, the user signs in at the issuer alone.
    #[new(required)]
    pub request: Option<AuthorizationRequest>,
    /// What the user has entered, and in which browser.
    pub sign_in: CreateBrowserSession,
}

/// What a browser is to do next.
#[model]
#[non_exhaustive]
pub struct SignInStep {
    /// The page to show, or where to go.
    pub next: SignInNext,
    /// What people call the app.
    pub app_name: Option<String>,
    /// What was wrong with the last entry.
    pub problem: Option<SignInProblem>,
    /// The session that the browser is to keep from now on.
    pub session: Option<Secret>,
}

/// The page to show, or where to go.
#[model]
#[non_exhaustive]
pub enum SignInNext {
    /// Back to the app, with a code or an error.
    Redirect(String),
    /// The same by a form that posts itself.
    Post {
        /// Where it goes.
        url: String,
        /// Its names and values.
        fields: BTreeMap<String, String>,
    },
    /// The user has signed in, and no app waits for them.
    SignedIn,
    /// Offer each way to sign in.
    FirstStep,
    /// Ask for a second factor.
    SecondStep(Box<SecondStep>),
    /// Show these recovery codes, and then authorize again.
    RecoveryCodes(Vec<Secret>),
}
