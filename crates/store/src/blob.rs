//! Values too large for a record, kept in chunks apart from it.
//!
//! The chunks are written first, in small commits, and the commit of the record that holds the
//! [`Blob`] makes them real. Chunks that no commit claimed, and those that one released, are swept
//! some minutes later. Whoever has just read a record can therefore still read its blob.

use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Context, Error, Result};
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::keys::{self, Key};
use crate::kv::{Cell, Commit, Range, Store};
use crate::quota::Charges;
use crate::records::table::{self, Table, TermKeys};
use crate::{Index, Storage, Tx, new_id};

pub(crate) const CHUNK: usize = 4 << 10;
/// Chunks in one commit, and commits under way at once.
const STEP: usize = 8;
/// How long loose chunks are left alone, and how often they are looked for.
pub(crate) const GRACE: Duration = Duration::from_secs(300);

/// A handle on bytes of any size, to be kept in one record of the present client.
///
/// Whatever replaces or deletes that record must [`release`](Self::release) it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub(crate) id: String,
    pub(crate) size: usize,
}

impl Blob {
    /// Writes `bytes` now. They last only if `tx` commits.
    pub async fn write(tx: &Tx, bytes: &[u8]) -> Result<Self> {
        Self::write_for(None, tx, bytes).await
    }

    /// [`write`](Self::write) for a record that has an [owner](crate::Record::owner), so that
    /// nothing is written which their quota has no room for.
    pub async fn write_for(owner: Option<&str>, tx: &Tx, bytes: &[u8]) -> Result<Self> {
        let blob = Self { id: new_id("blob"), size: bytes.len() };
        let (store, prefix) = (Storage::store_for(tx.context())?, blob.prefix(tx.context()));
        let charges = tx.bill().announce_blob(&blob, owner, tx.context());
        let of_chunks = if charges.is_limited { Charges::limited() } else { Charges::default() };
        let mut mark = Commit { charges, ..Commit::default() };
        let loose = blob.mark_loose(tx.context(), &mut mark);
        let revision = store.commit(mark).await?;

        let chunks: Vec<_> = (0..).zip(bytes.chunks(CHUNK)).collect();
        for round in chunks.chunks(STEP * STEP) {
            let mut commits = Vec::new();
            for step in round.chunks(STEP) {
                let mut commit = Commit { charges: of_chunks.clone(), ..Commit::default() };
                for &(number, chunk) in step {
                    commit.put(prefix.clone().numbered(number), chunk);
                }
                commits.push(store.commit(commit));
            }
            try_join_all(commits).await?;
        }
        // The check fails if a sweep has begun on it meanwhile.
        let mut pending = tx.pending();
        pending.checks.insert(loose.clone(), revision);
        pending.delete(loose);
        Ok(blob)
    }

    /// The number of its bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// All its bytes.
    pub async fn read(&self, cx: &Context) -> Result<Vec<u8>> {
        // A handle from a client's backup may claim any size.
        let (store, mut bytes) =
            (Storage::store_for(cx)?, Vec::with_capacity(self.size.min(64 << 20)));
        let mut next = Some(Range::of(self.prefix(cx)));
        while let Some(range) = next {
            let chunks = store.range(&range).await?;
            chunks.iter().for_each(|(_, chunk)| bytes.extend_from_slice(&chunk.value));
            next = range.continued(&chunks);
        }
        if bytes.len() != self.size {
            return Err(Error::conflict("the record changed while it was read; read it again"));
        }
        Ok(bytes)
    }

    /// Has its bytes removed, if `tx` commits.
    pub fn release(&self, tx: &Tx) {
        self.mark_loose(tx.context(), &mut tx.pending());
        tx.bill().release_blob(self.size);
    }

    /// The bytes behind the handles in a record's JSON that its `index` declares.
    pub(crate) fn bytes_held_by(json: &[u8], index: &Index) -> u64 {
        if !index.has_blobs() {
            return 0;
        }
        let handles = Self::all_in(&serde_json::from_slice(json).unwrap_or_default());
        let size = |blob: &Self| u64::from(u32::try_from(blob.size).unwrap_or_default());
        handles.iter().filter(|blob| index.has_blob(blob)).map(size).sum()
    }

    /// What looks like a handle in a record whose type is not known.
    pub(crate) fn all_in(json: &Value) -> Vec<Self> {
        let is_ours = |blob: &Self| {
            blob.id.strip_prefix("blob_").is_some_and(|id| uuid::Uuid::try_parse(id).is_ok())
        };
        match json {
            Value::Object(fields) => match Self::deserialize(json).ok().filter(is_ours) {
                Some(blob) => vec![blob],
                None => fields.values().flat_map(Self::all_in).collect(),
            },
            Value::Array(items) => items.iter().flat_map(Self::all_in).collect(),
            _ => Vec::new(),
        }
    }

    fn prefix(&self, cx: &Context) -> Key {
        keys::blob(cx.client().uid(), &self.id)
    }

