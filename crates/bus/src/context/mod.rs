//! Who sends a message and where, and the way to send more in the same name.

mod wire;

use std::any::Any;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::time::Instant;

pub use self::wire::WireContext;
use crate::access::Claim;
use crate::envelope::{Destination, Envelope, Message};
use crate::{
    Address, AllowedResources, Answer, Bus, ByteStream, Caller, CallerKind, Client, Error,
    ErrorKind, Event, Operation, Precondition, Receivable, Result,
};

/// Calls nest no deeper. A handler starts on its caller's stack, which endless recursion would burst.
const MAX_DEPTH: u8 = 16;

/// Who acts, in which client, under which request id and deadline.
///
/// A handler is given one, and each message that it sends through it inherits all four. A program
/// that hosts the bus starts from [`Bus::context`].
#[derive(Clone)]
pub struct Context {
    request: Arc<Request>,
    service: &'static str,
    has_service_authority: bool,
    deadline: Option<Instant>,
    allowed_resources: AllowedResources,
    /// What this handler must honour, and what the next one is to: a nested call inherits neither.
    precondition: Precondition,
    next_precondition: Precondition,
    /// How many handlers wait for this one.
    depth: u8,
    /// Whether it belongs to work that the bus has accepted, which goes on during a stop.
    is_accepted: bool,
    occupied: Option<Occupied>,
}

#[derive(Clone)]
struct Request {
    /// Here, so that a clone of the context touches no count that all cores share.
    bus: Bus,
    client: Client,
    caller: Caller,
    id: Arc<str>,
    source: Option<IpAddr>,
    arrival: Option<Instant>,
    baggage: Option<Arc<dyn Any + Send + Sync>>,
}

impl Request {
    fn of_service(bus: Bus, service: &'static str, client: Client, id: Arc<str>) -> Self {
        let caller = Caller::new(CallerKind::Service, service, Client::system());
        Self { bus, client, caller, id, source: None, arrival: None, baggage: None }
    }
}

fn new_request_id() -> Arc<str> {
    Arc::from(&*uuid::Uuid::now_v7().simple().encode_lower(&mut uuid::Uuid::encode_buffer()))
}

/// The single workers and keys that wait, further up, for the present call.
#[derive(Clone)]
struct Occupied {
    worker: u64,
    outer: Option<Arc<Occupied>>,
}

impl Occupied {
    fn within(outer: Option<Self>, worker: u64) -> Option<Self> {
        Some(Self { worker, outer: outer.map(Arc::new) })
    }

    fn workers(innermost: Option<&Self>) -> impl Iterator<Item = u64> {
        std::iter::successors(innermost, |it| it.outer.as_deref()).map(|it| it.worker)
    }
}

impl Context {
    pub(crate) fn root(bus: Bus, service: &'static str) -> Self {
        Self::new(service, Request::of_service(bus, service, Client::system(), new_request_id()))
    }

    /// For a request that `caller` has just sent to the edge `service`. It gets an id unless it
    /// brings one.
    pub fn arriving(
        bus: &Bus,
        service: &'static str,
        caller: Caller,
        source: IpAddr,
        id: Option<&str>,
    ) -> Self {
        let has_service_authority = caller.kind() == CallerKind::Service;
        let request = Request {
            bus: bus.clone(),
            client: Client::system(),
            caller,
            id: id.map_or_else(new_request_id, Into::into),
            source: Some(source),
            arrival: Some(Instant::now()),
            baggage: None,
        };
        Self { has_service_authority, ..Self::new(service, request) }
    }

    fn new(service: &'static str, request: Request) -> Self {
        Self {
            request: Arc::new(request),
            service,
            has_service_authority: true,
            deadline: None,
            allowed_resources: AllowedResources::ALL,
            precondition: Precondition::None,
            next_precondition: Precondition::None,
            depth: 0,
            is_accepted: false,
            occupied: None,
        }
    }

    /// The bus.
    pub fn bus(&self) -> &Bus {
        &self.request.bus
    }

    /// The client in which the work is done.
    pub fn client(&self) -> &Client {
        &self.request.client
    }

    /// Who asked for the work. [`as_service`](Self::as_service) does not change it.
    pub fn caller(&self) -> &Caller {
        &self.request.caller
    }

    /// The id that ties together all messages, events and log lines of one request.
    pub fn request_id(&self) -> &str {
        &self.request.id
    }

    /// The network address that the request came from.
    pub fn source(&self) -> Option<IpAddr> {
        self.request.source
    }

    /// When the request reached this node, if it came through an edge and is still waited for.
    pub fn arrival(&self) -> Option<Instant> {
        self.request.arrival
    }

