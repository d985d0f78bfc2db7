//! The store on PostgreSQL, which any number of nodes may share.
//!
//! Nothing is cached, so a read sees every commit that any node has acknowledged. A call that the
//! server does not answer fails as `unavailable` within seconds, and the next one connects anew.

mod address;
mod connection;
mod guard;
mod history;
mod news;
mod snapshot;
mod sql;
mod tls;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ebl_bus::{Result, Revision};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use self::address::Address;
use self::connection::{Connection, Database, Fault, Line, Role, away};
use self::guard::KeyringPin;
use self::history::History;
use self::news::LastEvent;
use self::snapshot::PostgresSnapshot;
use super::group::Request;
use super::{Cell, Cells, Commit, Counters, Range, Snapshot, Store};
use crate::OpenError;
use crate::keys::Key;

/// Connections for reading. Each carries many reads at once.
const READERS: usize = 4;
/// Commits that may wait for the writer before more must wait to join them.
const QUEUE: usize = 1024;

pub(crate) struct PostgresStore {
    database: Arc<Database>,
    identity: String,
    readers: [Line; READERS],
    reads: AtomicUsize,
    writer: mpsc::Sender<Request>,
    last_event: LastEvent,
    _listener: AbortOnDropHandle<()>,
}

impl PostgresStore {
    /// Creates the tables if there are none.
    pub(crate) async fn open(url: &str) -> Result<Self, OpenError> {
        let address = Address::parse(url).map_err(OpenError::Url)?;
        let database = Arc::new(Database {
            address,
            history: History::default(),
            keyring: KeyringPin::default(),
        });
        let setting_up = async {
            let connection = Connection::open(&database, Role::SetUp).await?;
            Ok((connection.identity().await?, connection.counters().await?))
        };
        let (identity, counters) =
            setting_up.await.map_err(|fault: Fault| OpenError::Postgres(fault.to_string()))?;
        let last_event = LastEvent::new(counters.event);
        let line = || Line::to(database.clone(), Role::Reader);
        let (writer, queue) = mpsc::channel(QUEUE);
        tokio::spawn(writer::run(
            queue,
            Line::to(database.clone(), Role::Writer),
            last_event.clone(),
        ));
        Ok(Self {
            readers: std::array::from_fn(|_| line()),
            reads: AtomicUsize::new(0),
            writer,
            _listener: AbortOnDropHandle::new(tokio::spawn(last_event.clone().follow(line()))),
            last_event,
            database,
            identity,
        })
    }

    async fn read<T, F>(&self, read: impl Fn(Arc<Connection>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let line = &self.readers[self.reads.fetch_add(1, Ordering::Relaxed) % READERS];
        Ok(line.repeatable(read).await?)
    }
}

impl Store for PostgresStore {
    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        self.read(move |connection| async move { connection.get(key).await }).boxed()
    }

    fn get_many<'a>(&'a self, keys: &'a [Key]) -> BoxFuture<'a, Result<Vec<Option<Cell>>>> {
        self.read(move |connection| async move { connection.get_many(keys).await }).boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.read(move |connection| async move { connection.range(range).await }).boxed()
    }

    fn commit(&self, commit: Commit) -> BoxFuture<'_, Result<Option<Revision>>> {
        async {
            let (reply, outcome) = oneshot::channel();
            self.writer.send(Request { commit, reply }).await.map_err(|_| away())?;
            outcome.await.map_err(|_| writer::outcome_unknown())?
        }
        .boxed()
    }

    fn last_event(&self) -> watch::Receiver<u64> {
        self.last_event.subscribe()
    }

    fn catch_up(&self) -> BoxFuture<'_, Result<()>> {
        async {
            let history = &self.database.history;
            let counters = self.read(|connection| async move { history.read(&connection).await });
            self.last_event.raise(counters.await?.event);
            Ok(())
        }
        .boxed()
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn last_restore(&self) -> u64 {
        self.database.history.last_restore()
    }

    fn pin_keyring(&self, revision: Option<Revision>) {
        self.database.keyring.set(revision);
    }

    fn snapshot(&self) -> BoxFuture<'_, Result<Box<dyn Snapshot>>> {
        async { Ok(Box::new(PostgresSnapshot::take(&self.database).await?) as _) }.boxed()
    }

    fn load(&self, cells: Cells, counters: Counters) -> BoxFuture<'_, Result<()>> {
        async move {
            snapshot::load(&self.database, cells, counters).await?;
            self.last_event.raise(counters.event);
            Ok(())
        }
        .boxed()
    }
}
