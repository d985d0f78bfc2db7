//! Feeds the log to the bus's subscribers, each in order and at its own pace.
//!
//! A durable subscriber has a stored cursor, and gets an event again until it has handled it. It
//! runs on the node that has its context's duty. Any other runs on every node, begins where the
//! log stood at the start, and gets each event once.

use std::convert::Infallible;
use std::time::Duration;

use ebl_bus::{Backoff, Bus, Context, ErrorKind, Pattern, Result, Subscription};
use tokio::time::{Instant, timeout_at};

use super::{CLIENT_GONE, Log, LogEntry};
use crate::kv::{Commit, Range};
use crate::lease::Duties;
use crate::{Storage, Stored, keys};

/// A cursor is saved this long after it moves, so that it adds no sync to each write. After a
/// restart, the events of that time come again.
const SAVE_DELAY: Duration = Duration::from_secs(2);

/// Each subscription with a name of its own. Those of durable ones are stored.
pub(super) fn named(bus: &Bus) -> impl Iterator<Item = (String, &Subscription)> {
    bus.subscriptions().enumerate().map(|(place, subscription)| {
        let name = name(subscription);
        (if subscription.is_durable() { name } else { format!("{name} #{place}") }, subscription)
    })
}

fn name(subscription: &Subscription) -> String {
    format!("{} {}", subscription.context(), subscription.pattern())
}

impl Log {
    pub(crate) async fn relay(&self, cx: &Context) -> Result<()> {
        let feeds = named(cx.bus()).map(|(name, subscription)| async move {
            let feed = |cx| self.feed(&name, subscription, cx);
            if subscription.is_durable() {
                cx.storage()?.on_duty_of(subscription.context(), cx, feed).await
            } else {
                feed(cx.clone()).await
            }
        });
        futures_util::future::try_join_all(feeds).await.map(drop)
    }

    /// The last event that all durable subscribers have dealt with: those on `bus`, and those of
    /// the services that run on other nodes only.
    pub(super) async fn handled_by_all(&self, bus: &Bus) -> Result<u64> {
        let mut handled = u64::MAX;
        for subscription in bus.subscriptions().filter(|subscription| subscription.is_durable()) {
            handled = handled.min(self.position(subscription).await?);
        }
        let cursors = Range { limit: u32::MAX as usize, ..Range::of(keys::cursors()) };
        for (key, cursor) in self.store.range(&cursors).await? {
            let name: String = key.parts_after(&cursors.prefix).collect();
            let context = name.split(' ').next().unwrap_or_default();
            if !bus.contexts().any(|local| local == context)
                && Duties::is_taken(context, &*self.store).await?
            {
                handled = handled.min(keys::read_number(Some(cursor))?);
            }
        }
        Ok(handled)
    }

    /// Waits until the durable subscribers have dealt with all events so far, and with those that
    /// their own work logs in this client.
    pub(crate) async fn handled(&self, client_uid: &str, bus: &Bus) -> Result<()> {
        loop {
            let latest = self.latest().await?;
            while self.handled_by_all(bus).await? < latest {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            if self.after(Some(client_uid), latest, 1).await?.is_empty() {
                return Ok(());
            }
        }
    }

    /// The last event that the subscriber has dealt with.
    pub async fn position(&self, subscription: &Subscription) -> Result<u64> {
        let running = self.positions.borrow().get(&name(subscription)).copied();
        match running {
            Some(position) => Ok(position),
            None => keys::read_number(self.store.get(&keys::cursor(&name(subscription))).await?),
        }
    }

    async fn feed(
        &self,
        name: &str,
        subscription: &Subscription,
        cx: Context,
    ) -> Result<Infallible> {
        let _feeding = Feeding(self, name);
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.keep_up(name, subscription, &mut backoff, &cx).await;
            let pause = backoff.next_pause();
            if !cx.bus().is_stopping() {
                tracing::error!("the subscriber `{name}` tries again in {pause:?}: {error:#}");
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn keep_up(
        &self,
        name: &str,
        subscription: &Subscription,
        backoff: &mut Backoff,
        cx: &Context,
    ) -> Result<Infallible> {
        let mut position = if subscription.is_durable() {
            self.position(subscription).await?
        } else {
            self.positions.borrow().get(name).copied().unwrap_or(self.opened_at)
        };
        let mut save_at = None;
        loop {
            self.reached(name, position);
            if let Some(due) = save_at {
                let _ = timeout_at(due, self.wait_past(position)).await;
                if due <= Instant::now() {
                    let mut commit = Commit::default();
                    commit.put(keys::cursor(name), keys::number(position));
                    Storage::store_for(cx)?.commit(commit).await?;
                    save_at = None;
                }
            }
            self.wait_past(position).await;
            let last = self.last();
            let events = self.tail.after(position, &*self.store).await?;
            if events.is_empty() {
                // All that it had not seen is trimmed.
                position = last;
            }
            for event in events.iter() {
                position = event.number;
                if subscription.pattern().matches(&event.address) {
                    self.reached(name, position - 1);
                    let entry = LogEntry::decode(position, &event.value)?;
                    if !entry.is_restored() && !self.is_undone(&entry, subscription).await? {
                        deliver(entry, subscription, cx).await?;
                    }
                    *backoff = Backoff::default();
                }
            }
            if subscription.is_durable() {
                save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
            }
        }
    }

    /// Whether the entry's client has been restored since. A subscriber that reads the log anew must
    /// not purge it again. One that takes all events, as that of webhooks does, is spared the question.
    async fn is_undone(&self, entry: &LogEntry, subscription: &Subscription) -> Result<bool> {
        if !subscription.is_durable() || *subscription.pattern() == Pattern::ALL {
            return Ok(false);
        }
        let restored = self.store.get(&keys::restored(&entry.event.client_uid)).await?;
        Ok(entry.number() <= keys::read_number(restored)?)
    }

    fn reached(&self, name: &str, position: u64) {
        self.positions.send_modify(|positions| match positions.get_mut(name) {
            Some(known) => *known = position,
            None => drop(positions.insert(name.into(), position)),
        });
    }
}

/// Forgets a subscriber's position when its feed ends, as another node may go on from there.
struct Feeding<'a>(&'a Log, &'a str);

impl Drop for Feeding<'_> {
    fn drop(&mut self) {
        self.0.positions.send_modify(|positions| _ = positions.remove(self.1));
    }
}

async fn deliver(entry: LogEntry, subscription: &Subscription, cx: &Context) -> Result<()> {
    let number = entry.number();
    match subscription.deliver(entry.event, cx).await {
        // There is nothing left to work on.
        Err(error) if error.code() == CLIENT_GONE => Ok(()),
        Err(error) if !subscription.is_durable() && error.kind() != ErrorKind::Overloaded => {
            tracing::warn!("`{}` did not handle event {number}: {error}", name(subscription));
            Ok(())
        }
        outcome => outcome,
    }
}
