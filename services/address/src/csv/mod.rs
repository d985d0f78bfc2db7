//! Contacts as rows: those of Google, of Outlook, of a person's own spreadsheet, and EBL's own.
//!
//! A value is never dropped in silence: a column that is not understood is reported once it holds one.

mod cells;
mod read;
mod write;

pub(crate) use read::read;
pub(crate) use write::Layout;

#[cfg(test)]
mod tests;
