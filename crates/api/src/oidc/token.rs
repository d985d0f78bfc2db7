//! Getting, using, introspecting and revoking tokens.

use derive_new::new;
use ebl_bus::{Operation, Spec};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Secret;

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
