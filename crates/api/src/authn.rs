//! Authentication: who is calling.

use derive_new::new;
use ebl_bus::{Operation, Pattern, Spec};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Secret;
use crate::client::ClientState;

/// Sign in with a password.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct CreateSession {
    /// A username or an e-mail address.
    #[schema(examples("admin"))]
    #[new(into)]
    pub username: String,
    /// The password.
    #[schema(examples("the password"))]
    #[new(into)]
    pub password: Secret,
}

impl Operation for CreateSession {
    type Reply = NewSession;
    const SPEC: Spec = Spec::new("authn/create/session").public().post("~/sessions");
}

/// A session that has just begun.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct NewSession {
    /// Send it as `Authorization: Bearer TOKEN`. It is shown only now.
    #[new(into)]
    pub token: Secret,
    /// Who has signed in.
    #[new(into)]
    pub user_id: String,
    /// When it ends at the latest.
    pub expires_at: Timestamp,
}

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

/// Sign out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct DeleteSession {}

impl Operation for DeleteSession {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/delete/session").own().delete("/v1/me/session");
}

/// Set a user's password.
///
/// This needs all the rights that the user holds.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct SetPassword {
    /// The user's id.
    #[new(into)]
    pub id: String,
    /// The new password.
    #[schema(examples("plum orchard at dusk"))]
    #[new(into)]
    pub password: Secret,
}

impl Operation for SetPassword {
    type Reply = ();
    const SPEC: Spec =
        Spec::new("authn/set/password").put("~/users/{id}/password").resource("users/{id}");
}

/// Store the password of a user who is about to be created.
///
/// If the user is never created, it is swept away later.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct PreparePassword {
    /// The id that the user will have.
    #[new(into)]
    pub user_id: String,
    /// Their username.
    #[new(into)]
    pub username: String,
    /// The password.
    #[new(default)]
    pub password: Option<Secret>,
    /// Or else its hash from another system.
    #[new(default)]
    pub password_hash: Option<Secret>,
    /// Only check that it would be accepted.
    #[serde(default)]
    #[new(default)]
    pub dry_run: bool,
}

impl Operation for PreparePassword {
    type Reply = ();
    const SPEC: Spec = Spec::new("authn/prepare/password").internal();
}

/// Say whether a user of this client has a password.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, new)]
#[non_exhaustive]
pub struct HasPassword {
    /// The user's id.
    #[new(into)]
    pub user_id: String,
}

impl Operation for HasPassword {
    type Reply = bool;
    const SPEC: Spec = Spec::new("authn/find/password").internal();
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
}

impl From<Verified> for ebl_bus::Caller {
    fn from(verified: Verified) -> Self {
        let caller = Self::new(verified.kind, verified.id, (&verified.client).into())
            .with_credential(verified.credential);
        match verified.limits {
            Some(limits) => caller.limited_to(limits),
            None => caller,
        }
    }
}
