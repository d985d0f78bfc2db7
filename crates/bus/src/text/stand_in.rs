//! The listeners of other nodes. Their regexes are matched here, where the text is sent.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::listener::Inbox;
use super::{Regex, Sink, Subscriber, Switchboard};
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
pub struct Ear {
    pub(super) inbox: Arc<Inbox>,
    pub(super) tag: i64,
}

impl Ear {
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
    switchboard: Arc<Switchboard>,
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
        let switchboard = bus.switchboard().clone();
        let sink = Sink::StandIn(Box::new(send));
        let subscriber = switchboard.subscriber(regex, owner.as_deref(), sink);
        switchboard.add(&client_uid, subscriber.clone())?;
        Ok(Self { switchboard, client_uid, subscriber })
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        self.switchboard.remove(&self.client_uid, &self.subscriber);
    }
}
