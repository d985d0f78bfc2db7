//! Drives real servers over HTTP, as their users would.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod address;
mod authn;
mod carddav;
mod catalogue;
mod gateway;
mod mail;
mod oidc;
