//! What an issuer says of itself, and its keys.

use ebl_bus::{model, operation};
use jiff::Timestamp;
use serde_json::Value;

use crate::brand::Brand;
use crate::language::Languages;

/// Say what this client's pages show. Fails with `not_found` unless the client is active.
#[operation("authn/describe/issuer" -> Issuer, internal)]
#[non_exhaustive]
pub struct DescribeIssuer {}

/// A client as an issuer.
#[model]
#[non_exhaustive]
pub struct Issuer {
    /// Its identifier, below which its endpoints and pages lie.
    pub url: String,
    /// What people call the client.
    pub name: String,
    /// Whether people can create their own accounts.
    pub self_registration: bool,
    /// How its pages look.
    pub brand: Brand,
    /// What they say.
    pub languages: Languages,
}

/// Get this client's discovery document.
#[operation("authn/get/discovery" -> Value, internal)]
#[non_exhaustive]
pub struct GetDiscovery {}

/// Get the public keys, as a JWK set.
#[operation("authn/get/jwks" -> Value, internal)]
#[non_exhaustive]
pub struct GetJwks {}

/// Sign tokens with new keys from now on, for all clients.
///
/// The new keys were published at the rotation before, and the old ones stay so for a week.
#[operation("authn/rotate/signing-key" -> SigningKeys, operator, post = "/v1/signing-keys/rotate")]
#[schema(examples(json!({"revoke": false})))]
#[non_exhaustive]
pub struct RotateSigningKeys {
    /// After a leak: withdraw every present key at once, and so end all access tokens.
    #[serde(default)]
    pub revoke: bool,
}

/// The keys that sign tokens now.
#[model]
#[non_exhaustive]
pub struct SigningKeys {
    /// The id of the RS256 key.
    pub id_token_kid: String,
    /// The id of the ES256 key.
    pub access_token_kid: String,
    /// Since when.
    pub rotated_at: Timestamp,
}
