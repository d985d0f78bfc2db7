//! An open store, and how a service reaches it through its context.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Builder, ClientUid, Context, LeaderCheck, Result, Versioned, Workers};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cache::Recorder;
use crate::housekeeping::Housekeeping;
use crate::jobs::Scheduler;
use crate::kv::metered::{Metered, StoreMetrics};
use crate::kv::postgres::PostgresStore;
use crate::kv::sled::{Salvage, SledStore, salvage};
use crate::kv::{Commit, Range, Snapshot, Store};
use crate::lease::Duties;
use crate::quota::Charges;
use crate::records::owner;
use crate::records::terms::TermIndexes;
use crate::states::StoredStates;
use crate::view::View;
use crate::{Deferred, Leases, Log, OpenError, Record, Records, SledOptions, Tx, Vault};
use crate::{blob, keys};

/// For this long after its arrival, a request needs no news of what other nodes have written since.
const QUICK_REQUEST: Duration = Duration::from_millis(100);

/// An open store, with the key that its secrets are encrypted under. Clones share it.
#[derive(Clone)]
pub struct Storage {
    store: Arc<dyn Store>,
    log: Log,
    leases: Leases,
    pub(crate) duties: Duties,
    pub(crate) terms: Arc<TermIndexes>,
    vault: Vault,
    only_client: Option<ClientUid>,
    /// When a call from here to another process last ended.
    last_remote_call: Arc<Mutex<Instant>>,
}

impl Storage {
    /// Opens the sled store in `folder`, creating it if there is none.
    pub fn open(folder: &Path, vault: Vault, options: &SledOptions) -> Result<Self, OpenError> {
        let unlocking = Self::unlocked(Arc::new(SledStore::open(folder, options)?), &vault);
        let unlocked = unlocking.now_or_never().expect("a read of sled does not wait");
        unlocked.map_err(|error| OpenError::of(folder, error))?
    }

    /// Connects to the store at a `postgres://` URL, creating its tables if there are none. Any
    /// number of processes may share it.
    pub async fn connect(url: &str, vault: Vault) -> Result<Self, OpenError> {
        let unlocked = Self::unlocked(Arc::new(PostgresStore::open(url).await?), &vault).await;
        unlocked.map_err(|error| OpenError::Postgres(format!("{error:#}")))?
    }

    /// The store gets a vault of its own, as the data keys are those of one store.
    async fn unlocked(store: Arc<dyn Store>, vault: &Vault) -> Result<Result<Self, OpenError>> {
        let storage = Self::over(store, Vault::under(vault.server_key()));
        Ok(storage.unlock().await?.then_some(storage).ok_or(OpenError::WrongKey))
    }

    pub(crate) fn over(store: Arc<dyn Store>, vault: Vault) -> Self {
        let (log, leases) = (Log::new(store.clone()), Leases::new(store.clone()));
        let terms = Arc::<TermIndexes>::default();
        if let Some(changes) = store.changes() {
            changes.observe(&terms);
        }
        let (duties, last_remote_call) = (Duties::default(), Arc::new(Instant::now().into()));
        Self { store, log, leases, duties, terms, vault, only_client: None, last_remote_call }
    }

    /// The same store for work on one client alone, which logs no events.
    pub(crate) fn for_client(&self, uid: &ClientUid, vault: Vault) -> Arc<Self> {
        Arc::new(Self { vault, only_client: Some(uid.clone()), ..self.clone() })
    }

    /// Whether the work at hand is the backup or the restore of one client. That is then the only
    /// one in [`client_uids`](Self::client_uids), and server-wide records are not to be changed.
    pub fn is_for_one_client(&self) -> bool {
        self.only_client.is_some()
    }

    /// Gives the services of a bus this store, and feeds its log to their subscriptions. The
    /// bus is a node of its own, whose `Storage` is among its [shared](ebl_bus::Bus::shared) values.
    pub fn attach(&self, bus: Builder) -> Builder {
        let metrics = StoreMetrics::default();
        let metered = Arc::new(Metered(self.store.clone(), metrics.clone()));
        let storage = Self::over(metered, self.vault.clone());
        let bus =
            if self.store.is_shared() { bus.share(LeaderCheck::new(Duties::turn)) } else { bus };
        bus.share(storage)
            .share(metrics)
            .states(StoredStates)
            .service(Workers::single(|| Housekeeping))
            .service(Workers::single(|| Scheduler))
    }

    /// The event log.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// This node's leases.
    pub fn leases(&self) -> &Leases {
        &self.leases
    }

