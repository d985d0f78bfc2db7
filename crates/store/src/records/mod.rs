//! Typed records: how a kind is declared, read, searched and written.

mod audit;
mod erased;
mod index;
mod kind;
pub(crate) mod owner;
mod query;
mod read;
mod rewrite;
mod search;
pub(crate) mod table;
pub(crate) mod terms;
mod tx;
mod unknown_fields;
mod walk;
mod write;

pub(crate) use erased::{AnyRecord, RecordType};
pub(crate) use index::Scope;
pub use index::{Index, index_text};
pub use kind::{Kind, Record, is_id, new_id};
pub use query::Query;
pub use read::Records;
pub(crate) use rewrite::{RewrittenLater, is_rewritten_later};
pub(crate) use tx::{Attempts, FORGOTTEN, RETIRED, transact};
pub use tx::{Guard, Tx};
pub(crate) use write::MAX_KEY_BYTES;
