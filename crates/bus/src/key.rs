//! The keys of processors, and what the bus needs from its host to keep and to share them out.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;

use crate::{Client, Context, Error, Result};

/// Names one processor of a keyed service. Each client has keys of its own.
#[derive(Clone, Debug)]
pub struct Key(Arc<(Client, Box<str>)>);

impl Key {
    /// The most bytes that a name may have.
    pub const MAX_LENGTH: usize = 256;

    /// The key of this name in `client`.
    pub fn new(client: &Client, name: impl fmt::Display) -> Self {
        Self(Arc::new((client.clone(), name.to_string().into())))
    }

    /// The client that the processor works in.
    pub fn client(&self) -> &Client {
        &self.0.0
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.0.1
    }

    fn identity(&self) -> (&str, &str) {
        (self.client().uid(), self.name())
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// When a processor's state is saved. A state that has not changed is never written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Saving {
    /// On eviction and when the bus stops. A crash, or a panic of the processor, loses all that
    /// changed since its activation.
    OnPassivation,
    /// Also after each message, before the answer. A crash or a panic loses only the message in
    /// hand, whose caller is never told that it succeeded.
    AfterEachMessage,
}

/// Keeps the state of processors. Give one to [`Builder::states`](crate::Builder::states).
///
/// A state belongs to the context's service and client, the `kind` that the service gave to
/// [`Manifest::save_state`](crate::Manifest::save_state), and the key's name. The bus never has two
/// calls under way for one state.
pub trait States: Send + Sync + 'static {
    /// The JSON that was last saved, if any.
    fn load<'a>(
        &'a self,
        cx: &'a Context,
        kind: &'static str,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<String>>>;

    /// Saves the JSON durably, or with `None` forgets the state.
    ///
    /// `epoch` is the one that the processor was activated in. Where nodes share the states, the
    /// write must be refused if the key has had a later [`Ownership::epoch`] since, on any node.
    fn save<'a>(
        &'a self,
        cx: &'a Context,
        kind: &'static str,
        key: &'a Key,
        epoch: u64,
        state: Option<String>,
    ) -> BoxFuture<'a, Result<()>>;
}

/// Says which keys are this node's, where several nodes run the same services. Give one to
/// [`Builder::ownership`](crate::Builder::ownership), and call
/// [`Bus::rebalance`](crate::Bus::rebalance) when its answers have changed.
pub trait Ownership: Send + Sync + 'static {
    /// `None` if the service with this context may have no processor for `key` here. Otherwise a
    /// number that changes whenever the key may have been elsewhere, such as the epoch of a lease.
    /// A processor from another epoch is dropped unsaved, as its state may be outdated.
    ///
    /// This is asked for each message, and so must be quick.
    fn epoch(&self, context: &'static str, key: &Key) -> Option<u64>;

    /// The context in which the processor for `key` that was activated in `epoch` does all its
    /// work. Where nodes share a store, its commits must fail once the key has had a later epoch.
    fn fence(&self, cx: Context, _key: &Key, _epoch: u64) -> Result<Context> {
        Ok(cx)
    }

    /// Fails if the commits of `cx` would, because of a [fence](Self::fence).
    fn check_fence<'a>(&'a self, _cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

impl Context {
    /// What this service's processor for `key` last saved as `kind`, without activating it.
    pub async fn saved_state<T: DeserializeOwned>(
        &self,
        kind: &'static str,
        key: &Key,
    ) -> Result<Option<T>> {
        let json =
            self.bus().states()?.load(&self.in_client(key.client().clone()), kind, key).await?;
        json.map(|json| serde_json::from_str(&json).map_err(Error::internal)).transpose()
    }
}
