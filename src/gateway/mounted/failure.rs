//! The error of a mounted route.

use std::sync::Arc;

use axum::Extension;
use axum::response::{IntoResponse, Response};
use ebl_bus::Error;

use crate::gateway::problem::status_of;

/// What `?` makes of an [`Error`] in a handler. The caller gets a problem document, as from the
/// REST API, or a page that says what went wrong if the path lies below `/oidc/{client}`.
#[derive(Clone, Debug)]
pub struct Failure(Arc<Error>);

impl Failure {
    pub(super) fn error(&self) -> &Error {
        &self.0
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(Arc::new(error))
    }
}

/// The gateway writes the body, as it knows the request.
impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (status_of(self.0.kind()), Extension(self)).into_response()
    }
}
