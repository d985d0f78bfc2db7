//! What messages carry. In one process a payload stays a typed value; only an edge encodes it.

mod page;
mod patch;
mod receivable;
mod reply;
mod stream;
mod versioned;

pub use page::{Listing, Page, Paging};
pub use patch::MergePatch;
pub use receivable::Receivable;
pub use reply::{Item, Output, Reply, ReplyShape};
pub(crate) use stream::Recheck;
pub use stream::{ByteStream, Inflow, ItemStream};
pub use versioned::{Precondition, Revision, Versioned};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

/// Reads a value, naming the field at fault.
pub(crate) fn from_json<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_path_to_error::deserialize(&json).map_err(|error| {
        let fault = error.inner().to_string();
        let field = match error.path().iter().len() {
            0 => culprit(&json, &fault, |json| Some(T::deserialize(json).err()?.to_string())),
            _ => Some(error.path().to_string()),
        };
        match field.filter(|field| !fault.starts_with(&format!("`{field}`"))) {
            Some(field) => Error::invalid(format!("`{field}`: {fault}")),
            None => Error::invalid(fault),
        }
    })
}

/// Serde loses the path within a flattened part. The field at fault is the one without which the
/// error changes, best to something other than that field being missing.
fn culprit(json: &Value, fault: &str, fault_of: fn(&Value) -> Option<String>) -> Option<String> {
    const MAX_TRIES: usize = 64;
    let members = json.as_object().filter(|members| members.len() <= MAX_TRIES)?;
    let fault_without = |field: &String| {
        let mut rest = members.clone();
        rest.shift_remove(field);
        fault_of(&rest.into())
    };
    let is_missing = |fault: &str| fault.starts_with("missing field");
    let changed: Vec<_> = members
        .keys()
        .map(|field| (field, fault_without(field)))
        .filter(|(_, other)| !is_missing(fault) && other.as_deref() != Some(fault))
        .collect();
    let surest = changed.iter().find(|(_, other)| !other.as_deref().is_some_and(is_missing));
    surest.or(changed.last()).map(|(field, _)| (*field).clone())
}
