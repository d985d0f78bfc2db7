//! Lifetimes, which settings give in seconds.

use jiff::{SignedDuration, Timestamp};

/// The time `seconds` after `start`.
pub fn after(start: Timestamp, seconds: u32) -> Timestamp {
    start.saturating_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}

/// The time `seconds` from now.
pub fn from_now(seconds: u32) -> Timestamp {
    after(Timestamp::now(), seconds)
}
