//! The tables, and the statements that read and write them. This is stored format.

use std::collections::HashMap;

use ebl_bus::Revision;
use futures_util::future::try_join_all;
use tokio_postgres::types::{FromSql, ToSql, Type};
use tokio_postgres::{Client, Error, Row, Statement};

use super::connection::{Connection, Fault};
use super::guard;
use crate::keys::{self, Key};
use crate::kv::{Cell, Counters, Range};

/// Every statement is a walk of one index, whatever the statistics of a young table suggest.
const SESSION: &str = "
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET jit = off;
    SET plan_cache_mode = force_generic_plan;
    SET default_transaction_isolation = 'read committed';
    SET statement_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'";

const TABLES: &str = "
    CREATE TABLE IF NOT EXISTS ebl_cell (
        key bytea PRIMARY KEY,
        revision bigint NOT NULL,
        value bytea NOT NULL
    );
    CREATE TABLE IF NOT EXISTS ebl_counter (
        only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
        revision bigint NOT NULL DEFAULT 0,
        event bigint NOT NULL DEFAULT 0
    );
    INSERT INTO ebl_counter DEFAULT VALUES ON CONFLICT DO NOTHING;";

/// It goes on with any further column to set, and its `WHERE`.
const WRITE: &str = "
    WITH deleted AS (
        DELETE FROM ebl_cell WHERE key = ANY($1)
    ), written AS (
        INSERT INTO ebl_cell SELECT * FROM unnest($2::bytea[], $3::bigint[], $4::bytea[])
        ON CONFLICT (key) DO UPDATE SET revision = excluded.revision, value = excluded.value
    )
    UPDATE ebl_counter SET revision = $5, event = $6";

/// A standby has the same. A database that is filled from a dump differs in one part at least.
const IDENTITY: &str = "
    SELECT concat_ws('/', system_identifier, pg_database.oid, 'ebl_counter'::regclass::oid)
    FROM pg_control_system(), pg_database WHERE datname = current_database()";

/// The control file learns of a promotion only at the next checkpoint.
const TIMELINE: &str = "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)";

pub(super) async fn begin_session(client: &Client, schema: Option<&str>) -> Result<(), Error> {
    let path = schema.map(|schema| format!("SET search_path = {schema};")).unwrap_or_default();
    client.batch_execute(&(path + SESSION)).await
}

/// Asks for no right to create what is there.
pub(super) async fn create_tables(client: &Client, schema: Option<&str>) -> Result<(), Error> {
    let missing = "SELECT to_regclass('ebl_counter') IS NULL, current_schema() IS NULL";
    let missing = client.query_one(missing, &[]).await?;
    if !missing.try_get::<_, bool>(0)? {
        return Ok(());
    }
    let schema = schema.filter(|_| missing.get(1));
    let schema = schema.map(|name| format!("CREATE SCHEMA IF NOT EXISTS {name};"));
    // Two that create a table at once collide in spite of IF NOT EXISTS. The number is "ebl".
    let lock = "SELECT pg_advisory_xact_lock(6644332);";
    client
        .batch_execute(&[lock, &schema.unwrap_or_default(), TABLES, guard::ADD_COLUMN].concat())
        .await
}

pub(super) struct Statements {
    get: Statement,
    get_many: Statement,
    forward: Statement,
    backward: Statement,
    counters: Statement,
    lock: Statement,
    revisions: Statement,
    write: Statement,
}

impl Statements {
    pub(super) async fn prepare(client: &Client, is_upgraded: bool) -> Result<Self, Error> {
        let guard = if is_upgraded { ", revision_2 = $5" } else { "" };
        let cells = "SELECT key, revision, value FROM ebl_cell WHERE";
        let texts = [
            &format!("{cells} key = $1"),
            &format!("{cells} key = ANY($1)"),
            &format!("{cells} key >= $1 AND key < $2 ORDER BY key LIMIT $3"),
            &format!("{cells} key >= $1 AND key < $2 ORDER BY key DESC LIMIT $3"),
            "SELECT revision, event, coalesce((
                SELECT revision FROM ebl_cell WHERE key >= $1 AND key < $2 ORDER BY key DESC LIMIT 1
            ), 0) FROM ebl_counter WHERE only_row",
            "SELECT revision, event FROM ebl_counter WHERE only_row FOR UPDATE",
            "SELECT key, revision, ''::bytea FROM ebl_cell WHERE key = ANY($1)",
            &format!("{WRITE}{guard} WHERE only_row"),
        ];
        let prepared = try_join_all(texts.map(|text| client.prepare(text))).await?;
        let [get, get_many, forward, backward, counters, lock, revisions, write] =
            std::array::from_fn(|place| prepared[place].clone());
        Ok(Self { get, get_many, forward, backward, counters, lock, revisions, write })
    }
}

