//! What a peer is told: our side's subscriptions, and the captures for its own.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;

use ebl_bus::{Heard, Interest, ItemStream};
use futures_util::StreamExt;

use super::Session;
use crate::frame::Frame;

impl Session<'_> {
    /// Returns when the bus stops, or with the reason why the peer's listener is cut off.
    pub(super) async fn speak(&self, heard: ItemStream<Heard>) -> io::Result<()> {
        let mut interests = pin!(self.host.cx.interests());
        let subscribing = &self.seat.duties.subscribing;
        let duty = subscribing.try_lock().ok();
        if duty.is_some() {
            self.announce(interests.next().await.unwrap_or_default()).await;
        }
        self.send(Frame::HandshakeEnds).await;

        let following = async {
            let _duty = match duty {
                Some(duty) => duty,
                None => subscribing.lock().await,
            };
            interests.for_each(|interests| self.announce(interests)).await;
        };
        tokio::select! {
            () = following => Ok(()),
            outcome = self.publish(heard) => outcome,
        }
    }

    /// Tells the peer how `interests` differ from those that it knows.
    async fn announce(&self, interests: Vec<Interest>) {
        let now = BTreeMap::from_iter(interests.into_iter().map(|i| (i.id().cast_signed(), i)));
        let before = std::mem::replace(&mut *self.announced.lock(), now.clone());
        for &id in before.keys().filter(|id| !now.contains_key(id)) {
            self.send(Frame::Unsubscribe { id }).await;
        }
        for (&id, interest) in now.iter().filter(|(id, _)| !before.contains_key(id)) {
            self.send(Frame::Subscribe { id, regex: interest.regex().into() }).await;
        }
    }

    /// The duty goes to the first connection that hears something, since a peer like ourselves
    /// subscribes on only one.
    async fn publish(&self, mut heard: ItemStream<Heard>) -> io::Result<()> {
        let mut duty = None;
        while let Some(next) = heard.next().await {
            let Heard { tag: id, captures, .. } = match next {
                Ok(heard) => heard,
                Err(_) if self.host.cx.bus().is_stopping() => break,
                Err(reason) => return Err(io::Error::other(reason)),
            };
            duty = duty.or_else(|| self.seat.duties.publishing.try_lock().ok());
            if duty.is_some() {
                self.send(Frame::Message { id, captures: captures.to_vec() }).await;
            }
        }
        Ok(())
    }
}
