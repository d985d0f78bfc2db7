//! OpenID Connect: what the endpoints under `/oidc/{client}` ask of the `authn` service.
//!
//! An error's code is OAuth's, such as `invalid_grant`. Parameters keep their names and are text,
//! as the service decides how a bad one is reported.

use derive_new::new;
use ebl_bus::{Operation, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Secret;
use crate::authn::TotpSecret;

/// The id of the built-in app by which `/docs` signs in, at any issuer.
pub const DOCS_APP: &str = "ebl-docs";

/// The scope that asks for all the power over EBL's API that the app is allowed.
pub const API_SCOPE: &str = "ebl";

/// Say what this client's pages show. Fails with `not_found` unless the client is active.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DescribeIssuer {}

impl Operation for DescribeIssuer {
    type Reply = Issuer;
    const SPEC: Spec = Spec::new("authn/describe/issuer").internal();
}

/// A client as an issuer.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Issuer {
    /// Its identifier, below which its endpoints and pages lie.
    #[new(into)]
    pub url: String,
    /// What people call the client.
    #[new(into)]
    pub name: String,
    /// Whether people can create their own accounts.
    pub self_registration: bool,
}

/// Get this client's discovery document.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetDiscovery {}

impl Operation for GetDiscovery {
    type Reply = Value;
    const SPEC: Spec = Spec::new("authn/get/discovery").internal();
}

/// Get the public keys, as a JWK set.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetJwks {}

impl Operation for GetJwks {
    type Reply = Value;
    const SPEC: Spec = Spec::new("authn/get/jwks").internal();
}

/// Sign tokens with new keys from now on, for all clients.
///
/// The new keys were published at the rotation before, and the old ones stay so for a week.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RotateSigningKeys {
    /// After a leak: withdraw every present key at once, and so end all access tokens.
    #[serde(default)]
    #[new(default)]
    pub revoke: bool,
}

impl Operation for RotateSigningKeys {
    type Reply = SigningKeys;
    const SPEC: Spec =
        Spec::new("authn/rotate/signing-key").operator().post("/v1/signing-keys/rotate");
}

/// The keys that sign tokens now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SigningKeys {
    /// The id of the RS256 key.
    #[new(into)]
    pub id_token_kid: String,
    /// The id of the ES256 key.
    #[new(into)]
    pub access_token_kid: String,
    /// Since when.
    pub rotated_at: Timestamp,
}

/// The parameters of an authorization request (OpenID Connect Core, 3.1.2.1).
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct AuthorizationRequest {
    /// The app's id.
    #[new(default)]
    pub client_id: Option<String>,
    /// Exactly one of the app's.
    #[new(default)]
    pub redirect_uri: Option<String>,
    /// `code`.
    #[new(default)]
    pub response_type: Option<String>,
    /// `query`, if any.
    #[new(default)]
    pub response_mode: Option<String>,
    /// What the app asks for.
    #[new(default)]
    pub scope: Option<String>,
    /// Returned as it is.
    #[new(default)]
    pub state: Option<String>,
    /// Put into the ID token.
    #[new(default)]
    pub nonce: Option<String>,
    /// The digest of the PKCE verifier.
    #[new(default)]
    pub code_challenge: Option<String>,
    /// `S256`.
    #[new(default)]
    pub code_challenge_method: Option<String>,
    /// Whether the user must or must not be asked.
    #[new(default)]
    pub prompt: Option<String>,
    /// How many seconds ago they may have signed in.
    #[new(default)]
    pub max_age: Option<String>,
    /// An ID token of the user who is expected.
    #[new(default)]
    pub id_token_hint: Option<Secret>,
    /// Refused.
    #[new(default)]
    pub request: Option<Secret>,
    /// Refused.
    #[new(default)]
    pub request_uri: Option<String>,
}

/// Answer an authorization request from the browser's session, if that will do.
///
/// An error is one that must not be sent to the `redirect_uri`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Authorize {
    /// The request.
    pub request: AuthorizationRequest,
    /// The browser's session.
    #[new(default)]
    pub session: Option<Secret>,
}

impl Operation for Authorize {
    type Reply = SignInStep;
    const SPEC: Spec = Spec::new("authn/authorize/app").internal();
}

