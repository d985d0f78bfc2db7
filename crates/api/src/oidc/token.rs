//! Getting, using, introspecting and revoking tokens.

use ebl_bus::{model, operation};
use jiff::Timestamp;
use serde_json::Value;

use crate::Secret;
use crate::authn::Verified;

/// How an app says who it is.
#[model]
#[non_exhaustive]
pub struct AppCredentials {
    /// Its id.
    pub client_id: Option<String>,
    /// Its secret, unless it is public.
    pub client_secret: Option<Secret>,
}

/// Exchange a code, a refresh token or an app's secret for tokens (RFC 6749).
#[operation("authn/issue/token" -> IssuedTokens, internal)]
#[non_exhaustive]
pub struct IssueTokens {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// `authorization_code`, `refresh_token`, `client_credentials` or that of the device flow.
    pub grant_type: Option<String>,
    /// The code.
    pub code: Option<Secret>,
    /// Where the code was sent.
    pub redirect_uri: Option<String>,
    /// The PKCE verifier.
    pub code_verifier: Option<Secret>,
    /// The refresh token.
    pub refresh_token: Option<Secret>,
    /// The device's code.
    pub device_code: Option<Secret>,
    /// What is asked for; at a refresh, no more than before.
    pub scope: Option<String>,
}

/// A token response.
#[model]
#[non_exhaustive]
pub struct IssuedTokens {
    /// A JWT (RFC 9068).
    #[new(required)]
    pub access_token: Secret,
    /// `Bearer`.
    #[new(default = "Bearer".into())]
    pub token_type: String,
    /// How many seconds the access token lasts.
    pub expires_in: i64,
    /// What was granted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[new(required)]
    pub scope: String,
    /// Where a user has signed in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh_token: Option<Secret>,
    /// Where the scope has `openid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_token: Option<Secret>,
}

/// Sign the access token of a session in which the caller acts as a user. It works while that does.
#[operation("authn/issue/impersonation-token" -> Secret, internal)]
#[non_exhaustive]
pub struct IssueImpersonationToken {
    /// The user's id.
    pub user_id: String,
    /// The session's id.
    pub session_id: String,
    /// When that ends at the latest.
    pub expires_at: Timestamp,
    /// The app that it is for, besides this server.
    pub app_id: Option<String>,
}

/// Get the claims about the user of an access token.
#[operation("authn/get/userinfo" -> Value, internal)]
#[non_exhaustive]
pub struct GetUserInfo {
    /// The token.
    pub access_token: Secret,
}

/// Say whether a token works, and what it holds (RFC 7662).
#[operation("authn/introspect/token" -> Value, internal)]
#[non_exhaustive]
pub struct IntrospectToken {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// An access token or a refresh token.
    pub token: Option<Secret>,
}

/// End one of the app's tokens (RFC 7009).
#[operation("authn/revoke/token" -> (), internal)]
#[non_exhaustive]
pub struct RevokeToken {
    /// Who asks.
    #[serde(flatten)]
    pub app: AppCredentials,
    /// An access token or a refresh token.
    pub token: Option<Secret>,
}

/// Say whom an access token makes a caller of the API, if it works.
#[operation("authn/verify/access-token" -> Option<TokenBearer>, internal)]
pub enum VerifyAccessToken {
    /// The token itself.
    Signed(Secret),
    /// The `credential` that was given for it earlier.
    Handle(String),
}

/// The bearer of an access token that works.
#[model]
#[non_exhaustive]
pub struct TokenBearer {
    /// They, as a caller.
    pub verified: Verified,
    /// For a user's token: the session that it ends with.
    pub session_id: Option<String>,
    /// The app that holds the token in a user's name. On the API's page the user holds it.
    pub app_id: Option<String>,
}
