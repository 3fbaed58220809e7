//! A transaction that looks the same on both databases.

use std::cell::{OnceCell, RefCell};
use std::time::Instant;

use crate::batch::Batch;
use crate::connection::{Connection, Sink};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::reply::Reply;
use crate::value::{Param, Row};

/// An open transaction.
///
/// Once a statement has failed, so does every later one, and the whole write with them. PostgreSQL
/// works that way, and here SQLite does too.
pub struct Tx<'a> {
    /// In a cell because asking for the time may take a round trip.
    connection: RefCell<&'a mut dyn Connection>,
    skew: i64,
    failure: OnceCell<Error>,
    channels: Vec<String>,
    after_commit: Vec<Box<dyn FnOnce() + Send>>,
    committed: bool,
}

impl<'a> Tx<'a> {
    /// Runs a statement, and returns how many rows it changed.
    pub fn execute<'p>(&mut self, sql: &str, params: impl AsRef<[Param<'p>]>) -> Result<u64> {
        self.run(sql, params.as_ref(), &mut |_| Ok(()))
    }

    /// Queues a statement for the next round trip. If it fails, so does that.
    pub fn send<'p>(&mut self, sql: &str, params: impl AsRef<[Param<'p>]>) -> Result<Reply> {
        self.guarded(sql, |connection| connection.send(sql, params.as_ref()))
    }

    /// Like [`send`](Self::send), for each of `rows`. With no rows it sends nothing.
    pub fn send_batch<'p, P: AsRef<[Param<'p>]>>(
        &mut self,
        batch: Batch<'_>,
        rows: impl IntoIterator<Item = P>,
    ) -> Result<Reply> {
        let rows: Vec<P> = rows.into_iter().collect();
        let rows: Vec<_> = rows.iter().map(P::as_ref).collect();
        self.send_if(!rows.is_empty(), |tx| {
            tx.guarded("", |connection| connection.send_batch(batch, &rows))
        })
    }

    /// Calls `send` if it `is_needed`, and otherwise gives a reply with no rows.
    pub fn send_if(
        &mut self,
        is_needed: bool,
        send: impl FnOnce(&mut Self) -> Result<Reply>,
    ) -> Result<Reply> {
        match is_needed {
            true => send(self),
            false => Ok(Reply::ready(Vec::new())),
        }
    }

    /// The rows of a statement that was sent, after a round trip unless they have come already.
    pub fn receive(&mut self, reply: Reply) -> Result<Vec<Row>> {
        if let Some(rows) = reply.take() {
            return Ok(rows);
        }
        self.guarded("", |connection| connection.flush())?;
        (reply.take()).ok_or_else(|| Error::bug("a reply was received twice"))
    }

    /// Like [`receive`](Self::receive), and returns what `map` makes of each row.
    pub fn receive_map<T, C: FromIterator<T>>(
        &mut self,
        reply: Reply,
        map: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<C> {
        self.receive(reply)?.iter_mut().map(map).collect()
    }

    /// Runs a query, and returns its rows.
    pub fn query<'p>(&mut self, sql: &str, params: impl AsRef<[Param<'p>]>) -> Result<Vec<Row>> {
        let reply = self.send(sql, params)?;
        self.receive(reply)
    }

    /// Runs a query, and returns what `map` makes of each row.
    pub fn query_map<'p, T>(
        &mut self,
        sql: &str,
        params: impl AsRef<[Param<'p>]>,
        mut map: impl FnMut(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        let mut keep = |row: &mut Row| map(row).map(|value| found.push(value));
        self.run(sql, params.as_ref(), &mut keep)?;
        Ok(found)
    }

    /// Runs a query, and returns its first row, if any.
    pub fn query_opt<'p>(
        &mut self,
        sql: &str,
        params: impl AsRef<[Param<'p>]>,
    ) -> Result<Option<Row>> {
        Ok(self.query(sql, params)?.into_iter().next())
    }

    /// Runs a query that must give a row.
    pub fn query_one<'p>(&mut self, sql: &str, params: impl AsRef<[Param<'p>]>) -> Result<Row> {
        self.query_opt(sql, params)?
            .ok_or_else(|| Error::bug("no row").in_statement(sql))
    }

    /// The database's clock when the transaction began, in Unix milliseconds.
    ///
    /// On PostgreSQL that comes with the first round trip. If this fails, so does the transaction.
    pub fn now(&self) -> i64 {
        self.clock().0
    }

    /// An expression in SQL and a number, whose sum is the time. Unlike [`now`](Self::now) it
    /// takes no round trip, so the statement that uses it can go with the first.
    pub fn now_in_sql(&self) -> (&'static str, i64) {
        match self.dialect() {
            Dialect::Sqlite => ("0", self.now()),
            Dialect::Postgres => (
                "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
                self.skew,
            ),
        }
    }

    /// [`now`](Self::now), and this machine's clock at that time or just after.
    pub fn clock(&self) -> (i64, Instant) {
        let clock = self.guarded("BEGIN", |connection| connection.clock());
        let (now, instant) = clock.unwrap_or_else(|_| (0, Instant::now()));
        (now + self.skew, instant)
    }

    /// Which database this is.
    pub fn dialect(&self) -> Dialect {
        self.connection.borrow().dialect()
    }

    /// Has the statements after this one wait until no other write holds any of `keys`, and holds
    /// them until the commit. Every write takes those of one call in the same order.
    pub fn lock(&mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        if self.dialect() == Dialect::Sqlite {
            return Ok(());
        }
        let mut keys: Vec<String> = keys.into_iter().map(Into::into).collect();
        keys.sort_unstable();
        keys.dedup();
        let sql =
            "SELECT count(pg_advisory_xact_lock(hashtextextended(key, 0))) FROM unnest($1) key";
        self.send_if(!keys.is_empty(), |tx| tx.send(sql, [(&keys).into()]))
            .map(drop)
    }

    /// Like [`lock`](Self::lock), for one key, but returns false instead of waiting.
    pub fn try_lock(&mut self, key: &str) -> Result<bool> {
        match self.dialect() {
            Dialect::Sqlite => Ok(true),
            Dialect::Postgres => {
                let sql = "SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))";
                self.query_one(sql, [key.into()])?.get(0)
            }
        }
    }

    /// Calls those who [`listen`](crate::Store::listen) on `channel`, after the commit.
    pub fn notify(&mut self, channel: &str) {
        if !self.channels.iter().any(|known| known == channel) {
            self.channels.push(channel.to_owned());
        }
    }

    /// Runs `action` on the writer's thread if what has been written so far is committed, so once
    /// however often the write is tried. It is for counting and logging, and must not block.
    pub fn after_commit(&mut self, action: impl FnOnce() + Send + 'static) {
        self.after_commit.push(Box::new(action));
    }

    /// Runs `part`, and undoes what it did if it fails.
    pub(crate) fn savepoint(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.control("SAVEPOINT part")?;
        let actions = self.after_commit.len();
        let result = part(self).and_then(|()| self.control("RELEASE part"));
        if result.is_err() {
            self.after_commit.truncate(actions);
            // An outage may have ended the whole transaction, so that failure stands.
            if !self.failure.get().is_some_and(Error::is_unavailable) {
                self.failure.take();
            }
            self.control("ROLLBACK TO part; RELEASE part")?;
        }
        result
    }

    /// Begins a transaction, which rolls back when dropped. Tests `skew` the clock, in milliseconds.
    pub(crate) fn begin(connection: &'a mut dyn Connection, skew: i64) -> Result<Self> {
        connection.begin().inspect_err(|_| connection.rollback())?;
        Ok(Self {
            connection: RefCell::new(connection),
            skew,
            failure: OnceCell::new(),
            channels: Vec::new(),
            after_commit: Vec::new(),
            committed: false,
        })
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        self.control("COMMIT")?;
        self.committed = true;
        self.after_commit.drain(..).for_each(|action| action());
        Ok(())
    }

    /// Runs several statements that have no parameters, such as those that change a schema.
    pub fn script(&mut self, sql: &str) -> Result<()> {
        self.guarded(sql, |connection| connection.script(sql))
    }

    pub(crate) fn take_channels(&mut self) -> Vec<String> {
        std::mem::take(&mut self.channels)
    }

    /// Gives the error of a statement that has failed, though the caller may have ignored it.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    fn control(&mut self, sql: &str) -> Result<()> {
        self.guarded(sql, |connection| connection.control(sql))
    }

    fn run(&mut self, sql: &str, params: &[Param<'_>], sink: Sink<'_>) -> Result<u64> {
        self.guarded(sql, |connection| connection.run(sql, params, sink))
    }

    fn guarded<T>(
        &self,
        sql: &str,
        step: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        self.check()?;
        step(*self.connection.borrow_mut())
            .map_err(|error| self.failure.get_or_init(|| error.in_statement(sql)).clone())
    }
}

impl Drop for Tx<'_> {
    fn drop(&mut self) {
        if !self.committed {
            self.connection.get_mut().rollback();
        }
    }
}