/// Take a user one step through signing in to an app.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SignInToApp {
    /// The request that led here.
    pub request: AuthorizationRequest,
    /// What the user has entered.
    pub proof: SignInProof,
    /// The browser's session so far.
    #[new(default)]
    pub session: Option<Secret>,
}

impl Operation for SignInToApp {
    type Reply = SignInStep;
    const SPEC: Spec = Spec::new("authn/create/browser-session").internal();
}

/// What a user has entered.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub enum SignInProof {
    /// The first step.
    Password {
        /// A username or an e-mail address.
        username: String,
        /// The password.
        password: Secret,
    },
    /// The second.
    Code {
        /// From the step before.
        ticket: Secret,
        /// From the authenticator, or a recovery code.
        code: Secret,
    },
}

/// What a browser is to do next.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SignInStep {
    /// The page to show, or where to go.
    pub next: SignInNext,
    /// What people call the app.
    #[new(into)]
    pub app_name: String,
    /// What was wrong with the last entry.
    #[new(default)]
    pub problem: Option<SignInProblem>,
    /// The session that the browser is to keep from now on.
    #[new(default)]
    pub session: Option<Secret>,
}

/// The page to show, or where to go.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SignInNext {
    /// Back to the app, with a code or an error.
    Redirect(String),
    /// Ask for the username and the password.
    Password,
    /// Ask for a code.
    Code {
        /// Shows for a few minutes that the password was right.
        ticket: Secret,
        /// The key to set up first, for a user who must have one and has none.
        enroll: Option<TotpSecret>,
    },
    /// Show these recovery codes, and then authorize again.
    RecoveryCodes(Vec<Secret>),
}

/// What was wrong with an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SignInProblem {
    /// The username, the password or the code.
    Wrong,
    /// The second step came too late.
    Expired,
    /// There were too many attempts; the next may come after this many seconds.
    Wait(u64),
}

/// How an app says who it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct AppCredentials {
    /// Its id.
    #[new(default)]
    pub client_id: Option<String>,
    /// Its secret, unless it is public.
    #[new(default)]
    pub client_secret: Option<Secret>,
}

/// Exchange a code, a refresh token or an app's secret for tokens (RFC 6749).
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct IssueTokens {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// `authorization_code`, `refresh_token` or `client_credentials`.
    #[new(default)]
    pub grant_type: Option<String>,
    /// The code.
    #[new(default)]
    pub code: Option<Secret>,
    /// Where the code was sent.
    #[new(default)]
    pub redirect_uri: Option<String>,
    /// The PKCE verifier.
    #[new(default)]
    pub code_verifier: Option<Secret>,
    /// The refresh token.
    #[new(default)]
    pub refresh_token: Option<Secret>,
    /// What is asked for; at a refresh, no more than before.
    #[new(default)]
    pub scope: Option<String>,
}

impl Operation for IssueTokens {
    type Reply = IssuedTokens;
    const SPEC: Spec = Spec::new("authn/issue/token").internal();
}

/// A token response.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct IssuedTokens {
    /// A JWT (RFC 9068).
    pub access_token: Secret,
    /// `Bearer`.
    #[new(value = "\"Bearer\".into()")]
    pub token_type: String,
    /// How many seconds the access token lasts.
    pub expires_in: i64,
    /// What was granted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub scope: String,
    /// Where a user has signed in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[new(default)]
    pub refresh_token: Option<Secret>,
    /// Where the scope has `openid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[new(default)]
    pub id_token: Option<Secret>,
}

/// Get the claims about the user of an access token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetUserInfo {
    /// The token.
    #[new(into)]
    pub access_token: Secret,
}

impl Operation for GetUserInfo {
    type Reply = Value;
    const SPEC: Spec = Spec::new("authn/get/userinfo").internal();
}

/// Say whether a token works, and what it holds (RFC 7662).
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct IntrospectToken {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// An access token or a refresh token.
    #[new(default)]
    pub token: Option<Secret>,
}

impl Operation for IntrospectToken {
    type Reply = Value;
    const SPEC: Spec = Spec::new("authn/introspect/token").internal();
}

/// End one of the app's tokens (RFC 7009).
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct RevokeToken {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// An access token or a refresh token.
    #[new(default)]
    pub token: Option<Secret>,
}

impl Operation for RevokeToken {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/revoke/token").internal();
}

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
    /// Exactly one of the app's.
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
