//! Contacts as rows: those of mail programs and CRMs, of a person's own spreadsheet, and EBL's own.
//!
//! A value is never dropped in silence: a column that is not understood is reported once it holds one.

mod cells;
mod names;
mod outlook;
mod read;
mod write;

pub(crate) use read::{Table, has_header};
pub(crate) use write::Layout;

#[cfg(test)]
pub(crate) mod tests;
