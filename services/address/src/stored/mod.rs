//! What the service stores. A contact, its indexes, its file and its event change in one commit.

mod book;
mod card;
mod contact;
mod content;
mod file;
pub(crate) mod groups;
mod imported;

pub(crate) use book::BookRecord;
pub(crate) use card::CardRecord;
pub(crate) use contact::{Absorbed, ContactRecord};
pub(crate) use content::{Content, check_limits, json_size};
pub(crate) use file::{FileRecord, Horizon};
pub(crate) use imported::Imported;
