//! Messages that nobody waits for. Those of one lane go out one after another.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use ebl_bus::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use crate::wire::Wire;

const MAX_WAITING: usize = 1024;

type Sending = BoxFuture<'static, Result<()>>;

#[derive(Clone)]
pub(crate) struct Lanes {
    wire: Wire,
    /// A lane is here for as long as it has a task.
    waiting: Arc<Mutex<HashMap<String, VecDeque<Sending>>>>,
}

impl Lanes {
    pub(crate) fn new(wire: &Wire) -> Self {
        Self { wire: wire.clone(), waiting: Arc::default() }
    }

    pub(crate) fn push(
        &self,
        lane: String,
        sending: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        match self.waiting.lock().entry(lane) {
            Entry::Occupied(lane) if lane.get().len() >= MAX_WAITING => {
                return Err(Error::overloaded(
                    "too much waits to go to other nodes; try again shortly",
                ));
            }
            Entry::Occupied(lane) => lane.into_mut().push_back(sending.boxed()),
            Entry::Vacant(lane) => {
                self.wire.spawn(self.clone().drain(lane.key().clone()));
                lane.insert([sending.boxed()].into());
            }
        }
        Ok(())
    }

    async fn drain(self, lane: String) {
        while let Some(sending) = self.next(&lane) {
            if let Err(error) = sending.await {
                tracing::warn!("a message to `{lane}`, which nobody waits for, is lost: {error:#}");
            }
        }
    }

    fn next(&self, lane: &str) -> Option<Sending> {
        let mut waiting = self.waiting.lock();
        let next = waiting.get_mut(lane)?.pop_front();
        if next.is_none() {
            waiting.remove(lane);
        }
        next
    }
}
