//! Growing pauses between tries.

use std::time::Duration;

/// Pauses that double from a tenth of a second up to half a minute.
#[derive(Clone, Debug, Default)]
pub struct Backoff {
    last: Duration,
}

impl Backoff {
    const SHORTEST: Duration = Duration::from_millis(100);
    pub(crate) const LONGEST: Duration = Duration::from_secs(30);

    /// How long to pause after one more failure.
    pub fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(Self::SHORTEST, Self::LONGEST);
        self.last
    }
}
