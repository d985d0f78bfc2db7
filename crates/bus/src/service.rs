//! What a service is: three callbacks, and a manifest of what it handles.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;

use crate::run::{Handler, KeyOf, KeySource, Persistence, Task};
use crate::{Captures, Context, Entry, Event, Operation, Pattern, Result, Schemas, StartError};

/// Business rules behind some addresses. A value of this type is the state of one worker, which
/// handles one message at a time.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a service",
    note = "add `impl Service for {Self}` with its `CONTEXT` and `declare`"
)]
pub trait Service: Sized + Send + 'static {
    /// The first part of its addresses. Several services may share one, and then share its data.
    const CONTEXT: &str;

    /// A sentence on what the context is for.
    const ABOUT: &str = "";

    /// Lists its operations, subscriptions and tasks.
    fn declare(manifest: &mut Manifest<Self>);

    /// Runs when a worker starts or a processor is activated, before its first message.
    fn init(&mut self, _cx: &Context) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Asked after each message and scheduled callback. A worker or processor that says yes ends,
    /// and is replaced on demand.
    fn is_finished(&self) -> bool {
        false
    }

    /// Runs when a worker ends, unless it ends by a panic.
    fn terminate(&mut self, _cx: &Context) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// A service's handler for one operation.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no handler for `{O}`",
    note = "add `impl Handle<{O}> for {Self}`"
)]
pub trait Handle<O: Operation>: Service {
    /// Does the work. Blocking or long computation belongs in `spawn_blocking`.
    fn handle(&mut self, input: O, cx: &Context) -> impl Future<Output = Result<O::Reply>> + Send;
}

/// An `async fn(&mut self, message: M, cx: &Context) -> Result<()>` of the service `S`.
#[diagnostic::on_unimplemented(
    message = "this is not an `async fn(&mut {S}, {M}, &Context) -> Result<()>`"
)]
pub trait Callback<'a, S: 'a, M>:
    Fn(&'a mut S, M, &'a Context) -> Self::Future + Send + Sync + 'static
{
    /// What the function returns.
    type Future: Future<Output = Result<()>> + Send + 'a;
}

