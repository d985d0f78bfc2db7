//! Makes a bus an agent on an Ivy bus, by version 3 of the Ivy protocol.
//!
//! Peers hear the texts of one client, and its subscribers hear theirs. Nothing else crosses,
//! because Ivy has no authentication. A malformed, endless or stalled peer loses only its own
//! connection.
//!
//! ```no_run
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bus = ebl_bus::Bus::builder().start()?;
//! let agent = ebl_ivy::Agent::new("gauge", "127.255.255.255:2010".parse()?)?;
//! let Err(failure) = agent.serve(&bus.context_of("ivy")).await;
//! # Err(failure.into()) }
//! ```

mod address;
mod agent;
mod discovery;
mod frame;
mod roster;
mod session;

pub use address::BusAddress;
pub use agent::Agent;
pub use roster::Peer;
