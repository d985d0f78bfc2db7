//! Mail: a durable queue in front of an SMTP server, or of a folder of `.eml` files.
//!
//! A mail is on disk, encrypted, before its sender is answered. It is then delivered at least
//! once, across failures and restarts, unless it expires or the server refuses it for good.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod branding;
mod compose;
mod delivery;
mod folder;
mod holders;
mod queue;
mod smtp;
mod transport;

use ebl_bus::Workers;
pub use transport::MailTransport;

/// The workers of the `mail` context. They need a [`MailTransport`] shared on the bus.
pub fn services() -> Vec<Workers> {
    vec![Workers::pool(32, || queue::Queue)]
}
