//! Records against their index entries and their chunks.

use std::collections::BTreeSet;

use ebl_bus::Result;
use futures_util::TryStreamExt;
use serde_json::Value;

use super::{Check, shown};
use crate::keys::{self, Key};
use crate::kv::Cell;
use crate::records::table::{self, Table};
use crate::{Blob, Index};

/// What a cell is, by its key.
enum Place {
    Record {
        table: Table,
        id: String,
        kind: String,
        client: Option<String>,
    },
    /// With the record that it points to.
    Entry {
        table: Table,
        id: String,
    },
    /// The note that a client has an event.
    Logged,
    Other,
}

impl Check {
    pub(super) async fn records(&mut self) -> Result<()> {
        let loose = self.walk(keys::loose_blobs());
        let loose = loose.map_ok(|(_, mark)| mark.value.to_vec()).try_collect().await?;
        let (mut cells, mut entries) = (self.walk(Key::default()), 0);
        while let Some((key, cell)) = cells.try_next().await? {
            if cell.revision > self.snapshot.counters().revision {
                self.fault(&key, "its revision has not been given out yet");
            }
            match self.place(&key, &cell) {
                Place::Record { table, id, kind, client } => {
                    self.count(client.as_deref(), &kind, &cell);
                    *self.report.records.entry(kind).or_default() += 1;
                    self.entries_of(&table, &id, &cell).await?;
                    match table::decode(&cell.value) {
                        Ok(json) => {
                            let index = table::decode_index(&cell.value).unwrap_or_default();
                            self.blobs_of(&key, (&json, &index), client.as_deref(), &loose).await?;
                        }
                        Err(_) => self.fault(&key, "the record cannot be read"),
                    }
                }
                Place::Entry { .. } => entries += 1,
                Place::Logged => self.logged(&key).await?,
                Place::Other => {}
            }
        }
        // Counting spares a sound store the reading of each record once for each of its entries.
        if entries != self.report.index_entries {
            self.stray_entries().await?;
        }
        Ok(())
    }

    fn place(&self, key: &Key, cell: &Cell) -> Place {
        let parts = Vec::from_iter(key.parts_after(&Key::default()));
        let parts = Vec::from_iter(parts.iter().map(String::as_str));
        let (client, context, noun, rest) = match parts[..] {
            ["c", uid, context, noun, ref rest @ ..] => (Some(uid), context, noun, rest),
            ["s", context, noun, ref rest @ ..] => (None, context, noun, rest),
            _ => return Place::Other,
        };
        let pointer = || table::read_pointer(cell).unwrap_or_default().to_owned();
        let (client, entry_of) = match rest {
            ["i", _, ..] => (client, Some(pointer())),
            ["x", _, .., id, uid] => (Some(*uid).filter(|uid| !uid.is_empty()), Some((*id).into())),
            _ => (client, None),
        };
        let table = Table::named(context, noun, client);
        match (context, noun, rest, entry_of) {
            _ if client.is_some_and(|uid| self.retired.contains(uid)) => Place::Other,
            ("", "log", ..) => Place::Logged,
            ("", ..) | (_, "", ..) => Place::Other,
            (.., Some(id)) => Place::Entry { table, id },
            (_, _, ["r", id], _) => {
                let (id, kind) = ((*id).into(), format!("{context}/{noun}"));
                Place::Record { table, id, kind, client: client.map(Into::into) }
            }
            _ => Place::Other,
        }
    }

    async fn entries_of(&mut self, table: &Table, id: &str, record: &Cell) -> Result<()> {
        let Ok(index) = table::decode_index(&record.value) else {
            self.fault(&table.record(id), "its list of index entries cannot be read");
            return Ok(());
        };
        for (key, pointer) in table.entries(&index, id, self.terms) {
            match self.snapshot.get(&key).await? {
                Some(entry) if entry.value == pointer => self.report.index_entries += 1,
                None if self.is_being_renewed(&key) => {}
                other => {
                    self.fault(&table.record(id), format!("it lacks the entry {}", shown(&key)));
                    if other.is_none() {
                        self.repairs.insert(key, Some(pointer));
                    }
                }
            }
        }
        for mark in table.term_marks(&index) {
            if self.snapshot.get(&mark).await?.is_none() {
                self.fault(&table.record(id), format!("its terms lack the mark {}", shown(&mark)));
                self.repairs.insert(mark, Some(Vec::<u8>::new().into()));
            }
        }
        Ok(())
    }

    async fn stray_entries(&mut self) -> Result<()> {
        let mut cells = self.walk(Key::default());
        while let Some((key, cell)) = cells.try_next().await? {
            let Place::Entry { table, id } = self.place(&key, &cell) else { continue };
            let record = self.snapshot.get(&table.record(&id)).await?;
            let index = record.and_then(|record| table::decode_index(&record.value).ok());
            if !table.entries(&index.unwrap_or_default(), &id, self.terms).contains_key(&key) {
                self.fault(&key, "no record has this index entry");
                self.repairs.insert(key, None);
            }
        }
        Ok(())
    }

    async fn blobs_of(
        &mut self,
        record: &Key,
        (json, index): (&Value, &Index),
        client: Option<&str>,
        loose: &BTreeSet<Vec<u8>>,
    ) -> Result<()> {
        let Some(client) = client else { return Ok(()) };
        for blob in Blob::all_in(json) {
            let prefix = keys::blob(client, &blob.id);
            let (mut chunks, mut size) = (self.walk(prefix.clone()), 0);
            while let Some((_, chunk)) = chunks.try_next().await? {
                size += chunk.value.len();
            }
            // Users' data can have the shape of a handle, but nobody is shown a real one's id.
            if size == 0 && !index.has_blob(&blob) {
                continue;
            }
            self.report.blobs += 1;
            if size != blob.size {
                self.fault(record, format!("{} has {size} of its {} bytes", blob.id, blob.size));
            } else if loose.contains(prefix.as_bytes()) {
                self.fault(record, format!("{} is about to be swept away", blob.id));
            }
        }
        Ok(())
    }
}
