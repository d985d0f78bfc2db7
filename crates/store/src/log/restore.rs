//! The gaps that restores leave in the numbers of revisions and events.
//!
//! A store went on counting after its backup was made, and nobody knows how far. So a restored
//! store counts on from the time of day in microseconds, which no earlier life of it has reached.

use ebl_bus::{Error, Result, Revision};
use jiff::Timestamp;

use super::Log;
use crate::keys::{self, Key};
use crate::kv::{Cell, Range};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Restore {
    /// The last event that the backup had.
    pub(crate) last_kept: u64,
    /// Where both counters stood when the restore was done.
    pub(crate) start: u64,
}

impl Restore {
    pub(crate) fn after(last_revision: Revision, last_event: u64, now: Timestamp) -> Self {
        let clock = u64::try_from(now.as_microsecond()).unwrap_or_default();
        Self { last_kept: last_event, start: clock.max(last_revision.0.max(last_event) + 1) }
    }

    pub(crate) fn into_cell(self) -> (Key, Cell) {
        let cell = Cell { revision: Revision(self.start), value: keys::number(self.last_kept) };
        (keys::restores().numbered(self.start), cell)
    }

    pub(crate) fn from_cell((key, cell): (Key, Cell)) -> Result<Self> {
        Ok(Self { last_kept: keys::read_number(Some(cell))?, start: key.number()? })
    }
}

impl Log {
    /// Oldest first. They are read once, as only a store that is not in use can be restored.
    pub(crate) async fn restores(&self) -> Result<&[Restore]> {
        let read = async || {
            let (mut restores, mut next) = (Vec::new(), Some(Range::of(keys::restores())));
            while let Some(range) = next {
                let cells = self.store.range(&range).await?;
                next = range.continued(&cells);
                restores.extend(cells.into_iter().map(Restore::from_cell));
            }
            restores.into_iter().collect::<Result<Vec<_>>>()
        };
        Ok(self.restores.get_or_try_init(read).await?)
    }

    pub(super) async fn require_not_lost(&self, number: u64) -> Result<()> {
        let lost_it = |restore: &&Restore| restore.last_kept < number && number < restore.start;
        let Some(Restore { last_kept, .. }) = self.restores().await?.iter().find(lost_it) else {
            return Ok(());
        };
        let detail = format!(
            "the store was restored from a backup that ends with event {last_kept}, so what \
             happened after that is undone; read the present state, and start again from there"
        );
        Err(Error::conflict(detail).with_code("log_restored"))
    }
}
