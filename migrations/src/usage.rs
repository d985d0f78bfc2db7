//! Steps that count what was stored before a quota covered it.

use ebl_store::{Record, Storage};

use crate::Migration;

impl Migration {
    /// Counts every `T` anew for the quotas. It is needed when [`Record::owner`] or
    /// [`Record::home`] changes for records that are already stored.
    pub fn count<T: Record>(version: u32) -> Self {
        Self::run(version, "count records for the quotas", async |cx| {
            Storage::count_kind::<T>(&cx).await
        })
    }
}
