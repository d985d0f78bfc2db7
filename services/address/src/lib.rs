//! Address books that take the files people really have, and lose nothing of them.
//!
//! A contact is its own vCard text. The JSON form, the indexes and the exports are views of that
//! text, and an edit rewrites only the properties that it changes.
//!
//! Register both services: files go through [`Transfers`], so that no other call waits behind one.

mod csv;
mod date;
mod file;
mod form;
mod likeness;
mod merge;
mod reading;
mod service;
mod stored;
mod vcard;

pub use service::{Addresses, Transfers};
