//! PostgreSQL, with no state in the session, so that a transaction pooler may stand in between.
//!
//! No statement or setting outlives its transaction. That also has each statement planned for the
//! table as it is now: a queue's table swings between empty and millions of rows.

mod connect;
mod failure;
mod listener;
mod parameters;
mod passfile;
mod session;
mod standby;
mod statement;
mod tls;
mod url;

use std::time::Duration;

use futures_util::future::try_join_all;
use tokio_postgres::SimpleQueryMessage;

pub(crate) use self::listener::{listen, notify};
use self::session::Session;
use self::statement::{Statement, row};
pub(crate) use self::url::{Postgres, is_postgres_url};

use crate::connection::{Access, Connection, Database, Sink};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::value::{Param, Row};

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
                self.session = Session::reconnect(&self.database, self.access)?;
                self.try_begin()
            }
            begun => begun,
        }
    }

    fn run(&mut self, sql: &str, runs: &[&[Param<'_>]], mut sink: Option<Sink<'_>>) -> Result<u64> {
        let limit = match self.access {
            Access::Read => READ_TIMEOUT,
            Access::Write => WRITE_TIMEOUT,
        };
        let session = &self.session;
        let statement = session.wait(limit, Statement::new(session.client(), sql, runs))?;
        let mut changed = 0;
        // A request is sent when it is first polled, and these are first polled in order.
        for runs in runs.chunks(PIPELINE) {
            if let Some(sink) = &mut sink {
                let queries = try_join_all(runs.iter().map(|params| statement.query(params)));
                for found in session.wait(limit, queries)?.iter().flatten() {
                    sink(&mut row(found)?)?;
                }
            } else {
                let changes = try_join_all(runs.iter().map(|params| statement.execute(params)));
                changed += session.wait(limit, changes)?.iter().sum::<u64>();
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
