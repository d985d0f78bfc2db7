//! The choice of how a service runs.

use std::sync::Arc;
use std::time::Duration;

use super::Runner;
use super::pool::{Pool, Sizing};
use super::worker::Factory;
use crate::service::Declared;
use crate::{Manifest, Service};

/// A service, and how it is to run. Workers start when there is work for them.
#[must_use]
pub struct Workers {
    name: &'static str,
    context: &'static str,
    about: &'static str,
    declared: Declared,
    factory: Factory,
    sizing: Sizing,
}

/// A service that is ready to be put on a bus.
pub(crate) struct Registration {
    pub(crate) name: &'static str,
    pub(crate) context: &'static str,
    pub(crate) about: &'static str,
    pub(crate) declared: Declared,
    pub(crate) runner: Arc<dyn Runner>,
}

impl Workers {
    /// One worker, which handles messages one at a time in the order that they were accepted.
    pub fn single<S: Service>(factory: impl Fn() -> S + Send + Sync + 'static) -> Self {
        let mut single = Self::pool(1, factory);
        single.sizing.reserve = None;
        single
    }

    /// Up to `max` workers, which take messages in turn. There is always room for one.
    pub fn pool<S: Service>(max: usize, factory: impl Fn() -> S + Send + Sync + 'static) -> Self {
        let max = max.max(1);
        Self {
            name: std::any::type_name::<S>(),
            context: S::CONTEXT,
            about: S::ABOUT,
            declared: Manifest::<S>::of_service().declared,
            factory: Box::new(move || Box::new(factory())),
            sizing: Sizing { max, reserve: Some(max), queue: 1024, idle_timeout: None },
        }
    }

    /// How many messages may wait for a worker before more are refused. The default is 1024.
    pub fn queue(mut self, capacity: usize) -> Self {
        self.sizing.queue = capacity;
        self
    }

    /// How many workers a full pool may add for calls from other handlers, which must not wait
    /// behind the messages that wait for them. The default is the pool's size. A single worker
    /// has no reserve.
    pub fn reserve(mut self, workers: usize) -> Self {
        self.sizing.reserve = self.sizing.reserve.and(Some(workers));
        self
    }

    /// Ends a worker that has had nothing to do for this long. By default they stay.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.sizing.idle_timeout = Some(timeout);
        self
    }

    /// The service's context.
    pub fn context(&self) -> &'static str {
        self.context
    }

    pub(crate) fn register(self) -> Registration {
        let Self { name, context, about, declared, factory, sizing } = self;
        let runner = Arc::new(Pool::new(name, context, factory, sizing));
        Registration { name, context, about, declared, runner }
    }
}
