//! Reading a whole store out and writing one in, each in one transaction on its own connection.

use ebl_bus::Result;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};

use super::connection::{Connection, Database, Role};
use super::writer::outcome_unknown;
use crate::keys::{self, Key};
use crate::kv::{Cell, Cells, Counters, Range, Snapshot, not_empty};

/// The other end of a backup sets the pace, whatever limit the server has for idle transactions.
const UNHURRIED: &str = "SET idle_in_transaction_session_timeout = 0";

pub(super) struct PostgresSnapshot {
    connection: Connection,
    counters: Counters,
}

impl PostgresSnapshot {
    pub(super) async fn take(database: &Database) -> Result<Self> {
        let connection =
            begin("ISOLATION LEVEL REPEATABLE READ, READ ONLY", database, Role::Reader).await?;
        Ok(Self { counters: connection.counters().await?, connection })
    }

    /// Leases and the feed belong to the running nodes and the timeline to the server, not to the data.
    async fn data(&self, range: &Range) -> Result<Vec<(Key, Cell)>> {
        let not_data = [keys::feed(), keys::leases(), keys::timeline()];
        let (mut cells, mut next) = (Vec::new(), Some(range.clone()));
        while let Some(step) = next.filter(|_| cells.len() < range.limit) {
            let read = self.connection.range(&step).await?;
            next = step.continued(&read);
            let is_data = |key: &Key| !not_data.iter().any(|prefix| key.starts_with(prefix));
            cells.extend(read.into_iter().filter(|(key, _)| is_data(key)));
        }
        cells.truncate(range.limit);
        Ok(cells)
    }
}

impl Snapshot for PostgresSnapshot {
    fn counters(&self) -> Counters {
        self.counters
    }

    fn get<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Cell>>> {
        async { Ok(self.connection.get(key).await?) }.boxed()
    }

    fn range<'a>(&'a self, range: &'a Range) -> BoxFuture<'a, Result<Vec<(Key, Cell)>>> {
        self.data(range).boxed()
    }
}

pub(super) async fn load(database: &Database, cells: Cells, counters: Counters) -> Result<()> {
    let connection = begin("", database, Role::Writer).await?;
    if connection.run(connection.lock_counters()).await? != Counters::default() {
        return Err(not_empty());
    }
    let mut steps = cells.chunks(Range::STEP);
    while let Some(step) = steps.next().await {
        let step = step.into_iter().collect::<Result<Vec<_>>>()?;
        let cells = Vec::from_iter(step.iter().map(|(key, cell)| (key, Some(cell))));
        connection.run(connection.write(cells.into_iter(), counters)).await?;
    }
    // There may have been no cell to move the counters with.
    connection.run(connection.write(std::iter::empty(), counters)).await?;
    connection.run(connection.client.batch_execute("COMMIT")).await.map_err(|_| outcome_unknown())
}

async fn begin(mode: &str, database: &Database, role: Role) -> Result<Connection> {
    let connection = Connection::open(database, role).await?;
    connection.run(connection.client.batch_execute(UNHURRIED)).await?;
    connection.run(connection.client.batch_execute(&format!("BEGIN {mode}"))).await?;
    Ok(connection)
}
