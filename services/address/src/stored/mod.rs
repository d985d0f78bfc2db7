//! What the service stores. A contact, its indexes, its file and its event change in one commit.

mod book;
mod card;
mod contact;

pub(crate) use book::BookRecord;
pub(crate) use card::CardRecord;
pub(crate) use contact::{ContactRecord, FileRecord, check_limits};
