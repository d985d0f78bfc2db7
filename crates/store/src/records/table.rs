//! The keys and cells of one kind of record in one space.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use ebl_bus::{ClientUid, Error, Result};
use serde::de::DeserializeOwned;

use super::index::{Scope, Terms};
use crate::keys::{self, Key};
use crate::kv::{Cell, Store};
use crate::{Index, Kind};

/// sled keeps whole pages in memory, so larger values belong in chunks.
pub(crate) const MAX_RECORD_BYTES: usize = 256 << 10;
/// Stands before the pointer of a term that has a key. No text starts with it.
const TERM: u8 = 0xFF;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Table {
    /// `None` for a server-wide kind.
    client_uid: Option<ClientUid>,
    context: Cow<'static, str>,
    noun: Cow<'static, str>,
}

impl Table {
    pub(crate) fn new(kind: Kind, context: &'static str, client_uid: &ClientUid) -> Self {
        let client_uid = (!kind.is_server_wide).then(|| client_uid.clone());
        Self { client_uid, context: context.into(), noun: kind.noun.into() }
    }

    pub(crate) fn named(context: &str, noun: &str, client_uid: Option<&str>) -> Self {
        let (context, noun) = (context.to_owned().into(), noun.to_owned().into());
        Self { client_uid: client_uid.map(Into::into), context, noun }
    }

    /// The table and the id of the record at `key`, if that is a record's.
    pub(crate) fn of_record(key: &Key) -> Option<(Self, String)> {
        // The writer asks this of every key, so most are turned away before they are taken apart.
        key.as_str().rsplit_terminator('\0').nth(1).filter(|section| *section == "r")?;
        let parts = Vec::from_iter(key.parts_after(&Key::default()));
        let (client_uid, context, noun, id) = match &parts[..] {
            [space, uid, context, noun, _, id] if space == "c" => (Some(&**uid), context, noun, id),
            [space, context, noun, _, id] if space == "s" => (None, context, noun, id),
            _ => return None,
        };
        let is_ours = !context.is_empty() && !noun.is_empty();
        is_ours.then(|| (Self::named(context, noun, client_uid), id.clone()))
    }

    pub(crate) fn in_client(&self, client_uid: &str) -> Self {
        Self { client_uid: self.client_uid.as_ref().map(|_| client_uid.into()), ..self.clone() }
    }

    pub(super) fn is_server_wide(&self) -> bool {
        self.client_uid.is_none()
    }

    /// The table that has the indexes of this scope.
    pub(super) fn home_of(&self, scope: Scope) -> Self {
        let client_uid = self.client_uid.clone().filter(|_| scope != Scope::AcrossClients);
        Self { client_uid, ..self.clone() }
    }

    fn root(&self, client_uid: Option<&str>, section: &str) -> Key {
        keys::space(client_uid).parts([&*self.context, &*self.noun, section])
    }

    pub(crate) fn records(&self) -> Key {
        self.root(self.client_uid.as_deref(), "r")
    }

    pub(crate) fn record(&self, id: &str) -> Key {
        self.records().part(id)
    }

    pub(crate) fn indexes(&self, scope: Scope) -> Key {
        match scope {
            Scope::Unique | Scope::Shared => self.root(self.client_uid.as_deref(), "i"),
            Scope::AcrossClients => self.root(None, "x"),
        }
    }

    /// The key that says that an index has had terms. `entry` starts with the index's name.
    pub(super) fn has_terms(&self, scope: Scope, entry: &Key) -> Key {
        let client_uid = self.client_uid.as_deref().filter(|_| scope != Scope::AcrossClients);
        self.root(client_uid, "t").joined(entry.first_part())
    }

    /// The keys that say which indexes have terms, of those in `index`.
    pub(crate) fn term_marks(&self, index: &Index) -> impl Iterator<Item = Key> {
        index.terms.iter().map(|list| self.has_terms(list.scope, &list.head))
    }

    /// The parts that the entries of the record `id` end with.
    pub(super) fn holder(&self, scope: Scope, id: &str) -> Key {
        match scope {
            Scope::Unique => Key::default(),
            Scope::Shared => Key::of([id]),
            Scope::AcrossClients => Key::of([id, self.client_uid.as_deref().unwrap_or_default()]),
        }
    }

    /// The key of an index entry of the record `id`.
    pub(super) fn entry(&self, (scope, entry): &(Scope, Key), id: &str) -> Key {
        self.indexes(*scope).followed_by(entry).followed_by(&self.holder(*scope, id))
    }

