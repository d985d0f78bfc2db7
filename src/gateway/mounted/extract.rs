//! The extractors that give a handler its caller and its client.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use ebl_bus::{CallerKind, Context, Error};

use super::Failure;
use crate::gateway::request::{context_of, in_named_client, not_signed_in};

/// What came of the request's bearer token.
#[derive(Clone)]
pub(super) struct TokenHolder(pub(super) Result<Context, Failure>);

/// The context of whoever holds the request's bearer token, so that each call is checked against
/// their grants. It is in the client that `{client}` in the route names, or else in their own.
///
/// A request without a working token gets 401.
pub struct SignedIn(pub Context);

impl<S: Sync> FromRequestParts<S> for SignedIn {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let holder = parts.extensions.get::<TokenHolder>().cloned();
        let cx = holder.ok_or_else(|| Error::internal("mount this route with App::routes"))?.0?;
        if cx.caller().kind() == CallerKind::Anonymous {
            return Err(not_signed_in().into());
        }
        Ok(Self(in_named_client(&cx.in_client(cx.caller().client().clone()), parts).await?))
    }
}

/// The context of a stranger, who can call public operations. It is in the client that `{client}`
/// in the route names, or else in `system`.
///
/// A request for a client that is unknown or suspended gets 404.
pub struct Anonymous(pub Context);

impl<S: Sync> FromRequestParts<S> for Anonymous {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Failure> {
        let cx = in_named_client(&context_of(parts)?, parts).await?;
        if !cx.client().is_active() {
            return Err(Error::not_found("there is no such client").into());
        }
        Ok(Self(cx))
    }
}
