//! Numbers that count up without gaps, such as those of invoices.

use ebl_bus::Result;
use serde::{Deserialize, Serialize};

use crate::{Kind, Record, Tx};

#[derive(Serialize, Deserialize)]
struct Counter {
    name: String,
    last: u64,
}

impl Record for Counter {
    const KIND: Kind = Kind::new("_counter").silent().shared();

    fn id(&self) -> String {
        self.name.clone()
    }
}

impl Tx {
    /// The next number of the counter `name` in this client and context, from 1. It is used up
    /// only if this transaction commits, so none is skipped and none given twice.
    ///
    /// Transactions that draw from one counter commit one after the other.
    pub async fn next_number(&self, name: &str) -> Result<u64> {
        let last = self.find::<Counter>(name).await?.map_or(0, |counter| counter.last) + 1;
        self.put_aside(&Counter { name: name.into(), last }).await?;
        Ok(last)
    }
}
