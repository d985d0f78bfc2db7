//! Leases: names that one node at a time may hold, among the nodes that share a store.
//!
//! Each node rewrites one row every second, its heartbeat, which keeps all its leases alive. When
//! another has seen that row unchanged for eight seconds, it deletes the row and those leases. A
//! node that has not renewed for seven lets go by itself. Each measures time on its own monotonic
//! clock, so the nodes' clocks need not agree.
//!
//! No timing can stop a node that was paused from acting once more. Therefore a commit through
//! [`Lease::fence`] checks the lease's row, and is refused once that has gone.

mod duty;
mod fence;
mod heartbeat;
mod roster;
#[cfg(test)]
mod tests;
mod workers;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) use duty::Duties;
use ebl_bus::{Context, Result, Revision};
pub use fence::Fence;
use futures_util::future::join_all;
use parking_lot::Mutex;
pub use roster::Roster;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;
pub use workers::{Next, Worker, WorkerSet};

use self::heartbeat::FailureDetector;
use crate::kv::{Commit, Store};
use crate::{keys, new_id};

/// How often a lease that is waited for is asked for again.
const RETRY: Duration = Duration::from_millis(100);

/// This node's part in the leases of a store. It joins the others when it first takes a lease or
/// announces itself. Clones share it.
///
/// On a store that no other process can open, a node is alone, and its leases write nothing and
/// never lapse.
#[derive(Clone)]
pub struct Leases {
    node: Arc<Node>,
    heartbeat: Arc<OnceLock<AbortOnDropHandle<()>>>,
}

struct Node {
    id: String,
    store: Arc<dyn Store>,
    announcement: Mutex<String>,
    /// The revision of its first heartbeat.
    joined_at: OnceLock<Revision>,
    /// Held by whoever writes this node's rows.
    detector: tokio::sync::Mutex<FailureDetector>,
    term: watch::Sender<Term>,
    /// The leases that have a handle, each with the number of its term.
    held: Mutex<BTreeSet<(u64, String)>>,
    roster: watch::Sender<Roster>,
    /// Asks for the next beat now.
    beat_now: Notify,
}

/// An unbroken time of membership. Leases end with it.
#[derive(Clone, Copy)]
struct Term {
    number: u64,
    /// `None` for a node that is alone.
    until: Option<Instant>,
}

impl Term {
    fn is_running(&self) -> bool {
        self.until.is_none_or(|until| Instant::now() < until)
    }
}

impl Leases {
    pub(crate) fn new(store: Arc<dyn Store>) -> Self {
        let term = Term { number: 0, until: store.is_shared().then(Instant::now) };
        let node = Node {
            id: new_id("node"),
            store,
            announcement: Mutex::default(),
            joined_at: OnceLock::new(),
            detector: tokio::sync::Mutex::default(),
            term: watch::Sender::new(term),
            held: Mutex::default(),
            roster: watch::Sender::default(),
            beat_now: Notify::new(),
        };
        Self { node: Arc::new(node), heartbeat: Arc::default() }
    }

    /// This node's id, which is new at each start.
    pub fn node(&self) -> &str {
        &self.node.id
    }

    /// Whether other nodes can share the store.
    pub fn is_shared(&self) -> bool {
        self.node.store.is_shared()
    }

    /// Joins, and sets what every roster says of this node, such as the services that it runs.
    pub fn announce(&self, text: impl Into<String>) {
        *self.node.announcement.lock() = text.into();
        self.keep_alive();
        self.node.beat_now.notify_one();
    }

    /// The nodes and their leases as last read. It is sent anew about every second, changed or
    /// not, while this node is a member of a shared store.
    #[doc(hidden)]
    pub fn roster(&self) -> watch::Receiver<Roster> {
        self.node.roster.subscribe()
    }

    /// Whether the node `id` is on this very store, which this node must have joined or be joining.
    ///
    /// A copy of a store lists the original's nodes too, but they write no more heartbeats there.
    /// So for a node from before this one, this waits until that has written again or is removed.
    #[doc(hidden)]
    pub async fn is_peer(&self, id: &str) -> Result<bool> {
        let is_later =
            |heartbeat| self.node.joined_at.get().is_some_and(|joined| heartbeat >= *joined);
        if self.node.roster.borrow().heartbeats.get(id).is_some_and(|row| is_later(row.revision)) {
            return Ok(true);
        }
        while let Some(heartbeat) = self.node.store.get(&keys::heartbeat(id)).await? {
            if is_later(heartbeat.revision) {
                return Ok(true);
            }
            sleep(RETRY).await;
        }
        Ok(false)
    }

