//! The back office of a web portal: configuration, sign-in, rights, clients, users and address
//! books, as services on a message bus behind a REST API.
//!
//! A program of your own is the built-in services plus yours, with the same command line:
//!
//! ```no_run
//! # use ebl::prelude::*;
//! # struct Tickets;
//! # impl Service for Tickets {
//! #     const CONTEXT: &str = "ticket";
//! #     fn declare(_: &mut Manifest<Self>) {}
//! # }
//! fn main() -> std::process::ExitCode {
//!     App::new().service(Workers::pool(16, || Tickets)).run()
//! }
//! ```

mod app;
mod bootstrap;
mod cli;
mod cluster;
mod data;
mod export;
mod gateway;
mod key;
mod key_rotation;
mod limits;
mod logging;
mod rights;
mod server;
mod settings;
pub mod testing;
pub mod web;

pub use app::App;
pub use ebl_api as api;
pub use ebl_bus as bus;
pub use ebl_migrations::{
    KeyRotation, Migration, for_each_record, in_each_client, in_each_client_by_uid, rewrite_each,
    upgrade_folder,
};
pub use ebl_store as store;
pub use export::csv;

/// What writing a service takes.
pub mod prelude {
    pub use std::time::Duration;

    pub use ebl_api::config::TypedSetting;
    pub use ebl_bus::{
        ByteStream, Captures, Context, Error, Event, Handle, Key, Manifest, MergePatch, Operation,
        Page, Paging, Result, Saving, Service, Spec, Versioned, Workers, model, operation, service,
    };
    pub use ebl_store::{Index, Job, Kind, ManifestExt, Query, Record, Stored, Tx, new_id, record};
    pub use jiff::Timestamp;
    pub use serde::{Deserialize, Serialize};
    pub use utoipa::ToSchema;
    // Macros look for these crates by name.
    pub use {ebl_bus, ebl_store, serde, serde_json, utoipa};

    pub use crate::{App, Migration};
}

#[cfg(doctest)]
#[doc = include_str!("../docs/extending.md")]
struct Tutorial;

#[cfg(doctest)]
#[doc = include_str!("../docs/services.md")]
struct Reference;

/// Programs that follow the manual of release 0.1.0 must keep compiling, so this copy never changes.
#[cfg(doctest)]
#[doc = include_str!("../tests/release/extending.md")]
struct ReleasedRecipe;
