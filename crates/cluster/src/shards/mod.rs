//! Shares out the keys of keyed services: each key lies in one shard, and each shard has a lease.
//!
//! A node gives a shard up only when its processors have finished their messages and are saved.
//! Each commit is fenced by the lease that its processor was activated under, so a node that has
//! lost a shard unawares cannot write over its next owner.

mod plan;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Bus, Context, Key, Ownership, Result};
use ebl_store::{Fence, Lease, Leases, Roster};
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tokio::time::timeout;

use self::plan::plan;
use crate::members::members;

/// For each context. All nodes must agree on this and on the hash, so neither can ever change.
const SHARDS: usize = 64;

/// A processor that takes longer to finish loses its shard all the same.
const DRAIN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shard {
    context: &'static str,
    number: usize,
}

impl Shard {
    pub(crate) fn of(context: &'static str, key: &Key) -> Self {
        let mut hash = crc32fast::Hasher::new();
        [key.client().uid(), "/", key.name()].iter().for_each(|part| hash.update(part.as_bytes()));
        Self { context, number: (hash.finalize() >> (u32::BITS - SHARDS.ilog2())) as usize }
    }
}

/// The name of its lease.
impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard/{}/{}", self.context, self.number)
    }
}

/// Those that this node holds. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Shards(Arc<RwLock<HashMap<Shard, Holding>>>);

struct Holding {
    lease: Lease,
    /// It takes no more messages, and is kept for the last saves.
    is_draining: bool,
}

impl Shards {
    /// Takes this node's first shards, and follows the roster until the bus stops.
    pub(crate) async fn start(&self, leases: &Leases, bus: &Bus) {
        let mut roster = leases.roster();
        self.rebalance(leases, bus).await;
        let (shards, leases, own_bus) = (self.clone(), leases.clone(), bus.clone());
        bus.spawn_until_stop(async move {
            while roster.changed().await.is_ok() {
                shards.rebalance(&leases, &own_bus).await;
            }
        });
    }

    async fn rebalance(&self, leases: &Leases, bus: &Bus) {
        let wanted = self.wanted(leases.node(), &leases.roster().borrow(), bus);
        self.give_up_all_but(&wanted, bus).await;
        if let Err(error) = self.take(wanted, leases, bus).await {
            tracing::warn!("no shards could be taken: {error:#}");
        }
    }

    fn wanted(&self, own: &str, roster: &Roster, bus: &Bus) -> BTreeSet<Shard> {
        let held = self.0.read();
        // What this node holds it knows better than a roster that was read a moment ago.
        let holder = |shard: Shard| match held.get(&shard) {
            Some(holding) if holding.lease.is_held() => Some(own),
            _ => roster.holder(&shard.to_string()).filter(|holder| *holder != own),
        };
        let of_context = |context: &'static str| {
            let nodes =
                members(roster).filter(|(_, member)| member.keyed.iter().any(|c| c == context));
            let nodes = Vec::from_iter(nodes.map(|(id, _)| id));
            let shard = move |number| Shard { context, number };
            let holders = Vec::from_iter((0..SHARDS).map(shard).map(holder));
            plan(own, &nodes, &holders).into_iter().map(shard)
        };
        bus.keyed_contexts().flat_map(of_context).collect()
    }

    async fn give_up_all_but(&self, wanted: &BTreeSet<Shard>, bus: &Bus) {
        let mut count = 0;
        for (shard, holding) in self.0.write().iter_mut() {
            holding.is_draining = !wanted.contains(shard) || !holding.lease.is_held();
            count += usize::from(holding.is_draining);
        }
        if count > 0 {
            if timeout(DRAIN, bus.rebalance()).await.is_err() {
                tracing::warn!(
                    "some processors did not finish within {DRAIN:?}, and lose their keys"
                );
            }
            self.0.write().retain(|_, holding| !holding.is_draining);
            tracing::info!("this node has given up {count} shards");
        }
    }

    async fn take(&self, mut wanted: BTreeSet<Shard>, leases: &Leases, bus: &Bus) -> Result<()> {
        wanted.retain(|shard| !self.0.read().contains_key(shard));
        if wanted.is_empty() {
            return Ok(());
        }
        let named: HashMap<_, _> = wanted.iter().map(|shard| (shard.to_string(), *shard)).collect();
        let taken = leases.take(Vec::from_iter(named.keys().cloned())).await?;
        if !taken.is_empty() {
            tracing::info!("this node has taken {} shards", taken.len());
            let holding =
                |lease: Lease| (named[lease.name()], Holding { lease, is_draining: false });
            self.0.write().extend(taken.into_iter().map(holding));
            // That runs the key sources, and waits only for processors whose shard has gone.
            let _ = timeout(DRAIN, bus.rebalance()).await;
        }
        Ok(())
    }
}

impl Ownership for Shards {
    fn epoch(&self, context: &'static str, key: &Key) -> Option<u64> {
        let held = self.0.read();
        let Holding { lease, is_draining } = held.get(&Shard::of(context, key))?;
        (!is_draining && lease.is_held()).then(|| lease.epoch())
    }

    fn fence(&self, cx: Context, key: &Key, epoch: u64) -> Result<Context> {
        Fence::new(&Shard::of(cx.service(), key).to_string(), epoch).apply(&cx)
    }

    fn check_fence<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Box::pin(Fence::check(cx))
    }
}

#[cfg(test)]
mod tests {
    use ebl_bus::Client;

    use super::*;

    /// The top six bits of the CRC-32 of `1234/6789` and of `system/e4`, as zlib computes them.
    #[test]
    fn the_shard_of_a_key_never_changes() {
        let lease =
            |uid, name| Shard::of("board", &Key::new(&Client::new("any", uid), name)).to_string();
        assert_eq!(lease("1234", "6789"), "shard/board/56");
        assert_eq!(lease("system", "e4"), "shard/board/16");
    }
}
