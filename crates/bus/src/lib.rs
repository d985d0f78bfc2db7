//! A message bus for loosely coupled services in one process.
//!
//! An [`Operation`] is a type with an [`Address`]. A [`Service`] handles some of them, on workers
//! that the bus starts, feeds, replaces and stops. A [`Context`] sends messages in someone's name.
//!
//! A service runs as one worker, as a pool, or as one processor for each key: see [`Workers`]. It
//! can subscribe to [`Event`]s by pattern and to texts by regex: see [`Manifest`].
//!
//! ```
//! use ebl_bus::{Bus, Context, Handle, Manifest, Result, Service, Workers, operation};
//!
//! /// Greet someone.
//! #[operation("lobby/greet/guest" -> String)]
//! struct Greet {
//!     name: String,
//! }
//!
//! struct Lobby;
//!
//! impl Service for Lobby {
//!     const CONTEXT: &str = "lobby";
//!
//!     fn declare(manifest: &mut Manifest<Self>) {
//!         manifest.handle::<Greet>();
//!     }
//! }
//!
//! impl Handle<Greet> for Lobby {
//!     async fn handle(&mut self, greet: Greet, _: &Context) -> Result<String> {
//!         Ok(format!("Welcome, {}!", greet.name))
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bus = Bus::builder().service(Workers::pool(8, || Lobby)).start()?;
//! assert_eq!(bus.context().call(Greet { name: "John".into() }).await?, "Welcome, John!");
//! bus.stop().await;
//! # Ok(()) }
//! ```

mod access;
mod adaptor;
mod address;
mod allowed;
mod attributes;
mod builder;
mod bus;
mod caller;
mod case_folding;
mod catalogue;
mod client;
mod context;
mod envelope;
mod error;
mod event;
mod fair_semaphore;
pub mod json;
mod key;
mod keying;
mod meter;
mod network;
mod operation;
mod payload;
#[doc(hidden)]
pub mod remote;
mod resource;
mod run;
mod service;
mod text;

pub use access::Rights;
pub use adaptor::Adaptor;
pub use address::{Address, Pattern};
pub use allowed::AllowedResources;
pub use attributes::{model, operation, service};
pub use builder::{Builder, StartError};
pub use bus::Bus;
pub use caller::{Actor, ActorKey, Caller, CallerKind};
pub use catalogue::{Catalogue, Entry, FieldType, Schemas};
pub use client::{Client, ClientStatus, ClientUid};
pub use context::Context;
pub use envelope::{Answer, Dispatch, Envelope};
pub use error::{Error, ErrorKind, Result};
pub use event::{Change, Event, Subscription};
pub use fair_semaphore::{FairPermit, FairSemaphore};
pub use key::{Key, Ownership, Saving, States};
pub use keying::KeyedBy;
pub use meter::Meter;
pub use network::network_of;
pub use operation::{Access, Method, Operation, Route, Spec};
pub use payload::{
    ByteStream, Inflow, Item, ItemStream, JsonStream, Listing, MergePatch, Output, Page, Paging,
    Precondition, Producer, Receivable, Reply, ReplyShape, Revision, Versioned, produce,
};
pub use resource::Resource;
pub use run::{Backoff, Load, Workers};
pub use service::{Callback, Handle, Manifest, Service};
pub use text::{Binding, Captures, Heard, Interest, Listener};

// For EBL's other crates, and not stable.
#[doc(hidden)]
pub use self::{case_folding::case_folding_bytes, run::LeaderCheck};
