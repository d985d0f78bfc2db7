//! What each node says of itself in the store's roster.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use ebl_bus::{Bus, Error, Result};
use ebl_store::{Leases, Roster};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::timeout;

const LIST_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Serialize, Deserialize)]
pub(crate) struct Member {
    /// The contexts whose calls it takes.
    #[serde(default)]
    pub(crate) contexts: BTreeSet<String>,
    /// The contexts whose keys it takes.
    pub(crate) keyed: Vec<String>,
}

/// Returns when the roster shows this node.
pub(crate) async fn announce(leases: &Leases, bus: &Bus) -> Result<()> {
    let member = Member {
        contexts: bus.contexts().map(Into::into).collect(),
        keyed: bus.keyed_contexts().map(Into::into).collect(),
    };
    leases.announce(serde_json::json!(member).to_string());
    let mut roster = leases.roster();
    let listed = roster.wait_for(|roster| members(roster).any(|(id, _)| id == leases.node()));
    match timeout(LIST_TIMEOUT, listed).await {
        Ok(Ok(_)) => Ok(()),
        _ => Err(Error::unavailable("the store does not answer")),
    }
}

/// The nodes that have joined, oldest first.
pub(crate) fn members(roster: &Roster) -> impl Iterator<Item = (&str, Member)> {
    roster.nodes().filter_map(|(id, text)| Some((id, serde_json::from_str(text).ok()?)))
}

/// Which nodes run each context, as of the roster's last change.
#[derive(Default)]
pub(crate) struct Directory(Mutex<Option<(watch::Receiver<Roster>, NodesByContext)>>);

type NodesByContext = HashMap<String, Vec<String>>;

impl Directory {
    /// The ids of the nodes that take the calls of `context`.
    pub(crate) fn running(&self, context: &str, leases: &Leases) -> Vec<String> {
        let mut known = self.0.lock();
        known.take_if(|(roster, _)| roster.has_changed().unwrap_or(true));
        let (_, nodes) = known.get_or_insert_with(|| {
            let (mut roster, mut nodes) = (leases.roster(), NodesByContext::new());
            for (id, member) in members(&roster.borrow_and_update()) {
                for context in member.contexts {
                    nodes.entry(context).or_default().push(id.into());
                }
            }
            (roster, nodes)
        });
        nodes.get(context).cloned().unwrap_or_default()
    }
}
