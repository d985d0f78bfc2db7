//! The entries by which a record is found.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::AnyRecord;
use super::owner::owner_of;
use crate::keys::Key;
use crate::{Blob, search_terms};

/// The index of the large values that records hold.
const BLOBS: &str = "_blob";
/// The index of an [owned](crate::Kind::owned) kind's records, by their owners.
pub(super) const BY_OWNER: &str = "_owner";
/// The index that has a copy of all their other entries, each under the owner.
pub(super) const UNDER_OWNER: &str = "_own";

/// The index entries of one record. An entry is an index's name and a row of parts, and is found
/// by any number of its leading parts.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    pub(super) entries: BTreeSet<(Scope, Key)>,
    pub(super) terms: Vec<Terms>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Scope {
    #[serde(rename = "u")]
    Unique,
    #[serde(rename = "i")]
    Shared,
    #[serde(rename = "x")]
    AcrossClients,
}

/// Entries that differ in one part only: their term.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) scope: Scope,
    /// The index's name, and any part before the term.
    pub(super) head: Key,
    /// A part for each.
    pub(super) terms: Key,
    /// Any part after the term.
    pub(super) tail: Key,
}

impl Index {
    /// An entry that no other record may have. A clash is a conflict that names the index as the
    /// field at fault.
    pub fn unique(&mut self, name: &str, parts: impl IntoIterator<Item = impl AsRef<str>>) {
        self.entries.insert((Scope::Unique, Key::of([name]).parts(parts)));
    }

    /// An entry that other records may have too.
    pub fn add(&mut self, name: &str, parts: impl IntoIterator<Item = impl AsRef<str>>) {
        self.entries.insert((Scope::Shared, Key::of([name]).parts(parts)));
    }

    /// An entry that is found from any client, by [`Records::across_clients`](crate::Records::across_clients).
    pub fn across_clients(&mut self, name: &str, parts: impl IntoIterator<Item = impl AsRef<str>>) {
        self.entries.insert((Scope::AcrossClients, Key::of([name]).parts(parts)));
    }

    /// Declares that the record holds `blob`, which tells its handle from a user's data that looks
    /// like one. The transaction that writes a blob does so by itself, so this is for a
    /// [migration](crate::Tx::amend) of records from before that.
    pub fn blob(&mut self, blob: &Blob) {
        self.add(BLOBS, [&blob.id]);
    }

    pub(crate) fn has_blobs(&self) -> bool {
        self.keys().any(|entry| entry.first_part().strip_suffix('\0') == Some(BLOBS))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.entries.iter().map(|(_, entry)| entry)
    }

    /// The bytes of each entry, terms included.
    pub(crate) fn sizes(&self) -> impl Iterator<Item = usize> {
        let entries = self.entries.iter().map(|(_, entry)| entry.as_str().len());
        entries.chain(self.terms.iter().flat_map(Terms::sizes))
    }

    pub(crate) fn has_blob(&self, blob: &Blob) -> bool {
        let mut declared = Self::default();
        declared.blob(blob);
        self.entries.is_superset(&declared.entries)
    }

    /// A [term](Self::terms) for each word of `text`, for [`Query::search`](crate::Query::search).
    pub fn words(&mut self, name: &str, text: &str) {
        self.add_terms(Scope::Shared, Key::of([name]), search_terms(text), None);
    }

    /// [`words`](Self::words) that are found [from any client](Self::across_clients).
    pub fn words_across_clients(&mut self, name: &str, text: &str) {
        self.add_terms(Scope::AcrossClients, Key::of([name]), search_terms(text), None);
    }

    /// For each of `terms`, the entry with the parts `group`, the term and `order`.
    ///
    /// They are found as those of [`add`](Self::add) are, and cost far less to write and to keep.
    /// In return, on sled the first query after a start reads all records of their kind in the
    /// client, and holds the terms in memory.
    pub fn terms(
        &mut self,
        name: &str,
        group: &str,
        terms: impl IntoIterator<Item = impl AsRef<str>>,
        order: Option<&str>,
    ) {
        self.add_terms(Scope::Shared, Key::of([name, group]), terms, order);
    }

    fn add_terms(
        &mut self,
        scope: Scope,
        head: Key,
        terms: impl IntoIterator<Item = impl AsRef<str>>,
        order: Option<&str>,
    ) {
        let terms = Key::of(terms);
        if !terms.as_str().is_empty() {
            self.terms.push(Terms { scope, head, terms, tail: Key::of(order) });
        }
    }

    pub(crate) fn of(record: &dyn AnyRecord) -> Self {
        let mut index = Self::default();
        record.index(&mut index);
        if let Some(owner) = owner_of(record) {
            index.copy_under(&owner);
        }
        index
    }

    fn copy_under(&mut self, owner: &str) {
        let under = |key: &Key| Key::of([UNDER_OWNER, owner]).followed_by(key);
        let entries = Vec::from_iter(self.entries.iter().map(|(scope, entry)| match scope {
            Scope::Unique => (Scope::Shared, under(entry)),
            _ => (*scope, under(entry)),
        }));
        let terms = self.terms.iter().map(|list| Terms { head: under(&list.head), ..list.clone() });
        let terms = Vec::from_iter(terms);
        self.terms.extend(terms);
        self.entries.extend(entries);
        self.add(BY_OWNER, [owner]);
    }

    /// Each term as an entry of its own.
    pub(super) fn term_entries(&self) -> impl Iterator<Item = (Scope, Key)> {
        self.terms.iter().flat_map(|list| list.entries().map(|entry| (list.scope, entry)))
    }
}

impl Terms {
    pub(super) fn entries(&self) -> impl Iterator<Item = Key> {
        self.each().map(|term| self.head.joined(term).followed_by(&self.tail))
    }

    /// As they are stored.
    pub(super) fn each(&self) -> impl Iterator<Item = &str> {
        self.terms.as_str().split_inclusive('\0')
    }

    /// The bytes of each entry.
    pub(super) fn sizes(&self) -> impl Iterator<Item = usize> {
        self.each().map(|term| self.head.as_str().len() + term.len() + self.tail.as_str().len())
    }
}

/// A value as a part of an index entry: text as it is, and anything else as JSON. Null has none.
pub fn index_text(value: &impl serde::Serialize) -> Option<String> {
    match serde_json::json!(value) {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}
