//! The client that a message acts in.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A customer organisation: a tenant. Every message acts in exactly one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    id: Arc<str>,
    uid: ClientUid,
    status: ClientStatus,
}

/// Whether a client can be worked in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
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
    pub fn new(id: impl Into<Arc<str>>, uid: impl Into<ClientUid>) -> Self {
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
    pub fn uid(&self) -> &ClientUid {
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

/// A client that is known by its uid alone, which is enough to read and write its records.
///
/// The uid stands in for its slug, so look the client up before you log an event or show a name.
impl From<&ClientUid> for Client {
    fn from(uid: &ClientUid) -> Self {
        Self::new(uid.0.clone(), uid)
    }
}

/// The id of a client that, unlike its slug, is never used again. Keep this one in records.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(transparent)]
#[schema(value_type = String)]
pub struct ClientUid(Arc<str>);

impl Deref for ClientUid {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for ClientUid {
    fn as_ref(&self) -> &str {
        self
    }
}

impl Borrow<str> for ClientUid {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for ClientUid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<&str> for ClientUid {
    fn from(uid: &str) -> Self {
        Self(uid.into())
    }
}

impl From<String> for ClientUid {
    fn from(uid: String) -> Self {
        Self(uid.into())
    }
}

impl From<&Self> for ClientUid {
    fn from(uid: &Self) -> Self {
        uid.clone()
    }
}

impl From<&ClientUid> for String {
    fn from(uid: &ClientUid) -> Self {
        uid.0.as_ref().into()
    }
}

impl PartialEq<str> for ClientUid {
    fn eq(&self, other: &str) -> bool {
        *self.0 == *other
    }
}

impl PartialEq<&str> for ClientUid {
    fn eq(&self, other: &&str) -> bool {
        *self.0 == **other
    }
}

impl PartialEq<&Self> for ClientUid {
    fn eq(&self, other: &&Self) -> bool {
        self.0 == other.0
    }
}
