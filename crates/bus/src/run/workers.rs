//! The choice of how a service runs.

use std::sync::Arc;
use std::time::Duration;

use super::Runner;
use super::keyed::{Keyed, KeyedFactory, Lifecycle};
use super::pool::{Pool, Sizing};
use super::worker::Factory;
use crate::service::Declared;
use crate::{Key, Manifest, Service, StartError};

/// A service, and how it is to run. Workers start when there is work for them.
#[must_use]
pub struct Workers {
    name: &'static str,
    context: &'static str,
    about: &'static str,
    declared: Declared,
    staffing: WorkerKind,
    sizing: Sizing,
}

enum WorkerKind {
    Pool(Factory),
    Keyed(KeyedFactory),
}

/// A service that is ready to be put on a bus.
pub(crate) struct Registration {
    pub(crate) name: &'static str,
    pub(crate) context: &'static str,
    pub(crate) about: &'static str,
    pub(crate) declared: Declared,
    pub(crate) runner: Arc<dyn Runner>,
    pub(crate) is_keyed: bool,
    /// What its processors' states are saved as.
    pub(crate) state_kind: Option<&'static str>,
}

impl Workers {
    /// One worker, which handles messages one at a time in the order that they were accepted.
    pub fn single<S: Service>(factory: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self::new::<S>(1, None, WorkerKind::Pool(Box::new(move || Box::new(factory()))))
    }

    /// Up to `max` workers, which take messages in turn. There is always room for one.
    pub fn pool<S: Service>(max: usize, factory: impl Fn() -> S + Send + Sync + 'static) -> Self {
        let max = max.max(1);
        Self::new::<S>(max, Some(max), WorkerKind::Pool(Box::new(move || Box::new(factory()))))
    }

    /// One processor for each key, and up to `max` of them alive, or a quarter more for clients that
    /// have under a 64th of `max`. One key's messages are handled one at a time in the order that
    /// they were accepted; different keys run in parallel.
    ///
    /// The service declares each of its messages with [`Manifest::keyed_by`].
    pub fn keyed<S: Service>(
        max: usize,
        factory: impl Fn(&Key) -> S + Send + Sync + 'static,
    ) -> Self {
        Self::new::<S>(max, None, WorkerKind::Keyed(Box::new(move |key| Box::new(factory(key)))))
    }

    fn new<S: Service>(max: usize, reserve: Option<usize>, staffing: WorkerKind) -> Self {
        Self {
            name: std::any::type_name::<S>(),
            context: S::CONTEXT,
            about: S::ABOUT,
            declared: Manifest::<S>::of_service().declared,
            staffing,
            sizing: Sizing { max, reserve, queue: 1024, idle_timeout: None },
        }
    }

    /// How many messages may wait for a worker before more are refused. The default is 1024.
    /// In a pool, clients take turns, and others can still queue when one has used this up, to
    /// twice as many in all.
    /// In a keyed service this many may wait for each key, and 64 times as many in all.
    pub fn queue(mut self, capacity: usize) -> Self {
        self.sizing.queue = capacity;
        self
    }

    /// How many workers a full pool may add for calls from other handlers, which must not wait
    /// behind the messages that wait for them. Half of them also serve clients that have no
    /// worker, one each. The default is the pool's size. A single worker and a keyed service have
    /// no reserve.
    pub fn reserve(mut self, workers: usize) -> Self {
        self.sizing.reserve = self.sizing.reserve.and(Some(workers));
        self
    }

    /// Ends a worker that has had nothing to do for this long. By default they stay.
    ///
    /// A processor is evicted up to a quarter later, and output cycles do not keep it alive.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.sizing.idle_timeout = Some(timeout);
        self
    }

    /// The service's context.
    pub fn context(&self) -> &'static str {
        self.context
    }

    pub(crate) fn register(self) -> Result<Registration, StartError> {
        let Self { name, context, about, mut declared, staffing, sizing } = self;
        let (persistence, sources) =
            (declared.persistence.take(), std::mem::take(&mut declared.key_sources));
        let state_kind = persistence.as_ref().map(|persistence| persistence.kind);
        let is_keyed = matches!(staffing, WorkerKind::Keyed(_));
        let runner: Arc<dyn Runner> = match staffing {
            WorkerKind::Pool(_) if persistence.is_some() || !sources.is_empty() => {
                return Err(StartError::NotKeyed { service: name });
            }
            WorkerKind::Pool(factory) => {
                Arc::new(Arc::new(Pool::new(name, context, factory, sizing)))
            }
            WorkerKind::Keyed(factory) => {
                if let Some(message) = declared.without_key.take() {
                    return Err(StartError::MissingKey { service: name, message });
                }
                let lifecycle = Lifecycle { factory, persistence };
                let keyed = Arc::new(Keyed::new(name, context, lifecycle, sizing));
                declared.tasks.extend(keyed.tasks(sources));
                Arc::new(keyed)
            }
        };
        Ok(Registration { name, context, about, declared, runner, is_keyed, state_kind })
    }
}
