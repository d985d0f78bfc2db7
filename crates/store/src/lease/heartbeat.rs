//! A node's beat: it renews its own membership, and ends that of nodes which have fallen silent.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Error, Result, Revision};
use tokio::time::{Instant, timeout};

use super::roster::Row;
use super::{Node, Roster, Term};
use crate::keys::{self, Key};
use crate::kv::Commit;

const BEAT: Duration = Duration::from_secs(1);
/// How long a node counts on its leases after it began to renew them. This outlasts the three
/// seconds for which a paused node can hold up all commits.
pub(super) const TERM: Duration = Duration::from_secs(7);
/// How long the others wait before they free them.
pub(super) const SILENCE: Duration = Duration::from_secs(8);

#[derive(Default)]
pub(super) struct FailureDetector {
    /// Each node's last heartbeat, and when that was first seen here.
    seen: BTreeMap<String, (Revision, Instant)>,
    has_left: bool,
}

impl FailureDetector {
    /// The nodes that had been silent for too long when a read began, at `asked`.
    fn silent(&mut self, roster: &Roster, asked: Instant) -> Vec<String> {
        self.seen.retain(|id, (heartbeat, _)| {
            roster.heartbeats.get(id).is_some_and(|row| row.revision == *heartbeat)
        });
        for (id, row) in &roster.heartbeats {
            self.seen.entry(id.clone()).or_insert_with(|| (row.revision, Instant::now()));
        }
        let silent = self.seen.iter().filter(|(_, (_, since))| *since + SILENCE <= asked);
        silent.map(|(id, _)| id.clone()).collect()
    }
}

impl Node {
    pub(super) async fn keep_beating(self: Arc<Self>) {
        loop {
            let mut detector = self.detector.lock().await;
            if detector.has_left {
                return;
            }
            // The store logs why it is out of service.
            if let Err(error) = self.beat(&mut detector).await {
                tracing::debug!("this node's leases were not renewed: {error:#}");
            }
            drop(detector);
            let _ = timeout(BEAT, self.beat_now.notified()).await;
        }
    }

    pub(super) async fn beat(&self, detector: &mut FailureDetector) -> Result<()> {
        if detector.has_left {
            return Err(Error::unavailable("the server is stopping").with_code("stopping"));
        }
        let asked = Instant::now();
        // The others may not have reached the store either, so their time begins anew.
        let roster = Roster::read(&*self.store).await.inspect_err(|_| detector.seen.clear())?;
        let mut roster = self.renew(roster, asked).await?;
        for id in detector.silent(&roster, asked) {
            if self.expel(&id, &mut roster).await? {
                tracing::warn!("{id} has been silent for {SILENCE:?}, and its leases are free");
            }
        }
        // A node may have taken a lease just as it was expelled.
        let mut holders = roster.leases.values().map(|row| &row.text);
        if let Some(id) = holders.find(|id| !roster.heartbeats.contains_key(*id)).cloned() {
            self.expel(&id, &mut roster).await?;
        }
        self.roster.send_replace(roster);
        Ok(())
    }

    /// Writes the heartbeat, and removes the rows of the leases that this node no longer has.
    async fn renew(&self, mut roster: Roster, asked: Instant) -> Result<Roster> {
        let heartbeat = roster.heartbeats.get(&self.id).map(|row| row.revision);
        if heartbeat.is_none() || !self.term.borrow().is_running() {
            self.end_term();
        }
        let (term, key) = (*self.term.borrow(), keys::heartbeat(&self.id));
        let text = self.announcement.lock().clone();
        let mut commit = Commit::default();
        commit.checks.insert(key.clone(), heartbeat);
        commit.put(key, text.as_bytes());
        let is_spent =
            |name: &String, row: &mut Row| row.text == self.id && !self.holds(term.number, name);
        for (name, row) in roster.leases.extract_if(.., is_spent) {
            remove(keys::lease(&name), &row, &mut commit);
        }
        let Some(revision) = self.store.commit(commit).await? else {
            return Err(Error::unavailable("this node was taken for dead, and is joining again"));
        };
        self.joined_at.get_or_init(|| revision);
        self.term.send_modify(|term| {
            // Whoever has seen a lease lapse must not see it come back.
            let number = term.number + u64::from(!term.is_running());
            *term = Term { number, until: Some(asked + TERM) };
        });
        roster.heartbeats.insert(self.id.clone(), Row { revision, text });
        Ok(roster)
    }

    /// Removes a node and its leases, from `roster` too, unless it has been heard from since.
    async fn expel(&self, id: &str, roster: &mut Roster) -> Result<bool> {
        let mut commit = Commit::default();
        commit
            .checks
            .insert(keys::heartbeat(id), roster.heartbeats.get(id).map(|row| row.revision));
        commit.delete(keys::heartbeat(id));
        for (name, row) in roster.leases.iter().filter(|(_, row)| row.text == id) {
            remove(keys::lease(name), row, &mut commit);
        }
        let is_gone = self.store.commit(commit).await?.is_some();
        if is_gone {
            roster.heartbeats.remove(id);
            roster.leases.retain(|_, row| row.text != id);
        }
        Ok(is_gone)
    }

    pub(super) async fn leave(&self) -> Result<()> {
        let mut detector = self.detector.lock().await;
        detector.has_left = true;
        self.end_term();
        self.expel(&self.id, &mut Roster::read(&*self.store).await?).await.map(drop)
    }

    fn end_term(&self) {
        self.term.send_modify(|term| {
            *term = Term { number: term.number + 1, until: Some(Instant::now()) }
        });
    }
}

fn remove(key: Key, row: &Row, commit: &mut Commit) {
    commit.checks.insert(key.clone(), Some(row.revision));
    commit.delete(key);
}
