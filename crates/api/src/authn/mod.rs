//! Authentication: who is calling.

mod key;
mod link;
mod password;
// For the migrations of `authn` and `event`, and not stable.
#[doc(hidden)]
pub mod revocations;
mod session;
mod totp;

use derive_new::new;
use ebl_bus::{ActorKey, Operation, Pattern, Spec};
pub use key::*;
pub use link::*;
pub use password::*;
use serde::{Deserialize, Serialize};
pub use session::*;
pub use totp::*;
use utoipa::ToSchema;

use crate::Secret;
use crate::client::ClientState;

/// Say who is signed in.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct GetIdentity {}

impl Operation for GetIdentity {
    type Reply = Identity;
    const SPEC: Spec = Spec::new("authn/get/identity").own().get("/v1/me");
}

/// Who is signed in.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Identity {
    /// The id of the user or app.
    #[new(into)]
    pub id: String,
    /// Which of the two it is.
    pub kind: ebl_bus::CallerKind,
    /// The client that it belongs to.
    #[new(into)]
    pub client: String,
}

/// Turn a bearer token of any kind into a caller, or fail as unauthenticated.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct VerifyToken {
    /// The token.
    #[new(into)]
    pub token: Secret,
}

impl Operation for VerifyToken {
    type Reply = Verified;
    const SPEC: Spec = Spec::new("authn/verify/token").internal();
}

/// Fail as unauthenticated if a credential that was verified earlier has ended since.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct VerifyCredential {
    /// The handle from [`Verified`].
    #[new(into)]
    pub credential: String,
}

impl Operation for VerifyCredential {
    type Reply = Verified;
    const SPEC: Spec = Spec::new("authn/verify/credential").internal();
}

/// The holder of a valid token.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct Verified {
    /// The id of the user or app.
    #[new(into)]
    pub id: String,
    /// Which of the two it is.
    pub kind: ebl_bus::CallerKind,
    /// The client that it belongs to.
    pub client: ClientState,
    /// A handle on the session or key, from which the token cannot be made.
    #[new(into)]
    pub credential: String,
    /// The permissions that the token is limited to, if it is.
    #[new(default)]
    pub limits: Option<Vec<Pattern>>,
    /// The API key that the token is, if it is one.
    #[new(default)]
    pub key: Option<ActorKey>,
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
        caller
    }
}
