//! The `config` service: JSON values in three layers, with history, schemas and secrets.
//!
//! A user's value holds over their client's, and that over the server's default, unless the
//! default is locked. A secret is encrypted at rest and masked everywhere but in `reveal`.
//!
//! This crate serves the `ebl` binary, and its Rust API is not stable.

mod changes;
mod defaults;
mod effective;
mod entry;
mod guard;
mod history;
mod preferences;
mod quota;
mod schema;
mod secrecy;
mod settings;
mod transfer;
mod watch;
mod write;

use ebl_bus::Workers;
pub use schema::check as check_value;

/// The workers of this context.
pub fn services() -> Vec<Workers> {
    let settings = settings::Settings::default();
    vec![
        Workers::pool(256, move || settings.clone()),
        Workers::pool(128, || changes::Changes).reserve(256),
        Workers::pool(32, || defaults::Defaults),
        Workers::pool(128, || preferences::Preferences),
    ]
}
