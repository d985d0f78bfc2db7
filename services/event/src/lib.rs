//! The `event` service: the log as an audit trail, its retention, and webhooks.
//!
//! An event leaves the server only as its reader may see it: never an internal one, and with the
//! values before and after only where the reader may get that record.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod export;
mod names;
mod person;
mod retention;
mod trail;
mod visibility;
mod webhook;

use ebl_bus::Workers;

/// The workers of this context.
pub fn services() -> Vec<Workers> {
    vec![
        Workers::pool(32, || trail::Trail),
        Workers::pool(2, || person::PersonExports).reserve(8),
        Workers::pool(16, || webhook::Webhooks),
        Workers::pool(2, || webhook::Dispatcher),
        Workers::single(|| retention::Retention),
    ]
}
