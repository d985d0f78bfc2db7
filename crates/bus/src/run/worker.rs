//! One instance of a service, with its panics kept in.

use std::any::Any;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::job::{Job, Remains};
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

/// What came of a job.
pub(super) struct Handled {
    pub(super) outcome: Result<Answer>,
    pub(super) fate: WorkerOutcome,
    /// With the job's context, whose caller still waits.
    pub(super) remains: Remains,
}

/// What is to become of a worker after a job.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkerOutcome {
    Lives,
    Finished,
    /// It has panicked, so its state cannot be trusted.
    Broken,
}

impl Worker {
    pub(super) async fn start(
        make: impl FnOnce() -> Result<Box<dyn Instance>>,
        cx: &Context,
    ) -> Result<Self> {
        let start = async {
            let mut instance = make()?;
            instance.init(cx).await.map(|()| Self(instance))
        };
        isolated(start).await?
    }

    pub(super) fn handle(&mut self, job: Job) -> impl Future<Output = Handled> {
        job.run(&mut *self.0)
    }

    pub(super) fn state(&mut self) -> &mut (dyn Any + Send) {
        &mut *self.0
    }

    /// Runs `terminate`, and tells whether that ended without a panic.
    pub(super) async fn terminate(&mut self, cx: &Context) -> bool {
        let ended = isolated(async { self.0.terminate(cx).await }).await;
        if let Err(panic) = &ended {
            tracing::error!(context = cx.service(), "a worker did not end well: {panic:#}");
        }
        ended.is_ok()
    }

    pub(super) async fn end(mut self, cx: &Context) {
        self.terminate(cx).await;
        self.discard();
    }

    /// Drops it, which is the service's code too and may panic.
    pub(super) fn discard(self) {
        let _ = caught(|| drop(self));
    }
}

/// Turns a panic into an error. Whatever `work` borrowed mutably must not be used after one.
pub(crate) async fn isolated<T>(work: impl Future<Output = T>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|panic| describe(&*panic))
}

/// [`isolated`] for work that never waits.
pub(super) fn caught<T>(work: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(work)).map_err(|panic| describe(&*panic))
}

fn describe(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    Error::internal(format!("panic: {text}"))
}
