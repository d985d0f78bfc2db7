//! Storage quotas, for each client and for each user's personal data within it.
//!
//! A transaction works out what it adds and frees, and its commit carries those [`Charges`] to the
//! writer, which adds them to the [`Meter`]s in the same batch. So the figures are as exact as the
//! commits, and writers do not conflict over them.
//!
//! Only a *limited* commit is refused, whether for a quota or for a nearly full disk. Deleting,
//! signing in and the server's own work are not limited. They get [`Shares`] of such a disk.

mod bill;
mod charges;
mod count;
mod meter;
mod shares;
mod space;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use bill::{Bill, size_of_record};
pub(crate) use charges::Charges;
use ebl_bus::{Context, Error, Result};
pub(crate) use meter::Meter;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(crate) use shares::Shares;
pub use space::DISK_FULL;
pub(crate) use space::Space;

use crate::keys::{self, Key};
use crate::kv::{Cell, Store};
use crate::{Storage, Tx};

/// The code of a write that a quota has no room for.
pub const QUOTA_EXCEEDED: &str = "quota_exceeded";

/// A limit in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Quota {
    /// On a client's records, its users' included.
    Stored,
    /// On the records that one user [owns](crate::Record::owner).
    StoredByUser,
    /// On the events and large values that a client's changes write in a month. These take room
    /// for some time, whatever becomes of their records.
    Monthly,
    /// The same for one user's changes of their own data.
    MonthlyByUser,
}

impl Quota {
    /// The key of the setting that holds it.
    pub const fn setting(self) -> &'static str {
        match self {
            Self::Stored => "ebl.store.quota_bytes",
            Self::StoredByUser => "ebl.store.user_quota_bytes",
            Self::Monthly => "ebl.store.monthly_quota_bytes",
            Self::MonthlyByUser => "ebl.store.user_monthly_quota_bytes",
        }
    }

    const fn default_bytes(self) -> u64 {
        match self {
            Self::Stored => 4 << 30,
            Self::StoredByUser => 100 << 20,
            Self::Monthly => 10 << 30,
            Self::MonthlyByUser => 256 << 20,
        }
    }
}

/// The quotas that are set for one client, or as the server's defaults.
#[derive(Default, Serialize, Deserialize)]
struct Quotas(BTreeMap<Quota, u64>);

impl Quotas {
    fn in_effect(defaults: Option<Cell>, own: Option<Cell>) -> Result<Self> {
        let mut quotas: Self = decode(defaults)?;
        quotas.0.extend(decode::<Self>(own)?.0);
        Ok(quotas)
    }

    fn bytes(&self, quota: Quota) -> u64 {
        self.0.get(&quota).copied().unwrap_or(quota.default_bytes())
    }
}

/// An absent cell is the default.
fn decode<T: DeserializeOwned + Default>(cell: Option<Cell>) -> Result<T> {
    cell.map_or(Ok(T::default()), |it| serde_json::from_slice(&it.value).map_err(Error::internal))
}

/// Whom something is counted for: a client, or a user within it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Account {
    client_uid: String,
    user: Option<String>,
}

impl Account {
    /// The client's, and that of the user if there is one.
    fn both(client_uid: &str, user: Option<&str>) -> impl Iterator<Item = Self> + use<> {
        let of =
            |user: Option<&str>| Self { client_uid: client_uid.into(), user: user.map(Into::into) };
        [of(None)].into_iter().chain(user.map(|user| of(Some(user))))
    }

    fn key(&self) -> Key {
        keys::meter(&self.client_uid).parts(&self.user)
    }

    /// Its quota on what is stored, and its monthly one.
    fn quotas(&self) -> (Quota, Quota) {
        match self.user {
            None => (Quota::Stored, Quota::Monthly),
            Some(_) => (Quota::StoredByUser, Quota::MonthlyByUser),
        }
    }
}

/// How much of its quotas a client or a user has used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// What the records take.
    pub bytes: u64,
    /// The most that they may.
    pub quota_bytes: u64,
    /// `bytes` for each kind of record, named `context/noun`.
    pub kinds: BTreeMap<String, u64>,
    /// The events and large values of this month.
    pub monthly_bytes: u64,
    /// The most that they may take.
    pub monthly_quota_bytes: u64,
}

impl Storage {
    /// The usage of the context's client, or of one user in it.
    pub async fn usage(user: Option<&str>, cx: &Context) -> Result<Usage> {
        let uid = cx.client().uid();
        let account = Account { client_uid: uid.into(), user: user.map(Into::into) };
        let keys = [account.key(), keys::quotas(None), keys::quotas(Some(uid))];
        let mut cells = Self::store_for(cx)?.get_many(&keys).await?.into_iter();
        let mut next = || cells.next().flatten();
        let (meter, quotas) = (Meter::read(next())?, Quotas::in_effect(next(), next())?);
        let (stored, monthly) = account.quotas();
        Ok(Usage {
            bytes: meter.bytes(),
            quota_bytes: quotas.bytes(stored),
            monthly_bytes: meter.monthly_bytes,
            monthly_quota_bytes: quotas.bytes(monthly),
            kinds: meter.kinds,
        })
    }
}

/// What a new client may store, and log in a month, together.
pub(crate) async fn default_room(store: &dyn Store) -> Result<u64> {
    let quotas = Quotas::in_effect(store.get(&keys::quotas(None)).await?, None)?;
    Ok(quotas.bytes(Quota::Stored) + quotas.bytes(Quota::Monthly))
}

impl Tx {
    /// Lets this transaction commit in spite of any quota, and on a nearly full disk. It is for
    /// what must always work, such as taking a right away. What it stores is still counted.
    pub fn exempt_from_quota(&self) {
        self.bill().exempt();
    }

    /// Takes this transaction out of nobody's share of a nearly full disk. It is for what has a
    /// bound in time of its own, such as the count of failed sign-ins.
    pub fn exempt_from_shares(&self) {
        self.bill().exempt_from_shares();
    }

    /// Counts this transaction's events among the user's sign-ins of the month. No quota stops
    /// signing in, so these have a far bound of their own. On a nearly full disk it comes out of
    /// that user's share.
    pub fn count_as_sign_in(&self, user: &str) {
        let client_uid = self.context().client().uid().into();
        self.bill().sign_in(Account { client_uid, user: Some(user.into()) });
    }

    /// For the service that keeps the settings: sets or removes a quota from this commit on, for
    /// one client, by its uid, or as the default for all.
    pub async fn set_quota(
        &self,
        client: Option<&str>,
        quota: Quota,
        bytes: Option<u64>,
    ) -> Result<()> {
        self.exempt_from_quota();
        let key = keys::quotas(client);
        let mut quotas: Quotas = decode(self.staged().get(&key).await?)?;
        quotas.0.remove(&quota);
        quotas.0.extend(bytes.map(|bytes| (quota, bytes)));
        self.pending().put(key, serde_json::to_vec(&quotas).map_err(Error::internal)?);
        Ok(())
    }
}
