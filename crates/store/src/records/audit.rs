//! The event that a write logs.

use ebl_bus::{Change, Client, Context, Event, Result};
use serde_json::{Map, Value};

use super::AnyRecord;
use super::owner::owner_of;
use crate::log::LogEntry;

/// The entry for a record going from `before` to `after`, with the values of what changed.
pub(super) fn entry(
    before: Option<&dyn AnyRecord>,
    after: Option<&dyn AnyRecord>,
    cx: &Context,
) -> Result<Option<LogEntry>> {
    let (verb, record) = match (before, after) {
        (None, None) => return Ok(None),
        (None, Some(record)) => ("created", record),
        (Some(_), Some(record)) => ("updated", record),
        (Some(record), None) => ("deleted", record),
    };
    let kind = record.kind();
    if kind.is_silent {
        return Ok(None);
    }
    let address = [cx.service(), verb, kind.noun].join("/").try_into()?;
    let home = kind.is_server_wide.then(|| record.home().unwrap_or_else(Client::system));
    let mut event = match home.filter(|home| home.uid() != cx.client().uid()) {
        Some(home) => Event::new(address, &cx.in_client(home)),
        None => Event::new(address, cx),
    };
    event.resource = Some(record.resource());
    event.record_id = Some(record.id());
    event.changes = changes(fields(before), fields(after));
    Ok(Some(LogEntry::new(event).of_person(record.person()).owned_by(owner_of(record))))
}

/// Those that have values.
fn fields(record: Option<&dyn AnyRecord>) -> Map<String, Value> {
    let Some(Value::Object(mut fields)) = record.map(AnyRecord::audited) else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

fn changes(mut before: Map<String, Value>, after: Map<String, Value>) -> Vec<Change> {
    let mut pairs: Vec<_> =
        after.into_iter().map(|(field, new)| (before.remove(&field), Some(new), field)).collect();
    pairs.extend(before.into_iter().map(|(field, old)| (Some(old), None, field)));
    let change = |(before, after, field): (_, _, String)| {
        let mut change = Change::new(field);
        (change.before, change.after) = (before, after);
        change
    };
    pairs.into_iter().filter(|(before, after, _)| before != after).map(change).collect()
}
