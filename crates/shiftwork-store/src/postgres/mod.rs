//! PostgreSQL, with no state in the session, so that a transaction pooler may stand in between.
//!
//! Statements are unnamed and settings are local to the transaction. That also has each statement
//! planned for the table as it is now: a queue's table swings between empty and millions of rows.

mod listener;
mod session;
mod tls;
mod url;

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio_postgres::SimpleQueryMessage;
use tokio_postgres::types::{ToSql, Type};

pub(crate) use self::listener::{listen, notify};
use self::session::Session;
pub(crate) use self::url::Postgres;
pub use self::url::is_postgres_url;
use crate::connection::{Access, Connection, Database, Sink};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::value::{Param, Row, Value};

/// The server gives up on a lock, and on a frozen client that holds some, before we give up on it.
/// A commit must be on disk whatever the server's default is, but a stricter default stands.
const BEGIN_WRITE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '4s';
    SET LOCAL idle_in_transaction_session_timeout = '8s';
    SET LOCAL jit = off;
    SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END";
const BEGIN_READ: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL lock_timeout = '4s';
    SET LOCAL jit = off;
    SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";

/// How long to wait for an answer before the connection counts as stalled.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(3600);

/// How many runs of a statement are sent before their answers are read.
const PIPELINE: usize = 1000;

impl Database for Postgres {
    fn connect(&self, access: Access) -> Result<Box<dyn Connection>> {
        let session = Session::connect(self, drop)?;
        Ok(Box::new(PostgresConnection {
            database: self.clone(),
            access,
            session,
        }))
    }
}

struct PostgresConnection {
    database: Postgres,
    access: Access,
    session: Session,
}

impl PostgresConnection {
    fn try_begin(&mut self) -> Result<i64> {
        let sql = match self.access {
            Access::Read => BEGIN_READ,
            Access::Write => BEGIN_WRITE,
        };
        let answers = self
            .session
            .wait(CONTROL_TIMEOUT, self.session.client().simple_query(sql))?;
        let now = answers.iter().find_map(|answer| match answer {
            SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
            _ => None,
        });
        now.ok_or_else(|| Error::bug("the server did not tell the time"))
    }
}

impl Connection for PostgresConnection {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin(&mut self) -> Result<i64> {
        // An idle connection learns only now that the server has restarted.
        match self.try_begin() {
            Err(_) if self.session.is_broken() => {
                // A login that worked before is expected to work again.
                self.session =
                    Session::connect(&self.database, drop).map_err(Error::into_unavailable)?;
                self.try_begin()
            }
            begun => begun,
        }
    }

    fn run(&mut self, sql: &str, runs: &[&[Param<'_>]], mut sink: Option<Sink<'_>>) -> Result<u64> {
        let sql = Dialect::Postgres.translate(sql);
        let limit = match self.access {
            Access::Read => READ_TIMEOUT,
            Access::Write => WRITE_TIMEOUT,
        };
        let (client, mut changed) = (self.session.client(), 0);
        for runs in runs.chunks(PIPELINE) {
            let runs: Vec<Vec<_>> = runs
                .iter()
                .map(|run| run.iter().map(typed).collect())
                .collect();
            // A request is sent when it is first polled, and these are first polled in order.
            if let Some(sink) = &mut sink {
                let queries = runs.iter().map(|params| client.query_typed(&sql, params));
                for found in self
                    .session
                    .wait(limit, try_join_all(queries))?
                    .iter()
                    .flatten()
                {
                    sink(&mut row(found)?)?;
                }
            } else {
                let statements = runs.iter().map(|params| client.execute_typed(&sql, params));
                changed += self
                    .session
                    .wait(limit, try_join_all(statements))?
                    .iter()
                    .sum::<u64>();
            }
        }
        Ok(changed)
    }

    fn insert(&mut self, sql: &str, runs: &[&[Param<'_>]]) -> Result<Vec<i64>> {
        let mut ids = Vec::with_capacity(runs.len());
        let mut keep = |row: &mut Row| row.get(0).map(|id| ids.push(id));
        self.run(&format!("{sql}\nRETURNING id"), runs, Some(&mut keep))?;
        Ok(ids)
    }

    fn control(&mut self, sql: &str) -> Result<()> {
        self.session
            .wait(CONTROL_TIMEOUT, self.session.client().batch_execute(sql))
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        let sql = Dialect::Postgres.translate(sql);
        self.session
            .wait(SCRIPT_TIMEOUT, self.session.client().batch_execute(&sql))
    }

    fn rollback(&mut self) {
        if self.control("ROLLBACK").is_err() {
            self.session.close();
        }
    }
}

fn typed<'a>(param: &'a Param<'_>) -> (&'a (dyn ToSql + Sync), Type) {
    match param {
        Param::Int(value) => (value, Type::INT8),
        Param::Real(value) => (value, Type::FLOAT8),
        Param::Bool(value) => (value, Type::BOOL),
        Param::Text(value) => (value, Type::TEXT),
        Param::Bytes(value) => (value, Type::BYTEA),
        Param::Ints(list) => (list, Type::INT8_ARRAY),
        Param::Strings(list) => (list, Type::TEXT_ARRAY),
        Param::Strs(list) => (list, Type::TEXT_ARRAY),
    }
}

fn row(found: &tokio_postgres::Row) -> Result<Row> {
    let values = found.columns().iter().enumerate().map(|(at, column)| {
        let value = match *column.type_() {
            Type::INT8 => found.try_get::<_, Option<i64>>(at)?.map(Value::Int),
            Type::INT4 => found
                .try_get::<_, Option<i32>>(at)?
                .map(|n| Value::Int(n.into())),
            Type::INT2 => found
                .try_get::<_, Option<i16>>(at)?
                .map(|n| Value::Int(n.into())),
            Type::BOOL => found
                .try_get::<_, Option<bool>>(at)?
                .map(|b| Value::Int(b.into())),
            Type::FLOAT8 => found.try_get::<_, Option<f64>>(at)?.map(Value::Real),
            Type::BYTEA => found.try_get::<_, Option<Vec<u8>>>(at)?.map(Value::Bytes),
            _ => found.try_get::<_, Option<String>>(at)?.map(Value::Text),
        };
        Ok(value.unwrap_or_default())
    });
    let values: Result<_, tokio_postgres::Error> = values.collect();
    values
        .map(Row)
        .map_err(|error| Error::bug(session::describe(&error)))
}
