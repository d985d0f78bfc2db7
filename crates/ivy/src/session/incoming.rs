//! What a peer says: its subscriptions, its messages and its requests.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use ebl_bus::{Binding, Error, ErrorKind, Listener, Result};
use futures_util::{Stream, TryStreamExt};
use tokio::time::{Instant, sleep};

use super::{Session, in_time};
use crate::frame::Frame;

/// Fewer than a client may have, so that one peer cannot use them up.
const MAX_SUBSCRIPTIONS: usize = 1024;

/// A message waits this long for room in a subscriber's queue, which holds back its sender.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(5);

/// The peer's subscriptions, as they stand on our bus.
struct Subscriptions {
    listener: Listener,
    bindings: BTreeMap<i64, Binding>,
}

impl Subscriptions {
    async fn add(&mut self, id: i64, regex: &str) -> Result<()> {
        self.bindings.remove(&id);
        if self.bindings.len() >= MAX_SUBSCRIPTIONS {
            let detail = format!("an agent has {MAX_SUBSCRIPTIONS} subscriptions at most");
            return Err(Error::rate_limited(detail));
        }
        self.bindings.insert(id, self.listener.subscribe(id, regex).await?);
        Ok(())
    }
}

impl Session<'_> {
    /// Returns when the peer leaves.
    pub(super) async fn listen(
        &self,
        mut frames: impl Stream<Item = io::Result<Frame>> + Unpin,
        listener: Listener,
    ) -> io::Result<()> {
        let mut subscriptions = Subscriptions { listener, bindings: BTreeMap::new() };
        // The time that our side takes to compile the regexes is not held against the peer.
        let mut is_ready = false;
        loop {
            let frame = match is_ready {
                true => frames.try_next().await?,
                false => in_time("go on with its handshake", frames.try_next()).await?,
            };
            match frame {
                None | Some(Frame::Goodbye) => return Ok(()),
                Some(Frame::HandshakeEnds) if !is_ready => {
                    is_ready = true;
                    let greeting = format!("{} READY", self.host.name);
                    subscriptions.bindings.values().for_each(|binding| binding.offer(&greeting));
                }
                Some(frame) => self.answer(frame, &mut subscriptions).await,
            }
        }
    }

    async fn answer(&self, frame: Frame, subscriptions: &mut Subscriptions) {
        let name = &self.seat.peer.name;
        let (number, outcome) = match frame {
            Frame::Subscribe { id, regex } => (id, subscriptions.add(id, &regex).await),
            Frame::Message { id, captures } => (id, self.deliver(id, &captures).await),
            Frame::Direct { number, text } => (number, self.host.cx.publish_text(&text).map(drop)),
            Frame::Die => (0, Err(Error::forbidden("this agent is a server, and does not die"))),
            Frame::Unsubscribe { id } => return drop(subscriptions.bindings.remove(&id)),
            Frame::Ping(number) => return self.send(Frame::Pong(number)).await,
            Frame::Error { text, .. } => {
                return tracing::warn!(name, text, "an Ivy agent complains");
            }
            other => return tracing::debug!(name, "an Ivy frame is ignored: {other:?}"),
        };
        if let Err(error) = outcome {
            // A regex's fault may be told in several lines.
            let text = error.detail().replace(char::is_control, " ");
            tracing::warn!(name, "an Ivy agent is refused: {text}");
            self.send(Frame::Error { number, text }).await;
        }
    }

    async fn deliver(&self, id: i64, captures: &[String]) -> Result<()> {
        // A message may cross the end of its subscription on the way.
        let Some(interest) = self.announced.lock().get(&id).cloned() else { return Ok(()) };
        let give_up = Instant::now() + WAIT_FOR_ROOM;
        loop {
            match interest.deliver(captures) {
                Err(error) if error.kind() == ErrorKind::Overloaded && Instant::now() < give_up => {
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome,
            }
        }
    }
}
