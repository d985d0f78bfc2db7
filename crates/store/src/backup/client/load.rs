//! Writes the items of a backup under its client, in small commits. Nothing in the file is trusted.

use std::collections::{BTreeMap, BTreeSet};

use ebl_bus::{Context, Error, Result};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::transfer::Report;
use super::{
    Arriving, CHUNK, EVENT, FORGOTTEN, LEFT, MAX_ITEM_BYTES, METER, QUOTAS, RECORD, SHARED,
    Transfer, senseless,
};
use crate::keys::{self, Key};
use crate::kv::{Cell, Cells, Commit, Range};
use crate::quota::{self, Charges, Meter, QUOTA_EXCEEDED, Quota, size_of_record};
use crate::records::MAX_KEY_BYTES;
use crate::records::table::{self, MAX_RECORD_BYTES, Table, TermKeys};
use crate::{LogEntry, Storage, Stored, blob, jobs};

/// Other clients' commits wait behind one of these.
const BYTES_PER_COMMIT: usize = 256 << 10;
/// Each takes room in a meter or in the report.
const MAX_KINDS: usize = 1000;

pub(super) struct Loader<'a> {
    cx: &'a Context,
    is_trusted: bool,
    contexts: &'a BTreeSet<String>,
    report: &'a mut Report,
    started_at: Timestamp,
    commit: Commit,
    /// The bytes of the records so far, by their kind.
    kinds: BTreeMap<String, u64>,
    last_record: Key,
    shared_records: u64,
    arriving: Arriving,
}

impl<'a> Loader<'a> {
    pub(super) fn new(
        is_trusted: bool,
        contexts: &'a BTreeSet<String>,
        report: &'a mut Report,
        cx: &'a Context,
    ) -> Self {
        let (commit, kinds, last_record, arriving) = Default::default();
        let started_at = Timestamp::now();
        Self {
            cx,
            is_trusted,
            contexts,
            report,
            started_at,
            commit,
            kinds,
            last_record,
            shared_records: 0,
            arriving,
        }
    }

    pub(super) async fn load(mut self, mut items: Cells) -> Result<Arriving> {
        let store = Storage::store_for(self.cx)?;
        // A small file can unpack to any size. What this server has sealed, it has held before.
        let room = if self.is_trusted { u64::MAX } else { quota::default_room(&**store).await? };
        let mut written = 0;
        while let Some((key, cell)) = items.try_next().await? {
            self.take(&key, cell)?;
            if self.kinds.len() + self.report.len() > MAX_KINDS {
                return Err(senseless());
            }
            let cells = self.commit.writes.len() + self.commit.events.len();
            if cells >= Range::STEP || self.commit.bytes() >= BYTES_PER_COMMIT as u64 {
                written += self.flush().await?;
            }
            if written > room {
                return Err(too_large(room));
            }
            tokio::task::coop::consume_budget().await;
        }
        let mut meter = Meter::read(None)?;
        meter.kinds = std::mem::take(&mut self.kinds);
        self.commit.writes.insert(keys::meter(self.uid()), meter.encode()?);
        self.flush().await?;
        Ok(self.arriving)
    }

