//! Signing in, and all that protects it.

mod attempts;
mod binary;
mod impersonation;
mod keys;
mod links;
mod passwords;
mod sessions;
pub(crate) mod support;
mod totp;
