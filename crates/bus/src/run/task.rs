//! Work that a service does by itself, supervised by the bus.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::worker::isolated;
use super::{Backoff, Handler, Runner};
use crate::{Bus, Context, Result};

type Background = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// Decides whether a pool's scheduled callback runs here, where several nodes run the same
/// services. Give one to [`Builder::share`](crate::Builder::share).
pub struct LeaderCheck(fn(&Context) -> Option<Context>);

impl LeaderCheck {
    /// `turn` returns the context to run in, or `None` if that service's turn is another node's.
    pub fn new(turn: fn(&Context) -> Option<Context>) -> Self {
        Self(turn)
    }

    pub(super) fn turn(cx: Context) -> Option<Context> {
        cx.bus().shared::<Self>().map_or_else(|_| Some(cx.clone()), |check| check.0(&cx))
    }
}

pub(crate) enum Task {
    Scheduled(Duration, Handler),
    Background(Background),
    /// The bus's own, which cannot fail.
    Own(Box<dyn FnOnce(Bus) -> BoxFuture<'static, ()> + Send>),
}

impl Task {
    pub(crate) async fn supervise(self, bus: Bus, context: &'static str, runner: Arc<dyn Runner>) {
        match self {
            Self::Scheduled(period, handler) => loop {
                sleep(period).await;
                if let Err(error) = runner.tick(&handler, bus.context_of(context)).await {
                    tracing::warn!(context, "a scheduled task runs again in {period:?}: {error}");
                }
            },
            Self::Background(task) => keep_running(&*task, &bus, context).await,
            Self::Own(task) => task(bus).await,
        }
    }
}

/// Runs `task` until it succeeds, with growing pauses after errors and panics.
pub(crate) async fn keep_running<F: Future<Output = Result<()>>>(
    task: impl Fn(Context) -> F,
    bus: &Bus,
    context: &'static str,
) {
    let mut backoff = Backoff::default();
    loop {
        let started = Instant::now();
        let run = async { task(Context::root(bus.clone(), context)).await };
        let Err(error) = isolated(run).await.flatten() else { return };
        if started.elapsed() > Backoff::LONGEST {
            backoff = Backoff::default();
        }
        let pause = backoff.next_pause();
        tracing::error!(context, "a task failed and starts again in {pause:?}: {error:#}");
        sleep(pause).await;
    }
}
