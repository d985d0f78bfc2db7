//! What an issuer says of itself, and its keys.

use derive_new::new;
use ebl_bus::{Operation, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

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
#[schema(examples(json!({"revoke": false})))]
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
