//! Typed records: how a kind is declared, read, searched and written.

mod audit;
mod index;
mod kind;
pub(crate) mod owner;
mod query;
mod read;
mod search;
pub(crate) mod table;
pub(crate) mod terms;
mod tx;

pub(crate) use index::Scope;
pub use index::{Index, index_text};
pub use kind::{Kind, Record, is_id, new_id};
pub use query::Query;
pub use read::Records;
pub(crate) use tx::{FORGOTTEN, MAX_KEY_BYTES, RETIRED, retry, transact};
pub use tx::{Guard, Tx};