    /// Runs `work` on one at a time of the nodes that run the context's service, and returns when
    /// it does. It is dropped when this node loses that duty, and begun anew when it gains it.
    ///
    /// The same node runs the service's durable subscribers and scheduled callbacks. Commits
    /// through the context that `work` is given are [fenced](crate::Lease::fence).
    pub async fn on_duty<T, F: Future<Output = Result<T>>>(
        &self,
        cx: &Context,
        work: impl Fn(Context) -> F,
    ) -> Result<T> {
        self.on_duty_of(cx.service(), cx, work).await
    }

    pub(crate) async fn on_duty_of<T, F: Future<Output = Result<T>>>(
        &self,
        context: &str,
        cx: &Context,
        work: impl Fn(Context) -> F,
    ) -> Result<T> {
        if self.store.is_shared() {
            self.duties.perform(context, cx, work).await
        } else {
            work(cx.clone()).await
        }
    }

    /// Encrypts and decrypts with the store's data keys, which the server's key unlocks.
    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    /// Fails if every write would fail now: the store is away or halted, or its disk is full.
    #[doc(hidden)]
    pub async fn check_writable(self) -> Result<()> {
        self.store.commit(Commit::default()).await.map(drop)
    }

    /// Fails if the disk is so full that one can only read, sign in and delete.
    #[doc(hidden)]
    pub async fn check_space(self) -> Result<()> {
        if self.store.is_shared() {
            return Ok(());
        }
        let commit = Commit { charges: Charges::limited(), ..Commit::default() };
        self.store.commit(commit).await.map(drop)
    }

    /// Waits until a large sled store has been searched for damage, and fails if there is any.
    #[doc(hidden)]
    pub async fn verified(&self) -> Result<()> {
        self.store.verified().await
    }

    /// Whether nothing was ever committed.
    #[doc(hidden)]
    pub async fn is_blank(&self) -> Result<bool> {
        Ok(self.store.snapshot().await?.counters() == Default::default())
    }

    /// Each key and its value: for tests that look for what must not be stored.
    #[doc(hidden)]
    pub async fn cells(&self) -> Result<Vec<(String, Arc<[u8]>)>> {
        let cells = crate::kv::walk(self.snapshot().await?, keys::Key::default());
        cells.map_ok(|(key, cell)| (key.as_str().into(), cell.value)).try_collect().await
    }

    /// Rewrites a sled store without what was deleted or replaced, and returns its bytes before and
    /// after. It does not spare large values that are being written, so no service may be running.
    #[doc(hidden)]
    pub async fn compact(&self) -> Result<(u64, u64)> {
        self.store.verified().await?;
        blob::sweep(&*self.store, Timestamp::now() + 2 * blob::GRACE).await?;
        self.store.compact().await
    }

    /// Makes a sound store of what is left of the sled store in `folder`, unless that is nothing.
    #[doc(hidden)]
    pub fn salvage(folder: &Path, options: &SledOptions) -> Result<Option<Salvage>, OpenError> {
        salvage(folder, options)
    }

    /// Tells a shared store from its copies, and stays the same through a failover.
    #[doc(hidden)]
    pub fn identity(&self) -> &str {
        self.store.identity()
    }

    /// The uid of the next client that has data and is not deleted: for migrations.
    pub async fn client_after(&self, uid: Option<&ClientUid>) -> Result<Option<ClientUid>> {
        if self.is_for_one_client() {
            return Ok(self.only_client.clone().filter(|_| uid.is_none()));
        }
        let mut uid = uid.cloned();
        loop {
            let after = uid.map(|uid| keys::clients().past(&uid));
            let range = Range { after, limit: 1, ..Range::of(keys::clients()) };
            let first = self.store.range(&range).await?.pop();
            uid = first.and_then(|(key, _)| key.parts_after(&range.prefix).next()).map(Into::into);
            match &uid {
                Some(next) if self.store.get(&keys::retired(next)).await?.is_some() => {}
                _ => return Ok(uid),
            }
        }
    }

    /// The uids of all such clients, in order.
    pub async fn client_uids(&self) -> Result<Vec<ClientUid>> {
        let mut uids = Vec::new();
        while let Some(uid) = self.client_after(uids.last()).await? {
            uids.push(uid);
        }
        Ok(uids)
    }

    /// Call it when another process has answered a call from `cx`. No cache here has seen what it
    /// read, or knows yet what it wrote.
    #[doc(hidden)]
    pub fn note_remote_call(cx: &Context) {
        cx.cache_at_most(Duration::ZERO);
        if let Ok(storage) = cx.storage() {
            *storage.last_remote_call.lock() = Instant::now();
        }
    }

