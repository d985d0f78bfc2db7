//! The OpenID Connect provider, as apps and browsers meet it.

mod authorize;
mod issuers;
mod libraries;
mod pages;
mod repeats;
pub(crate) mod support;
mod tokens;
