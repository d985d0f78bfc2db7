//! An event as the log keeps it: the facts for good, and the values apart so they can be erased.

use std::sync::Arc;

use ebl_bus::{Address, Error, Event, Result};
use serde::{Deserialize, Serialize};

use crate::keys::{self, Key};
use crate::kv::{NewEvent, Store};
use crate::records::table::split_line;

/// An event in the log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogEntry {
    /// The event. As read from the log, its changes name the fields and have no values.
    pub event: Event,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    person: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    internal: bool,
    #[serde(skip)]
    number: u64,
}

impl LogEntry {
    /// An entry for the audit trail.
    pub fn new(event: Event) -> Self {
        Self { event, person: None, owner: None, internal: false, number: 0 }
    }

    /// Keeps it for subscribers within the server: no edge shows it.
    #[must_use]
    pub fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    /// Names the user whose details its values are, so that they are erased with that user.
    #[must_use]
    pub(crate) fn of_person(self, person: Option<String>) -> Self {
        Self { person, ..self }
    }

    /// Names the owner of the record that it is about, whose own-only grants then cover it.
    #[must_use]
    pub fn owned_by(self, owner: Option<String>) -> Self {
        Self { owner, ..self }
    }

    /// Its place in the log, counted from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether it must stay within the server.
    pub fn is_internal(&self) -> bool {
        self.internal
    }

    /// The user whose details its values are.
    pub fn person(&self) -> Option<&str> {
        self.person.as_deref()
    }

    /// Who owned its record once it had happened, if that is of an [owned](crate::Kind::owned) kind.
    pub fn owner(&self) -> Option<&str> {
        self.owner.as_deref()
    }

    pub(super) fn values_prefix(&self) -> Key {
        let Event { address, client_uid, resource, .. } = &self.event;
        keys::values_about(client_uid, self.person(), address.context(), resource.as_ref())
            .parts(["", address.noun()])
    }

    pub(crate) async fn is_forgotten(&self, store: &dyn Store) -> Result<bool> {
        let Some(person) = self.person() else { return Ok(false) };
        Ok(store.get(&keys::forgotten(&self.event.client_uid, person)).await?.is_some())
    }

    pub(crate) fn drop_values(&mut self) {
        for change in &mut self.event.changes {
            (change.before, change.after) = (None, None);
        }
    }

    pub(crate) fn into_cells(mut self) -> Result<NewEvent> {
        let mut cells = vec![(keys::events_of(&self.event.client_uid), Arc::default())];
        let changes = &self.event.changes;
        if changes.iter().any(|change| change.before.is_some() || change.after.is_some()) {
            let values = serde_json::to_vec(changes).map_err(Error::internal)?;
            self.drop_values();
            cells.push((self.values_prefix(), values.into()));
        }
        let mut facts = format!("{}\n", self.event.address).into_bytes();
        serde_json::to_writer(&mut facts, &self).map_err(Error::internal)?;
        cells.push((keys::events(), facts.into()));
        Ok(cells)
    }

    /// Reads no more than the first line, which is all that most subscribers need.
    pub(super) fn address_of(stored: &[u8]) -> Result<Address> {
        str::from_utf8(split_line(stored)?.0).map_err(Error::internal)?.parse()
    }

    pub(crate) fn decode(number: u64, stored: &[u8]) -> Result<Self> {
        let mut entry: Self = crate::records::table::decode(stored)?;
        (entry.number, entry.event.id) = (number, number.to_string());
        Ok(entry)
    }
}

impl From<Event> for LogEntry {
    fn from(event: Event) -> Self {
        Self::new(event)
    }
}
