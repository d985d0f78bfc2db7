//! What the service stores. A contact, its indexes, its file and its event change in one commit.

mod book;
mod card;
mod contact;
mod content;
pub(crate) mod groups;

pub(crate) use book::BookRecord;
pub(crate) use card::CardRecord;
pub(crate) use contact::{ContactRecord, FileRecord};
pub(crate) use content::{Content, check_limits, json_size};
