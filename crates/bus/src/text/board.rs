//! Who subscribes to which texts.
//!
//! Subscribing never stalls a sender. A new regex is live at once and is tried by itself, until a
//! blocking thread has built an index that includes it. No lock is held while a text is matched.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::watch;

use super::index::RegexIndex;
use super::{Regex, Sink, Subscriber};
use crate::run::Recipient;
use crate::{Client, Error, FairPermit, FairSemaphore, Result};

const MAX_SUBSCRIPTIONS: usize = 4096;

/// What a client's regexes may take in sum. Rebuilding the index takes half as much again for a moment.
const MAX_COMPILED_MIB: usize = 64;

/// Each of these costs every sender a search of its own.
const MAX_BACKTRACKING: usize = 64;

/// How many subscriptions may come or go before a client's index is built again.
const MAX_STALENESS: usize = 8;

/// The bytes that the listeners of all clients may take, by each client's uid.
struct Memory {
    regexes: FairSemaphore,
    backlogs: Arc<FairSemaphore>,
    /// One index is built at a time, as its old one lives until then.
    builds: FairSemaphore,
}

impl Default for Memory {
    fn default() -> Self {
        let regexes = FairSemaphore::new(64 << 20, 64 << 20).with_reserve(32 << 20, 8 << 20);
        let backlogs = FairSemaphore::new(32 << 20, 16 << 20).with_reserve(32 << 20, 2 << 20);
        Self {
            regexes: regexes.with_reserve(24 << 20, 1 << 20),
            backlogs: Arc::new(backlogs),
            builds: FairSemaphore::new(1, 1),
        }
    }
}

#[derive(Default)]
pub(crate) struct TextRouter {
    memory: Memory,
    /// The services' subscriptions, which hold in every client.
    declared: RegexIndex,
    /// The listeners' subscriptions, by their client's uid.
    boards: RwLock<HashMap<String, Board>>,
    last_id: AtomicU64,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct Board {
    subscribers: BTreeMap<u64, Arc<Subscriber>>,
    compiled_bytes: usize,
    /// The memory of each subscriber's regex, by its id.
    permits: HashMap<u64, FairPermit>,
    index: Arc<RegexIndex>,
    staleness: usize,
    is_rebuilding: bool,
}

impl TextRouter {
    pub(crate) fn declare(&mut self, regex: Regex, recipient: Arc<Recipient>) {
        let owner = Some(recipient.context);
        self.declared.loose.push(self.subscriber(regex, owner, Sink::Callback(recipient)));
    }

    /// Ends the declarations.
    pub(crate) fn seal(&mut self) {
        self.declared = RegexIndex::new(std::mem::take(&mut self.declared.loose));
    }

    pub(super) fn subscriber(
        &self,
        regex: Regex,
        owner: Option<&str>,
        sink: Sink,
    ) -> Arc<Subscriber> {
        let id = self.last_id.fetch_add(1, Ordering::Relaxed);
        let owner = owner.map(Into::into);
        Arc::new(Subscriber { id, regex, owner, sink, is_live: true.into() })
    }

    pub(super) fn backlogs(&self) -> Arc<FairSemaphore> {
        self.memory.backlogs.clone()
    }

    pub(super) fn declared(&self) -> &RegexIndex {
        &self.declared
    }

    pub(super) fn index_of(&self, client: &Client) -> Option<Arc<RegexIndex>> {
        self.boards.read().get(&**client.uid()).map(|board| board.index.clone())
    }

    pub(super) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub(super) fn add(self: &Arc<Self>, uid: &str, subscriber: Arc<Subscriber>) -> Result<()> {
        let mut boards = self.boards.write();
        let board = boards.entry(uid.into()).or_default();
        let permit = self.memory.regexes.try_acquire(uid, subscriber.regex.bytes());
        // Its own node has found room for it, counting those of the others.
        if !matches!(subscriber.sink, Sink::StandIn(_)) {
            board.check_room(&subscriber.regex)?;
            permit.as_ref().ok_or_else(|| {
                let detail = "all clients' regexes together have filled the memory that this one \
                              could use; end a subscription, or use a smaller regex";
                Error::rate_limited(detail).with_code("too_many_subscriptions")
            })?;
        }
        board.permits.extend(permit.map(|permit| (subscriber.id, permit)));
        Arc::make_mut(&mut board.index).loose.push(subscriber.clone());
        board.compiled_bytes += subscriber.regex.bytes();
        board.subscribers.insert(subscriber.id, subscriber);
        self.note_change(uid, board);
        Ok(())
    }

