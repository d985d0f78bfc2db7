//! Errors for two readers: the caller gets a stable code and advice, the log gets the cause.

use std::borrow::Cow;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// The result of anything done on the bus.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a message was refused or failed.
#[derive(Debug)]
pub struct Error(Box<Inner>);

#[derive(Debug)]
struct Inner {
    kind: ErrorKind,
    code: Cow<'static, str>,
    detail: String,
    retry_after: Option<Duration>,
    cause: Option<Cause>,
    /// A fault passes through every handler that waits for it, and the first one logs it.
    is_logged: AtomicBool,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident => $code:ident,)*) => {
        /// The broad class of an [`Error`], which decides how an edge reports it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum ErrorKind {
            $($(#[$doc])* $kind,)*
            /// A fault of the server. Its cause is logged and never shown to the caller.
            Internal,
        }

        impl ErrorKind {
            /// In the order of their discriminants.
            pub(crate) const ALL: &[Self] = &[$(Self::$kind,)* Self::Internal];

            /// The code of an error of this kind that has none of its own.
            pub fn code(self) -> &'static str {
                match self {
                    $(Self::$kind => stringify!($code),)*
                    Self::Internal => "internal",
                }
            }
        }

        impl Error {
            $(
                $(#[$doc])*
                pub fn $code(detail: impl Into<String>) -> Self {
                    Self::new(ErrorKind::$kind, detail.into())
                }
            )*
        }
    };
}

kinds! {
    /// The input could not be read at all.
    Unreadable => unreadable,
    /// The caller is not signed in.
    Unauthenticated => unauthenticated,
    /// The caller may not do this.
    Forbidden => forbidden,
    /// There is no such thing.
    NotFound => not_found,
    /// The request contradicts what is stored.
    Conflict => conflict,
    /// The record has changed since the caller read it.
    Stale => stale,
    /// The input is past a stated limit.
    TooLarge => too_large,
    /// The input is of a media type that the operation does not take.
    UnsupportedMedia => unsupported_media,
    /// The input was read but breaks a rule.
    Invalid => invalid,
    /// The caller must slow down.
    RateLimited => rate_limited,
    /// A queue was full, so the message never arrived.
    Overloaded => overloaded,
    /// Something that the work needs is out of service.
    Unavailable => unavailable,
    /// The deadline passed. The outcome is unknown.
    DeadlineExceeded => deadline_exceeded,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, detail: String) -> Self {
        let (code, is_logged) = (kind.code().into(), false.into());
        Self(Box::new(Inner { kind, code, detail, retry_after: None, cause: None, is_logged }))
    }

    /// A fault of the server. `cause` is logged and never shown to the caller.
    pub fn internal(cause: impl Into<Cause>) -> Self {
        let detail = "the server failed; its log has the cause under this request's id";
        Self::new(ErrorKind::Internal, detail.into()).caused_by(cause)
    }

    /// Gives the error a more exact code than its kind's, for programs to tell it by.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<Cow<'static, str>>) -> Self {
        self.0.code = code.into();
        self
    }

    /// Says when another try may succeed.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// Attaches the cause, for the log.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Into<Cause>) -> Self {
        self.0.cause = Some(cause.into());
        self
    }

    /// The broad class.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The stable code, such as `not_found` or `mfa_required`.
    pub fn code(&self) -> &str {
        &self.0.code
    }

    /// What went wrong and what to do about it. Safe to show to the caller.
    pub fn detail(&self) -> &str {
        &self.0.detail
    }

    /// When another try may succeed, if that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Tells whether it has been logged before.
    pub(crate) fn mark_logged(&self) -> bool {
        self.0.is_logged.swap(true, Ordering::Relaxed)
    }
}

/// Writes the detail; the alternate form `{:#}` adds the causes, for the log.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.detail())?;
        if f.alternate() {
            let first = std::error::Error::source(self);
            for cause in std::iter::successors(first, |cause| cause.source()) {
                write!(f, ": {cause}")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}