    /// Learns of the writes of other nodes that the work of `cx` must see, if there are any.
    pub(crate) fn catch_up(&self, cx: &Context) -> Option<BoxFuture<'_, Result<()>>> {
        self.store.is_shared().then(|| {
            let now = Instant::now();
            let arrival = cx.arrival().filter(|arrival| now - *arrival < QUICK_REQUEST);
            self.store.catch_up(arrival.unwrap_or(now).max(*self.last_remote_call.lock()))
        })
    }

    pub(crate) fn store(&self) -> &Arc<dyn Store> {
        &self.store
    }

    pub(crate) async fn snapshot(&self) -> Result<Arc<dyn Snapshot>> {
        self.store.verified().await?;
        Ok(self.store.snapshot().await?.into())
    }

    pub(crate) fn store_for(cx: &Context) -> Result<&Arc<dyn Store>> {
        View::of(cx).map_or_else(|| Ok(&cx.storage()?.store), |view| Ok(&view.store))
    }
}

/// Gives a [`Context`] the data of its service in its client.
pub trait Stored: sealed::Sealed {
    /// The records of kind `T`.
    fn records<T: Record>(&self) -> Records<T>;

    /// Runs `work` and commits what it wrote. After a conflict with another commit it runs again,
    /// so it must do nothing else that cannot be repeated.
    ///
    /// The result comes with the revision of the first record that was put.
    fn transact<R, F: Future<Output = Result<R>>>(
        &self,
        work: impl Fn(Tx) -> F,
    ) -> impl Future<Output = Result<Versioned<R>>>;

    /// Runs `work`, and makes one commit of all that its calls and transactions write, in whichever
    /// services. If it fails, nothing is written. After a conflict with another commit it runs again.
    ///
    /// The result comes with the revision of that commit. See [`Deferred`] for what is held back.
    fn atomically<R, F: Future<Output = Result<R>>>(
        &self,
        work: impl Fn(Context) -> F,
    ) -> impl Future<Output = Result<Versioned<R>>>;

    /// Runs `work` as [`atomically`](Self::atomically) does, and leaves out the commit.
    fn dry_run<R, F: Future<Output = Result<R>>>(
        &self,
        work: impl FnOnce(Context) -> F,
    ) -> impl Future<Output = Result<R>>;

    /// Whether the caller holds `permission` on `record`, by any grant, an own-only one too, and
    /// within the limits of its credential.
    fn may_on<T: Record>(&self, permission: &str, record: &T)
    -> impl Future<Output = Result<bool>>;

    /// Whether `time` has come. A [`Cache`](crate::Cache) keeps no value past a time that was asked about.
    fn is_past(&self, time: Timestamp) -> bool;

    /// Has a [`Cache`](crate::Cache) keep the value that is being worked out for no longer than
    /// this: for work that depends on something outside the store.
    fn cache_at_most(&self, lifetime: Duration);

    /// The store as a whole.
    fn storage(&self) -> Result<&Storage>;
}

impl Stored for Context {
    fn records<T: Record>(&self) -> Records<T> {
        Records::new(self, None)
    }

    fn transact<R, F: Future<Output = Result<R>>>(
        &self,
        work: impl Fn(Tx) -> F,
    ) -> impl Future<Output = Result<Versioned<R>>> {
        crate::records::transact(self, work)
    }

    fn atomically<R, F: Future<Output = Result<R>>>(
        &self,
        work: impl Fn(Context) -> F,
    ) -> impl Future<Output = Result<Versioned<R>>> {
        crate::deferred::atomically(self, work)
    }

    async fn dry_run<R, F: Future<Output = Result<R>>>(
        &self,
        work: impl FnOnce(Context) -> F,
    ) -> Result<R> {
        let (_, cx) = Deferred::begin(self)?;
        work(cx).await
    }

    async fn may_on<T: Record>(&self, permission: &str, record: &T) -> Result<bool> {
        Ok(owner::allows(&self.allowed_for(&permission.parse()?).await?, record))
    }

    fn is_past(&self, time: Timestamp) -> bool {
        let is_past = time <= Timestamp::now();
        if !is_past {
            Recorder::end_by(time, self);
        }
        is_past
    }

    fn cache_at_most(&self, lifetime: Duration) {
        Recorder::end_by(Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX), self);
    }

    fn storage(&self) -> Result<&Storage> {
        View::of(self)
            .and_then(|view| view.storage.as_deref())
            .map_or_else(|| self.bus().shared(), Ok)
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for ebl_bus::Context {}
}
