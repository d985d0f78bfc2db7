//! An event as the log keeps it: the facts for good, and the values apart so they can be erased.

use std::sync::Arc;

use ebl_bus::{Address, Change, Client, Error, Event, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::keys::{self, Key};
use crate::kv::{NewEvent, Store};
use crate::records::table::split_line;

/// Among an event's values, this stands for its source. No record has such a field.
const SOURCE: &str = "\0source";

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
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_source: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    restored_at: Option<Timestamp>,
    #[serde(skip)]
    number: u64,
}

impl LogEntry {
    /// An entry for the audit trail.
    pub fn new(event: Event) -> Self {
        let (person, owner, restored_at) = (None, None, None);
        Self { event, person, owner, internal: false, has_source: false, restored_at, number: 0 }
    }

    /// Keeps it for subscribers within the server: no edge shows it.
    #[must_use]
    pub fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    /// Names the user whose details its values are, so that they are erased with that user.
    /// Its [`source`](Event::source) is one of them.
    #[must_use]
    pub fn of_person(self, person: Option<String>) -> Self {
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

    /// Whether it is history that came with a client's backup. It has not happened here, so it is
    /// for that client's audit trail alone, and no subscriber gets it.
    pub fn is_restored(&self) -> bool {
        self.restored_at.is_some()
    }

    /// Whether [`Log::with_values`](crate::Log::with_values) may give it a source.
    pub fn has_source(&self) -> bool {
        self.has_source
    }

    pub(super) fn logged_at(&self) -> Timestamp {
        self.restored_at.unwrap_or(self.event.time)
    }

    /// It as the history of `client`, whatever it says of itself.
    pub(crate) fn restored_into(mut self, client: &Client, now: Timestamp) -> Self {
        let event = &mut self.event;
        if event.actor.client == event.client {
            event.actor.client = client.id().into();
        }
        (event.client, event.client_uid) = (client.id().into(), client.uid().into());
        // Retention would wait at a time that is yet to come.
        (event.id, event.time) = (String::new(), event.time.min(now));
        Self { restored_at: Some(now), ..self }
    }

    /// The event with the values that [`into_cells`](Self::into_cells) has kept apart.
    pub(super) fn joined_with(self, values: &[u8]) -> Result<Event> {
        let mut event = self.event;
        event.changes = serde_json::from_slice(values).map_err(Error::internal)?;
        let source = event.changes.pop_if(|change| change.field == SOURCE);
        event.source = source.and_then(|source| Some(source.after?.as_str()?.into()));
        Ok(event)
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
        let source = self.event.source.take().map(|address| {
            let mut source = Change::new(SOURCE);
            source.after = Some(address.into());
            source
        });
        self.has_source = source.is_some();
        let changes = Vec::from_iter(self.event.changes.iter().chain(&source));
        if changes.iter().any(|change| change.before.is_some() || change.after.is_some()) {
            let values = serde_json::to_vec(&changes).map_err(Error::internal)?;
            self.drop_values();
            cells.push((self.values_prefix(), values.into()));
        }
        let mut facts = Vec::with_capacity(1024);
        facts.extend([self.event.address.as_str(), "\n"].iter().flat_map(|text| text.bytes()));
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
