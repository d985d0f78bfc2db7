//! Authentication: who is calling.

mod impersonation;
mod key;
mod link;
mod passkey;
mod password;
pub mod revocations;
mod session;
mod sign_in;
mod totp;

use ebl_bus::{Actor, ActorKey, Pattern, model, operation};
pub use impersonation::*;
pub use key::*;
pub use link::*;
pub use passkey::*;
pub use password::*;
pub use session::*;
pub use sign_in::*;
pub use totp::*;

use crate::Secret;
use crate::client::ClientState;
use crate::config::Policy;

/// Whether anyone with an e-mail address can create an account.
pub const SELF_REGISTRATION: Policy<bool> = Policy::new(
    "ebl.authn.self_registration",
    "Whether anyone with an e-mail address can create an account.",
    "false",
    r#"{"type": "boolean"}"#,
);

/// Say who is signed in.
#[operation("authn/get/identity" -> Identity, own, get = "/v1/me")]
#[non_exhaustive]
pub struct GetIdentity {}

/// Who is signed in.
#[model]
#[non_exhaustive]
pub struct Identity {
    /// The id of the user or app.
    pub id: String,
    /// Which of the two it is.
    pub kind: ebl_bus::CallerKind,
    /// The client that it belongs to.
    pub client: String,
    /// What it is called.
    pub name: Option<String>,
    /// What a user signs in with.
    pub username: Option<String>,
    /// Who really holds the token, if somebody acts as this user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acted_by: Option<Actor>,
}

/// Turn a bearer token of any kind into a caller, or fail as unauthenticated.
#[operation("authn/verify/token" -> Verified, internal)]
#[non_exhaustive]
pub struct VerifyToken {
    /// The token.
    pub token: Secret,
}

/// Fail as unauthenticated if a credential that was verified earlier has ended since.
#[operation("authn/verify/credential" -> Verified, internal)]
#[non_exhaustive]
pub struct VerifyCredential {
    /// The handle from [`Verified`].
    pub credential: String,
}

/// The holder of a valid token.
#[model]
#[non_exhaustive]
pub struct Verified {
    /// The id of the user or app.
    pub id: String,
    /// Which of the two it is.
    pub kind: ebl_bus::CallerKind,
    /// The client that it belongs to.
    pub client: ClientState,
    /// A handle on the session or key, from which the token cannot be made.
    pub credential: String,
    /// The permissions that the token is limited to, if it is.
    pub limits: Option<Vec<Pattern>>,
    /// The API key that the token is, if it is one.
    pub key: Option<ActorKey>,
    /// Who really holds the token, if somebody acts as this user.
    pub acted_by: Option<Actor>,
}

impl From<Verified> for ebl_bus::Caller {
    fn from(verified: Verified) -> Self {
        let mut caller = Self::new(verified.kind, verified.id, (&verified.client).into())
            .with_credential(verified.credential);
        if let Some(limits) = verified.limits {
            caller = caller.limited_to(limits);
        }
        if let Some(key) = verified.key {
            caller = caller.with_key(key);
        }
        if let Some(helper) = verified.acted_by {
            caller = caller.with_acted_by(helper);
        }
        caller
    }
}
