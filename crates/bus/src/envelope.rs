//! A message on its way through the layers to a worker, and what comes back.

use std::any::Any;
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::operation::placeholder;
use crate::payload::Recheck;
use crate::remote::{Call, Forwarder};
use crate::run::{Admitted, Recipient};
use crate::{
    Context, Entry, Error, Inflow, Operation, Output, Receivable, Reply, Resource, Result,
};

/// The input of any operation.
pub(crate) trait Message: Any + Send {
    fn to_json(&self) -> Value;
    fn inflow(&mut self) -> Option<&mut dyn Inflow>;
}

impl<O: Operation> Message for O {
    fn to_json(&self) -> Value {
        serde_json::to_value(self).unwrap_or_default()
    }

    fn inflow(&mut self) -> Option<&mut dyn Inflow> {
        Operation::inflow(self)
    }
}

/// The input of an operation that has no type in this program.
pub(crate) struct Untyped(pub(crate) Value);

impl Message for Untyped {
    fn to_json(&self) -> Value {
        self.0.clone()
    }

    fn inflow(&mut self) -> Option<&mut dyn Inflow> {
        None
    }
}

/// Where the messages for one address go.
pub(crate) struct Destination {
    pub(crate) entry: Arc<Entry>,
    pub(crate) addressee: Addressee,
}

pub(crate) enum Addressee {
    Service(Recipient),
    Guest(Forwarder),
}

/// A message with all that is known about its sender. Tower layers on the bus see these.
pub struct Envelope {
    pub(crate) destination: Arc<Destination>,
    /// Boxed, as it is moved from future to future on its way to the worker.
    pub(crate) cx: Box<Context>,
    pub(crate) message: Box<dyn Message>,
    pub(crate) wants_reply: bool,
}

impl Envelope {
    /// The operation that it asks for.
    pub fn entry(&self) -> &Arc<Entry> {
        &self.destination.entry
    }

    /// Who sends it, in which client, and by when it must be answered.
    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// The input as JSON, without its stream. It may hold secrets.
    pub fn input(&self) -> Value {
        self.message.to_json()
    }

    /// The resource that the decoded input names; `None` if the operation declares none or a
    /// field that it needs is missing.
    pub fn resource(&self) -> Option<Resource> {
        let template = self.entry().resource()?;
        let input = self.input();
        let fill = |segment| match placeholder(segment).map(|field| &input[field]) {
            None => Some(segment.to_owned()),
            Some(Value::String(text)) => Some(text.clone()),
            Some(Value::Number(number)) => Some(number.to_string()),
            Some(_) => None,
        };
        let segments: Vec<String> = template.split('/').map(fill).collect::<Option<_>>()?;
        Some(Resource::new(segments.iter().map(String::as_str)))
    }

    async fn deliver(self) -> Result<Answer> {
        self.destination.deliver(self.cx, self.message, self.wants_reply).await
    }
}

impl Destination {
    pub(crate) async fn deliver(
        &self,
        cx: Box<Context>,
        mut message: Box<dyn Message>,
        wants_reply: bool,
    ) -> Result<Answer> {
        let address = self.entry.spec.address;
        let away = match &self.addressee {
            Addressee::Service(recipient) => match recipient.elsewhere(&*message, &cx)? {
                None if wants_reply => {
                    return recipient.admit(address, message, cx)?.answer().await;
                }
                None => return recipient.admit(address, message, cx).map(accepted),
                Some(elsewhere) => {
                    let call = recipient.call(elsewhere, message.to_json(), &cx);
                    let upload = message.inflow().map(|inflow| inflow.take_body());
                    cx.bus().link()?.call(Call { upload, wants_reply, ..call })
                }
            },
            // A guest tells of no acceptance, so a `send` waits for its reply too.
            Addressee::Guest(forwarder) => {
                forwarder(cx.with_timeout(self.entry.spec.timeout), message.to_json())
            }
        };
        away.await?.into_answer()
    }
}

fn accepted(admitted: Admitted) -> Answer {
    admitted.detach();
    Answer::new(())
}

trait AnyReply: Any + Send {
    fn encode(self: Box<Self>) -> Result<Output>;
    fn guard(&mut self, recheck: &dyn Fn() -> Recheck);
}

impl<R: Reply> AnyReply for R {
    fn encode(self: Box<Self>) -> Result<Output> {
        Reply::encode(*self)
    }

    fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        Reply::guard(self, recheck);
    }
}

/// A reply that came from another process.
struct Encoded(Output);

impl AnyReply for Encoded {
    fn encode(self: Box<Self>) -> Result<Output> {
        Ok(self.0)
    }

    fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        match &mut self.0 {
            Output::Bytes(bytes) => bytes.guard_inflow(recheck()),
            Output::Items(items) => recheck().wrap(items),
            Output::Empty | Output::Json { .. } => {}
        }
    }
}

/// The reply of any operation.
pub struct Answer(Box<dyn AnyReply>);

impl Answer {
    pub(crate) fn new(reply: impl Reply) -> Self {
        Self(Box::new(reply))
    }

    pub(crate) fn encoded(output: Output) -> Self {
        Self(Box::new(Encoded(output)))
    }

    /// Encodes it for an edge.
    pub fn encode(self) -> Result<Output> {
        self.0.encode()
    }

    pub(crate) fn guard(&mut self, recheck: &dyn Fn() -> Recheck) {
        self.0.guard(recheck);
    }

    pub(crate) fn downcast<R: Receivable>(self) -> Result<R> {
        let is_encoded = (&*self.0 as &dyn Any).is::<Encoded>();
        if is_encoded { R::decode(self.encode()?) } else { downcast(self.0) }
    }
}

/// Fails only where a caller and a service declare one address with different types.
pub(crate) fn downcast<T: Any>(value: Box<dyn Any + Send>) -> Result<T> {
    value.downcast().map(|value| *value).map_err(|_| {
        let expected = std::any::type_name::<T>();
        Error::internal(format!("this address is declared with another type than {expected}"))
    })
}

/// The tower service that a layer wraps: the layers below it, and last the delivery to a worker.
#[derive(Clone)]
pub struct Dispatch(Arc<dyn Fn(Envelope) -> BoxFuture<'static, Result<Answer>> + Send + Sync>);

impl Dispatch {
    pub(crate) fn new(
        send: impl Fn(Envelope) -> BoxFuture<'static, Result<Answer>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(send))
    }

    pub(crate) fn direct() -> Self {
        Self::new(|envelope| envelope.deliver().boxed())
    }

    pub(crate) fn through<S>(service: S) -> Self
    where
        S: tower::Service<Envelope, Response = Answer, Error = Error, Future: Send>,
        S: Clone + Send + Sync + 'static,
    {
        Self::new(move |envelope| tower::ServiceExt::oneshot(service.clone(), envelope).boxed())
    }

    pub(crate) fn send(&self, envelope: Envelope) -> BoxFuture<'static, Result<Answer>> {
        self.0(envelope)
    }
}

impl tower::Service<Envelope> for Dispatch {
    type Response = Answer;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Answer>>;

    /// Always ready: a full queue answers `overloaded` and does not make the caller wait.
    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, envelope: Envelope) -> Self::Future {
        self.send(envelope)
    }
}
