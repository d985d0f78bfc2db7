//! For migrations: counts what is stored anew. Each count is safe to repeat.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{Client, ClientUid, Context, Result};

use super::bill::{accounts_of, kind_name};
use super::{Account, Meter, size_of_record};
use crate::keys::{self, Key};
use crate::kv::{Range, Staged, Store};
use crate::records::table::Table;
use crate::records::{RecordType, is_rewritten_later};
use crate::{Record, Storage, Stored, blob};

/// The bytes of some kinds of record.
type Kinds = BTreeMap<String, u64>;

impl Storage {
    /// Counts the records of every kind for the client that they are kept in, with the large
    /// values that they hold, whether or not they have declared those.
    #[doc(hidden)]
    pub async fn count_clients(cx: &Context) -> Result<()> {
        let store = Self::store_for(cx)?;
        for uid in cx.storage()?.client_uids().await? {
            let (key, mut kinds) = (keys::meter(&uid), kinds_in(&uid, &**store).await?);
            // A meter may have a figure for a kind whose last record is lost.
            for kind in Meter::read(store.get(&key).await?)?.kinds.into_keys() {
                if !has_server_wide_records(&kind, &**store).await? {
                    kinds.entry(kind).or_default();
                }
            }
            set_meters(&[(key, kinds)], store).await?;
        }
        Ok(())
    }

    /// Counts the records of kind `T` for their clients, homes and owners, unless a later step will.
    #[doc(hidden)]
    pub async fn count_kind<T: Record>(cx: &Context) -> Result<()> {
        Self::count_records(RecordType::of::<T>(), cx).await
    }

    async fn count_records(of: RecordType, cx: &Context) -> Result<()> {
        if is_rewritten_later(of.kind, cx) {
            return Ok(());
        }
        let (store, mut sums) = (Self::store_for(cx)?, BTreeMap::new());
        if of.kind.is_server_wide {
            add_records(of, Client::system().uid(), &mut sums, cx).await?;
        }
        let mut meters = BTreeMap::new();
        for uid in cx.storage()?.client_uids().await? {
            if !of.kind.is_server_wide {
                add_records(of, &uid, &mut sums, cx).await?;
            }
            // A meter may have a figure for records that are now another's.
            let mut next = Some(Range::of(keys::meter(&uid)));
            while let Some(range) = next {
                let cells = store.range(&range).await?;
                next = range.continued(&cells);
                meters.extend(cells.into_iter().map(|(key, _)| (key, 0)));
            }
        }
        for (account, bytes) in sums {
            // A client that is being restored is marked as a purged one.
            if cx.storage()?.is_for_one_client()
                || store.get(&keys::retired(&account.client_uid)).await?.is_none()
            {
                meters.insert(account.key(), bytes);
            }
        }
        let of_kind = |(key, bytes)| (key, Kinds::from([(kind_name(of.kind, cx), bytes)]));
        for step in Vec::from_iter(meters.into_iter().map(of_kind)).chunks(Range::STEP) {
            set_meters(step, store).await?;
        }
        Ok(())
    }
}

async fn add_records(
    of: RecordType,
    client_uid: &ClientUid,
    sums: &mut BTreeMap<Account, u64>,
    cx: &Context,
) -> Result<()> {
    let mut next = Some(Range::of(Table::new(of.kind, cx.service(), client_uid).records()));
    while let Some(range) = next {
        let cells = Storage::store_for(cx)?.range(&range).await?;
        for (_, cell) in &cells {
            let size = size_of_record(&cell.value)?;
            for account in accounts_of(&*(of.decode)(&cell.value)?, client_uid) {
                *sums.entry(account).or_default() += size;
            }
        }
        next = range.continued(&cells);
    }
    Ok(())
}

async fn has_server_wide_records(kind: &str, store: &dyn Store) -> Result<bool> {
    let (context, noun) = kind.split_once('/').unwrap_or_default();
    let first = Range { limit: 1, ..Range::of(Table::named(context, noun, None).records()) };
    Ok(!store.range(&first).await?.is_empty())
}

async fn kinds_in(client_uid: &str, store: &dyn Store) -> Result<Kinds> {
    let (space, mut kinds) = (keys::space(Some(client_uid)), Kinds::new());
    let mut range = Range::of(space.clone());
    loop {
        let mut resume = None;
        for (key, cell) in store.range(&range).await? {
            let parts = Vec::from_iter(key.parts_after(&space).take(3));
            // Most cells are no records, and the rest of their section is skipped.
            let end_of = |section: &[String]| space.clone().parts(section).joined("\u{10FFFF}");
            resume = Some(match &parts[..] {
                [context, _, ..] if context.is_empty() => key.max(end_of(&parts[..2])),
                [context, noun, section] if section == "r" && !noun.is_empty() => {
                    let value = blob::declare_held(client_uid, (&key, cell), store).await?;
                    *kinds.entry(format!("{context}/{noun}")).or_default() +=
                        size_of_record(&value)?;
                    key
                }
                _ => key.max(end_of(&parts)),
            });
        }
        if resume.is_none() {
            return Ok(kinds);
        }
        range.after = resume;
    }
}

/// Gives each meter these figures, and leaves it its others.
async fn set_meters(meters: &[(Key, Kinds)], store: &Arc<dyn Store>) -> Result<()> {
    let keys = Vec::from_iter(meters.iter().map(|(key, _)| key.clone()));
    loop {
        let staged = Staged::over(store.clone());
        for ((key, kinds), cell) in meters.iter().zip(staged.get_many(&keys).await?) {
            let mut meter = Meter::read(cell.clone())?;
            meter.kinds.extend(kinds.clone());
            let value = meter.encode()?;
            if value != cell.map(|cell| cell.value) {
                staged.pending().writes.insert(key.clone(), value);
            }
        }
        if staged.finish().await?.is_some() {
            return Ok(());
        }
    }
}
