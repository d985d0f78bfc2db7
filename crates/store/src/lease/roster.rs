//! Who is a member, and who holds what.

use std::collections::BTreeMap;

use ebl_bus::{Result, Revision};

use crate::keys;
use crate::kv::{Range, Store};

/// The nodes of a store and their leases, at one moment.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// By node, with its announcement.
    pub(super) heartbeats: BTreeMap<String, Row>,
    /// By name, with its holder's id.
    pub(super) leases: BTreeMap<String, Row>,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    pub(super) revision: Revision,
    pub(super) text: String,
}

impl Roster {
    /// Each node's id in order, with what it has [announced](crate::Leases::announce). That is
    /// empty for one that has not, such as a node that is still migrating.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.heartbeats.iter().map(|(id, row)| (&**id, &*row.text))
    }

    /// The id of the node that holds the lease `name`.
    pub fn holder(&self, name: &str) -> Option<&str> {
        self.leases.get(name).map(|row| &*row.text)
    }

    pub(super) async fn read(store: &dyn Store) -> Result<Self> {
        // One read, so that no lease is seen without the heartbeat of its holder.
        let all = Range { limit: u32::MAX as usize, ..Range::of(keys::leases()) };
        let (mut roster, heartbeats) = (Self::default(), keys::heartbeats());
        for (key, cell) in store.range(&all).await? {
            let rows = if key.starts_with(&heartbeats) {
                &mut roster.heartbeats
            } else {
                &mut roster.leases
            };
            let text = String::from_utf8_lossy(&cell.value).into();
            let name = key.parts_after(&all.prefix).last().unwrap_or_default();
            rows.insert(name, Row { revision: cell.revision, text });
        }
        Ok(roster)
    }
}
