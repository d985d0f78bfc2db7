//! Steps that count what was stored before a quota covered it.

use ebl_bus::{Bus, Result};
use ebl_store::{Record, Storage};

use crate::step::Effect;
use crate::{Migration, store_wide};

impl Migration {
    /// Counts every `T` anew for the quotas. It is needed when [`Record::owner`] or
    /// [`Record::home`] changes for records that are already stored.
    pub fn count<T: Record>(version: u32) -> Self {
        let step = Self::run(version, "count records for the quotas", async |cx| {
            Storage::count_kind::<T>(&cx).await
        });
        Self { effect: Effect::Counts, ..step }
    }
}

/// Counts all records anew for their clients, and those with a [step](Migration::count) for their
/// homes and owners too. It is for a store that has lost writes, while nothing else runs.
pub async fn recount(bus: &Bus) -> Result<()> {
    Storage::count_clients(&bus.context_of(store_wide::CONTEXT)).await?;
    for (context, step) in
        bus.annexes::<Migration>().filter(|(_, step)| step.effect == Effect::Counts)
    {
        (step.run)(bus.context_of(context)).await?;
    }
    Ok(())
}