    pub(super) fn remove(self: &Arc<Self>, uid: &str, subscriber: &Subscriber) {
        subscriber.is_live.store(false, Ordering::Relaxed);
        let mut boards = self.boards.write();
        let Some(board) = boards.get_mut(uid) else { return };
        board.subscribers.remove(&subscriber.id);
        board.permits.remove(&subscriber.id);
        board.compiled_bytes -= subscriber.regex.bytes();
        Arc::make_mut(&mut board.index).loose.retain(|loose| loose.id != subscriber.id);
        self.note_change(uid, board);
        if board.subscribers.is_empty() && !board.is_rebuilding {
            free_unlocked(boards.remove(uid), boards);
        }
    }

    fn note_change(self: &Arc<Self>, uid: &str, board: &mut Board) {
        self.changed.send_replace(());
        board.staleness += 1;
        if board.staleness >= MAX_STALENESS
            && !board.is_rebuilding
            // A subscription may be dropped after the runtime.
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            board.is_rebuilding = true;
            runtime.spawn(self.clone().keep_rebuilding(uid.into()));
        }
    }

    /// Takes turns with other clients until the index is fresh.
    async fn keep_rebuilding(self: Arc<Self>, uid: Arc<str>) -> Result<()> {
        loop {
            let turn = self.memory.builds.acquire(&uid, 1).await?;
            let Some(subscribers) = self.next_to_build(&uid) else { return Ok(()) };
            let (router, uid) = (self.clone(), uid.clone());
            turn.run_blocking(move || router.rebuild(&uid, subscribers)).await?;
        }
    }

    fn rebuild(&self, uid: &str, subscribers: Vec<Arc<Subscriber>>) {
        let known: Vec<u64> = subscribers.iter().map(|subscriber| subscriber.id).collect();
        let mut index = RegexIndex::new(subscribers);
        let mut boards = self.boards.write();
        let Some(board) = boards.get_mut(uid) else { return };
        let came = board.subscribers.values().filter(|s| known.binary_search(&s.id).is_err());
        index.loose.retain(|loose| board.subscribers.contains_key(&loose.id));
        index.loose.extend(came.cloned());
        free_unlocked(std::mem::replace(&mut board.index, Arc::new(index)), boards);
    }

    /// The client's subscribers, if its index is stale. Otherwise the rebuilding ends.
    fn next_to_build(&self, uid: &str) -> Option<Vec<Arc<Subscriber>>> {
        let mut boards = self.boards.write();
        let board = boards.get_mut(uid)?;
        if board.subscribers.is_empty() {
            free_unlocked(boards.remove(uid), boards);
            return None;
        }
        board.is_rebuilding = board.staleness >= MAX_STALENESS;
        board.is_rebuilding.then(|| {
            board.staleness = 0;
            board.subscribers.values().cloned().collect()
        })
    }
}

/// Freeing a large index takes long enough to hold up senders.
fn free_unlocked<T, B>(garbage: T, lock: RwLockWriteGuard<'_, B>) {
    drop(lock);
    drop(garbage);
}

impl Board {
    fn check_room(&self, regex: &Regex) -> Result<()> {
        let backtracking = || self.index.loose.iter().filter(|s| s.regex.linear().is_none());
        let excess = if self.subscribers.len() >= MAX_SUBSCRIPTIONS {
            format!("{MAX_SUBSCRIPTIONS} subscriptions to texts")
        } else if regex.linear().is_none() && backtracking().count() >= MAX_BACKTRACKING {
            format!("{MAX_BACKTRACKING} regexes that need backtracking")
        } else if self.compiled_bytes + regex.bytes() > MAX_COMPILED_MIB << 20 {
            format!("{MAX_COMPILED_MIB} MiB of compiled regexes")
        } else {
            return Ok(());
        };
        Err(Error::rate_limited(format!("a client has {excess} at most; end one first"))
            .with_code("too_many_subscriptions"))
    }
}
