//! How services run: jobs, workers, pools and supervised tasks.

mod backoff;
mod job;
mod pool;
mod task;
mod worker;
mod workers;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use backoff::Backoff;
pub(crate) use job::{Admitted, Handler, Job};
pub(crate) use task::Task;
pub(crate) use workers::Registration;
pub use workers::Workers;

use crate::{Context, Result};

/// One way of running a service. Callers cannot tell one from another.
pub(crate) trait Runner: Send + Sync {
    /// Gives the job a worker or a place in a queue, or refuses it. Never waits.
    fn admit(self: Arc<Self>, job: Job) -> Result<Admitted>;

    /// Ends all workers. Called when no job is left.
    fn stop<'a>(&'a self, cx: &'a Context) -> BoxFuture<'a, ()>;

    fn load(&self) -> Load;
}

/// How busy a service is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Load {
    /// The name of the service's type.
    pub service: String,
    /// Its context.
    pub context: String,
    /// How many workers are alive.
    pub workers: usize,
    /// How many of them are handling a message.
    pub busy: usize,
    /// How many messages wait for a worker.
    pub queued: usize,
}
