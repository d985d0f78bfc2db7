//! Keeps work on large input off the runtime's threads, and bounds how much of it runs at once.
//!
//! Such work takes several times its input in memory. One client can have half the permits at
//! most, so another's work never waits behind its queue.

use std::sync::LazyLock;

use ebl_bus::{Context, FairPermit, FairSemaphore, Result};

/// Work on this many bytes is quicker than a change of threads is worth.
const INLINE_BYTES: usize = 16 << 10;
const BYTES_PER_PERMIT: usize = 256 << 10;

static PERMITS: LazyLock<FairSemaphore> = LazyLock::new(|| FairSemaphore::new(8, 4));

/// Runs `work` on `size` bytes of input, when there is room for it.
pub async fn run<T: Send + 'static>(
    size: usize,
    cx: &Context,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    Permit::acquire(size, cx).await?.run(work).await
}

/// Room for one piece of work. Whoever holds one must not wait for a second, or for a peer.
pub struct Permit(Option<FairPermit>);

impl Permit {
    /// Waits for room to work on `size` bytes.
    pub async fn acquire(size: usize, cx: &Context) -> Result<Self> {
        if size <= INLINE_BYTES {
            return Ok(Self(None));
        }
        let permit = PERMITS.acquire(cx.client().uid(), size.div_ceil(BYTES_PER_PERMIT)).await?;
        Ok(Self(Some(permit)))
    }

    /// Runs `work`. The room stays taken until it ends, even if the caller goes away.
    pub async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        match self.0 {
            Some(permit) => permit.run_blocking(work).await,
            None => Ok(work()),
        }
    }
}
