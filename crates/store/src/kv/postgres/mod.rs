//! The store on PostgreSQL, which any number of nodes may share.
//!
//! A read sees every commit that any node has acknowledged. A call that the server does not answer
//! fails as `unavailable` within seconds, and the next one connects anew.

mod address;
mod connection;
mod feed;
mod guard;
mod history;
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
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use self::address::Address;
use self::connection::{Connection, Database, Fault, Line, Role, away};
use self::feed::Feed;
#[cfg(test)]
pub(super) use self::feed::KEPT as REVISIONS_IN_FEED;
use self::guard::KeyringPin;
use self::history::History;
use self::snapshot::PostgresSnapshot;
use super::group::Request;
use super::{Cell, Cells, Changes, Commit, Counters, Range, Snapshot, Store};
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
    _listener: AbortOnDropHandle<()>,
}

impl PostgresStore {
    /// Creates the tables if there are none.
    pub(crate) async fn open(url: &str) -> Result<Self, OpenError> {
        let address = Address::parse(url).map_err(OpenError::Url)?;
        let database = Arc::new(Database {
            address,
            feed: Feed::default(),
            history: History::default(),
            keyring: KeyringPin::default(),
        });
        let setting_up = async {
            let connection = Connection::open(&database, Role::SetUp).await?;
            Ok((connection.identity().await?, connection.counters().await?))
        };
        let (identity, counters) =
            setting_up.await.map_err(|fault: Fault| OpenError::Postgres(fault.to_string()))?;
        database.feed.begin_at(counters);
        let line = |role| Line::to(database.clone(), role);
        let (writer, queue) = mpsc::channel(QUEUE);
        tokio::spawn(writer::run(queue, line(Role::Writer)));
        Ok(Self {
            readers: std::array::from_fn(|_| line(Role::Reader)),
            reads: AtomicUsize::new(0),
            writer,
            _listener: AbortOnDropHandle::new(tokio::spawn(Feed::follow(line(Role::Listener)))),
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
        self.database.feed.last_event()
    }

    fn catch_up(&self, time: Instant) -> BoxFuture<'_, Result<()>> {
        self.database.feed.catch_up(time, &self.database.history).boxed()
    }

    fn changes(&self) -> Option<&Changes> {
        Some(&self.database.feed.changes)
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
            self.catch_up(Instant::now()).await
        }
        .boxed()
    }
}
