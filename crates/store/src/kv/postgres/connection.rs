//! Connections that give up on a silent server, and are replaced when they fail.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use ebl_bus::{Error, Revision};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;
use super::feed::Feed;
use super::guard::{self, KeyringPin};
use super::history::History;
use super::sql::{self, Statements};
use crate::kv::Counters;
use crate::vault::key_replaced;

/// How long the server may take to answer. A few of these fit into a request's deadline.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(8);
/// After a failure to connect, callers are refused for this long without another try.
const REST: Duration = Duration::from_millis(100);

/// Why the server did not do as asked.
#[derive(Debug)]
pub(super) enum Fault {
    Postgres(tokio_postgres::Error),
    Silent,
    /// A try to connect has just failed.
    Resting,
    /// It lacks a commit that this node has seen.
    WentBack,
    /// Why it refused to change the tables of release 0.1.0.
    NotUpgraded(String),
    KeyReplaced,
}

impl From<tokio_postgres::Error> for Fault {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Postgres(error)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            // Its detail may quote a row.
            Self::Postgres(error) => {
                match (error.as_db_error(), std::error::Error::source(error)) {
                    (Some(refusal), _) => f.write_str(refusal.message()),
                    (None, Some(cause)) => write!(f, "{error}: {cause}"),
                    (None, None) => write!(f, "{error}"),
                }
            }
            Self::Silent => write!(f, "no answer within {ANSWER_TIMEOUT:?}"),
            Self::Resting => f.write_str("no connection"),
            Self::WentBack => f.write_str("it has gone back to an earlier state"),
            Self::NotUpgraded(refusal) => write!(
                f,
                "the upgrade must change a table, and cannot ({refusal}); wait until no backup or \
                 pg_dump is running, or have the table's owner run `{}`",
                guard::ADD_COLUMN
            ),
            Self::KeyReplaced => f.write_str(key_replaced().detail()),
        }
    }
}

impl Fault {
    pub(super) fn to_error(&self) -> Error {
        match self {
            Self::KeyReplaced => key_replaced(),
            _ => away().caused_by(self.to_string()),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.to_error()
    }
}

pub(super) fn away() -> Error {
    Error::unavailable("the database is out of service; try again shortly")
        .with_code("store_unavailable")
        .with_retry_after(Duration::from_secs(1))
}

/// What all connections of a node share.
pub(super) struct Database {
    pub(super) address: Address,
    pub(super) feed: Feed,
    pub(super) history: History,
    pub(super) keyring: KeyringPin,
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It creates the tables if there are none.
    SetUp,
    Reader,
    /// Its notifications prompt the feed.
    Listener,
    /// It upgrades the tables. So a node that only reads, or has the wrong key, leaves them alone.
    Writer,
}

/// Dropping it closes the socket, upon which the server undoes an open transaction.
pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) statements: Statements,
    has_failed: AtomicBool,
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub(super) async fn open(database: &Database, role: Role) -> Result<Self, Fault> {
        let connection = in_time(Self::establish(database, role)).await?;
        database.history.reconcile(&connection).await.map(|()| connection)
    }

    async fn establish(database: &Database, role: Role) -> Result<Self, Fault> {
        let address = &database.address;
        let (client, mut socket) = address.connect().await?;
        let driver = AbortOnDropHandle::new(tokio::spawn({
            let prompt = database.feed.prompt.clone();
            async move {
                while let Some(Ok(message)) =
                    std::future::poll_fn(|cx| socket.poll_message(cx)).await
                {
                    if matches!(message, AsyncMessage::Notification(_)) {
                        prompt.notify_one();
                    }
                }
            }
        }));
        sql::begin_session(&client, address.schema.as_deref()).await?;
        if role == Role::SetUp {
            sql::create_tables(&client, address.schema.as_deref()).await?;
        }
        let mut is_upgraded = guard::has_column(&client).await?;
        if role == Role::Writer && !is_upgraded {
            guard::add_column(&client).await?;
            is_upgraded = true;
        }
        if role == Role::Listener {
            client.batch_execute("LISTEN ebl").await?;
        }
        let statements = Statements::prepare(&client, is_upgraded).await?;
        Ok(Self { client, statements, has_failed: AtomicBool::new(false), _driver: driver })
    }

    /// Waits for an exchange on this connection, which is not handed out again if that fails.
    pub(super) async fn run<T>(
        &self,
        exchange: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Fault> {
        in_time(exchange).await.map_err(|fault| self.fail(fault))
    }

    /// If this fails, the connection that takes its place puts the store right.
    pub(super) fn require_not_before(&self, seen: Revision, now: Counters) -> Result<(), Fault> {
        if now.revision < seen { Err(self.fail(Fault::WentBack)) } else { Ok(()) }
    }

    fn fail(&self, fault: Fault) -> Fault {
        if !self.has_failed.swap(true, Ordering::Relaxed) {
            tracing::warn!("a connection to PostgreSQL has failed: {fault}");
        }
        fault
    }

    fn is_usable(&self) -> bool {
        !self.has_failed.load(Ordering::Relaxed) && !self.client.is_closed()
    }
}

async fn in_time<T, E: Into<Fault>>(
    exchange: impl Future<Output = Result<T, E>>,
) -> Result<T, Fault> {
    timeout(ANSWER_TIMEOUT, exchange).await.map_err(|_| Fault::Silent)?.map_err(Into::into)
}

/// One connection at a time, made when it is needed.
pub(super) struct Line {
    pub(super) database: Arc<Database>,
    role: Role,
    state: Mutex<State>,
}

enum State {
    Unused,
    Open(Arc<Connection>),
    FailedAt(Instant),
}

impl Line {
    pub(super) fn to(database: Arc<Database>, role: Role) -> Self {
        Self { database, role, state: Mutex::new(State::Unused) }
    }

    /// All who wait for one try to connect share its outcome.
    pub(super) async fn connection(&self) -> Result<Arc<Connection>, Fault> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &*state {
            State::Open(connection) if connection.is_usable() => return Ok(connection.clone()),
            State::FailedAt(failure) if asked < *failure + REST => return Err(Fault::Resting),
            // One that has failed may hold the lock that the next will wait for.
            State::Open(_) => *state = State::Unused,
            _ => {}
        }
        let opened = Connection::open(&self.database, self.role).await.map(Arc::new);
        if let (Err(fault), State::Unused) = (&opened, &*state) {
            tracing::warn!("cannot connect to PostgreSQL, and will keep trying: {fault}");
        }
        *state = opened.as_ref().cloned().map_or(State::FailedAt(Instant::now()), State::Open);
        opened
    }

    /// Runs `work`, which must change nothing. A connection may have been cut unnoticed, so
    /// after an error it runs once more on a new one.
    pub(super) async fn repeatable<T, F>(
        &self,
        work: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        match work(self.connection().await?).await {
            Err(Fault::Postgres(_) | Fault::WentBack) => work(self.connection().await?).await,
            outcome => outcome,
        }
    }

    /// Closes the connection, so that a transaction which has failed holds no lock.
    pub(super) async fn hang_up(&self) {
        let mut state = self.state.lock().await;
        if matches!(*state, State::Open(_)) {
            *state = State::Unused;
        }
    }
}
