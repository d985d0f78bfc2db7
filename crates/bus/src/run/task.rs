//! Work that a service does by itself, supervised by the bus.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::worker::isolated;
use super::{Backoff, Handler, Job, Runner};
use crate::{Bus, Context, Result};

type Background = Arc<dyn Fn(Context) -> BoxFuture<'static, Result<()>> + Send + Sync>;

pub(crate) enum Task {
    Scheduled(Duration, Handler),
    Background(Background),
}

impl Task {
    pub(crate) async fn supervise(self, bus: Bus, context: &'static str, runner: Arc<dyn Runner>) {
        match self {
            Self::Scheduled(period, handler) => loop {
                sleep(period).await;
                let (now, cx) = (jiff::Timestamp::now(), Context::root(bus.clone(), context));
                let job = Job::new("a scheduled task", handler.clone(), Box::new(now), cx);
                if let Err(error) = async { runner.clone().admit(job)?.answer().await }.await {
                    tracing::warn!(context, "a scheduled task runs again in {period:?}: {error}");
                }
            },
            Self::Background(task) => keep_running(&task, &bus, context).await,
        }
    }
}

async fn keep_running(task: &Background, bus: &Bus, context: &'static str) {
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
