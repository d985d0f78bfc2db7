//! The events that were last read for a subscriber. Those that keep up all ask for the same ones.

use std::ops::Deref;
use std::sync::Arc;

use ebl_bus::{Address, Result};
use tokio::sync::Mutex;

use super::LogEntry;
use crate::keys;
use crate::kv::{Range, Store};

#[derive(Default)]
pub(super) struct Tail(Mutex<Step>);

#[derive(Default)]
struct Step {
    after: u64,
    events: Arc<[Logged]>,
    last_restore: u64,
}

/// An event of which only the address is decoded.
pub(super) struct Logged {
    pub(super) number: u64,
    pub(super) address: Address,
    pub(super) value: Arc<[u8]>,
}

/// The end of a step.
#[derive(Default)]
pub(super) struct Events {
    all: Arc<[Logged]>,
    start: usize,
}

impl Deref for Events {
    type Target = [Logged];

    fn deref(&self) -> &[Logged] {
        &self.all[self.start..]
    }
}

impl Tail {
    /// The next events after `position`, or none if the store has none.
    pub(super) async fn after(&self, position: u64, store: &dyn Store) -> Result<Events> {
        let mut step = self.0.lock().await;
        let end = step.events.last().map_or(0, |event| event.number);
        let last_restore = store.last_restore();
        if !(step.after..end).contains(&position) || step.last_restore != last_restore {
            let after = Some(keys::events().numbered(position));
            let cells = store.range(&Range { after, ..Range::of(keys::events()) }).await?;
            let events = cells.into_iter().map(|(key, cell)| {
                let address = LogEntry::address_of(&cell.value)?;
                Ok(Logged { number: key.number()?, address, value: cell.value })
            });
            *step = Step { after: position, events: events.collect::<Result<_>>()?, last_restore };
        }
        let start = step.events.partition_point(|event| event.number <= position);
        Ok(Events { all: step.events.clone(), start })
    }
}
