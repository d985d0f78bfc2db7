//! The operations and events of the built-in services. Services know each other only by these.
//!
//! Inputs and replies may gain fields, so they are built with `new`, which takes the required
//! ones, and the rest are set afterwards.

pub mod address;
pub mod authn;
pub mod authz;
pub mod brand;
pub mod client;
pub mod columns;
pub mod config;
mod csv;
pub mod event;
pub mod federation;
pub mod import_memory;
pub mod json_schema;
pub mod language;
mod limits;
mod lookup;
pub mod mail;
pub mod offload;
pub mod oidc;
mod optional;
pub mod pages;
mod public_url;
pub mod scim;
mod subject;
mod text;
pub mod user;

pub use csv::csv;
pub use limits::Limits;
pub use lookup::Lookup;
pub use optional::ask_or_default;
pub use public_url::PublicUrl;
pub use subject::Subject;
pub use text::{Email, Name, Secret, Slug};

/// What the macros of this crate refer to.
#[doc(hidden)]
pub mod __private {
    pub use {ebl_bus, serde_json};
}
