//! The OpenID Connect provider, after RFC 9700: one issuer for each client, and one key set for all.
//!
//! A user's tokens hang on a grant, and the grant on a session. All three are looked up at each
//! use, with the app, the user and the client, so whichever of them ends, ends the tokens at once.

mod access;
mod app;
mod authorize;
mod browser;
mod claims;
mod grant;
mod inspect;
mod jws;
mod keyring;
mod keys;
mod logout;
mod redirect;
mod scope;
mod tokens;

pub(crate) use access::{AccessClaims, Revocation};
use ebl_api::PublicUrl;
use ebl_api::client::ClientState;
use ebl_api::oidc::*;
use ebl_bus::{Context, Error, Handle, Manifest, Result, Service};
pub(crate) use grant::Grant;
pub(crate) use keys::{replace_signing_keys, rotate_if_due};
use serde_json::{Value, json};

use self::keyring::LastOpened;
use crate::{policy, subject};

pub(crate) struct Provider;

impl Service for Provider {
    const CONTEXT: &str = crate::CONTEXT;

    fn declare(manifest: &mut Manifest<Self>) {
        manifest
            .annex(LastOpened::default())
            .handle::<DescribeIssuer>()
            .handle::<GetDiscovery>()
            .handle::<GetJwks>()
            .handle::<RotateSigningKeys>()
            .handle::<Authorize>()
            .handle::<FindBrowserUser>()
            .handle::<IssueTokens>()
            .handle::<GetUserInfo>()
            .handle::<IntrospectToken>()
            .handle::<RevokeToken>()
            .handle::<LogOut>();
    }
}

fn public_url(cx: &Context) -> Result<&str> {
    Ok(cx.bus().shared::<PublicUrl>()?.as_str())
}

/// The issuer of the context's client. No part of it comes from a request's headers.
pub(crate) fn issuer_url(cx: &Context) -> Result<String> {
    Ok(format!("{}/oidc/{}", public_url(cx)?, cx.client().id()))
}

async fn issuing_client(cx: &Context) -> Result<ClientState> {
    let active = subject::active_client(cx.client().uid(), cx).await?;
    active.map(|(client, _)| client).ok_or_else(|| Error::not_found("there is no such issuer"))
}

/// An error with one of OAuth's codes.
fn refusal(code: &'static str, detail: impl Into<String>) -> Error {
    Error::invalid(detail).with_code(code)
}

fn required<'a, T>(name: &str, parameter: &'a Option<T>) -> Result<&'a T> {
    parameter.as_ref().ok_or_else(|| refusal("invalid_request", format!("{name} is missing")))
}

impl Handle<DescribeIssuer> for Provider {
    async fn handle(&mut self, _: DescribeIssuer, cx: &Context) -> Result<Issuer> {
        let name = issuing_client(cx).await?.name;
        Ok(Issuer::new(issuer_url(cx)?, name, policy::SELF_REGISTRATION.read(cx).await?))
    }
}

impl Handle<GetDiscovery> for Provider {
    async fn handle(&mut self, _: GetDiscovery, cx: &Context) -> Result<Value> {
        issuing_client(cx).await?;
        let issuer = issuer_url(cx)?;
        let with_secret = ["client_secret_basic", "client_secret_post"];
        let any_app = ["client_secret_basic", "client_secret_post", "none"];
        Ok(json!({
            "issuer": issuer,
            "authorization_endpoint": format!("{issuer}/authorize"),
            "token_endpoint": format!("{issuer}/token"),
            "userinfo_endpoint": format!("{issuer}/userinfo"),
            "jwks_uri": format!("{issuer}/jwks"),
            "introspection_endpoint": format!("{issuer}/introspect"),
            "revocation_endpoint": format!("{issuer}/revoke"),
            "end_session_endpoint": format!("{issuer}/logout"),
            "scopes_supported": scope::NAMED,
            "claims_supported": claims::SUPPORTED,
            "response_types_supported": ["code"],
            "response_modes_supported": redirect::MODES,
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
            "code_challenge_methods_supported": ["S256"],
            "prompt_values_supported": authorize::PROMPTS,
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
            "token_endpoint_auth_methods_supported": any_app,
            "revocation_endpoint_auth_methods_supported": any_app,
            "introspection_endpoint_auth_methods_supported": with_secret,
            "authorization_response_iss_parameter_supported": true,
            "request_uri_parameter_supported": false,
        }))
    }
}
