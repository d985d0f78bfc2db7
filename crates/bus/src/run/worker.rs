//! One instance of a service, with its panics kept in.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::Job;
use crate::{Answer, Context, Error, Result, Service};

/// A [`Service`] without its type.
pub(super) trait Instance: Any + Send {
    fn init<'a>(&'a mut self, cx: &'a Context) -> BoxFuture<'a, Result<()>>;
    fn is_finished(&self) -> bool;
    fn terminate<'a>(&'a mut self, cx: &'a Context) -> BoxFuture<'a, ()>;
}

impl<S: Service> Instance for S {
    fn init<'a>(&'a mut self, cx: &'a Context) -> BoxFuture<'a, Result<()>> {
        Service::init(self, cx).boxed()
    }

    fn is_finished(&self) -> bool {
        Service::is_finished(self)
    }

    fn terminate<'a>(&'a mut self, cx: &'a Context) -> BoxFuture<'a, ()> {
        Service::terminate(self, cx).boxed()
    }
}

pub(super) type Factory = Box<dyn Fn() -> Box<dyn Instance> + Send + Sync>;

/// A worker is a state and not a task: it runs on whichever task has a job for it.
pub(super) struct Worker(Box<dyn Instance>);

impl Worker {
    pub(super) async fn start(factory: &Factory, cx: &Context) -> Result<Self> {
        let start = async {
            let mut instance = factory();
            instance.init(cx).await.map(|()| Self(instance))
        };
        isolated(start).await?
    }

    /// Returns the outcome, and the worker unless it has panicked or finished.
    pub(super) async fn handle(mut self, job: Job) -> (Result<Answer>, Option<Self>) {
        let (bus, context) = (job.cx.bus().clone(), job.cx.service());
        let handle = async { (job.run(&mut *self.0).await, self.0.is_finished()) };
        match isolated(handle).await {
            Ok((outcome, false)) => (outcome, Some(self)),
            Ok((outcome, true)) => {
                self.end(&bus.lifecycle_context(context)).await;
                (outcome, None)
            }
            Err(panic) => {
                tracing::error!(context, "a worker is lost: {panic:#}");
                // Its state may be broken enough for `drop` to panic as well.
                let _ = isolated(async { drop(self) }).await;
                (Err(panic), None)
            }
        }
    }

    pub(super) async fn end(mut self, cx: &Context) {
        if let Err(panic) = isolated(async move { self.0.terminate(cx).await }).await {
            tracing::error!(context = cx.service(), "a worker did not end well: {panic:#}");
        }
    }
}

/// Turns a panic into an error. Whatever `work` borrowed mutably must not be used after one.
pub(super) async fn isolated<T>(work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Error::internal(format!("panic: {text}"))
    })
}
