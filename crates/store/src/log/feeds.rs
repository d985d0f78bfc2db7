//! Tells the followers of a client when it has new events, and leaves all others asleep.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use ebl_bus::Result;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::tail::Events;
use super::{Log, LogEntry};

/// The uids of clients, or `None` for all of them.
type Sources = Vec<Option<String>>;

#[derive(Default)]
pub(super) struct Feeds(Mutex<HashMap<Sources, Weak<Feed>>>);

/// What the followers of the same sources share.
pub(super) struct Feed {
    pub(super) sources: Sources,
    /// The sources' last event, or a later one.
    latest: watch::Sender<u64>,
    /// To hold the lock is to have the turn.
    pub(super) last_step: tokio::sync::Mutex<Arc<Step>>,
}

/// All events of a feed's sources from `after` to `reached`, in order.
#[derive(Default)]
pub(super) struct Step {
    pub(super) after: u64,
    pub(super) reached: u64,
    pub(super) entries: Vec<LogEntry>,
    /// The store's, when they were read. After another restore they may be undone.
    pub(super) last_restore: u64,
}

impl Feed {
    pub(super) async fn wait_past(&self, number: u64) {
        // It holds the sender itself, so the channel cannot close.
        let _ = self.latest.subscribe().wait_for(|latest| *latest > number).await;
    }

    fn announce(&self, number: u64) {
        self.latest.send_if_modified(|latest| {
            let is_news = number > *latest;
            *latest = number.max(*latest);
            is_news
        });
    }
}

impl Feeds {
    fn live(&self) -> Vec<Arc<Feed>> {
        let mut feeds = self.0.lock();
        feeds.retain(|_, feed| feed.strong_count() > 0);
        feeds.values().filter_map(Weak::upgrade).collect()
    }
}

impl Log {
    pub(super) fn feed_of(&self, sources: Sources) -> Arc<Feed> {
        let mut feeds = self.feeds.0.lock();
        feeds.get(&sources).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (latest, last_step) = (watch::Sender::new(self.last()), Default::default());
            let feed = Arc::new(Feed { sources: sources.clone(), latest, last_step });
            feeds.insert(sources, Arc::downgrade(&feed));
            feed
        })
    }

    /// Reads each event once, on behalf of all followers.
    pub(crate) async fn wake_followers(&self) -> Result<()> {
        let mut position = self.last();
        self.feeds.live().iter().for_each(|feed| feed.announce(position));
        loop {
            self.wait_past(position).await;
            // A feed that comes after this begins with these events announced.
            let last = self.last();
            let feeds = self.feeds.live();
            let events = match feeds.is_empty() {
                true => Events::default(),
                false => self.tail.after(position, &*self.store).await?,
            };
            let reached = events.last().map_or(last, |event| event.number).min(last);
            let mut latest = HashMap::new();
            for event in events.iter().filter(|event| event.number <= reached) {
                let client = LogEntry::decode(event.number, &event.value)?.event.client_uid;
                latest.insert(client, event.number);
            }
            // Nobody knows whose the trimmed ones were.
            let read = events.iter().take_while(|event| event.number <= reached).count();
            let has_gap = read as u64 != reached - position;
            for feed in feeds {
                let news = |source: &Option<String>| match source {
                    Some(client) if !has_gap => latest.get(&**client).copied(),
                    _ => Some(reached),
                };
                feed.announce(feed.sources.iter().filter_map(news).max().unwrap_or(0));
            }
            position = reached;
        }
    }
}