impl Connection {
    pub(super) async fn get(&self, key: &Key) -> Result<Option<Cell>, Fault> {
        let row = self.run(self.client.query_opt(&self.statements.get, &[&key.as_bytes()])).await?;
        Ok(row.as_ref().map(cell).transpose()?)
    }

    pub(super) async fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Cell>>, Fault> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let wanted = Vec::from_iter(keys.iter().map(Key::as_bytes));
        let rows = self.run(self.client.query(&self.statements.get_many, &[&wanted])).await?;
        let found: HashMap<_, _> = rows.iter().map(entry).collect::<Result<_, _>>()?;
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    pub(super) async fn range(&self, range: &Range) -> Result<Vec<(Key, Cell)>, Fault> {
        let Statements { forward, backward, .. } = &self.statements;
        let statement = if range.reverse { backward } else { forward };
        let (first, end) = range.half_open();
        let limit = i64::try_from(range.limit).unwrap_or(i64::MAX);
        let rows = self.run(self.client.query(statement, &[&first, &end, &limit])).await?;
        Ok(rows.iter().map(entry).collect::<Result<_, _>>()?)
    }

    pub(super) async fn counters(&self) -> Result<Counters, Fault> {
        Ok(self.counters_and_last_restore().await?.0)
    }

    pub(super) async fn counters_and_last_restore(&self) -> Result<(Counters, u64), Fault> {
        let (first, end) = Range::of(keys::restores()).half_open();
        let row =
            self.run(self.client.query_one(&self.statements.counters, &[&first, &end])).await?;
        Ok((counters(&row)?, number(&row, 2)?))
    }

    pub(super) async fn identity(&self) -> Result<String, Fault> {
        Ok(self.run(self.client.query_typed_one(IDENTITY, &[])).await?.try_get(0)?)
    }

    /// Empty where the server will not tell, as a hosted one with its own replication may not.
    pub(super) async fn timeline(&self) -> Result<String, Fault> {
        let asking = async {
            match self.client.query_typed_one(TIMELINE, &[]).await {
                Err(error) if error.as_db_error().is_some() => Ok(String::new()),
                row => row?.try_get(0),
            }
        };
        self.run(asking).await
    }

    /// Waits for all other writers, and holds them off until the transaction ends.
    pub(super) async fn lock_counters(&self) -> Result<Counters, Error> {
        counters(&self.client.query_one(&self.statements.lock, &[]).await?)
    }

    /// The cells that exist: those of `checked` without their values, and those of `read` whole.
    pub(super) async fn cells(
        &self,
        checked: &[&[u8]],
        read: &[&[u8]],
    ) -> Result<HashMap<Key, Cell>, Error> {
        let Statements { revisions, get_many, .. } = &self.statements;
        let queries = [(revisions, checked), (get_many, read)]
            .map(|(statement, keys)| async move { self.client.query(statement, &[&keys]).await });
        try_join_all(queries).await?.iter().flatten().map(entry).collect()
    }

    /// Writes cells, of which `None` deletes, and moves the counters.
    pub(super) async fn write<'a>(
        &self,
        cells: impl Iterator<Item = (&'a Key, Option<&'a Cell>)>,
        counters: Counters,
    ) -> Result<(), Error> {
        let (mut deleted, mut keys, mut revisions, mut values) = (vec![], vec![], vec![], vec![]);
        for (key, cell) in cells {
            match cell {
                Some(cell) => {
                    keys.push(key.as_bytes());
                    revisions.push(cell.revision.0.cast_signed());
                    values.push(&*cell.value);
                }
                None => deleted.push(key.as_bytes()),
            }
        }
        let (revision, event) = (counters.revision.0.cast_signed(), counters.event.cast_signed());
        let values: [&(dyn ToSql + Sync); _] =
            [&deleted, &keys, &revisions, &values, &revision, &event];
        self.client.execute(&self.statements.write, &values).await.map(drop)
    }
}

fn entry(row: &Row) -> Result<(Key, Cell), Error> {
    Ok((row.try_get(0)?, cell(row)?))
}

fn cell(row: &Row) -> Result<Cell, Error> {
    Ok(Cell { revision: Revision(number(row, 1)?), value: row.try_get::<_, &[u8]>(2)?.into() })
}

fn counters(row: &Row) -> Result<Counters, Error> {
    Ok(Counters { revision: Revision(number(row, 0)?), event: number(row, 1)? })
}

fn number(row: &Row, column: usize) -> Result<u64, Error> {
    row.try_get(column).map(i64::cast_unsigned)
}

impl FromSql<'_> for Key {
    fn from_sql(_: &Type, raw: &[u8]) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        Ok(Self::from_bytes(raw)?)
    }

    fn accepts(column: &Type) -> bool {
        *column == Type::BYTEA
    }
}
