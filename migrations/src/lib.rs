//! Brings stored data up to the format that the program expects, before any request is served.
//!
//! Each context has a version: the number of its last step. Built-in and users' services declare
//! steps alike, numbered from 1, and never change one that has been released.
//!
//! ```
//! # use ebl_bus::{Manifest, Service};
//! # use ebl_store::{Kind, Record};
//! use ebl_migrations::Migration;
//! # #[derive(serde::Serialize, serde::Deserialize)] struct Ticket { id: String, priority: u8 }
//! # impl Record for Ticket {
//! #     const KIND: Kind = Kind::new("ticket");
//! #     fn id(&self) -> String { self.id.clone() }
//! # }
//! # struct Tickets;
//!
//! impl Service for Tickets {
//!     const CONTEXT: &str = "ticket";
//!
//!     fn declare(manifest: &mut Manifest<Self>) {
//!         manifest.annex(Migration::rewrite::<Ticket>(1, "add priorities", |ticket| {
//!             ticket["priority"] = 3.into();
//!             Ok(())
//!         }));
//!     }
//! }
//! ```

mod backup;
mod client;
mod each;
mod folder;
mod progress;
mod rotation;
mod runner;
mod step;
mod store_wide;
mod usage;

#[doc(hidden)]
pub use backup::{Backup, restore, verify_backup};
pub use client::{Versions, reseal};
pub use each::{for_each_record, in_each_client, in_each_client_by_uid, rewrite_each};
pub use folder::upgrade_folder;
pub use rotation::KeyRotation;
pub use runner::{MigrationError, migrate};
pub use step::Migration;
#[doc(hidden)]
pub use usage::recount;
