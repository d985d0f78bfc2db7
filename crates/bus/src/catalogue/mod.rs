//! Every operation on the bus. Edges, documents and the access check all read this one list.

mod entry;
mod schemas;
mod shape;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use entry::Entry;
pub use schemas::Schemas;
pub use shape::FieldType;

use crate::{Access, StartError};

/// Every operation on the bus, with the schemas of their inputs and replies.
#[derive(Clone, Debug, Default)]
pub struct Catalogue {
    entries: Vec<Arc<Entry>>,
    contexts: BTreeMap<&'static str, &'static str>,
    pub(crate) schemas: Schemas,
}

impl Catalogue {
    /// All operations, in the order that they were declared.
    pub fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter()
    }

    /// The operations that an edge may offer: all that are not internal.
    pub fn exposed(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries().filter(|entry| entry.access() != Access::Internal)
    }

    /// The schemas that the entries refer to.
    pub fn schemas(&self) -> &Schemas {
        &self.schemas
    }

    /// What the services of a context say that it is for.
    pub fn about(&self, context: &str) -> &'static str {
        self.contexts.get(context).copied().unwrap_or_default()
    }

    pub(crate) fn describe(&mut self, context: &'static str, about: &'static str) {
        if !about.is_empty() {
            self.contexts.entry(context).or_insert(about);
        }
    }

    /// Fails if a service has declared this address before `second` does.
    pub(crate) fn require_free(
        &self,
        address: &'static str,
        second: &'static str,
    ) -> Result<(), StartError> {
        match self.entries().find(|earlier| earlier.spec.address == address) {
            Some(first) => {
                Err(StartError::DuplicateAddress { address, first: first.service(), second })
            }
            None => Ok(()),
        }
    }

    /// For an entry whose address is [free](Self::require_free).
    pub(crate) fn add(&mut self, entry: Arc<Entry>) -> Result<(), StartError> {
        if let Some(clash) = self.entries().find_map(|earlier| clash(earlier, &entry)) {
            return Err(clash);
        }
        self.entries.push(entry);
        Ok(())
    }
}

fn clash(earlier: &Entry, later: &Entry) -> Option<StartError> {
    let (first, second) = (earlier.spec.address, later.spec.address);
    let (a, b) = earlier.route().zip(later.route())?;
    // OpenAPI also forbids one path under two spellings, whatever the methods.
    let overlap = if a.path == b.path { a.method == b.method } else { a.same_outline(&b) };
    overlap.then(|| {
        let route = format!("{} {}", b.method.as_str(), b.path);
        StartError::DuplicateRoute { route, first, second }
    })
}
