//! An open store, and how a service reaches it through its context.

use std::path::Path;
use std::sync::Arc;

use ebl_bus::{Builder, Context, Result, Revision, Versioned, Workers};

use crate::housekeeping::Housekeeping;
use crate::keys;
use crate::kv::sled::SledStore;
use crate::kv::{Range, Staged, Store};
use crate::{Log, OpenError, Record, Records, SledOptions, Tx, Vault};

/// An open store, with the key that its secrets are encrypted under. Clones share it.
#[derive(Clone)]
pub struct Storage {
    store: Arc<dyn Store>,
    log: Log,
    vault: Vault,
}

impl Storage {
    /// Opens the sled store in `folder`, creating it if there is none.
    pub fn open(folder: &Path, vault: Vault, options: &SledOptions) -> Result<Self, OpenError> {
        let store: Arc<dyn Store> = Arc::new(SledStore::open(folder, options)?);
        Ok(Self { log: Log::new(store.clone()), store, vault })
    }

    /// Gives the services of a bus this store, and feeds its log to their subscriptions.
    pub fn attach(&self, bus: Builder) -> Builder {
        let storage = Self { log: Log::new(self.store.clone()), ..self.clone() };
        bus.share(storage).service(Workers::single(|| Housekeeping))
    }

    /// The event log.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Encrypts and decrypts with the server's key.
    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    /// Fails if a write would fail now: the store is away or halted, or its disk is full.
    pub fn check_writable(&self) -> impl Future<Output = Result<()>> + use<> {
        let store = self.store.clone();
        async move { store.commit(crate::kv::Commit::default()).await.map(drop) }
    }

    /// The uid of the next client that has data and is not deleted: for migrations.
    pub async fn client_after(&self, uid: Option<&str>) -> Result<Option<String>> {
        let mut uid = uid.map(str::to_owned);
        loop {
            // This sorts after every key of the client, as a part ends with a lower byte.
            let after = uid.map(|uid| keys::clients().start_of(&uid).joined("\u{1}"));
            let range = Range { after, limit: 1, ..Range::of(keys::clients()) };
            let first = self.store.range(&range).await?.pop();
            uid = first.and_then(|(key, _)| key.parts_after(&range.prefix).next());
            match &uid {
                Some(next) if self.store.get(&keys::retired(next)).await?.is_some() => {}
                _ => return Ok(uid),
            }
        }
    }

    pub(crate) fn store_for(cx: &Context) -> Result<&Arc<dyn Store>> {
        match cx.baggage::<Deferred>() {
            Some(deferred) => Ok(&deferred.view),
            None => Ok(&cx.storage()?.store),
        }
    }
}

/// Holds back all that some calls commit, in whichever services, to make one commit of it.
#[derive(Clone)]
pub struct Deferred {
    staged: Arc<Staged>,
    view: Arc<dyn Store>,
}

impl Deferred {
    /// The revision that records seem to have until [`commit`](Self::commit) gives the real one.
    pub const PENDING: Revision = Staged::PENDING;

    /// Returns a context whose calls and transactions are held back.
    pub fn begin(cx: &Context) -> Result<(Self, Context)> {
        let staged = Arc::new(Staged::over(Storage::store_for(cx)?.clone()));
        let deferred = Self { view: staged.clone(), staged };
        Ok((deferred.clone(), cx.with_baggage(deferred)))
    }

    /// Returns `None`, having written nothing, if a record that the calls read has changed since.
    pub async fn commit(self) -> Result<Option<Revision>> {
        self.staged.finish().await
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

    fn storage(&self) -> Result<&Storage> {
        self.bus().shared()
    }
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for ebl_bus::Context {}
}
