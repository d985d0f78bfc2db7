//! An error as it crosses to another process. Its cause stays behind, in the log.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// All of an [`Error`] that its caller may see.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fault {
    kind: ErrorKind,
    code: Option<String>,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            kind: error.kind(),
            code: Some(error.code().into()),
            detail: error.detail().into(),
            retry_after_ms: error.retry_after().and_then(|wait| wait.as_millis().try_into().ok()),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let mut error = match fault.kind {
            ErrorKind::Internal => Self::internal(format!("in another process: {}", fault.detail)),
            kind => Self::new(kind, fault.detail),
        };
        if let Some(code) = fault.code {
            error = error.with_code(code);
        }
        if let Some(wait) = fault.retry_after_ms {
            error = error.with_retry_after(Duration::from_millis(wait));
        }
        error
    }
}
