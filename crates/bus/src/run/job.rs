//! One message with the handler that it is for, and the wait for its answer.

use std::any::Any;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::worker::{Handled, Instance, WorkerOutcome, caught, isolated};
use crate::envelope::downcast;
use crate::{Answer, Callback, Context, Error, Handle, Key, Operation, Result, Service};

type Input = Box<dyn Any + Send>;
type Handling<'a> = BoxFuture<'a, Result<Answer>>;
type State<'a> = &'a mut (dyn Any + Send);
type Closure = dyn for<'a> Fn(State<'a>, Input, &'a Context) -> Result<Handling<'a>> + Send + Sync;

#[derive(Clone)]
enum Call {
    /// Each job has a copy, which touches no count that all cores share.
    Operation(for<'a> fn(State<'a>, Input, &'a Context) -> Result<Handling<'a>>),
    Callback(Arc<Closure>),
}

/// Finds the key that a message names; `None` if the message is of another type.
pub(crate) type KeyOf = Arc<dyn Fn(&dyn Any) -> Option<String> + Send + Sync>;

/// A handler or callback without its types, so that runners need not be generic.
#[derive(Clone)]
pub(crate) struct Handler {
    call: Call,
    key_of: Option<KeyOf>,
}

impl Handler {
    pub(crate) fn operation<S: Handle<O>, O: Operation>(key_of: Option<KeyOf>) -> Self {
        let call = Call::Operation(|state, input, cx| {
            let handling = state_of::<S>(state)?.handle(downcast::<O>(input)?, cx);
            Ok(handling.map(|reply| reply.map(Answer::new)).boxed())
        });
        Self { call, key_of }
    }

    pub(crate) fn callback<S: Service, M: Any>(
        callback: impl for<'a> Callback<'a, S, M>,
        key_of: Option<KeyOf>,
    ) -> Self {
        let call: Arc<Closure> = Arc::new(move |state, input, cx| {
            let handling = callback(state_of(state)?, downcast(input)?, cx);
            Ok(handling.map(|done| done.map(Answer::new)).boxed())
        });
        Self { call: Call::Callback(call), key_of }
    }

    fn begin<'a>(&self, state: State<'a>, input: Input, cx: &'a Context) -> Result<Handling<'a>> {
        match &self.call {
            Call::Operation(call) => call(state, input, cx),
            Call::Callback(call) => call(state, input, cx),
        }
    }

    /// The key that `message` names in the context's client, if this handler has keys.
    pub(crate) fn key(&self, message: &dyn Any, cx: &Context) -> Result<Option<Key>> {
        let name = caught(|| self.key_of.as_ref()?(message));
        let name = name.inspect_err(|panic| cx.log_fault("finding a key", panic))?;
        Ok(name.map(|name| Key::new(cx.client(), name)))
    }
}

pub(super) fn state_of<S: Service>(state: &mut (dyn Any + Send)) -> Result<&mut S> {
    state.downcast_mut().ok_or_else(|| Error::internal("a job reached another service's worker"))
}

/// A message for a worker. The bus does not finish stopping while one exists.
pub(crate) struct Job {
    /// What the log calls it.
    label: &'static str,
    handler: Handler,
    input: Input,
    pub(super) cx: Box<Context>,
    in_hand: TaskTrackerToken,
}

impl Job {
    pub(crate) fn new(
        label: &'static str,
        handler: Handler,
        input: Input,
        cx: Box<Context>,
    ) -> Self {
        let in_hand = cx.bus().work_in_hand().token();
        Self { label, handler, input, cx, in_hand }
    }

    /// Refuses new work while the bus stops. Work in hand may still call for help.
    pub(super) fn check_welcome(&self) -> Result<()> {
        if self.cx.bus().is_stopping() && !self.cx.is_accepted() { Err(stopping()) } else { Ok(()) }
    }

    pub(super) fn key(&self) -> Result<Key> {
        let key = self.handler.key(&*self.input, &self.cx)?;
        key.ok_or_else(|| Error::internal("this address is declared with another type"))
    }

