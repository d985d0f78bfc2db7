//! Reads one moment of a client into the items of its backup.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Context, Error, Producer, Result, Revision, produce};
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::{Value, json};

use super::frozen::Frozen;
use super::{
    CHUNK, CONTENTS, ClientBackup, Contents, EVENT, FORGOTTEN, LEFT, METER, QUOTAS, RECORD, SHARED,
    Transfer, digest_fingerprint,
};
use crate::backup::format;
use crate::keys::{self, Key};
use crate::kv::{self, Cell, Range, Snapshot};
use crate::records::table::{self, Table};
use crate::vault::{Direction, random};
use crate::view::View;
use crate::{Log, Stored};

/// What a deletion has left is removed by subscribers, who get this long to do so first.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(5);

/// Puts the secrets in a record's JSON under the current key of the context's vault, given the
/// record's context and noun. `None` for a kind that has no secrets.
type Reseal = fn(&str, &str, &[u8], &Context) -> Result<Option<Value>>;

impl ClientBackup {
    /// A backup of the context's client, in pieces, sealed with `passphrase` or else under the
    /// server's key. Writers go on while it is read.
    ///
    /// `reseal` gets each record's context, noun and JSON. It gives the JSON with its secrets
    /// [resealed](crate::Vault::reseal), or `None` if it has none.
    pub async fn write(
        description: &impl Serialize,
        passphrase: Option<&str>,
        reseal: Reseal,
        cx: &Context,
    ) -> Result<BoxStream<'static, Result<Vec<u8>>>> {
        let (storage, uid) = (cx.storage()?, cx.client().uid());
        if let Ok(handled) =
            tokio::time::timeout(SETTLE_TIMEOUT, storage.log().handled(uid, cx.bus())).await
        {
            handled?;
        }
        let snapshot = storage.snapshot().await?;
        storage.require_key_of(&*snapshot).await?;
        if snapshot.get(&keys::retired(uid)).await?.is_some() {
            return Err(Error::not_found("there is no such client"));
        }
        let (vault, transit_key) = (storage.vault(), random()?);
        let digest_fingerprint = digest_fingerprint(vault);
        let contents =
            Contents { description: json!(description), transit_key, digest_fingerprint };
        let outgoing =
            storage.for_client(uid, vault.in_transit(&transit_key, Direction::IntoBackup));
        let cx = View::layered(&cx.bus().context().in_client(cx.client().clone()), |view| {
            (view.store, view.storage) = (Arc::new(Frozen(snapshot.clone())), Some(outgoing));
        })?;
        let items = produce(|out| async move {
            let writer = Writer { out, snapshot, cx };
            writer.json(&[CONTENTS], &contents).await?;
            writer.records(reseal).await?;
            writer.own_cells().await?;
            writer.shared_records(reseal).await?;
            writer.events().await
        });
        format::write_client(items, passphrase, vault.server_key()).await
    }
}

struct Writer {
    out: Producer<(Key, Cell)>,
    snapshot: Arc<dyn Snapshot>,
    /// It reads the snapshot.
    cx: Context,
}

impl Writer {
    async fn item(&self, key: Key, value: Arc<[u8]>) -> Result<()> {
        self.out.send((key, Cell { revision: Revision::default(), value })).await
    }

    async fn json(&self, key: &[&str], value: &(impl Serialize + Sync)) -> Result<()> {
        self.item(Key::of(key), serde_json::to_vec(value).map_err(Error::internal)?.into()).await
    }

    async fn records(&self, reseal: Reseal) -> Result<()> {
        let space = keys::space(Some(self.cx.client().uid()));
        let (mut range, mut left) = (Range::of(space.clone()), BTreeMap::<_, u64>::new());
        loop {
            let cells = self.snapshot.range(&range).await?;
            let Some((last, _)) = cells.last() else { break };
            range.after = Some(resume_after(last, &space));
            for (key, cell) in cells.into_iter().filter(|(key, _)| Table::of_record(key).is_some())
            {
                let parts = Vec::from_iter(key.parts_after(&space));
                let [context, noun, _, id] = &parts[..] else { continue };
                if Transfer::leaves(context, noun, self.cx.bus()).is_some() {
                    *left.entry((context.clone(), noun.clone())).or_default() += 1;
                    continue;
                }
                let (line, json) = table::split_line(&cell.value)?;
                let value = match reseal(context, noun, json, &self.cx)? {
                    Some(json) => [line, b"\n", json.to_string().as_bytes()].concat().into(),
                    None => cell.value,
                };
                self.item(Key::of([RECORD, context, noun, id]), value).await?;
            }
        }
        for ((context, noun), count) in left {
            self.json(&[LEFT, &context, &noun], &count).await?;
        }
        Ok(())
    }

    async fn own_cells(&self) -> Result<()> {
        let (uid, walk) =
            (self.cx.client().uid(), |prefix| kv::walk(self.snapshot.clone(), prefix));
        // A large value that no record holds may be a deleted person's.
        let loose = walk(keys::loose_blobs()).map_ok(|(_, mark)| mark.value);
        let loose: BTreeSet<_> = loose.try_collect().await?;
        for (name, prefix) in [
            (CHUNK, keys::blobs(uid)),
            (FORGOTTEN, keys::all_forgotten(uid)),
            (METER, keys::meter(uid)),
            (QUOTAS, keys::quotas(Some(uid))),
        ] {
            let mut cells = walk(prefix.clone());
            while let Some((key, cell)) = cells.try_next().await? {
                let first = key.parts_after(&prefix).next();
                let is_left_out = match (name, first) {
                    (CHUNK, Some(id)) => loose.contains(keys::blob(uid, &id).as_bytes()),
                    // The client's own is counted anew.
                    (METER, None) => true,
                    _ => false,
                };
                if !is_left_out {
                    self.item(Key::of([name]).joined(key.after(&prefix)), cell.value).await?;
                }
            }
        }
        Ok(())
    }

    async fn shared_records(&self, reseal: Reseal) -> Result<()> {
        for (context, noun, shared) in Transfer::all_shared(self.cx.bus()) {
            let mut records = (shared.read)(&View::lent_to(context, &self.cx));
            while let Some(record) = records.try_next().await? {
                let resealed = reseal(context, noun, record.to_string().as_bytes(), &self.cx)?;
                self.json(&[SHARED, context, noun], &resealed.unwrap_or(record)).await?;
            }
        }
        Ok(())
    }

    async fn events(&self) -> Result<()> {
        let (log, mut after) = (Log::new(Arc::new(Frozen(self.snapshot.clone()))), 0);
        loop {
            let entries = log.after(Some(self.cx.client().uid()), after, Range::STEP).await?;
            let Some(last) = entries.last() else { return Ok(()) };
            after = last.number();
            for mut entry in entries.into_iter().filter(|entry| !entry.is_internal()) {
                entry.event = log.with_values(entry.clone()).await?;
                self.json(&[EVENT], &entry).await?;
            }
        }
    }
}

/// Most cells are no records, and the rest of their section is skipped.
fn resume_after(key: &Key, space: &Key) -> Key {
    let parts = Vec::from_iter(key.parts_after(space).take(3));
    let section = parts.iter().position(String::is_empty).unwrap_or(2);
    match parts.get(section) {
        Some(part) if part != "r" => space.clone().parts(&parts[..section]).past(part),
        _ => key.clone(),
    }
}
