//! The running bus: what is on it, and its start and stop.

use std::any::{Any, TypeId};
use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::{Mutex, RwLock};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::envelope::Destination;
use crate::remote::{Guests, Link};
use crate::run::{Recipient, Runner, Task, not_owner};
use crate::text::TextRouter;
use crate::{
    Builder, Catalogue, Context, Dispatch, Entry, Error, Key, Load, Ownership, Result, Rights,
    States, Subscription,
};

/// A handle on a set of running services. Clones share them.
#[derive(Clone)]
pub struct Bus(Arc<Parts>);

type ByType<V> = HashMap<TypeId, V, foldhash::fast::FixedState>;

type StartAdaptor = Box<dyn FnOnce(Bus) -> BoxFuture<'static, ()> + Send>;

#[derive(Default)]
pub(crate) struct Parts {
    pub(crate) catalogue: Arc<Catalogue>,
    pub(crate) destinations: HashMap<&'static str, Arc<Destination>, foldhash::fast::FixedState>,
    guests: RwLock<Guests>,
    /// By their names, for other nodes.
    pub(crate) callbacks: HashMap<String, Arc<Recipient>>,
    pub(crate) subscriptions: Vec<Subscription>,
    pub(crate) router: Arc<TextRouter>,
    /// Those that run on this node.
    pub(crate) services: Vec<Hosted>,
    pub(crate) annexes: ByType<Vec<(&'static str, Box<dyn Any + Send + Sync>)>>,
    pub(crate) link: Option<Box<dyn Link>>,
    pub(crate) adaptors: Mutex<Vec<StartAdaptor>>,
    pub(crate) layers: Option<Dispatch>,
    pub(crate) has_own_layers: bool,
    pub(crate) rights: Option<Box<dyn Rights>>,
    pub(crate) states: Option<Box<dyn States>>,
    pub(crate) ownership: Option<Box<dyn Ownership>>,
    pub(crate) max_regex_bytes: Option<usize>,
    pub(crate) shared: ByType<Box<dyn Any + Send + Sync>>,
    /// Closed when the bus begins to stop.
    work_in_hand: TaskTracker,
    stopping: CancellationToken,
}

pub(crate) struct Hosted {
    pub(crate) context: &'static str,
    pub(crate) runner: Arc<dyn Runner>,
    pub(crate) tasks: Mutex<Vec<Task>>,
    pub(crate) is_keyed: bool,
}

impl Bus {
    /// Begins a new bus.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn new(parts: Parts) -> Self {
        Self(Arc::new(parts))
    }

    /// A new request by the hosting program itself: in `system`, with every right.
    pub fn context(&self) -> Context {
        self.context_of("host")
    }

    /// A new request in the name of the service whose context is `service`, with its data.
    pub fn context_of(&self, service: &'static str) -> Context {
        Context::root(self.clone(), service)
    }

    /// Every operation of this program, on whichever node it runs.
    pub fn catalogue(&self) -> &Catalogue {
        &self.0.catalogue
    }

    /// The [`catalogue`](Self::catalogue), with the operations that services outside the program
    /// offer at this moment. It is the same allocation for as long as those do not change.
    pub fn current_catalogue(&self) -> Arc<Catalogue> {
        self.0.guests.read().catalogue.as_ref().unwrap_or(&self.0.catalogue).clone()
    }

    /// The operation at `address` in the [current catalogue](Self::current_catalogue).
    pub fn entry(&self, address: &str) -> Option<Arc<Entry>> {
        self.destination(address).ok().map(|destination| destination.entry.clone())
    }

