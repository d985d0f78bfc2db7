//! What a transaction stages for one record: its cell, its index entries, its charge and its event.

use std::sync::Arc;

use ebl_bus::{ClientStatus, Error, Result, Revision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::index::Scope;
use super::read::not_found;
use super::table::{self, Table, TermKeys, read_pointer};
use super::{AnyRecord, RecordType, audit, owner, rewrite};
use crate::keys::{self, Key};
use crate::kv::{Cell, Staged, Store};
use crate::{Blob, ClientLookup, Index, Kind, Storage, Stored, Tx, jobs};

pub(crate) const MAX_KEY_BYTES: usize = 2048;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mode<'a> {
    Insert,
    Put,
    /// In place of the record with this id, and without an event.
    Rewrite(&'a str),
    /// Without an event, and at the revision that it has.
    Amend,
}

pub(super) enum Put {
    Created,
    Updated,
    Unchanged(Revision),
}

/// What a record was before it changed. In a migration that may not be readable as its type.
type Before = Option<Result<Box<dyn AnyRecord>>>;

impl Tx {
    /// `verbatim` is stored in place of the JSON that the record would write.
    pub(super) fn write<'a>(
        &'a self,
        of: RecordType,
        record: &'a dyn AnyRecord,
        verbatim: Option<&'a [u8]>,
        mode: Mode<'a>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let id = if let Mode::Rewrite(id) = mode { id.into() } else { record.id() };
            let stored = self.stored(of.kind, &id).await?;
            let is_hidden = self.hides(of, stored.as_ref())?;
            match mode {
                Mode::Insert | Mode::Put if is_hidden => return Err(taken(of.kind, "id")),
                Mode::Insert if stored.is_some() => return Err(taken(of.kind, "id")),
                Mode::Amend if is_hidden || stored.is_none() => return Err(not_found(of.kind)),
                _ => {}
            }
            let json = match (verbatim, &stored) {
                (Some(json), _) => json.into(),
                (None, Some(stored)) if rewrite::has_later_steps(self.context()) => {
                    self.json_for_later_steps(of, &id, stored, record)?
                }
                (None, _) => record.to_json().map_err(Error::internal)?,
            };
            let (put, before) =
                self.replace(of, &id, stored.as_ref(), Some((record, &json))).await?;
            if let Mode::Insert | Mode::Put = mode {
                if !matches!(put, Put::Unchanged(_)) {
                    let before = before.transpose()?;
                    self.wake_for(before.as_deref(), record)?;
                    self.audit(before.as_deref(), Some(record)).await?;
                }
                let _ = self.first_put.set(put);
            } else if matches!(put, Put::Updated) {
                self.note_amendment(of.kind, &id, stored.as_ref(), mode);
            }
            Ok(())
        }
        .boxed()
    }

    /// Has a record that is amended keep its revision, if it has one yet.
    pub(super) fn note_amendment(&self, kind: Kind, id: &str, stored: Option<&Cell>, mode: Mode) {
        if mode == Mode::Amend && stored.is_some_and(|stored| stored.revision != Staged::PENDING) {
            self.pending().amended.insert(self.table(kind).record(id));
        }
    }

    /// Deletes the record with this id, if there is one, and returns it.
    pub(super) fn take<'a>(
        &'a self,
        of: RecordType,
        id: &'a str,
    ) -> BoxFuture<'a, Result<Option<Box<dyn AnyRecord>>>> {
        async move {
            let Some(stored) = self.visible(of, id).await? else { return Ok(None) };
            let record = self.replace(of, id, Some(&stored), None).await?.1.transpose()?;
            self.audit(record.as_deref(), None).await?;
            Ok(record)
        }
        .boxed()
    }

    pub(super) async fn visible(&self, of: RecordType, id: &str) -> Result<Option<Cell>> {
        let stored = self.stored(of.kind, id).await?;
        Ok(if self.hides(of, stored.as_ref())? { None } else { stored })
    }

    pub(super) fn table(&self, kind: Kind) -> Table {
        Table::new(kind, self.context().service(), self.context().client().uid())
    }

    async fn stored(&self, kind: Kind, id: &str) -> Result<Option<Cell>> {
        owner::require_open_kind(kind, self.context())?;
        Storage::require_none_arriving(kind, self.context())?;
        self.staged.get(&self.table(kind).record(id)).await
    }

    /// It decodes only under an own-only grant, as in a migration the value may not be of its type yet.
    fn hides(&self, of: RecordType, stored: Option<&Cell>) -> Result<bool> {
        let cx = self.context();
        let Some(stored) = owner::kept_to(of.kind, cx).and(stored) else { return Ok(false) };
        Ok(!owner::is_visible(&*(of.decode)(&stored.value)?, cx))
    }

    async fn audit(
        &self,
        before: Option<&dyn AnyRecord>,
        after: Option<&dyn AnyRecord>,
    ) -> Result<()> {
        let cx = self.context();
        let Some(mut entry) = audit::entry(before, after, cx)? else { return Ok(()) };
        // A record's home may have been brought back under another slug since it was written, and
        // a context that was made from a uid has no slug.
        let (home, client) = (&entry.event.client_uid, cx.client());
        let may_be_misnamed = if home == client.uid() {
            *home == client.id() && !client.is_system()
        } else {
            before.is_some()
        };
        if may_be_misnamed && let Some(there) = Box::pin(ClientLookup::enter(home, cx)).await? {
            entry.event.client = there.client().id().into();
        }
        // Cleaning up after a deleted user must not put their details back into the log.
        if entry.is_forgotten(&*self.staged).await? {
            entry.drop_values();
        }
        self.log(entry)
    }

    /// Writes a record with its JSON, or its absence, with the difference in its index entries.
    async fn replace(
        &self,
        of: RecordType,
        id: &str,
        stored: Option<&Cell>,
        new: Option<(&dyn AnyRecord, &[u8])>,
    ) -> Result<(Put, Before)> {
        let (cx, table, (record, json)) = (self.context(), self.table(of.kind), new.unzip());
        record.map_or(Ok(()), |record| owner::require_writable(record, cx))?;
        let old =
            stored.map(|cell| table::decode_index(&cell.value)).transpose()?.unwrap_or_default();
        let index = new.map(|(record, json)| self.index_of(record, json, &old)).transpose()?;
        let index = index.unwrap_or_default();
        let value = json.map(|json| table::encode(json, &index)).transpose()?;
        if let Some(stored) = stored.filter(|stored| Some(&stored.value) == value.as_ref()) {
            return Ok((Put::Unchanged(stored.revision), None));
        }
        if !of.kind.is_server_wide {
            self.require_living_client().await?;
        }
        for entry in index.entries.difference(&old.entries) {
            if entry.0 == Scope::Unique
                && let Some(holder) = self.staged.get(&table.entry(entry, id)).await?
                && read_pointer(&holder)? != id
            {
                let name = entry.1.parts_after(&Key::default()).next().unwrap_or_default();
                return Err(taken(of.kind, &name));
            }
        }
        let terms = TermKeys::of(&**cx.storage()?.store());
        let (mut gone, new) = (table.entries(&old, id, terms), table.entries(&index, id, terms));
        // Nothing is staged until all is checked, so a caller may go on after an error.
        let mut writes = vec![(table.record(id), value.clone())];
        for (key, pointer) in new {
            if gone.remove(&key).as_ref() != Some(&pointer) {
                writes.push((key, Some(pointer)));
            }
        }
        writes.extend(gone.into_keys().map(|key| (key, None)));
        if index.terms != old.terms {
            writes.extend(table.term_marks(&index).map(|mark| (mark, Some(Arc::default()))));
        }
        // Terms too, as a backup may take them to where they have keys.
        let terms = index.terms.iter().map(|list| {
            table.entry(&(list.scope, Key::default()), id).as_bytes().len()
                + list.sizes().max().unwrap_or_default()
        });
        if writes.iter().map(|(key, _)| key.as_bytes().len()).chain(terms).max()
            > Some(MAX_KEY_BYTES)
        {
            return Err(Error::invalid("an id or an indexed field is too long"));
        }
        let before = stored.map(|cell| (of.decode)(&cell.value));
        let payer = before.as_ref().and_then(|before| before.as_deref().ok()).or(record);
        if let Some((stored, record)) = stored.zip(payer) {
            self.bill().count(-1, (&stored.value, &old), record, cx)?;
        }
        if let Some((value, record)) = value.as_ref().zip(record) {
            self.bill().count(1, (value, &index), record, cx)?;
        }
        self.pending().writes.extend(writes);
        Ok((if stored.is_some() { Put::Updated } else { Put::Created }, before))
    }

    fn index_of(&self, record: &dyn AnyRecord, json: &[u8], old: &Index) -> Result<Index> {
        let mut index = Index::of(record);
        jobs::index(record, &mut index, self.context())?;
        self.declare_blobs(json, old, &mut index);
        Ok(index)
    }

    /// Of the handles in a record, those are real that it held before or that were written just now.
    pub(super) fn declare_blobs(&self, json: &[u8], old: &Index, index: &mut Index) {
        let bill = self.bill();
        if old.has_blobs() || !bill.blobs.is_empty() {
            let handles = Blob::all_in(&serde_json::from_slice(json).unwrap_or_default());
            let is_real = |blob: &&Blob| old.has_blob(blob) || bill.blobs.contains(&blob.id);
            handles.iter().filter(is_real).for_each(|blob| index.blob(blob));
        }
    }

    async fn require_living_client(&self) -> Result<()> {
        let (cx, client) = (self.context(), self.context().client());
        let mark = self.staged.get(&keys::retired(client.uid())).await?;
        let is_restored_here = |mark: &Cell| {
            *mark.value == *keys::RESTORING && cx.storage().is_ok_and(Storage::is_for_one_client)
        };
        if client.status() == ClientStatus::Unknown || mark.is_some_and(|it| !is_restored_here(&it))
        {
            let detail = format!("there is no client `{}`", client.id());
            return Err(Error::not_found(detail).with_code(crate::log::CLIENT_GONE));
        }
        Ok(())
    }
}

fn taken(kind: Kind, field: &str) -> Error {
    let detail = format!("another {} has this `{field}`; choose a different one", kind.noun);
    Error::conflict(detail).with_code("already_exists")
}
