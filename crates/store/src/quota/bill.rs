//! What one transaction stores and frees, and whether it is limited.

use std::collections::BTreeSet;

use ebl_bus::{CallerKind, Context, Resource, Result};

use super::shares::Payer;
use super::{Account, Charges};
use crate::kv::NewEvent;
use crate::records::{AnyRecord, table};
use crate::{Blob, Index, Kind, LogEntry};

/// Stands for a record's key.
const RECORD_OVERHEAD: usize = 256;
/// Stands for the rest of an index entry's key, and its value.
const ENTRY_OVERHEAD: usize = 128;

/// What a record counts as, by its stored value: its JSON, its index entries and the large values
/// that it holds. Meters are sums of this, so a change here needs a migration.
pub(crate) fn size_of_record(stored: &[u8]) -> Result<u64> {
    size_of((stored, &table::decode_index(stored)?))
}

/// A stored value, and its index entries as they are decoded from it.
type Indexed<'a> = (&'a [u8], &'a Index);

fn size_of((stored, index): Indexed) -> Result<u64> {
    let json = table::split_line(stored)?.1;
    let entries: usize = index.sizes().map(|size| ENTRY_OVERHEAD + size).sum();
    Ok((RECORD_OVERHEAD + json.len() + entries) as u64 + Blob::bytes_held_by(json, index))
}

/// The accounts that `record` is counted for, where `client_uid` is the client that it is kept in.
pub(super) fn accounts_of(record: &dyn AnyRecord, client_uid: &str) -> Vec<Account> {
    let owner = record.owner();
    if !record.kind().is_server_wide {
        return Account::both(client_uid, owner.as_deref()).collect();
    }
    record.home().into_iter().flat_map(|home| Account::both(home.uid(), owner.as_deref())).collect()
}

pub(super) fn kind_name(kind: Kind, cx: &Context) -> String {
    [cx.service(), kind.noun].join("/")
}

#[derive(Default)]
pub(crate) struct Bill {
    charges: Charges,
    /// The ids of the large values that it has written.
    pub(crate) blobs: BTreeSet<String>,
    /// By how many the records have become more, and their bytes.
    records: i64,
    bytes: i64,
    /// The large values that were released, and that no new one has taken the place of.
    released_bytes: u64,
    is_exempt: bool,
    writes_limited_kind: bool,
    writes_exempt_kind: bool,
    logged_bytes: u64,
    /// The user who signs in by it.
    signs_in: Option<Account>,
}

impl Bill {
    pub(super) fn exempt(&mut self) {
        self.is_exempt = true;
    }

    pub(super) fn exempt_from_shares(&mut self) {
        self.charges.payer = Payer::Nobody;
    }

    pub(super) fn sign_in(&mut self, user: Account) {
        self.signs_in = Some(user);
    }

    /// Notes that `record` is stored so, or with the sign -1, that it is no longer.
    pub(crate) fn count(
        &mut self,
        sign: i64,
        stored: Indexed,
        record: &dyn AnyRecord,
        cx: &Context,
    ) -> Result<()> {
        let (bytes, kind) = (sign * size_of(stored)?.cast_signed(), record.kind());
        (self.records, self.bytes) = (self.records + sign, self.bytes + bytes);
        for account in accounts_of(record, cx.client().uid()) {
            *self.charges.of(account).kinds.entry(kind_name(kind, cx)).or_default() += bytes;
        }
        self.writes_exempt_kind |= kind.is_exempt;
        self.writes_limited_kind |= !kind.is_exempt;
        Ok(())
    }

    /// Notes that a record whose owner and home are not known has changed its stored value.
    pub(crate) fn resize(
        &mut self,
        kind: Kind,
        old: &[u8],
        new: &[u8],
        cx: &Context,
    ) -> Result<()> {
        let growth = size_of_record(new)?.cast_signed() - size_of_record(old)?.cast_signed();
        for account in Account::both(cx.client().uid(), None).filter(|_| !kind.is_server_wide) {
            *self.charges.of(account).kinds.entry(kind_name(kind, cx)).or_default() += growth;
        }
        Ok(())
    }

    /// Notes an event, and returns its cells. One that a user causes about themselves counts for
    /// them too.
    pub(crate) fn log(&mut self, entry: LogEntry, cx: &Context) -> Result<NewEvent> {
        let (caller, event) = (cx.caller(), &entry.event);
        let is_under_caller = |path| Resource::new(["users", caller.id()]).covers(path);
        let is_own = caller.kind() == CallerKind::User
            && caller.client().uid() == &event.client_uid
            && (entry.person() == Some(caller.id())
                || event.resource.as_ref().is_some_and(is_under_caller));
        let accounts = Account::both(&event.client_uid, is_own.then(|| caller.id()));
        let cells = entry.into_cells()?;
        let bytes = cells.iter().map(|(_, value)| value.len() as u64).sum::<u64>();
        accounts.for_each(|account| self.charges.of(account).monthly_bytes += bytes);
        self.logged_bytes += bytes;
        Ok(cells)
    }

    pub(crate) fn release_blob(&mut self, bytes: usize) {
        self.released_bytes += bytes as u64;
    }

    /// The charges of the commit that comes before a large value's chunks. A deletion may write one
    /// too, and is not let off for it.
    pub(crate) fn announce_blob(
        &mut self,
        blob: &Blob,
        owner: Option<&str>,
        cx: &Context,
    ) -> Charges {
        self.blobs.insert(blob.id.clone());
        if self.is_let_off(cx) {
            return Charges::default();
        }
        let (bytes, mut charges) = (blob.size as u64, Charges::limited());
        for account in Account::both(cx.client().uid(), owner) {
            let charge = charges.of(account);
            charge.monthly_bytes = bytes;
            charge.announced_bytes = bytes.saturating_sub(self.released_bytes);
        }
        self.released_bytes = self.released_bytes.saturating_sub(bytes);
        charges
    }

    /// A refusal would stop a subscriber for all clients, so no service's own work meets one.
    fn is_let_off(&self, cx: &Context) -> bool {
        self.is_exempt || cx.caller().kind() == CallerKind::Service
    }

    pub(crate) fn into_charges(self, cx: &Context) -> Charges {
        let deletes = self.records < 0 && self.bytes < 0;
        let is_limited = !(deletes || self.is_let_off(cx))
            && (self.writes_limited_kind || (self.logged_bytes > 0 && !self.writes_exempt_kind));
        let mut charges = Charges { is_limited, ..self.charges };
        charges.payer.merge(Payer::of(self.signs_in.clone(), deletes, cx));
        if !is_limited {
            // Or else signing in and deleting would use up the month's changes.
            charges.accounts.retain_mut(|(account, charge)| {
                let logged_bytes = std::mem::take(&mut charge.monthly_bytes);
                // What a user can repeat at will has the far bound of their sign-ins.
                if account.user.is_some() && !deletes {
                    charge.sign_in_bytes = logged_bytes;
                }
                !charge.kinds.is_empty() || charge.sign_in_bytes > 0
            });
        }
        if let Some(user) = self.signs_in {
            charges.of(user).sign_in_bytes = self.logged_bytes;
        }
        charges
    }
}
