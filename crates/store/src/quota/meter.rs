//! What one account has used, as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{Error, Result};
use jiff::Timestamp;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::kv::Cell;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Meter {
    /// The bytes of each kind of record, named `context/noun`. Kinds are kept apart so that a
    /// migration can count one anew.
    pub(crate) kinds: BTreeMap<String, u64>,
    /// The year and the month, in UTC, that the figures below are of.
    pub(super) month: (i16, i8),
    pub(super) monthly_bytes: u64,
    pub(super) sign_in_bytes: u64,
}

impl Meter {
    /// The meter as it stands in the present month.
    pub(crate) fn read(cell: Option<Cell>) -> Result<Self> {
        let (meter, now) =
            (super::decode::<Self>(cell)?, Offset::UTC.to_datetime(Timestamp::now()));
        let month = (now.year(), now.month());
        if meter.month == month {
            return Ok(meter);
        }
        Ok(Self { kinds: meter.kinds, month, ..Self::default() })
    }

    /// Makes a user's meter from a backup agree with the `kinds` that their client has, and begins
    /// its month anew.
    pub(crate) fn limit_to(&mut self, kinds: &BTreeMap<String, u64>) {
        for (kind, bytes) in &mut self.kinds {
            *bytes = kinds.get(kind).map_or(0, |all| *all.min(bytes));
        }
        (self.monthly_bytes, self.sign_in_bytes) = (0, 0);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.kinds.values().sum()
    }

    /// `None` if it has counted nothing, so that a deleted client's meter does not come back.
    pub(crate) fn encode(mut self) -> Result<Option<Arc<[u8]>>> {
        self.kinds.retain(|_, bytes| *bytes > 0);
        if self.kinds.is_empty() && self.monthly_bytes + self.sign_in_bytes == 0 {
            return Ok(None);
        }
        Ok(Some(serde_json::to_vec(&self).map_err(Error::internal)?.into()))
    }
}