    pub(super) fn has_callback_of(&self, other: &Self) -> bool {
        let calls = (&self.handler.call, &other.handler.call);
        matches!(calls, (Call::Callback(own), Call::Callback(other)) if Arc::ptr_eq(own, other))
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.cx.deadline().is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Has the worker whose state this is handle it.
    pub(super) async fn run(self, state: &mut dyn Instance) -> Handled {
        let Self { label, handler, input, cx, in_hand } = self;
        let handling = async {
            let outcome = async { handler.begin(state, input, &cx)?.await }.await;
            (
                outcome,
                if state.is_finished() { WorkerOutcome::Finished } else { WorkerOutcome::Lives },
            )
        };
        let (outcome, fate) =
            isolated(handling).await.unwrap_or_else(|panic| (Err(panic), WorkerOutcome::Broken));
        // Logged here, because the caller may have gone.
        if let Err(error) = &outcome {
            cx.log_fault(label, error);
        }
        Handled { outcome, fate, remains: Remains { cx, _in_hand: in_hand } }
    }

    /// For a job that will not run.
    pub(super) fn into_remains(self) -> Remains {
        Remains { cx: self.cx, _in_hand: self.in_hand }
    }

    /// What remains for the sender once a runner has taken the job.
    pub(super) fn receipt(&self) -> Receipt {
        Receipt { label: self.label, deadline: self.cx.deadline() }
    }
}

/// What is left of a job that has ended. The bus does not finish stopping while this exists either.
pub(super) struct Remains {
    pub(super) cx: Box<Context>,
    _in_hand: TaskTrackerToken,
}

pub(super) struct Receipt {
    pub(super) label: &'static str,
    deadline: Option<Instant>,
}

/// A job that a runner has taken. The sender must either await its answer or detach it.
#[must_use]
pub(crate) struct Admitted(pub(super) Receipt, pub(super) Progress);

pub(super) enum Progress {
    /// It has a worker, and starts when this is polled.
    Ready(Handling<'static>),
    Queued(oneshot::Receiver<Result<Answer>>),
}

impl Admitted {
    /// A handler that never waits runs on the caller's task, with no hop and no timer. At its
    /// first wait it moves to a task of its own, where a caller that goes away cannot stop it.
    pub(crate) async fn answer(self) -> Result<Answer> {
        let Self(receipt, progress) = self;
        match progress {
            Progress::Ready(mut handling) => match future::poll_immediate(&mut handling).await {
                Some(outcome) => {
                    // A caller that loops over such calls must still let other tasks run.
                    tokio::task::coop::consume_budget().await;
                    outcome
                }
                None => receipt.wait(tokio::spawn(handling)).await,
            },
            Progress::Queued(reply) => receipt.wait(reply).await,
        }
    }

    /// Lets it run with nobody waiting, so that a failure goes to the log.
    pub(crate) fn detach(self) {
        let Self(receipt, progress) = self;
        let label = receipt.label;
        tokio::spawn(async move {
            let outcome = match progress {
                Progress::Ready(handling) => handling.await,
                Progress::Queued(reply) => receipt.wait(reply).await,
            };
            if let Err(error) = outcome {
                tracing::warn!("{label}, which nobody waits for, was not handled: {error}");
            }
        });
    }
}

impl Receipt {
    pub(super) fn untimed(label: &'static str) -> Self {
        Self { label, deadline: None }
    }

    async fn wait<E>(
        self,
        reply: impl Future<Output = Result<Result<Answer>, E>>,
    ) -> Result<Answer> {
        let outcome = match self.deadline {
            Some(deadline) => {
                tokio::time::timeout_at(deadline, reply).await.map_err(|_| overdue())?
            }
            None => reply.await,
        };
        // Only a runtime that shuts down drops a job unanswered.
        outcome.unwrap_or_else(|_| Err(stopping()))
    }
}

/// The error of a call whose deadline has passed.
pub fn overdue() -> Error {
    Error::deadline_exceeded("there was no answer in time; the work may or may not have been done")
}

pub(super) fn too_busy(context: &str) -> Error {
    Error::overloaded(format!("the service `{context}` is too busy; try again shortly"))
}

/// The error of a message that comes while the bus stops.
pub fn stopping() -> Error {
    Error::unavailable("the server is stopping").with_code("stopping")
}
