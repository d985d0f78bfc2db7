//! What a commit adds to the meters, and the writer's judgement of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{Error, Result};
use serde::{Deserialize, Serialize};

use super::shares::Payer;
use super::{Account, Meter, QUOTA_EXCEEDED, Quota, Quotas};
use crate::keys::{self, Key};
use crate::kv::Cell;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Charges {
    pub(super) accounts: Vec<(Account, Charge)>,
    /// Whether a quota or a nearly full disk can refuse the commit.
    pub(crate) is_limited: bool,
    pub(crate) payer: Payer,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Charge {
    /// By how many bytes each kind of record grows.
    pub(super) kinds: BTreeMap<String, i64>,
    pub(super) monthly_bytes: u64,
    pub(super) sign_in_bytes: u64,
    /// There must be room for this too, but a later commit will charge it.
    pub(super) announced_bytes: u64,
}

/// A meter's new value; `None` deletes it.
type Write = (Key, Option<Arc<[u8]>>);

impl Charges {
    /// For a commit that is counted for nobody, and can wait until the disk has room.
    pub(crate) fn limited() -> Self {
        Self { is_limited: true, ..Self::default() }
    }

    pub(super) fn of(&mut self, account: Account) -> &mut Charge {
        let found = self.accounts.binary_search_by(|(known, _)| known.cmp(&account));
        let place = found.unwrap_or_else(|place| {
            self.accounts.insert(place, (account, Charge::default()));
            place
        });
        &mut self.accounts[place].1
    }

    /// Takes on the charges of a commit that becomes part of this one.
    pub(crate) fn add(&mut self, other: Self) {
        self.is_limited |= other.is_limited;
        self.payer.merge(other.payer);
        for (account, Charge { kinds, monthly_bytes, sign_in_bytes, .. }) in other.accounts {
            let charge = self.of(account);
            charge.monthly_bytes += monthly_bytes;
            charge.sign_in_bytes += sign_in_bytes;
            for (kind, bytes) in kinds {
                *charge.kinds.entry(kind).or_default() += bytes;
            }
        }
    }

    /// All that [`settle`](Self::settle) may read.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        self.accounts.iter().flat_map(|(account, _)| {
            [account.key(), keys::quotas(None), keys::quotas(Some(&account.client_uid))]
        })
    }

    /// The meters with these charges added, unless a quota has no room for them.
    pub(crate) fn settle(self, read: impl Fn(&Key) -> Result<Option<Cell>>) -> Result<Vec<Write>> {
        let mut writes = Vec::new();
        for (account, charge) in self.accounts {
            let key = account.key();
            let mut meter = Meter::read(read(&key)?)?;
            let quotas = || {
                let own = read(&keys::quotas(Some(&account.client_uid)))?;
                Quotas::in_effect(read(&keys::quotas(None))?, own)
            };
            if self.is_limited {
                charge.require_room(&account, &meter, &quotas()?)?;
            }
            if charge.sign_in_bytes > 0 {
                charge.require_room_to_sign_in(&meter, &quotas()?)?;
            }
            let logs = charge.monthly_bytes + charge.sign_in_bytes > 0;
            if !logs && charge.kinds.values().all(|&bytes| bytes == 0) {
                continue;
            }
            meter.monthly_bytes += charge.monthly_bytes;
            meter.sign_in_bytes += charge.sign_in_bytes;
            for (kind, growth) in charge.kinds {
                let bytes = meter.kinds.entry(kind).or_default();
                *bytes = bytes.saturating_add_signed(growth);
            }
            writes.push((key, meter.encode()?));
        }
        Ok(writes)
    }
}

impl Charge {
    fn require_room(&self, account: &Account, meter: &Meter, quotas: &Quotas) -> Result<()> {
        let (stored, monthly) = account.quotas();
        let growth = self.announced_bytes.saturating_add_signed(self.kinds.values().sum());
        for (quota, used, needed) in
            [(stored, meter.bytes(), growth), (monthly, meter.monthly_bytes, self.monthly_bytes)]
        {
            let allowed = quotas.bytes(quota);
            if needed > 0 && used.saturating_add(needed) > allowed {
                return Err(refusal(quota, used, needed, allowed));
            }
        }
        Ok(())
    }

    /// A low quota does not lower this bound.
    fn require_room_to_sign_in(&self, meter: &Meter, quotas: &Quotas) -> Result<()> {
        let quota = Quota::MonthlyByUser;
        let allowed = quotas.bytes(quota).max(quota.default_bytes());
        if meter.sign_in_bytes + self.sign_in_bytes <= allowed {
            return Ok(());
        }
        let detail = format!(
            "this user has signed in or changed their credentials so often in this month that the \
             events take {allowed} bytes; wait for the next, or have an operator raise `{}`",
            quota.setting()
        );
        Err(Error::conflict(detail).with_code(QUOTA_EXCEEDED))
    }
}

fn refusal(quota: Quota, used: u64, needed: u64, allowed: u64) -> Error {
    let (what, remedy) = match quota {
        Quota::Stored => ("this client's data takes", "delete something"),
        Quota::StoredByUser => ("this user's personal data takes", "delete something"),
        Quota::Monthly => ("this client's changes in this month took", "wait for the next"),
        Quota::MonthlyByUser => ("this user's changes in this month took", "wait for the next"),
    };
    let setting = quota.setting();
    let detail = format!(
        "{what} {used} bytes of a quota of {allowed}, and this needs {needed} more; \
         {remedy}, or have an operator raise `{setting}`"
    );
    Error::conflict(detail).with_code(QUOTA_EXCEEDED)
}
