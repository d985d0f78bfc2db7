//! The log, which has gaps only where retention trimmed it or a restore skipped numbers.

use ebl_bus::Result;
use futures_util::{TryStreamExt, future};

use super::Check;
use super::event_index::Expected;
use crate::LogEntry;
use crate::keys::{self, Key};
use crate::log::Restore;

impl Check {
    pub(super) async fn events(&mut self) -> Result<()> {
        let restores = self.walk(keys::restores());
        let restores: Vec<_> =
            restores.and_then(|cell| future::ready(Restore::from_cell(cell))).try_collect().await?;
        let trimmed = keys::read_number(self.snapshot.get(&keys::trimmed(None)).await?)?;
        let (mut previous, mut indexed) = (trimmed, Expected::default());
        let mut events = self.walk(keys::events());
        while let Some((key, cell)) = events.try_next().await? {
            let number = key.number()?;
            self.report.events += 1;
            self.require_next(previous, number, &restores);
            previous = number;
            let Ok(entry) = LogEntry::decode(number, &cell.value) else {
                self.fault(&key, "the event cannot be read");
                continue;
            };
            let client = &entry.event.client_uid;
            let is_listed = !self.retired.contains(&**client)
                && number > keys::read_number(self.snapshot.get(&keys::restored(client)).await?)?;
            self.expect_indexed(&entry, is_listed, &mut indexed).await?;
            if is_listed
                && self.snapshot.get(&keys::events_of(client).numbered(number)).await?.is_none()
            {
                self.fault(&key, "the event is missing from its client's list");
            }
        }
        self.require_next(previous, self.snapshot.counters().event + 1, &restores);
        self.event_indexes(indexed, trimmed).await
    }

    fn require_next(&mut self, previous: u64, number: u64, restores: &[Restore]) {
        let skip = |at, restore: &Restore| if restore.last_kept == at { restore.start } else { at };
        let due = restores.iter().fold(previous, skip).saturating_add(1);
        if number != due {
            let what = format!("event {due} was due, and the log goes on with {number}");
            self.fault(&keys::events().numbered(due), what);
        }
    }

    /// An entry in a client's list of events.
    pub(super) async fn logged(&mut self, key: &Key) -> Result<()> {
        if self.snapshot.get(&keys::events().numbered(key.number()?)).await?.is_none() {
            self.fault(key, "the client's list has an event that the log lacks");
        }
        Ok(())
    }
}
