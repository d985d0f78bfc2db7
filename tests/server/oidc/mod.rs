//! The OpenID Connect provider, as apps and browsers meet it.

mod authorize;
mod issuers;
mod pages;
pub(crate) mod support;
mod tokens;