    /// The contexts of the keyed services on this node.
    #[doc(hidden)]
    pub fn keyed_contexts(&self) -> impl Iterator<Item = &'static str> {
        self.0.services.iter().filter(|service| service.is_keyed).map(|service| service.context)
    }

    /// The context of each service on this node, in the order that they were added.
    pub fn contexts(&self) -> impl Iterator<Item = &'static str> {
        self.0.services.iter().map(|service| service.context)
    }

    /// Every subscription to events.
    pub fn subscriptions(&self) -> impl Iterator<Item = &Subscription> {
        self.0.subscriptions.iter()
    }

    /// How busy each service is.
    pub fn loads(&self) -> Vec<Load> {
        self.0.services.iter().map(|service| service.runner.load()).collect()
    }

    /// The keys that have a processor on this node, in all clients, of the keyed services with
    /// this context. They come in no order.
    pub fn live_keys(&self, context: &str) -> Vec<Key> {
        let services = self.0.services.iter().filter(|service| service.context == context);
        services.flat_map(|service| service.runner.live_keys()).collect()
    }

    /// Whether any layer was [added](Builder::layer), besides the access check.
    pub fn has_own_layers(&self) -> bool {
        self.0.has_own_layers
    }

    /// The value of this type that was given to [`Builder::share`].
    pub fn shared<T: Any>(&self) -> Result<&T> {
        self.0.shared.get(&TypeId::of::<T>()).and_then(|value| value.downcast_ref()).ok_or_else(
            || {
                Error::internal(format!(
                    "the bus was built without a {}",
                    std::any::type_name::<T>()
                ))
            },
        )
    }

    /// Each `T` that a service gave to [`Manifest::annex`](crate::Manifest::annex), with the
    /// service's context. That includes the services which run on other nodes only.
    pub fn annexes<T: Any>(&self) -> impl Iterator<Item = (&'static str, &T)> {
        let annexes = self.0.annexes.get(&TypeId::of::<T>()).into_iter().flatten();
        annexes.filter_map(|(context, annex)| Some((*context, annex.downcast_ref()?)))
    }

    /// Starts the services' tasks and the adaptors, unless they run already.
    pub fn start(&self) {
        for Hosted { context, runner, tasks, .. } in &self.0.services {
            for task in tasks.lock().drain(..) {
                self.spawn_until_stop(task.supervise(self.clone(), context, runner.clone()));
            }
        }
        for start in self.0.adaptors.lock().drain(..) {
            self.0.work_in_hand.spawn(start(self.clone()));
        }
    }

    /// Follows a change of [`Ownership`]: returns when each processor whose key has left this node
    /// has finished its messages and is passivated, and starts the key sources again.
    pub async fn rebalance(&self) {
        join_all(self.0.services.iter().map(|service| service.runner.rebalance(self))).await;
    }

    /// Drops the tasks, refuses new messages, finishes those in hand with all that they send, and
    /// then has every worker run `terminate`.
    pub async fn stop(&self) {
        self.0.work_in_hand.close();
        self.0.stopping.cancel();
        for service in self.0.services.iter().rev() {
            self.0.work_in_hand.wait().await;
            service.runner.stop(&self.lifecycle_context(service.context)).await;
        }
        self.0.work_in_hand.wait().await;
    }

    /// [`stop`](Self::stop), unless that takes longer than `grace`. Then the work in hand is given
    /// up, idle workers and processors get a quarter of that time to end, and the answer is `false`.
    pub async fn stop_within(&self, grace: Duration) -> bool {
        let is_orderly = timeout(grace, self.stop()).await.is_ok();
        if !is_orderly {
            let endings = self.0.services.iter().map(async |service| {
                service.runner.stop(&self.lifecycle_context(service.context)).await;
            });
            let _ = timeout(grace / 4, join_all(endings)).await;
        }
        is_orderly
    }

    /// Whether [`stop`](Self::stop) has been called.
    pub fn is_stopping(&self) -> bool {
        self.0.work_in_hand.is_closed()
    }

    /// Runs `work` until it ends or the bus stops, which drops it.
    pub fn spawn_until_stop(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.0.work_in_hand.spawn(self.0.stopping.clone().run_until_cancelled_owned(work));
    }

    pub(crate) fn work_in_hand(&self) -> &TaskTracker {
        &self.0.work_in_hand
    }

    /// For `terminate` and the like, which may send messages while the bus stops.
    pub(crate) fn lifecycle_context(&self, service: &'static str) -> Context {
        let mut cx = self.context_of(service);
        cx.enter(service);
        cx
    }

    pub(crate) fn stopping(&self) -> &CancellationToken {
        &self.0.stopping
    }

    pub(crate) fn router(&self) -> &Arc<TextRouter> {
        &self.0.router
    }

    pub(crate) fn states(&self) -> Result<&dyn States> {
        let missing =
            || Error::internal("the bus has nowhere to save state; see `Builder::states`");
        self.0.states.as_deref().ok_or_else(missing)
    }

    pub(crate) fn ownership(&self) -> Option<&dyn Ownership> {
        self.0.ownership.as_deref()
    }

    pub(crate) fn epoch(&self, context: &'static str, key: &Key) -> Option<u64> {
        self.0.ownership.as_ref().map_or(Some(0), |ownership| ownership.epoch(context, key))
    }

    pub(crate) fn max_regex_bytes(&self) -> usize {
        self.0.max_regex_bytes.unwrap_or(4096)
    }

    pub(crate) fn rights(&self) -> Option<&dyn Rights> {
        self.0.rights.as_deref()
    }

    pub(crate) fn shares_keys(&self) -> bool {
        self.0.ownership.is_some()
    }

    pub(crate) fn other_nodes(&self) -> Option<&dyn Link> {
        self.0.link.as_deref()
    }

    /// For a message whose worker is on another node.
    pub(crate) fn link(&self) -> Result<&dyn Link> {
        self.other_nodes().ok_or_else(not_owner)
    }

    pub(crate) fn guests(&self) -> &RwLock<Guests> {
        &self.0.guests
    }

    pub(crate) fn callback(&self, name: &str) -> Result<&Arc<Recipient>> {
        self.0.callbacks.get(name).ok_or_else(|| unknown_address(name))
    }

    pub(crate) fn destination(&self, address: &str) -> Result<Cow<'_, Arc<Destination>>> {
        let of_guest = || self.0.guests.read().destinations.get(address).cloned().map(Cow::Owned);
        let found = self.0.destinations.get(address).map(Cow::Borrowed).or_else(of_guest);
        found.ok_or_else(|| {
            let context = address.split('/').next().unwrap_or_default();
            self.require_not_away(context).err().unwrap_or_else(|| unknown_address(address))
        })
    }

    pub(crate) fn layers(&self) -> Option<&Dispatch> {
        self.0.layers.as_ref()
    }
}

pub(crate) fn unknown_address(address: &str) -> Error {
    Error::not_found(format!("no service handles {address}")).with_code("unknown_address")
}
