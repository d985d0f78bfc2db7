//! Why a request is refused, in WebDAV's own format.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use ebl_bus::{Context, Error, ErrorKind};
use ebl_store::QUOTA_EXCEEDED;

use super::xml::{self, escape};
use crate::gateway::problem::{log_if_internal, status_of};

pub(super) const VALID_SYNC_TOKEN: &str = "<D:valid-sync-token/>";

pub(super) struct Fault {
    status: StatusCode,
    /// The element that names the precondition which failed.
    condition: &'static str,
    cause: Option<Error>,
}

impl Fault {
    pub(super) fn condition(status: StatusCode, condition: &'static str) -> Self {
        Self { status, condition, cause: None }
    }

    pub(super) fn log(&self, cx: &Context) {
        self.cause.iter().for_each(|cause| log_if_internal(cause, Some(cx)));
    }

    pub(super) fn if_too_large(self, condition: &'static str) -> Self {
        if self.status == StatusCode::PAYLOAD_TOO_LARGE { Self { condition, ..self } } else { self }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let (status, condition) = match (error.code(), error.kind()) {
            // Thunderbird starts over only on 400. DAVx5 looks for the condition, with any status.
            ("invalid_token", ErrorKind::Invalid) => (StatusCode::BAD_REQUEST, VALID_SYNC_TOKEN),
            ("invalid_vcard", _) => (StatusCode::FORBIDDEN, "<C:valid-address-data/>"),
            ("uid_conflict", _) => (StatusCode::CONFLICT, "<C:no-uid-conflict/>"),
            (QUOTA_EXCEEDED, _) => (StatusCode::INSUFFICIENT_STORAGE, "<D:quota-not-exceeded/>"),
            (_, ErrorKind::Forbidden) => (StatusCode::FORBIDDEN, "<D:need-privileges/>"),
            (_, ErrorKind::Invalid) => (StatusCode::BAD_REQUEST, ""),
            (_, kind) => (status_of(kind), ""),
        };
        Self { status, condition, cause: Some(error) }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let detail = self
            .cause
            .as_ref()
            .map(|cause| format!("<E:detail>{}</E:detail>", escape(cause.detail())));
        let body =
            xml::open("D:error") + self.condition + &detail.unwrap_or_default() + "</D:error>";
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(WWW_AUTHENTICATE, "Basic realm=\"EBL\", charset=\"UTF-8\"")]);
        let wait =
            self.cause.and_then(|cause| cause.retry_after()).map(|wait| wait.as_secs().max(1));
        let wait = wait.or((self.status == StatusCode::SERVICE_UNAVAILABLE).then_some(1));
        let wait = wait.map(|seconds| [(RETRY_AFTER, seconds.to_string())]);
        (self.status, challenge, wait, [(CONTENT_TYPE, xml::MEDIA_TYPE)], body).into_response()
    }
}
