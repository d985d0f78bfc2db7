//! An answer that is no success.

use std::fmt;

use reqwest::Response;
use reqwest::header::LOCATION;
use serde::Deserialize;

/// What the server found wrong.
#[derive(Debug, Deserialize)]
pub(crate) struct Refusal {
    /// The other names are those of OAuth.
    #[serde(alias = "error")]
    code: String,
    #[serde(alias = "error_description")]
    detail: String,
    request_id: Option<String>,
}

impl Refusal {
    pub(super) async fn read(response: Response) -> Self {
        let (url, status) = (response.url(), response.status());
        let detail = match response.headers().get(LOCATION).and_then(|to| to.to_str().ok()) {
            Some(to) => format!("{url} redirects to {to}; give the server's own URL with --url"),
            None => format!("{url} answered {status}, and not as an EBL server does"),
        };
        let foreign = Self { code: status.as_str().into(), detail, request_id: None };
        response.json().await.unwrap_or(foreign)
    }

    /// The server's stable code, if `error` is a refusal.
    pub(crate) fn code_of(error: &anyhow::Error) -> Option<&str> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code.as_str())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, detail, request_id } = self;
        match (code.as_str(), request_id) {
            ("unauthenticated", _) => {
                write!(f, "the token has ended or is wrong; run `ebl login`, or check EBL_TOKEN")?;
                write!(f, " ({code})")
            }
            ("internal", Some(id)) => write!(f, "{detail}, {id} ({code})"),
            _ => write!(f, "{detail} ({code})"),
        }
    }
}

impl std::error::Error for Refusal {}

/// Takes a refusal with this code for "there is none".
pub(crate) fn or_none<T>(code: &str, answer: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match answer {
        Err(error) if Refusal::code_of(&error) == Some(code) => Ok(None),
        answer => answer.map(Some),
    }
}
