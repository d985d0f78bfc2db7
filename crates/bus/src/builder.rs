//! Putting a bus together. Mistakes are found here, before anything runs.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use futures_util::FutureExt;

use crate::access::checking_access;
use crate::bus::{Hosted, Parts};
use crate::envelope::{Addressee, Destination};
use crate::remote::{Link, Target};
use crate::run::{Recipient, Registration};
use crate::text::{Regex, TextRouter};
use crate::{
    Adaptor, Answer, Bus, Dispatch, Envelope, Error, Ownership, Pattern, Rights, States,
    Subscription, Workers,
};

/// A mistake in how services were put together.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum StartError {
    #[error("the address {address} is handled by both {first} and {second}")]
    #[non_exhaustive]
    DuplicateAddress { address: &'static str, first: &'static str, second: &'static str },
    #[error("the route {route} of {second} clashes with the route of {first}")]
    #[non_exhaustive]
    DuplicateRoute { route: String, first: &'static str, second: &'static str },
    #[error(
        "{first} and {second} use different types named {name}; rename one with #[schema(as = …)]"
    )]
    #[non_exhaustive]
    DuplicateSchema { name: String, first: &'static str, second: &'static str },
    #[error("`{context}` subscribes durably to {pattern} twice, and would lose its place")]
    #[non_exhaustive]
    DuplicateSubscription { context: &'static str, pattern: Pattern },
    #[error("in {template}, {segment} is not a field of the input of {address}")]
    #[non_exhaustive]
    UnknownField { address: &'static str, template: &'static str, segment: &'static str },
    #[error("{service} subscribes to `{regex}`, but {reason}")]
    #[non_exhaustive]
    BadRegex { service: &'static str, regex: String, reason: Error },
    #[error("{service} is keyed, so `{message}` needs a key; declare it with `keyed_by`")]
    #[non_exhaustive]
    MissingKey { service: &'static str, message: String },
    #[error("{service} saves state or has a key source, so it must run as `Workers::keyed`")]
    #[non_exhaustive]
    NotKeyed { service: &'static str },
    #[error("{first} and {second} both save their state as `{kind}`; rename one")]
    #[non_exhaustive]
    DuplicateState { kind: &'static str, first: &'static str, second: &'static str },
}

/// Gathers services, layers and shared values into a [`Bus`].
#[derive(Default)]
#[must_use]
pub struct Builder {
    services: Vec<Workers>,
    layers: Vec<Box<dyn FnOnce(Dispatch) -> Dispatch + Send>>,
    /// The contexts that run on this node, unless all do.
    only: Option<Vec<String>>,
    parts: Parts,
}

impl Builder {
    /// Adds a service. Services stop in the reverse of this order, so add those first that
    /// others call while they terminate.
    pub fn service(mut self, workers: Workers) -> Self {
        self.services.push(workers);
        self
    }

    /// Wraps every call and send in a tower layer. The first one added is the outermost.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: tower::Layer<Dispatch> + Send + 'static,
        L::Service: tower::Service<Envelope, Response = Answer, Error = Error, Future: Send>,
        L::Service: Clone + Send + Sync + 'static,
    {
        self.layers.push(Box::new(move |inner| Dispatch::through(layer.layer(inner))));
        self.parts.has_own_layers = true;
        self
    }

    /// Checks access, as a layer at this place among the others. Without it, anyone may call anything.
    pub fn rights(mut self, rights: impl Rights) -> Self {
        self.parts.rights = Some(Box::new(rights));
        self.layers.push(Box::new(checking_access));
        self
    }

    /// Adds a source of messages, which starts and stops with the bus.
    pub fn adaptor(mut self, adaptor: impl Adaptor) -> Self {
        let start = move |bus| crate::adaptor::supervise(adaptor, bus).boxed();
        self.parts.adaptors.get_mut().push(Box::new(start));
        self
    }

    /// Joins the bus to those of other nodes.
    #[doc(hidden)]
    pub fn link(mut self, link: impl Link) -> Self {
        self.parts.link = Some(Box::new(link));
        self
    }

    /// Runs only the services of these contexts, and reaches the others through the link.
    #[doc(hidden)]
    pub fn run_only(self, contexts: Vec<String>) -> Self {
        Self { only: Some(contexts), ..self }
    }

    /// Says where keyed processors save their state. Without it, those that do cannot be activated.
    pub fn states(mut self, states: impl States) -> Self {
        self.parts.states = Some(Box::new(states));
        self
    }

    /// Limits keyed processors to this node's keys. Without it, every key is.
    pub fn ownership(mut self, ownership: impl Ownership) -> Self {
        self.parts.ownership = Some(Box::new(ownership));
        self
    }

    /// The longest regex that a listener may subscribe with. The default is 4,096 bytes.
    pub fn max_regex_bytes(mut self, bytes: usize) -> Self {
        self.parts.max_regex_bytes = Some(bytes);
        self
    }

    /// Makes a value available to every service through [`Bus::shared`], one for each type.
    pub fn share<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.parts.shared.insert(TypeId::of::<T>(), Box::new(value));
        self
    }

    /// Builds the bus and starts its tasks. Must be called within a tokio runtime.
    pub fn start(self) -> Result<Bus, StartError> {
        self.build().inspect(Bus::start)
    }

    /// Builds a bus that answers calls, but runs no task until [`Bus::start`].
    pub fn build(self) -> Result<Bus, StartError> {
        let Self { services, layers, only, mut parts } = self;
        let services =
            services.into_iter().map(Workers::register).collect::<Result<Vec<_>, _>>()?;
        check_states(&services)?;
        let mut router = TextRouter::default();
        for service in services {
            let is_here =
                only.as_ref().is_none_or(|only| only.iter().any(|c| c == service.context));
            host(service, is_here, &mut parts, &mut router)?;
        }
        router.seal();
        parts.router = Arc::new(router);
        if !layers.is_empty() {
            let wrap = |inner, layer: Box<dyn FnOnce(_) -> _ + Send>| layer(inner);
            parts.layers = Some(layers.into_iter().rfold(Dispatch::direct(), wrap));
        }
        Ok(Bus::new(parts))
    }
}

fn check_states(services: &[Registration]) -> Result<(), StartError> {
    let mut savers = HashMap::new();
    for service in services {
        let Some(kind) = service.state_kind else { continue };
        if let Some(first) = savers.insert((service.context, kind), service.name) {
            return Err(StartError::DuplicateState { kind, first, second: service.name });
        }
    }
    Ok(())
}

fn host(
    service: Registration,
    is_here: bool,
    parts: &mut Parts,
    router: &mut TextRouter,
) -> Result<(), StartError> {
    let Registration { name, context, about, declared, runner, is_keyed, .. } = service;
    let recipient = |target, handler| Recipient {
        target,
        context,
        handler,
        runner: is_here.then(|| runner.clone()),
        is_keyed,
    };
    let mut callback = |kind: fn(String) -> Target, interest: &str, handler| {
        let mut name = format!("{context} {interest}");
        while parts.callbacks.contains_key(&name) {
            name += " again";
        }
        let recipient = Arc::new(recipient(kind(name.clone()), handler));
        parts.callbacks.insert(name, recipient.clone());
        recipient
    };

    let catalogue = Arc::make_mut(&mut parts.catalogue);
    catalogue.describe(context, about);
    for (address, describe, handler) in declared.operations {
        // Before its types, whose names are likely to clash too.
        catalogue.require_free(address, name)?;
        let entry = Arc::new(describe(name, &mut catalogue.schemas)?);
        catalogue.add(entry.clone())?;
        let addressee = Addressee::Service(recipient(Target::Operation(address.into()), handler));
        parts.destinations.insert(address, Arc::new(Destination { entry, addressee }));
    }
    for (pattern, is_durable, handler) in declared.subscriptions.into_iter().filter(|_| is_here) {
        let shares_cursor =
            |s: &Subscription| s.is_durable && s.context() == context && s.pattern == pattern;
        if is_durable && parts.subscriptions.iter().any(shares_cursor) {
            return Err(StartError::DuplicateSubscription { context, pattern });
        }
        let recipient = callback(Target::Event, &format!("event {pattern}"), handler);
        parts.subscriptions.push(Subscription { pattern, is_durable, recipient });
    }
    for (regex, handler) in declared.text_subscriptions {
        let recipient = callback(Target::Text, &format!("text {regex}"), handler);
        let compiled = Regex::new(&regex);
        let regex =
            compiled.map_err(|reason| StartError::BadRegex { service: name, regex, reason })?;
        router.declare(regex, recipient);
    }
    for annex in declared.annexes {
        parts.annexes.entry((*annex).type_id()).or_default().push((context, annex));
    }
    if is_here {
        parts.services.push(Hosted { context, runner, tasks: declared.tasks.into(), is_keyed });
    }
    Ok(())
}