    fn uid(&self) -> &'a str {
        self.cx.client().uid()
    }

    /// Returns the bytes that it has written.
    async fn flush(&mut self) -> Result<u64> {
        let commit = Commit { charges: Charges::limited(), ..std::mem::take(&mut self.commit) };
        let of_events = commit.events.iter().flatten().map(|(key, _)| key);
        if commit.writes.keys().chain(of_events).any(|key| key.as_bytes().len() > MAX_KEY_BYTES) {
            return Err(senseless());
        }
        let bytes = commit.bytes();
        Storage::store_for(self.cx)?.commit(commit).await.map(|_| bytes)
    }

    fn take(&mut self, key: &Key, cell: Cell) -> Result<()> {
        if cell.value.len() > MAX_ITEM_BYTES || key.as_bytes().len() > MAX_KEY_BYTES {
            return Err(senseless());
        }
        let (uid, parts) = (self.uid(), Vec::from_iter(key.parts_after(&Key::default())));
        match Vec::from_iter(parts.iter().map(String::as_str))[..] {
            [RECORD, context, noun, id] => {
                if !self.is_left_out(context, noun, 1, Some(id)) {
                    self.record(context, noun, id, cell).map_err(|_| senseless())?;
                }
            }
            [LEFT, context, noun] => _ = self.is_left_out(context, noun, decode(&cell)?, None),
            [CHUNK, id, number] if cell.value.len() <= blob::CHUNK => {
                self.commit.put(keys::blob(uid, id).part(number), cell.value);
            }
            [FORGOTTEN, person] => self.commit.put(keys::forgotten(uid, person), []),
            [METER, user] => {
                let mut meter: Meter = decode(&cell)?;
                meter.limit_to(&self.kinds);
                self.commit.writes.insert(keys::meter(uid).part(user), meter.encode()?);
            }
            [QUOTAS] if self.is_trusted => self.commit.put(keys::quotas(Some(uid)), cell.value),
            // They are reported with the settings that they come from.
            [QUOTAS] => {}
            [SHARED, context, noun] => {
                let shared = Transfer::all_shared(self.cx.bus());
                let mut kinds = shared.iter().map(|it| (it.0, it.1));
                if let Some(kind) = kinds.find(|kind| *kind == (context, noun)) {
                    self.arriving.insert(kind);
                    self.shared_records += 1;
                    let key =
                        keys::staged(uid).parts([context, noun]).numbered(self.shared_records);
                    self.commit.put(key, cell.value);
                } else {
                    self.report.add(&format!("{context}/{noun}"), NO_SERVICE, 1, None);
                }
            }
            [EVENT] => {
                let entry =
                    decode::<LogEntry>(&cell)?.restored_into(self.cx.client(), self.started_at);
                self.commit.events.push(entry.into_cells()?);
            }
            _ => return Err(senseless()),
        }
        Ok(())
    }

    /// Reports the records if they are.
    fn is_left_out(&mut self, context: &str, noun: &str, count: u64, id: Option<&str>) -> bool {
        let unknown = (!self.contexts.contains(context)).then_some(Some(NO_SERVICE));
        let Some(reason) = unknown.or_else(|| Transfer::leaves(context, noun, self.cx.bus()))
        else {
            return false;
        };
        if let Some(reason) = reason {
            self.report.add(&format!("{context}/{noun}"), reason, count, id.map(Into::into));
        }
        true
    }

    fn record(&mut self, context: &str, noun: &str, id: &str, cell: Cell) -> Result<()> {
        let table = Table::named(context, noun, Some(self.uid()));
        let (key, index) = (table.record(id), table::decode_index(&cell.value)?);
        let json = table::split_line(&cell.value)?.1;
        // Resealing makes a record a little longer.
        if Table::of_record(&key).is_none()
            || key <= self.last_record
            || json.len() > 2 * MAX_RECORD_BYTES
            || serde_json::from_slice::<serde::de::IgnoredAny>(json).is_err()
            || index.keys().any(|entry| jobs::is_in_foreign_lane(entry, self.uid()))
        {
            return Err(senseless());
        }
        *self.kinds.entry(format!("{context}/{noun}")).or_default() += size_of_record(&cell.value)?;
        let terms = TermKeys::of(&**self.cx.storage()?.store());
        table.entries(&index, id, terms).into_iter().for_each(|(key, it)| self.commit.put(key, it));
        table.term_marks(&index).for_each(|mark| self.commit.put(mark, []));
        self.commit.put(key.clone(), cell.value);
        self.last_record = key;
        Ok(())
    }
}

const NO_SERVICE: &str = "their service does not run on both servers";

fn decode<T: DeserializeOwned>(cell: &Cell) -> Result<T> {
    serde_json::from_slice(&cell.value).map_err(|_| senseless())
}

fn too_large(room: u64) -> Error {
    let (stored, monthly) = (Quota::Stored.setting(), Quota::Monthly.setting());
    let detail = format!(
        "the backup unpacks to over {room} bytes, which is what the defaults of `{stored}` and \
         `{monthly}` allow a client together; raise one"
    );
    Error::conflict(detail).with_code(QUOTA_EXCEEDED)
}
