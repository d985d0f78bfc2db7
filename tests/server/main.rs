//! Drives real servers over HTTP, as their users would.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod address;
mod authn;
mod binary;
mod caches;
mod carddav;
mod catalogue;
mod cli;
mod clients;
mod config;
mod console;
mod costs;
mod delegation;
mod durability;
mod escalation;
mod events;
mod fences;
mod gateway;
mod growth;
mod idempotency;
mod jobs;
mod limits;
mod mail;
mod metrics;
mod mounted;
mod moving_in;
mod oidc;
mod openapi;
mod owners;
mod quotas;
mod rights;
mod rights_model;
mod scim;
mod scopes;
mod settings;
mod sign_in;
mod support;
mod tenants;
mod texts;
mod trail;
mod user_import;
mod users;
mod webhooks;