    /// The context of the service that does the work, such as `user`.
    pub fn service(&self) -> &'static str {
        self.service
    }

    /// Whether messages sent from here pass every access check.
    pub fn has_service_authority(&self) -> bool {
        self.has_service_authority
    }

    /// When the caller stops waiting.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The resources on which the caller may do the present operation.
    pub fn allowed_resources(&self) -> &AllowedResources {
        &self.allowed_resources
    }

    /// What the caller requires of the record that the present operation writes.
    pub fn precondition(&self) -> &Precondition {
        &self.precondition
    }

    /// What [`with_baggage`](Self::with_baggage) attached further up, if it is a `T`.
    #[doc(hidden)]
    pub fn baggage<T: Any>(&self) -> Option<&T> {
        self.request.baggage.as_ref()?.downcast_ref()
    }

    /// Acts with the service's own authority, which passes every access check and reaches internal
    /// operations. Events still name the original caller.
    #[must_use]
    pub fn as_service(&self) -> Self {
        Self {
            has_service_authority: true,
            allowed_resources: AllowedResources::ALL,
            ..self.clone()
        }
    }

    /// Acts as `caller`, with no more than its rights.
    #[must_use]
    pub fn as_caller(&self, caller: Caller) -> Self {
        let has_service_authority = caller.kind() == CallerKind::Service;
        Self { has_service_authority, ..self.with_request(|request| request.caller = caller) }
    }

    /// Acts in another client.
    #[must_use]
    pub fn in_client(&self, client: Client) -> Self {
        if client == *self.client() {
            return self.clone();
        }
        self.with_request(|request| request.client = client)
    }

    /// Continues the request that has this id.
    #[must_use]
    pub fn with_request_id(&self, id: impl Into<Arc<str>>) -> Self {
        self.with_request(|request| request.id = id.into())
    }

    /// Attaches a value that all nested calls see, in place of any other. Work that outlives the
    /// call does not inherit it.
    #[must_use]
    #[doc(hidden)]
    pub fn with_baggage(&self, value: impl Any + Send + Sync) -> Self {
        self.with_request(|request| request.baggage = Some(Arc::new(value)))
    }

    /// Puts a condition on the record that the next call writes.
    #[must_use]
    pub fn with_precondition(&self, precondition: Precondition) -> Self {
        Self { next_precondition: precondition, ..self.clone() }
    }

    /// Waits no longer than `timeout` from now, nor past the present deadline.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        let deadline = self.deadline.into_iter().chain(Instant::now().checked_add(timeout)).min();
        Self { deadline, ..self.clone() }
    }

    /// For work that outlives the handler, such as feeding a stream: the same client and caller,
    /// without the deadline, and with nobody waiting for it.
    #[must_use]
    pub fn detached(&self) -> Self {
        let cx = self.with_request(|request| (request.baggage, request.arrival) = (None, None));
        Self { deadline: None, depth: 0, occupied: None, ..cx }
    }

    fn with_request(&self, change: impl FnOnce(&mut Request)) -> Self {
        let mut cx = self.clone();
        change(Arc::make_mut(&mut cx.request));
        cx
    }

    /// Has one service do `operation`, and returns its reply.
    ///
    /// Once the message is accepted it is handled to its end, even if this future is dropped.
    pub async fn call<O: Operation<Reply: Receivable>>(&self, operation: O) -> Result<O::Reply> {
        self.call_at(O::SPEC.address, Box::new(operation)).await?.downcast()
    }

    /// Boxed, so that it is compiled once, and no caller's future has its size.
    fn call_at(
        &self,
        address: &'static str,
        message: Box<dyn Message>,
    ) -> BoxFuture<'_, Result<Answer>> {
        Box::pin(
            async move { self.dispatch(&*self.bus().destination(address)?, message, true).await },
        )
    }

    /// Hands `operation` to one service, and returns as soon as it is accepted. A failure after
    /// that is logged. A processor whose key has gone to another node can hand over nothing more.
    pub async fn send<O: Operation>(&self, operation: O) -> Result<()> {
        self.send_to(O::SPEC.address, Box::new(operation)).await
    }

    fn send_to(
        &self,
        address: &'static str,
        message: Box<dyn Message>,
    ) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            // The fence does not go with the message, or a handover would lose what was sent before it.
            if let Some(ownership) = self.bus().ownership() {
                ownership.check_fence(self).await?;
            }
            let destination = self.bus().destination(address)?;
            self.detached().dispatch(&destination, message, false).await.map(drop)
        })
    }

    /// [`call`](Self::call) for an edge, which knows an operation only by its address.
    /// `upload` fills the input's stream, and is not read before access is checked.
    pub async fn call_json(
        &self,
        address: &Address,
        input: Map<String, Value>,
        upload: Option<ByteStream>,
    ) -> Result<Answer> {
        let destination = self.bus().destination(address.as_str())?;
        let entry = &destination.entry;
        let claim = Claim::of(entry, &input);
        let mut message = match entry.decode(input, self.bus().catalogue().schemas()) {
            Ok(message) => message,
            Err(invalid) => {
                let _run = entry.meter().start();
                let error = Box::pin(self.refusal_of(entry, claim)).await.unwrap_or(invalid);
                entry.meter().fail(error.kind());
                return Err(error);
            }
        };
        if let Some((inflow, upload)) = message.inflow().zip(upload) {
            inflow.fill(upload);
        }
        self.dispatch(&destination, message, true).await
    }

    /// Hands `event` to every subscriber whose pattern matches, and returns how many there were.
    ///
    /// The event is not stored. If a subscriber's queue is full, the others still get the event
    /// and the error is `overloaded`. Those on other nodes get it too, and are not counted.
    pub fn publish(&self, event: &Event) -> Result<usize> {
        let sent = self.bus().other_nodes().map_or(Ok(()), |link| link.publish(event));
        self.publish_here(event).and_then(|count| sent.map(|()| count))
    }

    /// [`publish`](Self::publish) on this node alone.
    #[doc(hidden)]
    pub fn publish_here(&self, event: &Event) -> Result<usize> {
        let matching = self.bus().subscriptions().filter(|s| s.pattern().matches(&event.address));
        let outcomes: Vec<_> =
            matching.map(|subscription| subscription.offer(event, self)).collect();
        outcomes.into_iter().try_fold(0, |count, outcome| Ok(count + usize::from(outcome?)))
    }

    /// Takes a message through the layers to its worker.
    async fn dispatch(
        &self,
        destination: &Arc<Destination>,
        message: Box<dyn Message>,
        wants_reply: bool,
    ) -> Result<Answer> {
        let spec = &destination.entry.spec;
        if self.depth >= MAX_DEPTH {
            let cause = format!("calls to {} nest more than {MAX_DEPTH} deep", spec.address);
            return Err(Error::internal(cause).with_code("call_cycle"));
        }
        // Metered here and not in a layer, which would cost each call an allocation.
        let meter = destination.entry.meter();
        let now = Instant::now();
        let _run = meter.start_at(now);
        meter.count_sender(self.service);
        let by_default = || now.checked_add(spec.timeout).filter(|_| wants_reply);
        let deadline = self.deadline.or_else(by_default);
        let cx =
            Box::new(Self { deadline, allowed_resources: AllowedResources::ALL, ..self.clone() });
        let outcome = match self.bus().layers() {
            Some(layers) => {
                let destination = destination.clone();
                layers.send(Envelope { destination, cx, message, wants_reply }).await
            }
            None => destination.deliver(cx, message, wants_reply).await,
        };
        outcome.inspect_err(|error| meter.fail(error.kind()))
    }
}

