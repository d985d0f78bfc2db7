//! What an issuer says of itself.

use ebl_api::PublicUrl;
use ebl_api::authn::SELF_REGISTRATION;
use ebl_api::brand::Brand;
use ebl_api::language::Languages;
use ebl_api::oidc::{DEVICE_GRANT, DescribeIssuer, GetDiscovery, Issuer};
use ebl_bus::{Context, Handle, Result};
use serde_json::{Value, json};

use crate::{Provider, authorize, claims, issuing_client, redirect, scope};

impl Handle<DescribeIssuer> for Provider {
    async fn handle(&mut self, _: DescribeIssuer, cx: &Context) -> Result<Issuer> {
        let name = issuing_client(cx).await?.name;
        let (brand, languages) = (Brand::read(cx).await?, Languages::read(cx).await?);
        Ok(Issuer::new(
            PublicUrl::issuer(cx)?,
            name,
            SELF_REGISTRATION.read(cx).await?,
            brand,
            languages,
        ))
    }
}

impl Handle<GetDiscovery> for Provider {
    async fn handle(&mut self, _: GetDiscovery, cx: &Context) -> Result<Value> {
        issuing_client(cx).await?;
        let issuer = PublicUrl::issuer(cx)?;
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
            "device_authorization_endpoint": format!("{issuer}/device_authorization"),
            "backchannel_logout_supported": true,
            "backchannel_logout_session_supported": true,
            "scopes_supported": scope::NAMED,
            "claims_supported": claims::SUPPORTED,
            "response_types_supported": ["code"],
            "response_modes_supported": redirect::MODES,
            "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials", DEVICE_GRANT],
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
