//! Signing in, and all that protects it.

mod attempts;
mod binary;
mod keys;
mod links;
mod passwords;
mod sessions;
pub(crate) mod support;
mod totp;
