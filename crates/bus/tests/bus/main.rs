//! The bus through its public API. The clock is paused, so time passes only when all tasks wait.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod adaptors;
mod bridges;
mod events;
mod keyed;
mod layers;
mod messages;
mod pools;
mod probe;
mod start;
mod stop;
mod streams;
mod stress;
mod tasks;
mod texts;
