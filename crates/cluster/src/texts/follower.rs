//! The subscriptions of the other nodes, which hold here for as long as those answer.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use ebl_bus::remote::{StandIn, Wanted};
use ebl_bus::{Bus, Captures, Error, Result};
use ebl_store::Leases;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Captured, Change, News, Poll, SubscriptionFeed, captures_topic, feed_topic};
use crate::members::members;
use crate::wire::{Wire, from_json, to_json};

const RETRY: Duration = Duration::from_millis(500);
/// How many bytes of captures may wait to go to one node.
const MAX_BACKLOG: usize = 8 << 20;

/// Follows each other member of the roster.
pub(crate) async fn follow_all(wire: Wire, own: Arc<SubscriptionFeed>, bus: Bus, leases: Leases) {
    let (mut roster, mut following) = (leases.roster(), BTreeMap::new());
    while roster.changed().await.is_ok() {
        let mut others =
            BTreeSet::from_iter(members(&roster.borrow()).map(|(id, _)| id.to_owned()));
        others.remove(leases.node());
        own.set_followers(&others);
        following.retain(|node, _| others.contains(node));
        for node in others {
            following.entry(node.clone()).or_insert_with(|| {
                let (wire, bus, id) = (wire.clone(), bus.clone(), leases.node().into());
                let follower = Follower { wire, bus, id, node, outbox: Arc::default() };
                AbortOnDropHandle::new(tokio::spawn(follower.run()))
            });
        }
    }
}

struct Follower {
    wire: Wire,
    bus: Bus,
    /// This node's.
    id: String,
    /// The one that it follows.
    node: String,
    outbox: Arc<Outbox>,
}

#[derive(Default)]
struct Outbox {
    backlog: Mutex<Vec<u8>>,
    notify: Notify,
}

impl Follower {
    async fn run(self) {
        let follow = async {
            loop {
                let Err(error) = self.follow().await;
                tracing::debug!("the subscriptions of {} have expired: {error:#}", self.node);
                sleep(RETRY).await;
            }
        };
        tokio::select! {
            () = follow => {}
            () = self.send_captures() => {}
        }
    }

    async fn follow(&self) -> Result<Infallible> {
        let (mut stand_ins, mut version) = (HashMap::new(), None);
        loop {
            let poll = to_json(&Poll { follower: self.id.clone(), version })?;
            let news = self.wire.ask(&feed_topic(&self.node), poll).await?;
            let news: News = from_json(&news.ok_or_else(|| Error::unavailable("it has gone"))?)?;
            let mut before =
                if news.is_whole { std::mem::take(&mut stand_ins) } else { HashMap::new() };
            for change in news.changes {
                match change {
                    Change::Removed(id) => _ = stand_ins.remove(&id),
                    Change::Added(wanted) => {
                        let id = wanted.id;
                        let stand_in = match before.remove(&id) {
                            Some(kept) => kept,
                            None => self.stand_in(wanted).await,
                        };
                        stand_ins.insert(id, stand_in);
                    }
                }
            }
            version = Some(news.version);
        }
    }

    /// `None` if the regex is refused here, which its listener is told.
    async fn stand_in(&self, wanted: Wanted) -> Option<StandIn> {
        let (id, outbox, is_cut_off) = (wanted.id, self.outbox.clone(), AtomicBool::new(false));
        let send = move |captures| {
            let is_taken = !is_cut_off.load(Relaxed) && outbox.push(id, captures);
            is_cut_off.fetch_or(!is_taken, Relaxed);
            is_taken
        };
        let stand_in = StandIn::new(&self.bus, wanted, send).await;
        stand_in.map_err(|refusal| self.outbox.push(id, Err(refusal))).ok()
    }

    async fn send_captures(&self) {
        loop {
            self.outbox.notify.notified().await;
            let batch = std::mem::take(&mut *self.outbox.backlog.lock());
            if !batch.is_empty()
                && let Err(error) = self.wire.ask(&captures_topic(&self.node), batch).await
            {
                tracing::warn!("texts for listeners on {} are lost: {error:#}", self.node);
            }
        }
    }
}

impl Outbox {
    /// Tells whether captures were taken. If not, their listener gets an error in their place.
    fn push(&self, id: u64, mut captures: Result<Captures>) -> bool {
        let mut backlog = self.backlog.lock();
        if backlog.len() >= MAX_BACKLOG {
            let detail = "texts came faster than this listener's node took them; subscribe again";
            captures = Err(Error::overloaded(detail).with_code("too_slow"));
        }
        let is_taken = captures.is_ok();
        backlog.extend(to_json(&Captured(id, captures.map_err(Into::into))).unwrap_or_default());
        self.notify.notify_one();
        is_taken
    }
}
