//! The `client` service: the portal's customer organisations, and their apps.
//!
//! A client is one record, so an idle one costs nothing. Deleting it retires its uid in the same
//! commit: its data is unreachable at once, and the store then removes it.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod apps;
mod clients;
mod record;
mod rules;

pub use apps::check_app;
use ebl_bus::Workers;

/// The workers of this context.
pub fn services() -> Vec<Workers> {
    vec![Workers::pool(256, || clients::Clients), Workers::pool(64, || apps::Apps)]
}