    /// Takes those of `names` that are free, and returns them.
    pub async fn take(&self, names: impl IntoIterator<Item = String>) -> Result<Vec<Lease>> {
        let names = BTreeSet::from_iter(names);
        self.keep_alive();
        self.node.take(names).await
    }

    /// Takes the lease `name` as soon as it is free.
    pub async fn wait_for(&self, name: &str) -> Result<Lease> {
        loop {
            match self.take([name.to_owned()]).await?.pop() {
                Some(lease) => return Ok(lease),
                None => sleep(RETRY).await,
            }
        }
    }

    /// Gives up all leases and the membership for good, so that no other node has to wait for them.
    pub async fn leave(&self) {
        if self.heartbeat.get().is_some()
            && let Err(error) = self.node.leave().await
        {
            tracing::warn!("this node's leases are left to lapse: {error:#}");
        }
    }

    fn keep_alive(&self) {
        if self.is_shared() {
            let start = || tokio::spawn(self.node.clone().keep_beating());
            self.heartbeat.get_or_init(|| AbortOnDropHandle::new(start()));
        }
    }
}

impl Node {
    async fn take(self: &Arc<Self>, mut names: BTreeSet<String>) -> Result<Vec<Lease>> {
        let mut detector = self.detector.lock().await;
        if !self.term.borrow().is_running() {
            self.beat(&mut detector).await?;
        }
        let term = self.term.borrow().number;
        names.retain(|name| !self.holds(term, name));
        if !self.store.is_shared() {
            return Ok(names.into_iter().map(|name| self.handle(term, name, None)).collect());
        }
        let keys = Vec::from_iter(names.iter().map(|name| keys::lease(name)));
        let rows = self.store.get_many(&keys).await?;
        let mut claims = Vec::new();
        for ((name, key), row) in names.into_iter().zip(keys).zip(rows) {
            // A row of this node that has no handle only waits to be removed.
            if row.as_ref().is_none_or(|row| *row.value == *self.id.as_bytes()) {
                let mut claim = Commit::default();
                claim.checks.insert(key.clone(), row.map(|row| row.revision));
                claim.put(key, self.id.as_bytes());
                claims.push(async move { Ok((name, self.store.commit(claim).await?)) });
            }
        }
        let claimed = join_all(claims).await.into_iter().collect::<Result<Vec<_>>>()?;
        let won = claimed.into_iter().filter(|(_, epoch)| epoch.is_some());
        Ok(won.map(|(name, epoch)| self.handle(term, name, epoch)).collect())
    }

    fn holds(&self, term: u64, name: &str) -> bool {
        self.held.lock().contains(&(term, name.into()))
    }

    fn handle(self: &Arc<Self>, term: u64, name: String, epoch: Option<Revision>) -> Lease {
        self.held.lock().insert((term, name.clone()));
        Lease(Arc::new(Holding { node: self.clone(), term, name, epoch }))
    }
}

/// A lease that this node has taken. It is given back when its last clone is dropped.
#[derive(Clone)]
#[must_use]
pub struct Lease(Arc<Holding>);

struct Holding {
    node: Arc<Node>,
    term: u64,
    name: String,
    /// The revision of its row, if it has one.
    epoch: Option<Revision>,
}

impl Lease {
    /// What it was taken under.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Higher than that of every earlier holder. 0 for a node that is alone.
    pub fn epoch(&self) -> u64 {
        self.0.epoch.unwrap_or_default().0
    }

    /// Whether it has yet to lapse. Once it has, it stays so, and must be taken anew.
    pub fn is_held(&self) -> bool {
        let term = self.0.node.term.borrow();
        term.number == self.0.term && term.is_running()
    }

    /// Waits until it has lapsed.
    pub async fn lost(&self) {
        let mut term = self.0.node.term.subscribe();
        loop {
            let until = term.borrow_and_update().until;
            match until {
                _ if !self.is_held() => return,
                Some(until) => drop(timeout_at(until, term.changed()).await),
                None => drop(term.changed().await),
            }
        }
    }

    /// A context whose commits, and those of the calls made through it on any node, fail with
    /// the code `lease_lost` once another node could have taken the lease.
    pub fn fence(&self, cx: &Context) -> Result<Context> {
        let Some(epoch) = self.0.epoch else { return Ok(cx.clone()) };
        Fence::new(self.name(), epoch.0).apply(cx)
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.node.held.lock().remove(&(self.term, std::mem::take(&mut self.name)));
        self.node.beat_now.notify_one();
    }
}