    /// The value of an index entry of the record `id`.
    pub(super) fn pointer(&self, scope: Scope, id: &str) -> String {
        pointer(
            id,
            (scope == Scope::AcrossClients).then(|| self.client_uid.as_deref().unwrap_or("")),
        )
    }

    /// The cells that the index entries of the record `id` have in a store.
    pub(crate) fn entries(
        &self,
        index: &Index,
        id: &str,
        terms: TermKeys,
    ) -> BTreeMap<Key, Arc<[u8]>> {
        let cell = |entry: &(Scope, Key), mark: &[u8]| {
            (self.entry(entry, id), [mark, self.pointer(entry.0, id).as_bytes()].concat().into())
        };
        let mut cells = BTreeMap::new();
        if terms == TermKeys::Stored {
            cells.extend(index.term_entries().map(|entry| cell(&entry, &[TERM])));
        }
        cells.extend(index.entries.iter().map(|entry| cell(entry, &[])));
        cells
    }
}

/// Whether terms have keys. Memory serves only a process that sees every write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TermKeys {
    Stored,
    InMemory,
}

impl TermKeys {
    pub(crate) fn of(store: &dyn Store) -> Self {
        if store.is_shared() { Self::Stored } else { Self::InMemory }
    }
}

/// `client_uid` is given for an entry across clients.
pub(super) fn pointer(id: &str, client_uid: Option<&str>) -> String {
    client_uid.map_or_else(|| id.into(), |uid| format!("{uid}/{id}"))
}

/// What an index entry points to.
pub(crate) fn read_pointer(entry: &Cell) -> Result<&str> {
    str::from_utf8(entry.value.strip_prefix(&[TERM]).unwrap_or(&entry.value))
        .map_err(Error::internal)
}

/// Whether this is the cell of a term, in a store where those have keys.
pub(crate) fn is_term(key: &Key, cell: &Cell) -> bool {
    let mut parts = key.as_str().split('\0');
    let context = parts.next().and_then(|space| parts.nth(usize::from(space == "c")));
    cell.value.first() == Some(&TERM)
        && context.is_some_and(|context| !context.is_empty())
        && matches!(parts.nth(1), Some("i" | "x"))
}

/// A record is stored after a line with the entries that it was given, so that they can be removed
/// whatever its type has become since, and without knowing the type. Its terms follow a tab.
pub(crate) fn encode(json: &[u8], index: &Index) -> Result<Arc<[u8]>> {
    if json.len() > MAX_RECORD_BYTES {
        return Err(Error::too_large(format!(
            "a record may have {MAX_RECORD_BYTES} bytes at most"
        )));
    }
    // What serde_json writes at any depth, it refuses to read past its limit.
    let may_be_too_deep = memchr::memchr2_iter(b'[', b'{', json).count() > 100;
    if may_be_too_deep && serde_json::from_slice::<serde_json::Value>(json).is_err() {
        return Err(Error::invalid("the record is nested too deeply"));
    }
    with_index(json, index)
}

pub(crate) fn with_index(json: &[u8], index: &Index) -> Result<Arc<[u8]>> {
    let mut line = serde_json::to_vec(&index.entries).map_err(Error::internal)?;
    if !index.terms.is_empty() {
        line.push(b'\t');
        serde_json::to_writer(&mut line, &index.terms).map_err(Error::internal)?;
    }
    line.reserve(1 + json.len());
    line.push(b'\n');
    line.extend_from_slice(json);
    Ok(line.into())
}

pub(crate) fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T> {
    serde_json::from_slice(split_line(stored)?.1).map_err(Error::internal)
}

pub(crate) fn decode_index(stored: &[u8]) -> Result<Index> {
    let entries = serde_json::from_slice(split_list(stored)?.0).map_err(Error::internal)?;
    Ok(Index { entries, terms: decode_terms(stored)? })
}

pub(super) fn decode_terms(stored: &[u8]) -> Result<Vec<Terms>> {
    match split_list(stored)?.1 {
        [] => Ok(Vec::new()),
        terms => serde_json::from_slice(terms).map_err(Error::internal),
    }
}

/// A record's entries, and its terms.
fn split_list(stored: &[u8]) -> Result<(&[u8], &[u8])> {
    let (line, _) = split_line(stored)?;
    Ok(line.split_at(memchr::memchr(b'\t', line).unwrap_or(line.len())))
}

/// The first line of a value, and the rest.
pub(crate) fn split_line(stored: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = memchr::memchr(b'\n', stored);
    Ok(stored.split_at(end.ok_or_else(|| Error::internal("a stored value lacks its first line"))?))
}
