//! The `user` service: the people of each client.
//!
//! A username or an e-mail address belongs to one user of a client, whatever its letter case or
//! Unicode form, and is kept as it was typed.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod bulk;
mod create;
mod list;
mod lookup;
mod person;
mod profile;
mod record;
mod rules;
mod users;

use ebl_bus::Workers;

/// The workers of this context. Lookups, which every request needs, wait behind no other work,
/// and long work has pools of its own.
pub fn services() -> Vec<Workers> {
    vec![
        Workers::pool(256, || lookup::Lookup),
        Workers::pool(128, || users::Users),
        Workers::pool(32, || profile::Profiles),
        Workers::pool(2, || person::PersonExports).reserve(8).queue(64),
        Workers::pool(4, || bulk::Imports).reserve(32).queue(16),
    ]
}
