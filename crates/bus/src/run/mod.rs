//! How services run: jobs, workers, pools, keyed processors and supervised tasks.

mod backoff;
mod job;
mod keyed;
mod lanes;
mod pool;
mod recipient;
mod task;
mod worker;
mod workers;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use backoff::Backoff;
pub(crate) use job::{Admitted, Handler, Job, KeyOf};
pub use job::{overdue, stopping};
pub(crate) use keyed::{KeySource, Persistence, not_owner};
pub(crate) use recipient::Recipient;
pub use task::LeaderCheck;
pub(crate) use task::{Task, keep_running};
pub(crate) use worker::isolated;
pub(crate) use workers::Registration;
pub use workers::Workers;

use crate::{Bus, Context, Key, Result};

/// One way of running a service. Callers cannot tell one from another.
pub(crate) trait Runner: Send + Sync {
    /// Gives the job a worker or a place in a queue, or refuses it. Never waits.
    fn admit(&self, job: Job) -> Result<Admitted>;

    /// Runs a scheduled callback: on one worker of a pool, or on every live processor.
    fn tick<'a>(&'a self, handler: &'a Handler, cx: Context) -> BoxFuture<'a, Result<()>>;

    /// Gives up the keys that are no longer this node's, and looks for those that now are.
    fn rebalance<'a>(&'a self, _: &'a Bus) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    fn live_keys(&self) -> Vec<Key> {
        Vec::new()
    }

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
    /// How many workers or processors are alive.
    pub workers: usize,
    /// How many of them are handling a message.
    pub busy: usize,
    /// How many messages wait for a worker.
    pub queued: usize,
}
