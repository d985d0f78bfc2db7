//! Routes of your own beside the REST API: pages, webhooks of other programs, other protocols.
//!
//! Give an axum [`Router`] to [`App::routes`](crate::App::routes). A handler takes one of these
//! extractors, and calls operations through its context. It has no records: those are the services'.
//!
//! | Extractor | The caller |
//! |---|---|
//! | [`SignedIn`] | Holds a bearer token |
//! | [`Visitor`] | Has signed in on a client's pages |
//! | [`Webhook`] | Is a program that signs its calls |
//! | [`Anonymous`] | Is anybody |

#[doc(no_inline)]
pub use axum::{self, Router, response::Response, routing};

pub use crate::gateway::{Anonymous, Failure, SignedIn, Visitor, Webhook};

/// What a handler returns.
pub type Outcome<T = Response> = Result<T, Failure>;
