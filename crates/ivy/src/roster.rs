//! Who is connected.
//!
//! Agents that start together dial each other, and the common implementations keep both
//! connections. So that nothing arrives twice, the connections to one peer share its [`Duties`].

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::frame::Frame;

/// Another agent on the bus.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Peer {
    /// What it calls itself, which need not be unique.
    pub name: String,
    /// Where it listens.
    pub address: SocketAddr,
}

/// What only one connection to a peer may do. Another takes over when that one ends.
#[derive(Default)]
pub(crate) struct Duties {
    pub(crate) subscribing: tokio::sync::Mutex<()>,
    pub(crate) publishing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Connections {
    duties: Arc<Duties>,
    outboxes: Vec<mpsc::Sender<Frame>>,
}

#[derive(Default)]
pub(crate) struct Roster(Mutex<BTreeMap<Peer, Connections>>);

/// One connection's place in the roster, until this is dropped.
pub(crate) struct Seat<'r> {
    roster: &'r Roster,
    pub(crate) peer: Peer,
    pub(crate) duties: Arc<Duties>,
    pub(crate) outbox: mpsc::Sender<Frame>,
}

impl Roster {
    pub(crate) fn seat(&self, peer: Peer, outbox: mpsc::Sender<Frame>) -> Seat<'_> {
        let mut peers = self.0.lock();
        let connections = peers.entry(peer.clone()).or_default();
        connections.outboxes.push(outbox.clone());
        Seat { roster: self, peer, duties: connections.duties.clone(), outbox }
    }

    pub(crate) fn peers(&self) -> Vec<Peer> {
        self.0.lock().keys().cloned().collect()
    }

    /// One for each peer of this name.
    pub(crate) fn outboxes(&self, name: &str) -> Vec<mpsc::Sender<Frame>> {
        let peers = self.0.lock();
        let named = peers.iter().filter(|(peer, _)| peer.name == name);
        named.filter_map(|(_, connections)| connections.outboxes.first().cloned()).collect()
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut peers = self.roster.0.lock();
        let Some(connections) = peers.get_mut(&self.peer) else { return };
        connections.outboxes.retain(|outbox| !outbox.same_channel(&self.outbox));
        if connections.outboxes.is_empty() {
            peers.remove(&self.peer);
        }
    }
}
