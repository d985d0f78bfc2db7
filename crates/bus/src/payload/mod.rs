//! What messages carry. In one process a payload stays a typed value; only an edge encodes it.

mod decode;
mod json_stream;
mod page;
mod patch;
mod produce;
mod reader;
mod receivable;
mod reply;
mod stream;
mod versioned;

pub(crate) use decode::from_json;
pub use json_stream::JsonStream;
pub use page::{Listing, Page, Paging};
pub use patch::MergePatch;
pub use produce::{Producer, produce};
pub use receivable::Receivable;
pub use reply::{Item, Output, Reply, ReplyShape};
pub(crate) use stream::Recheck;
pub use stream::{ByteStream, Inflow, ItemStream};
pub use versioned::{Precondition, Revision, Versioned};
