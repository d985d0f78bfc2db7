//! Mail: a durable queue in front of an SMTP server, or of a folder of `.eml` files.
//!
//! A mail is on disk, encrypted, before its sender is answered. It is then delivered at least
//! once, across failures and restarts, unless it expires or the server refuses it for good.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod compose;
mod courier;
mod outlet;
mod queue;

use std::sync::Arc;

use ebl_bus::Workers;
pub use outlet::Outlet;
use tokio::sync::Notify;

/// The workers of the `mail` context. They need an [`Outlet`] shared on the bus.
pub fn services() -> Vec<Workers> {
    vec![Workers::pool(32, || queue::Queue)]
}

/// Tells the courier that there is new mail.
type Bell = Arc<Notify>;
