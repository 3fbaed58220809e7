//! A connection that sends all the statements which are queued in one round trip.

use std::mem;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, ready};
use tokio_postgres::SimpleQueryMessage;

use super::session::Session;
use super::statement::{DriverResult, Statement};
use super::url::Postgres;
use crate::batch::Batch;
use crate::connection::{Access, Connection, Sink};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::reply::Reply;
use crate::value::Param;

/// The server gives up on a lock, and on a frozen client that holds some, before we give up on it.
/// A commit must be on disk whatever the server's default is, but a stricter default stands.
/// A write touches few rows, so it uses an index even where statistics say that a table is empty.
const BEGIN_WRITE: &str = "
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL lock_timeout = '4s';
    SET LOCAL idle_in_transaction_session_timeout = '8s';
    SET LOCAL jit = off;
    SET LOCAL enable_seqscan = off;
    SET LOCAL enable_bitmapscan = off;
    SET LOCAL enable_hashjoin = off;
    SET LOCAL enable_mergejoin = off;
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

pub(super) struct Pipeline {
    database: Postgres,
    access: Access,
    session: Session,
    transaction: Transaction,
    queued: Vec<Statement>,
    round_trips: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transaction {
    None,
    /// `BEGIN` goes with the next round trip.
    Queued,
    /// `BEGIN` has gone, and has had no good answer.
    Sent,
    /// With the server's time and ours when it began.
    Open(i64, Instant),
}

impl Pipeline {
    pub(super) fn connect(database: &Postgres, access: Access) -> Result<Self> {
        Ok(Self {
            session: Session::connect(database, drop)?,
            database: database.clone(),
            access,
            transaction: Transaction::None,
            queued: Vec::new(),
            round_trips: 0,
        })
    }

    /// Runs what is queued, and `then`. Returns how many rows the last statement gave or changed.
    fn round_trip(&mut self, then: Option<(&str, Duration)>) -> Result<u64> {
        let statements = mem::take(&mut self.queued);
        self.round_trips += 1;
        match self.try_round_trip(&statements, then) {
            // An idle connection learns only now that the server has restarted.
            Err(_) if self.transaction == Transaction::Sent && self.session.is_broken() => {
                self.session = Session::reconnect(&self.database, self.access)?;
                self.transaction = Transaction::Queued;
                self.try_round_trip(&statements, then)
            }
            done => done,
        }
    }

    fn try_round_trip(
        &mut self,
        statements: &[Statement],
        then: Option<(&str, Duration)>,
    ) -> Result<u64> {
        let (session, client) = (&self.session, self.session.client());
        let (begin, limit) = match self.access {
            Access::Read => (BEGIN_READ, READ_TIMEOUT),
            Access::Write => (BEGIN_WRITE, WRITE_TIMEOUT),
        };
        let begins = self.transaction == Transaction::Queued;
        if begins {
            self.transaction = Transaction::Sent;
        }
        let (begun, running, last) = session.wait(CONTROL_TIMEOUT, async {
            let begun = begins
                .then(|| send(client.simple_query(begin)))
                .transpose()?;
            let running = statements.iter().map(|it| send(it.run(client)));
            let running = running.collect::<DriverResult<Vec<_>>>()?;
            let last = then.map(|(sql, _)| send(client.batch_execute(sql)));
            let last = last.transpose()?;
            match begun {
                Some(begun) => Ok((Some(begun.await?), running, last)),
                None => Ok((None, running, last)),
            }
        })?;
        if let Some(answers) = begun {
            self.transaction = Transaction::Open(time_in(&answers)?, Instant::now());
        }

        let (mut answered, mut count) = (0, 0);
        let limit = then.map_or(limit, |(_, limit)| limit);
        let all = session.wait(limit, async {
            for statement in running {
                count = statement.await?;
                answered += 1;
            }
            last.unwrap_or_else(|| ready(Ok(())).boxed()).await
        });
        all.map(|()| count)
            .map_err(|error| match statements.get(answered) {
                Some(statement) => error.in_statement(&statement.sql),
                None => error,
            })
    }

    fn queue(&mut self, statement: Statement) -> Reply {
        let reply = statement.reply.clone();
        self.queued.push(statement);
        reply
    }

    /// `BEGIN` may be sent a second time, on a new connection. What may commit must not go with it.
    fn run_simple(&mut self, sql: &str, limit: Duration) -> Result<()> {
        if self.transaction == Transaction::Queued {
            self.round_trip(None)?;
        }
        self.round_trip(Some((sql, limit))).map(drop)
    }
}

impl Connection for Pipeline {
    fn dialect(&self) -> Dialect {
        Dialect::Postgres
    }

    fn begin(&mut self) -> Result<()> {
        (self.transaction, self.round_trips) = (Transaction::Queued, 0);
        Ok(())
    }

    fn round_trips(&self) -> u64 {
        self.round_trips
    }

    fn clock(&mut self) -> Result<(i64, Instant)> {
        if self.transaction == Transaction::Queued {
            self.round_trip(None)?;
        }
        match self.transaction {
            Transaction::Open(now, instant) => Ok((now, instant)),
            _ => Err(Error::bug("no transaction is open")),
        }
    }

    fn send(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Reply> {
        Ok(self.queue(Statement::new(sql, params)))
    }

    fn send_batch(&mut self, batch: Batch<'_>, rows: &[&[Param<'_>]]) -> Result<Reply> {
        Ok(self.queue(Statement::of_batch(batch, rows)?))
    }

    fn flush(&mut self) -> Result<()> {
        self.round_trip(None).map(drop)
    }

    fn run(&mut self, sql: &str, params: &[Param<'_>], sink: Sink<'_>) -> Result<u64> {
        let reply = self.send(sql, params)?;
        let count = self.round_trip(None)?;
        let mut rows = reply.take().unwrap_or_default();
        rows.iter_mut().try_for_each(sink).map(|()| count)
    }

    fn control(&mut self, sql: &str) -> Result<()> {
        self.run_simple(sql, CONTROL_TIMEOUT)
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.run_simple(&Dialect::Postgres.translate(sql), SCRIPT_TIMEOUT)
    }

    fn rollback(&mut self) {
        self.queued.clear();
        let has_begun =
            mem::replace(&mut self.transaction, Transaction::None) != Transaction::Queued;
        if has_begun && self.control("ROLLBACK").is_err() {
            self.session.close();
        }
    }
}

/// The driver sends a request when it is first polled. One that it cannot send fails here, so that
/// no `COMMIT` follows a statement which the server never saw.
fn send<'a, T: Send + 'a>(
    request: impl Future<Output = DriverResult<T>> + Send + 'a,
) -> DriverResult<BoxFuture<'a, DriverResult<T>>> {
    let mut request = request.boxed();
    match (&mut request).now_or_never() {
        Some(answer) => Ok(ready(Ok(answer?)).boxed()),
        None => Ok(request),
    }
}

fn time_in(answers: &[SimpleQueryMessage]) -> Result<i64> {
    let now = answers.iter().find_map(|answer| match answer {
        SimpleQueryMessage::Row(row) => row.get(0)?.parse().ok(),
        _ => None,
    });
    now.ok_or_else(|| Error::bug("the server did not tell the time"))
}
