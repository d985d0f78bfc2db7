//! What messages carry. In one process a payload stays a typed value; only an edge encodes it.

mod page;
mod patch;
mod reply;
mod stream;
mod versioned;

pub use page::{Listing, Page, Paging};
pub use patch::MergePatch;
pub use reply::{Item, Output, Reply, ReplyShape};
pub(crate) use stream::Recheck;
pub use stream::{ByteStream, Inflow, ItemStream};
pub use versioned::{Precondition, Revision, Versioned};

use crate::{Error, Result};

/// Reads a value, naming the field at fault.
pub(crate) fn from_json<T: serde::de::DeserializeOwned>(json: serde_json::Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| match error.path().iter().len() {
        0 => Error::invalid(error.inner().to_string()),
        _ => Error::invalid(format!("`{}`: {}", error.path(), error.inner())),
    })
}
