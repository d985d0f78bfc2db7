//! The `client` service: the portal's customer organisations, and their apps.
//!
//! A client is one record, so an idle one costs nothing. Deleting it takes its slug away, by which
//! all requests reach it. Purging it retires its uid, and the store then removes its data.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod apps;
mod claims;
mod clients;
mod creation;
mod deletion;
mod lookup;
mod record;
mod rules;
mod template;

pub use apps::check_app;
use ebl_bus::Workers;

/// The workers of this context.
pub fn services() -> Vec<Workers> {
    let lookup = lookup::Lookup::default();
    vec![
        Workers::pool(64, || clients::Clients),
        Workers::pool(256, move || lookup.clone()),
        // Apart, as the services that it calls look clients up.
        Workers::pool(32, || creation::Creation),
        Workers::pool(8, || deletion::Deletion),
        Workers::pool(64, || apps::Apps),
    ]
}
