//! Clients' meters against their records.

use ebl_bus::Result;

use super::Check;
use crate::keys;
use crate::kv::Cell;
use crate::quota::{Meter, size_of_record};

impl Check {
    /// Notes a record of `kind`, named `context/noun`, in the client with this uid.
    pub(super) fn count(&mut self, client: Option<&str>, kind: &str, record: &Cell) {
        if let (Some(client), Ok(size)) = (client, size_of_record(&record.value)) {
            let kinds = self.usage.entry(client.into()).or_default();
            *kinds.entry(kind.into()).or_default() += size;
        }
    }

    pub(super) async fn meters(&mut self) -> Result<()> {
        for (client, kinds) in std::mem::take(&mut self.usage) {
            let key = keys::meter(&client);
            // A store that is yet to be migrated has none.
            let Some(cell) = self.snapshot.get(&key).await? else { continue };
            let Ok(meter) = Meter::read(Some(cell)) else {
                self.fault(&key, "the meter cannot be read");
                continue;
            };
            for (kind, bytes) in kinds {
                let counted = meter.kinds.get(&kind).copied().unwrap_or(0);
                if counted != bytes {
                    self.fault(
                        &key,
                        format!("it has {counted} bytes of {kind}, and there are {bytes}"),
                    );
                }
            }
        }
        Ok(())
    }
}
