//! How a service declares what it stores.

use ebl_bus::{Client, Resource};
use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Index;

/// A new id such as `usr_019b…`: unique in the server, and sorting by the time it was made.
pub fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::now_v7().simple())
}

/// Whether `text` could have come from [`new_id`] with this prefix.
pub fn is_id(prefix: &str, text: &str) -> bool {
    let digits = text.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('_'));
    digits.is_some_and(|it| {
        it.len() == 32 && it.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// Something that a service stores, as JSON.
///
/// Each write logs the event `{context}/created/{noun}`, `…/updated/…` or `…/deleted/…`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a record",
    note = "add `impl Record for {Self}` with its `KIND` and its `id`"
)]
pub trait Record: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its noun, and where it is kept.
    const KIND: Kind;

    /// The names of all its indexes, if it lists them. A query of another then panics, where it
    /// would find nothing.
    const INDEXES: Option<&[&str]> = None;

    /// What it is stored under. Lists are in the order of ids.
    fn id(&self) -> String;

    /// Adds the entries by which it is to be found. Old records get new entries by a migration.
    fn index(&self, _index: &mut Index) {}

    /// When the store removes it, for a kind that is [declared](crate::ManifestExt::expire) so.
    /// That takes up to a minute, and reads find it until then.
    fn expires_at(&self) -> Option<Timestamp> {
        None
    }

    /// When it is run next, for a [`Queued`](crate::Queued) kind.
    fn due_at(&self) -> Option<Timestamp> {
        None
    }

    /// Its path for grants and events. By default `{noun}s/{id}`.
    fn resource(&self) -> Resource {
        Resource::new([&*format!("{}s", Self::KIND.noun), &*self.id()])
    }

    /// The fields that the audit trail shows before and after a change. By default all of them,
    /// so a record with a secret or a hash must leave that out here.
    fn audited(&self) -> Value {
        serde_json::json!(self)
    }

    /// The user whose details these are. Deleting that user erases the values from the audit trail.
    fn person(&self) -> Option<String> {
        None
    }

    /// The user or app that it belongs to. By default its [`person`](Self::person).
    ///
    /// It counts against their personal quota, besides its client's. If its kind is
    /// [owned](Kind::owned), their own-only grants cover it.
    fn owner(&self) -> Option<String> {
        self.person()
    }

    /// For a server-wide kind, the client whose audit trail shows it and whose quota it counts
    /// against. By default the trail is that of `system`, and it is not counted.
    fn home(&self) -> Option<Client> {
        None
    }
}

/// The name of a kind of [`Record`], and how it is kept.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Kind {
    pub(crate) noun: &'static str,
    pub(crate) is_server_wide: bool,
    pub(crate) is_silent: bool,
    pub(crate) is_exempt: bool,
    pub(super) ownership: Ownership,
}

/// What an own-only grant opens of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ownership {
    /// Nothing.
    Undeclared,
    /// The caller's records.
    Owned,
    /// All.
    Shared,
}

impl Kind {
    /// Records that belong to a client, and go when it is deleted. `noun` is singular.
    pub const fn new(noun: &'static str) -> Self {
        let ownership = Ownership::Undeclared;
        Self { noun, is_server_wide: false, is_silent: false, is_exempt: false, ownership }
    }

    /// An own-only grant opens each record to its [owner](Record::owner) and to nobody else.
    ///
    /// Each index entry gets a copy under the owner, so that their lists read only their records.
    pub const fn owned(self) -> Self {
        Self { ownership: Ownership::Owned, ..self }
    }

    /// Handlers read and write all of them even under an own-only grant: for what is nobody's,
    /// such as a stock level. A kind that is neither this nor [owned](Self::owned) is refused there.
    pub const fn shared(self) -> Self {
        Self { ownership: Ownership::Shared, ..self }
    }

    /// One set of records for the whole server, the same from every client.
    pub const fn server_wide(self) -> Self {
        Self { is_server_wide: true, ..self }
    }

    /// Writes log no event: for bookkeeping that is no part of the audit trail.
    pub const fn silent(self) -> Self {
        Self { is_silent: true, ..self }
    }

    /// Its records are counted, but neither a quota nor a nearly full disk refuses them: for what
    /// signing in needs. Something else must bound how many there are.
    pub const fn exempt_from_quota(self) -> Self {
        Self { is_exempt: true, ..self }
    }

    /// The noun.
    pub const fn noun(&self) -> &'static str {
        self.noun
    }

    /// Whether there is one set of records for the whole server.
    pub const fn is_server_wide(&self) -> bool {
        self.is_server_wide
    }
}
