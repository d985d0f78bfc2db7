//! Who sends a message, and how the audit trail names them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Client, Pattern};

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
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller(Arc<Details>);

/// Behind one count, as a request clones its caller several times.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Details {
    kind: CallerKind,
    id: Arc<str>,
    client: Client,
    #[serde(skip_serializing_if = "Option::is_none")]
    credential: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Arc<[Pattern]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<Arc<ActorKey>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    acted_by: Option<Arc<Actor>>,
}

impl Caller {
    /// A caller whose own client is `client`.
    pub fn new(kind: CallerKind, id: impl Into<Arc<str>>, client: Client) -> Self {
        let (credential, limits, key, acted_by) = Default::default();
        Self(Arc::new(Details { kind, id: id.into(), client, credential, limits, key, acted_by }))
    }

    fn with(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Somebody who has not signed in.
    pub fn anonymous() -> Self {
        Self::new(CallerKind::Anonymous, "anonymous", Client::unknown(""))
    }

    /// Names the session or key that the caller showed. This is a handle, never the token.
    #[must_use]
    pub fn with_credential(self, handle: impl Into<Arc<str>>) -> Self {
        self.with(|it| it.credential = Some(handle.into()))
    }

    /// Names the API key that the caller showed, for the audit trail.
    #[must_use]
    pub fn with_key(self, key: ActorKey) -> Self {
        self.with(|it| it.key = Some(Arc::new(key)))
    }

    /// Limits the caller to these permissions, whatever its grants allow.
    #[must_use]
    pub fn limited_to(self, permissions: impl Into<Arc<[Pattern]>>) -> Self {
        self.with(|it| it.limits = Some(permissions.into()))
    }

    /// The caller that this one is while it acts for `other`: it has the rights of `other`, within
    /// the limits of both, and events name both. Whether it may do so is for you to check.
    #[must_use]
    pub fn acting_for(&self, other: Self) -> Self {
        let limits = match (self.limits(), other.limits()) {
            (Some(own), Some(theirs)) => Some(Pattern::common(own, theirs).into()),
            (own, theirs) => own.or(theirs).map(Into::into),
        };
        other.with(|it| it.limits = limits).with_acted_by(self.actor())
    }

    /// Names who really holds the caller's credential, and acts in its name.
    #[must_use]
    pub fn with_acted_by(self, actor: Actor) -> Self {
        self.with(|it| it.acted_by = Some(Arc::new(actor)))
    }

    /// Who really acts, if that is [somebody else](Self::acting_for).
    pub fn acted_by(&self) -> Option<&Actor> {
        self.0.acted_by.as_deref()
    }

    /// What kind of party this is.
    pub fn kind(&self) -> CallerKind {
        self.0.kind
    }

    /// The id of the user or app, or the context of the service.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// The client that the caller belongs to.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// The handle of the session or key that the caller showed.
    pub fn credential(&self) -> Option<&str> {
        self.0.credential.as_deref()
    }

    /// The API key that the caller showed.
    pub fn key(&self) -> Option<&ActorKey> {
        self.0.key.as_deref()
    }

    /// The permissions that its credential is limited to, if it is.
    pub fn limits(&self) -> Option<&[Pattern]> {
        self.0.limits.as_deref()
    }

    /// Whether its credential leaves room for all of `permission`.
    pub fn limits_allow(&self, permission: &Pattern) -> bool {
        self.limits().is_none_or(|limits| limits.iter().any(|limit| limit.covers(permission)))
    }

    /// The caller as the audit trail names it.
    pub fn actor(&self) -> Actor {
        Actor {
            id: self.id().into(),
            kind: self.0.kind,
            client: self.0.client.id().into(),
            key: self.key().cloned().map(Box::new),
            acted_by: self.acted_by().cloned().map(Box::new),
            name: None,
            username: None,
        }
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
    /// Who acted in its name, if somebody else did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    pub acted_by: Option<Box<Actor>>,
    /// What it is called now. The audit trail has this for as long as the user or app exists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A user's present username, likewise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
}

impl Actor {
    /// The ids of all who had a hand in it: its own, and those of whoever made its key or acted in
    /// its name.
    pub fn involved(&self) -> impl Iterator<Item = &str> {
        let chain = std::iter::successors(Some(self), |actor| actor.acted_by.as_deref());
        chain.flat_map(|actor| {
            let maker = actor.key.as_ref().and_then(|key| key.made_by.as_ref());
            [actor].into_iter().chain(maker).map(|actor| &*actor.id)
        })
    }

    /// Whether the subject `id` is among those [involved](Self::involved).
    pub fn involves(&self, id: &str) -> bool {
        self.involved().any(|it| it == id)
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
