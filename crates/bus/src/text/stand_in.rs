//! The listeners of other nodes. Their regexes are matched here, where the text is sent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::listener::Inbox;
use super::{Regex, Sink, Subscriber, TextRouter};
use crate::{Bus, Captures, Error, Heard, Result};

/// A listener's subscription, as it is announced.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wanted {
    /// A number that no other subscription of its node has.
    pub id: u64,
    pub(super) client_uid: String,
    pub(super) regex: String,
    pub(super) owner: Option<String>,
}

/// Takes what other nodes capture for one subscription.
#[derive(Clone)]
pub struct CaptureSink {
    pub(super) inbox: Arc<Inbox>,
    pub(super) tag: i64,
}

impl CaptureSink {
    /// An error cuts the listener off.
    pub fn hear(&self, captures: Result<Captures>) {
        match captures {
            Ok(captures) => _ = self.inbox.push(Heard { tag: self.tag, captures }),
            Err(reason) => self.inbox.cut_off(reason),
        }
    }
}

/// Another node's subscription on this one, until this is dropped.
pub struct StandIn {
    router: Arc<TextRouter>,
    client_uid: String,
    subscriber: Arc<Subscriber>,
}

impl StandIn {
    /// `send` gets what is captured, or why the regex gave up, and tells whether it took that.
    pub async fn new(
        bus: &Bus,
        wanted: Wanted,
        send: impl Fn(Result<Captures>) -> bool + Send + Sync + 'static,
    ) -> Result<Self> {
        let Wanted { client_uid, regex, owner, .. } = wanted;
        let regex = tokio::task::spawn_blocking(move || Regex::new(&regex)).await;
        let regex = regex.map_err(Error::internal)??;
        let router = bus.router().clone();
        let sink = Sink::StandIn(Box::new(send));
        let subscriber = router.subscriber(regex, owner.as_deref(), sink);
        router.add(&client_uid, subscriber.clone())?;
        Ok(Self { router, client_uid, subscriber })
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.router.remove(&self.client_uid, &self.subscriber);
    }
}
