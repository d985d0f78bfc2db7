//! The keys and cells of one kind of record in one space.

use std::sync::Arc;

use ebl_bus::{Error, Result};
use serde::de::DeserializeOwned;

use super::kind::Scope;
use crate::keys::{self, Key};
use crate::{Index, Kind, Record};

/// sled keeps whole pages in memory, so larger values belong in chunks.
const MAX_RECORD_BYTES: usize = 256 << 10;

#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// `None` for a server-wide kind.
    client_uid: Option<String>,
    /// The context and the noun.
    name: Key,
}

impl Table {
    pub(crate) fn new(kind: Kind, context: &str, client_uid: &str) -> Self {
        Self::named(context, kind.noun, (!kind.is_server_wide).then_some(client_uid))
    }

    pub(crate) fn named(context: &str, noun: &str, client_uid: Option<&str>) -> Self {
        Self { client_uid: client_uid.map(Into::into), name: Key::of([context, noun]) }
    }

    /// The table and the id of the record at `key`, if a record of this client is there.
    pub(crate) fn of_record(key: &Key, client_uid: &str) -> Option<(Self, String)> {
        let parts: Vec<String> = key.parts_after(&keys::space(Some(client_uid))).collect();
        let [context, noun, section, id] = &parts[..] else { return None };
        let table = Self::named(context, noun, Some(client_uid));
        (section == "r" && !context.is_empty()).then(|| (table, id.clone()))
    }

    pub(crate) fn in_client(&self, client_uid: &str) -> Self {
        Self { client_uid: self.client_uid.as_ref().map(|_| client_uid.into()), ..self.clone() }
    }

    fn root(&self, client_uid: Option<&str>, section: &str) -> Key {
        keys::space(client_uid).joined(self.name.as_str()).part(section)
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

    /// The key and the value of an index entry of the record `id`.
    pub(crate) fn entry(&self, (scope, entry): &(Scope, Key), id: &str) -> (Key, String) {
        let key = self.indexes(*scope).joined(entry.as_str());
        let client_uid = self.client_uid.as_deref().unwrap_or_default();
        match scope {
            Scope::Unique => (key, id.into()),
            Scope::Shared => (key.part(id), id.into()),
            Scope::AcrossClients => (key.parts([id, client_uid]), format!("{client_uid}/{id}")),
        }
    }
}

/// A record is stored with the entries that it was given, so that they can be removed whatever
/// its type has become since, and without knowing the type.
pub(crate) fn encode(record: &impl Record, index: &Index) -> Result<Arc<[u8]>> {
    let json = serde_json::to_vec(record).map_err(Error::internal)?;
    if json.len() > MAX_RECORD_BYTES {
        return Err(Error::too_large(format!(
            "a record may have {MAX_RECORD_BYTES} bytes at most"
        )));
    }
    // What serde_json writes at any depth, it refuses to read past its limit.
    let may_be_too_deep = json.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() > 100;
    if may_be_too_deep && serde_json::from_slice::<serde_json::Value>(&json).is_err() {
        return Err(Error::invalid("the record is nested too deeply"));
    }
    let entries = serde_json::to_vec(index).map_err(Error::internal)?;
    Ok([&entries[..], b"\n", &json].concat().into())
}

pub(crate) fn decode<T: DeserializeOwned>(stored: &[u8]) -> Result<T> {
    serde_json::from_slice(split_line(stored)?.1).map_err(Error::internal)
}

pub(crate) fn decode_index(stored: &[u8]) -> Result<Index> {
    serde_json::from_slice(split_line(stored)?.0).map_err(Error::internal)
}

/// The first line of a value, and the rest.
pub(crate) fn split_line(stored: &[u8]) -> Result<(&[u8], &[u8])> {
    let end = memchr::memchr(b'\n', stored);
    Ok(stored.split_at(end.ok_or_else(|| Error::internal("a stored value lacks its first line"))?))
}
