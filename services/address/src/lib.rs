//! Address books that take the files people really have, and lose nothing of them.
//!
//! A contact is its own vCard text. The JSON form, the indexes and the exports are views of that
//! text, and an edit rewrites only the properties that it changes.
//!
//! Each of these modules knows only those before it: `date`, `vcard`, `form`, `columns`, `reading`,
//! and then the readers: `parse` for vCard, `csv` and `ldif`.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod android;
mod card_date;
mod columns;
mod csv;
mod date;
mod file;
mod form;
mod format;
#[doc(hidden)]
pub mod fuzz;
mod identity;
mod ldif;
mod likeness;
mod merge;
mod migrations;
mod parse;
mod reading;
mod sameness;
mod service;
mod stored;
mod vcard;

use ebl_bus::Workers;

/// The workers of this service. Work on a whole book and imports each have a pool of their own, so
/// that no quick call waits behind them.
pub fn services() -> Vec<Workers> {
    vec![
        Workers::pool(128, || service::Addresses),
        Workers::pool(16, || service::Bulk).reserve(32),
        Workers::pool(8, || service::Imports).queue(32).reserve(32),
    ]
}