    fn mark_loose(&self, cx: &Context, commit: &mut Commit) -> Key {
        let mark = loose_since(Timestamp::now()).part(&self.id);
        commit.put(mark.clone(), self.prefix(cx).as_bytes());
        mark
    }
}

fn loose_since(time: Timestamp) -> Key {
    keys::loose_blobs().numbered(time.as_second().unsigned_abs())
}

/// For a migration: [declares](Index::blob) the large values that the record at `key` has held since
/// before that was done. It keeps its revision. Returns its stored value.
pub(crate) async fn declare_held(
    client_uid: &str,
    (key, cell): (&Key, Cell),
    store: &dyn Store,
) -> Result<Arc<[u8]>> {
    let may_hold_any = memchr::memmem::find(&cell.value, b"\"blob_").is_some();
    let Some((table, id)) = Table::of_record(key).filter(|_| may_hold_any) else {
        return Ok(cell.value);
    };
    let (mut index, mut declared) = (table::decode_index(&cell.value)?, Index::default());
    for blob in Blob::all_in(&table::decode(&cell.value)?) {
        // Users' data can have the shape of a handle, but nobody is shown a real one's id.
        let first_chunk = keys::blob(client_uid, &blob.id).numbered(0);
        if !index.has_blob(&blob) && store.get(&first_chunk).await?.is_some() {
            index.blob(&blob);
            declared.blob(&blob);
        }
    }
    if !declared.has_blobs() {
        return Ok(cell.value);
    }
    let value = table::with_index(table::split_line(&cell.value)?.1.trim_ascii_start(), &index)?;
    let mut commit = Commit::default();
    commit.checks.insert(key.clone(), Some(cell.revision));
    commit.amended.insert(key.clone());
    commit.put(key.clone(), value.clone());
    for (entry, pointer) in table.entries(&declared, &id, TermKeys::InMemory) {
        commit.put(entry, pointer);
    }
    let changed = || Error::conflict("a record was changed while it was migrated");
    store.commit(commit).await?.map(|_| value).ok_or_else(changed)
}

/// Removes the chunks that have been loose for longer than [`GRACE`].
pub(crate) async fn sweep(store: &dyn Store, now: Timestamp) -> Result<()> {
    let end = loose_since(now - GRACE);
    let first = Range { limit: 1, ..Range::of(keys::loose_blobs()) };
    while let Some((mark, cell)) = store.range(&first).await?.pop().filter(|(mark, _)| *mark < end)
    {
        // Writing the mark anew keeps a slow transaction from claiming what is half gone.
        let mut begin = Commit::default();
        begin.checks.insert(mark.clone(), Some(cell.revision));
        begin.put(mark.clone(), cell.value.clone());
        if store.commit(begin).await?.is_none() {
            continue;
        }
        let mut next = Some(Range::of(Key::from_bytes(&cell.value)?));
        while let Some(range) = next {
            let (chunks, mut commit) = (store.range(&range).await?, Commit::default());
            chunks.iter().for_each(|(key, _)| commit.delete(key.clone()));
            next = range.continued(&chunks);
            if next.is_none() {
                commit.delete(mark.clone());
            }
            store.commit(commit).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use ebl_bus::Bus;
    use parking_lot::Mutex;

    use super::*;
    use crate::{SledOptions, Stored, Vault};

    #[tokio::test]
    async fn a_sweep_takes_what_is_unclaimed_or_released_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let vault = Vault::new(&Vault::generate_key().unwrap()).unwrap();
        let storage = Storage::open(folder.path(), vault, &SledOptions::default()).unwrap();
        let bus = storage.attach(Bus::builder()).start().unwrap();
        let (cx, bytes) =
            (bus.context(), (0..1_500_000).map(|n| (n % 251) as u8).collect::<Vec<_>>());
        let store = &**Storage::store_for(&cx).unwrap();
        let write = || cx.transact(async |tx| Blob::write(&tx, &bytes).await);

        let (kept, released) = (write().await.unwrap().value, write().await.unwrap().value);
        let release = async |tx| {
            released.release(&tx);
            Ok(())
        };
        cx.transact(release).await.unwrap();
        let unclaimed = Mutex::new(None);
        let abandon = async |tx| {
            *unclaimed.lock() = Some(Blob::write(&tx, b"orphan").await?);
            Err::<(), _>(Error::invalid("given up"))
        };
        cx.transact(abandon).await.unwrap_err();
        let unclaimed = unclaimed.into_inner().unwrap();

        sweep(store, Timestamp::now()).await.unwrap();
        assert_eq!(released.read(&cx).await.unwrap(), bytes, "a reader has time to finish");

        sweep(store, Timestamp::now() + 2 * GRACE).await.unwrap();
        assert_eq!(kept.read(&cx).await.unwrap(), bytes);
        for gone in [released.prefix(&cx), unclaimed.prefix(&cx), keys::loose_blobs()] {
            assert_eq!(store.range(&Range::of(gone)).await.unwrap(), []);
        }
        bus.stop().await;
    }
}
