//! Sources that feed the bus from outside, and start and stop with it.

use crate::run::{isolated, keep_running};
use crate::{Bus, Context, Result};

/// Turns something outside the bus, such as a device or a socket, into messages. Give one to
/// [`Builder::adaptor`](crate::Builder::adaptor).
pub trait Adaptor: Send + Sync + 'static {
    /// The name that it sends under, like a service's context.
    const CONTEXT: &str;

    /// Feeds the bus from its start, until this returns `Ok` or the bus stops, which drops it.
    /// After an error or a panic it is run again, with growing pauses.
    fn run(&self, cx: &Context) -> impl Future<Output = Result<()>> + Send;

    /// Runs once when the bus stops, after `run` has been dropped and before any service
    /// terminates. What it sends is still handled.
    fn stop(&self, _cx: &Context) -> impl Future<Output = ()> + Send {
        async {}
    }
}

pub(crate) async fn supervise<A: Adaptor>(adaptor: A, bus: Bus) {
    let adaptor = &adaptor;
    let running = keep_running(|cx| async move { adaptor.run(&cx).await }, &bus, A::CONTEXT);
    bus.stopping().run_until_cancelled(running).await;
    bus.stopping().cancelled().await;
    let cx = bus.lifecycle_context(A::CONTEXT);
    if let Err(panic) = isolated(async { adaptor.stop(&cx).await }).await {
        tracing::error!(context = A::CONTEXT, "an adaptor did not stop well: {panic:#}");
    }
}
