//! Who sends a message, and in which client it acts.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Pattern;

/// A customer organisation: a tenant. Every message acts in exactly one.
#[derive(Clone, Debug)]
pub struct Client {
    id: Arc<str>,
    uid: Arc<str>,
    status: ClientStatus,
}

/// Whether a client can be worked in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientStatus {
    /// In use.
    Active,
    /// Closed to all but operators.
    Suspended,
    /// A request named it, but it does not exist. Only operators are told so.
    Unknown,
}

impl Client {
    /// The id, and the uid, of the operators' own client.
    pub const SYSTEM: &str = "system";

    /// An active client. `id` is its slug, which may be used again; `uid` never is.
    pub fn new(id: impl Into<Arc<str>>, uid: impl Into<Arc<str>>) -> Self {
        Self { id: id.into(), uid: uid.into(), status: ClientStatus::Active }
    }

    /// The operators' own client.
    pub fn system() -> Self {
        static SYSTEM: LazyLock<Client> =
            LazyLock::new(|| Client::new(Client::SYSTEM, Client::SYSTEM));
        SYSTEM.clone()
    }

    /// Stands in for a client that does not exist, so that its absence is not given away.
    pub fn unknown(id: impl Into<Arc<str>>) -> Self {
        Self { status: ClientStatus::Unknown, ..Self::new(id, "") }
    }

    /// The same client, closed to all but operators.
    #[must_use]
    pub fn suspended(self) -> Self {
        Self { status: ClientStatus::Suspended, ..self }
    }

    /// The slug, such as `acme`.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The id that is never used again, under which the client's data is kept.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// Whether it can be worked in.
    pub fn status(&self) -> ClientStatus {
        self.status
    }

    /// Whether it exists and is not suspended.
    pub fn is_active(&self) -> bool {
        self.status == ClientStatus::Active
    }

    /// Whether this is the operators' own client.
    pub fn is_system(&self) -> bool {
        self.uid() == Self::SYSTEM
    }
}

/// What kind of party sent a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallerKind {
    /// Nobody has signed in.
    Anonymous,
    /// A person.
    User,
    /// A program that signed in.
    App,
    /// The server itself.
    Service,
}

/// The sender of a message, with the limits of the credential that it showed.
#[derive(Clone, Debug)]
pub struct Caller {
    kind: CallerKind,
    id: Arc<str>,
    client: Client,
    credential: Option<Arc<str>>,
    limits: Option<Arc<[Pattern]>>,
    key: Option<Arc<ActorKey>>,
}

impl Caller {
    /// A caller whose own client is `client`.
    pub fn new(kind: CallerKind, id: impl Into<Arc<str>>, client: Client) -> Self {
        Self { kind, id: id.into(), client, credential: None, limits: None, key: None }
    }

    /// Somebody who has not signed in.
    pub fn anonymous() -> Self {
        Self::new(CallerKind::Anonymous, "anonymous", Client::unknown(""))
    }

    /// Names the session or key that the caller showed. This is a handle, never the token.
    #[must_use]
    pub fn with_credential(self, handle: impl Into<Arc<str>>) -> Self {
        Self { credential: Some(handle.into()), ..self }
    }

    /// Names the API key that the caller showed, for the audit trail.
    #[must_use]
    pub fn with_key(self, key: ActorKey) -> Self {
        Self { key: Some(Arc::new(key)), ..self }
    }

    /// Limits the caller to these permissions, whatever its grants allow.
    #[must_use]
    pub fn limited_to(self, permissions: impl Into<Arc<[Pattern]>>) -> Self {
        Self { limits: Some(permissions.into()), ..self }
    }

    /// What kind of party this is.
    pub fn kind(&self) -> CallerKind {
        self.kind
    }

    /// The id of the user or app, or the context of the service.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The client that the caller belongs to.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// The handle of the session or key that the caller showed.
    pub fn credential(&self) -> Option<&str> {
        self.credential.as_deref()
    }

    /// The API key that the caller showed.
    pub fn key(&self) -> Option<&ActorKey> {
        self.key.as_deref()
    }

    /// The permissions that its credential is limited to, if it is.
    pub fn limits(&self) -> Option<&[Pattern]> {
        self.limits.as_deref()
    }

    /// Whether its credential leaves room for all of `permission`.
    pub fn limits_allow(&self, permission: &Pattern) -> bool {
        self.limits().is_none_or(|limits| limits.iter().any(|limit| limit.covers(permission)))
    }

    /// The caller as the audit trail names it.
    pub fn actor(&self) -> Actor {
        let key = self.key().cloned().map(Box::new);
        Actor { id: self.id().into(), kind: self.kind, client: self.client.id().into(), key }
    }
}

/// Who did something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Actor {
    /// The id of the user or app, or the context of the service.
    pub id: String,
    /// What kind of party it is.
    pub kind: CallerKind,
    /// The client that it belongs to.
    pub client: String,
    /// The API key that it acted through, if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub key: Option<Box<ActorKey>>,
}

impl Actor {
    /// Whether this is the subject `id`, or a key that this subject made for another.
    pub fn is_or_made_by(&self, id: &str) -> bool {
        let maker = self.key.as_ref().and_then(|key| key.made_by.as_ref());
        self.id == id || maker.is_some_and(|maker| maker.id == id)
    }
}

/// The API key through which something was done.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ActorKey {
    /// The key's id.
    pub id: String,
    /// Who made it and saw its token, unless that was its owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub made_by: Option<Actor>,
}

impl ActorKey {
    /// The key with this id.
    pub fn new(id: impl Into<String>, made_by: Option<Actor>) -> Self {
        Self { id: id.into(), made_by }
    }
}