impl<'a, S: 'a, M, F, Fut> Callback<'a, S, M> for F
where
    F: Fn(&'a mut S, M, &'a Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<()>> + Send + 'a,
{
    type Future = Fut;
}

/// Evaluated while compiling, in the very function that the service calls, so that the error
/// points to the service's line.
pub(crate) const fn check_context<S: Service, O: Operation>() {
    assert!(O::SPEC.is_in(S::CONTEXT), "an address starts with its service's CONTEXT");
}

type Describe = fn(&'static str, &mut Schemas) -> Result<Entry, StartError>;

/// A manifest without its service's type.
#[derive(Default)]
pub(crate) struct Declared {
    pub(crate) operations: Vec<(&'static str, Describe, Handler)>,
    /// Each with whether it is durable.
    pub(crate) subscriptions: Vec<(Pattern, bool, Handler)>,
    /// Each with its regex.
    pub(crate) text_subscriptions: Vec<(String, Handler)>,
    /// The first message that was declared without a key.
    pub(crate) without_key: Option<String>,
    pub(crate) persistence: Option<Persistence>,
    pub(crate) key_sources: Vec<KeySource>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) annexes: Vec<Box<dyn Any + Send + Sync>>,
}

/// What the service `S` handles, subscribes to and does by itself.
pub struct Manifest<S> {
    pub(crate) declared: Declared,
    service: PhantomData<fn(S)>,
}

impl<S: Service> Manifest<S> {
    pub(crate) fn of_service() -> Self {
        let mut manifest = Self { declared: Declared::default(), service: PhantomData };
        S::declare(&mut manifest);
        manifest
    }

    /// Handles the operation `O`, whose address must be in the service's context.
    pub fn handle<O: Operation>(&mut self) -> &mut Self
    where
        S: Handle<O>,
    {
        const { check_context::<S, O>() };
        self.add_operation::<O>(None)
    }

    /// Calls back for each matching event while the program runs.
    pub fn subscribe(
        &mut self,
        pattern: impl Into<Pattern>,
        callback: impl for<'a> Callback<'a, S, Event>,
    ) -> &mut Self {
        self.add_subscription(pattern.into(), false, callback, None)
    }

    /// Calls back for each matching event of the log, in order and at least once, across failures
    /// and restarts. The callback must be safe to repeat.
    pub fn subscribe_durably(
        &mut self,
        pattern: impl Into<Pattern>,
        callback: impl for<'a> Callback<'a, S, Event>,
    ) -> &mut Self {
        self.add_subscription(pattern.into(), true, callback, None)
    }

    /// Calls back with what `regex` captures of each text that it is found in, in the text's
    /// client. Texts from the service's own context are not heard.
    ///
    /// The dialect is that of the `fancy-regex` crate: Perl's, with lookaround and backreferences.
    pub fn subscribe_texts(
        &mut self,
        regex: impl Into<String>,
        callback: impl for<'a> Callback<'a, S, Captures>,
    ) -> &mut Self {
        self.add_text_subscription(regex.into(), callback, None)
    }

    /// Calls back on one of the service's workers, in `system`, with the time of day: first one
    /// `period` after the start, and then one `period` after each run has ended. Of several nodes
    /// that share a store, one at a time does so.
    ///
    /// In a keyed service this is the output cycle: a run calls back on every live processor, in
    /// that processor's client.
    pub fn every(
        &mut self,
        period: Duration,
        callback: impl for<'a> Callback<'a, S, jiff::Timestamp>,
    ) -> &mut Self {
        self.declared.tasks.push(Task::Scheduled(period, Handler::callback(callback, None)));
        self
    }

    /// Runs `task` beside the workers from the bus's start until it returns `Ok` or the bus stops,
    /// which drops it. After an error or a panic it is started again, with growing pauses.
    pub fn task<F>(&mut self, task: impl Fn(Context) -> F + Send + Sync + 'static) -> &mut Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        self.declared.tasks.push(Task::Background(Arc::new(move |cx| task(cx).boxed())));
        self
    }

    /// Declares something that the bus does not interpret, such as a migration, for another part
    /// of the program to find through [`Bus::annexes`](crate::Bus::annexes).
    pub fn annex(&mut self, value: impl Any + Send + Sync) -> &mut Self {
        self.declared.annexes.push(Box::new(value));
        self
    }

    pub(crate) fn add_operation<O: Operation>(&mut self, key_of: Option<KeyOf>) -> &mut Self
    where
        S: Handle<O>,
    {
        self.note_key(key_of.as_ref(), O::SPEC.address);
        let handler = Handler::operation::<S, O>(key_of);
        self.declared.operations.push((O::SPEC.address, Entry::of::<O>, handler));
        self
    }

    pub(crate) fn add_subscription(
        &mut self,
        pattern: Pattern,
        is_durable: bool,
        callback: impl for<'a> Callback<'a, S, Event>,
        key_of: Option<KeyOf>,
    ) -> &mut Self {
        self.note_key(key_of.as_ref(), pattern.as_str());
        let handler = Handler::callback(callback, key_of);
        self.declared.subscriptions.push((pattern, is_durable, handler));
        self
    }

    pub(crate) fn add_text_subscription(
        &mut self,
        regex: String,
        callback: impl for<'a> Callback<'a, S, Captures>,
        key_of: Option<KeyOf>,
    ) -> &mut Self {
        self.note_key(key_of.as_ref(), &regex);
        self.declared.text_subscriptions.push((regex, Handler::callback(callback, key_of)));
        self
    }

    fn note_key(&mut self, key_of: Option<&KeyOf>, message: &str) {
        if key_of.is_none() {
            self.declared.without_key.get_or_insert_with(|| message.into());
        }
    }
}
