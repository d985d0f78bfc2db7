//! The gaps that restores leave in the numbers of revisions and events.
//!
//! A store went on counting after its backup was made, and nobody knows how far. So a restored
//! store counts on from the time of day in microseconds, which no earlier life of it has reached.

use std::sync::Arc;

use ebl_bus::{Error, Result, Revision};
use jiff::Timestamp;
use parking_lot::Mutex;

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

/// All restores, as they were read while the store knew of this last one.
pub(super) type KnownRestores = Mutex<Option<(u64, Arc<[Restore]>)>>;

impl Log {
    /// Oldest first.
    pub(crate) async fn restores(&self) -> Result<Arc<[Restore]>> {
        let last_restore = self.store.last_restore();
        if let Some((_, known)) = self.restores.lock().clone().filter(|(at, _)| *at == last_restore)
        {
            return Ok(known);
        }
        let all = Range { limit: u32::MAX as usize, ..Range::of(keys::restores()) };
        let cells = self.store.range(&all).await?;
        let restores: Arc<[_]> =
            cells.into_iter().map(Restore::from_cell).collect::<Result<_>>()?;
        *self.restores.lock() = Some((last_restore, restores.clone()));
        Ok(restores)
    }

    pub(super) async fn require_not_lost(&self, number: u64) -> Result<()> {
        let lost_it = |restore: &&Restore| restore.last_kept < number && number < restore.start;
        let restores = self.restores().await?;
        let Some(Restore { last_kept, .. }) = restores.iter().find(lost_it) else {
            return Ok(());
        };
        let detail = format!(
            "a restore or a failover took the store back to event {last_kept}, so what \
             happened after that is undone; read the present state, and start again from there"
        );
        Err(Error::conflict(detail).with_code("log_restored"))
    }
}
