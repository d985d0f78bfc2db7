//! Errors as RFC 9457 problem details.

use axum::Json;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use ebl_bus::{Context, Error, ErrorKind};
use serde::Serialize;
use utoipa::ToSchema;

pub(super) const MEDIA_TYPE: &str = "application/problem+json";
/// The code of a body that came too slowly, which HTTP has a status for.
pub(super) const REQUEST_TIMEOUT: &str = "request_timeout";

/// What went wrong.
#[derive(Serialize, ToSchema)]
pub(super) struct Problem {
    /// Always `about:blank`: programs go by `code`.
    r#type: &'static str,
    /// The name of the status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// A stable name for the error, such as `not_found` or `mfa_required`.
    code: String,
    /// What is wrong, and what to do about it.
    detail: String,
    /// The request's id, under which the server's log and the audit trail know it.
    request_id: Option<String>,
    #[serde(skip)]
    retry_after_seconds: Option<u64>,
}

/// The status that stands for a kind of error.
pub(super) fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Unreadable => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Stale => StatusCode::PRECONDITION_FAILED,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::UnsupportedMedia => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Overloaded | ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        ErrorKind::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// The caller is told little about a fault of the server, so the log is told all.
pub(super) fn log_if_internal(error: &Error, cx: Option<&Context>) {
    if error.kind() == ErrorKind::Internal {
        let request_id = cx.map(Context::request_id);
        tracing::error!(request_id, "a request failed: {error:#}");
    }
}

impl Problem {
    pub(super) fn new(error: &Error, cx: &Context) -> Self {
        log_if_internal(error, Some(cx));
        let status = match error.code() {
            REQUEST_TIMEOUT => StatusCode::REQUEST_TIMEOUT,
            _ => status_of(error.kind()),
        };
        let may_retry =
            [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&status);
        let wait = error.retry_after().unwrap_or_default().as_secs_f64().ceil() as u64;
        let retry_after_seconds = may_retry.then_some(wait.max(1));
        Self { retry_after_seconds, ..Self::plain(status, error.code(), error.detail()).of(cx) }
    }

    pub(super) fn plain(status: StatusCode, code: &str, detail: &str) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: code.into(),
            detail: detail.into(),
            request_id: None,
            retry_after_seconds: None,
        }
    }

    pub(super) fn of(self, cx: &Context) -> Self {
        Self { request_id: Some(cx.request_id().into()), ..self }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, [(CONTENT_TYPE, MEDIA_TYPE)], Json(&self)).into_response();
        let headers = response.headers_mut();
        headers.extend(self.retry_after_seconds.map(|seconds| (RETRY_AFTER, seconds.into())));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