/// What the bus does to a context as its message reaches a worker.
impl Context {
    pub(crate) fn narrow_to(&mut self, allowed_resources: AllowedResources) {
        self.allowed_resources = allowed_resources;
    }

    /// Turns the sender's context into the handler's.
    pub(crate) fn enter(&mut self, service: &'static str) {
        self.service = service;
        self.precondition = std::mem::take(&mut self.next_precondition);
        self.depth += 1;
        self.is_accepted = true;
    }

    /// A context of the service's own for work that this one set off.
    pub(crate) fn for_service(&self, service: &'static str) -> Self {
        Self { is_accepted: self.is_accepted, ..Self::root(self.bus().clone(), service) }
    }

    /// For a subscriber to `event`: its own, in that event's client and request.
    pub(crate) fn for_event(&self, service: &'static str, event: &Event) -> Self {
        let client = Client::new(&*event.client, &event.client_uid);
        let request = Request::of_service(
            self.bus().clone(),
            service,
            client,
            event.request_id.as_str().into(),
        );
        Self { is_accepted: self.is_accepted, ..Self::new(service, request) }
    }

    pub(crate) fn with_baggage_of(mut self, other: &Self) -> Self {
        Arc::make_mut(&mut self.request).baggage.clone_from(&other.request.baggage);
        self
    }

    /// For a subscriber to what is sent from here: its own, in this client and request.
    pub(crate) fn for_subscriber(&self, service: &'static str) -> Self {
        let Request { bus, client, id, .. } = &*self.request;
        let request = Request::of_service(bus.clone(), service, client.clone(), id.clone());
        Self { is_accepted: self.is_accepted, ..Self::new(service, request) }
    }

    /// Logs the cause of an internal error, which its caller is never shown.
    pub(crate) fn log_fault(&self, what: &str, error: &Error) {
        if error.kind() == ErrorKind::Internal && !error.mark_logged() {
            let (request_id, context) = (self.request_id(), self.service);
            tracing::error!(request_id, context, "{what} failed: {error:#}");
        }
    }

    /// For the `init` or `terminate` that this message sets off, which the message waits for.
    /// It is the service's own, in this client and request.
    pub(crate) fn for_init(&self) -> Self {
        Self {
            depth: self.depth,
            occupied: self.occupied.clone(),
            ..self.for_subscriber(self.service)
        }
    }

    /// Whether a handler waits for what is sent from here.
    pub(crate) fn is_nested(&self) -> bool {
        self.depth > 0
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.is_accepted
    }

    /// Notes that the handler occupies a worker that has no stand-in. Fails if it is further up
    /// this very call, as it would wait for itself.
    pub(crate) fn occupy(&mut self, worker: u64) -> Result<()> {
        if Occupied::workers(self.occupied.as_ref()).any(|occupied| occupied == worker) {
            let cause = "a call came back to the worker that waits for it; use `send`";
            return Err(Error::internal(cause).with_code("call_cycle"));
        }
        self.occupied = Occupied::within(self.occupied.take(), worker);
        Ok(())
    }
}
