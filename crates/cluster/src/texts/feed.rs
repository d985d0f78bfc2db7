//! This node's subscriptions, for the others to read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebl_bus::remote::{CaptureSink, Wanted};
use ebl_bus::{Error, Result};
use ebl_store::Leases;
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Captured, Change, News, Poll, captures_topic, feed_topic};
use crate::wire::{BEAT, Wire, from_json, to_json};

/// A follower that is further behind gets the whole list.
const RECENT: usize = 1024;
/// A poll that finds nothing new waits this long, which is short of a beat.
const HOLD: Duration = BEAT.saturating_sub(Duration::from_millis(250));
/// How long a new subscription waits for a follower, which may have died.
const FOLLOWER_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(crate) struct SubscriptionFeed {
    list: watch::Sender<List>,
    /// The version that each other member has put into effect.
    followers: watch::Sender<BTreeMap<String, u64>>,
}

#[derive(Default)]
struct List {
    subscriptions: BTreeMap<u64, (Wanted, CaptureSink)>,
    version: u64,
    recent: VecDeque<Change>,
}

impl List {
    fn note(&mut self, change: Change) {
        self.version += 1;
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(change);
    }

    fn since(&self, known: Option<u64>) -> News {
        let missed = known.and_then(|known| usize::try_from(self.version.checked_sub(known)?).ok());
        let first = missed.and_then(|missed| self.recent.len().checked_sub(missed));
        let changes = match first {
            Some(first) => self.recent.range(first..).cloned().collect(),
            None => {
                self.subscriptions.values().map(|(each, _)| Change::Added(each.clone())).collect()
            }
        };
        News { version: self.version, is_whole: first.is_none(), changes }
    }
}

impl SubscriptionFeed {
    /// The future ends when every other member matches its texts against this regex.
    pub(crate) fn add(
        &self,
        wanted: Wanted,
        sink: CaptureSink,
    ) -> impl Future<Output = ()> + use<> {
        let mut version = 0;
        self.list.send_modify(|list| {
            list.note(Change::Added(wanted.clone()));
            list.subscriptions.insert(wanted.id, (wanted, sink));
            version = list.version;
        });
        let mut followers = self.followers.subscribe();
        async move {
            let known_to_all = followers.wait_for(|all| all.values().all(|read| *read >= version));
            let _ = timeout(FOLLOWER_TIMEOUT, known_to_all).await;
        }
    }

    pub(crate) fn remove(&self, id: u64) {
        self.list.send_modify(|list| {
            list.subscriptions.remove(&id);
            list.note(Change::Removed(id));
        });
    }

    pub(super) fn set_followers(&self, nodes: &BTreeSet<String>) {
        self.followers.send_modify(|followers| {
            let read = |node: &String| (node.clone(), followers.get(node).copied().unwrap_or(0));
            *followers = nodes.iter().map(read).collect();
        });
    }

    pub(crate) async fn serve(self: &Arc<Self>, wire: &Wire, leases: &Leases) -> Result<()> {
        let (feed, node, leases) = (self.clone(), leases.node(), leases.clone());
        let answer = move |poll| feed.clone().answer(poll, leases.clone());
        wire.serve(&feed_topic(node), answer).await?;
        let feed = self.clone();
        let hear = move |batch: Bytes| std::future::ready(feed.hear(&batch).map(|()| Vec::new()));
        wire.serve(&captures_topic(node), hear).await
    }

    async fn answer(self: Arc<Self>, poll: Bytes, leases: Leases) -> Result<Vec<u8>> {
        let Poll { follower, version } = from_json(&poll)?;
        if !leases.is_peer(&follower).await? {
            return Err(Error::unavailable("the follower is not a node of this database"));
        }
        self.followers
            .send_modify(|followers| _ = followers.insert(follower, version.unwrap_or(0)));
        let mut list = self.list.subscribe();
        let _ = timeout(HOLD, list.wait_for(|list| Some(list.version) != version)).await;
        to_json(&self.list.borrow().since(version))
    }

    fn hear(&self, batch: &[u8]) -> Result<()> {
        for captured in serde_json::Deserializer::from_slice(batch).into_iter() {
            let Captured(id, captures) = captured.map_err(Error::internal)?;
            if let Some((_, sink)) = self.list.borrow().subscriptions.get(&id) {
                sink.hear(captures.map_err(Into::into));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_follower_gets_what_it_missed_or_else_the_whole_list() {
        let mut list = List::default();
        (0..RECENT as u64 + 5).for_each(|id| list.note(Change::Removed(id)));
        let news = |known| list.since(known);
        assert!(matches!(news(Some(list.version - 1)).changes[..], [Change::Removed(1028)]));
        assert_eq!((news(Some(5)).is_whole, news(Some(5)).changes.len()), (false, RECENT));
        assert!(
            [None, Some(4), Some(list.version + 1)].into_iter().all(|known| news(known).is_whole)
        );
    }
}
