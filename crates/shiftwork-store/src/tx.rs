//! A transaction that looks the same on both databases.

use crate::connection::{Connection, Sink};
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::value::{Param, Row};

/// An open transaction.
///
/// Once a statement has failed, so does every later one, and the whole write with them. PostgreSQL
/// works that way, and here SQLite does too.
pub struct Tx<'a> {
    connection: &'a mut dyn Connection,
    now: i64,
    failure: Option<Error>,
    channels: Vec<String>,
    committed: bool,
}

impl<'a> Tx<'a> {
    /// Runs a statement, and returns how many rows it changed.
    pub fn execute<'p>(&mut self, sql: &str, params: impl AsRef<[Param<'p>]>) -> Result<u64> {
        self.run(sql, &[params.as_ref()], None)
    }

    /// Runs a statement once for each of `rows`, in one round trip.
    pub fn execute_many<'p, P: AsRef<[Param<'p>]>>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = P>,
    ) -> Result<u64> {
        self.with_runs(sql, rows, |connection, runs| {
            connection.run(sql, runs, None)
        })
    }

    /// Runs an `INSERT` of one row once for each of `rows`, and returns the new values of the
    /// table's `id` column, in order. On SQLite that is much cheaper than `RETURNING`.
    pub fn insert_many<'p, P: AsRef<[Param<'p>]>>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = P>,
    ) -> Result<Vec<i64>> {
        self.with_runs(sql, rows, |connection, runs| connection.insert(sql, runs))
    }

    /// Runs a query, and returns its rows.
    pub fn query<'p>(&mut self, sql: &str, params: impl AsRef<[Param<'p>]>) -> Result<Vec<Row>> {
        self.query_many(sql, [params])
    }

    /// Runs a query once for each of `rows`, in one round trip, and returns all results in order.
    pub fn query_many<'p, P: AsRef<[Param<'p>]>>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = P>,
    ) -> Result<Vec<Row>> {
        let mut found = Vec::new();
        let mut keep = |row: &mut Row| {
            found.push(std::mem::take(row));
            Ok(())
        };
        self.with_runs(sql, rows, |connection, runs| {
            connection.run(sql, runs, Some(&mut keep))
        })?;
        Ok(found)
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
        self.run(sql, &[params.as_ref()], Some(&mut keep))?;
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
    pub fn now(&self) -> i64 {
        self.now
    }

    /// Which database this is.
    pub fn dialect(&self) -> Dialect {
        self.connection.dialect()
    }

    /// Waits until no other write holds `key`, and holds it until the commit.
    pub fn lock(&mut self, key: &str) -> Result<()> {
        if self.dialect() == Dialect::Postgres {
            let sql = "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))";
            self.execute(sql, [key.into()])?;
        }
        Ok(())
    }

    /// Like [`lock`](Self::lock), but returns false instead of waiting.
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

    /// Runs `part`, and undoes what it did if it fails.
    pub(crate) fn savepoint(&mut self, part: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.control("SAVEPOINT part")?;
        let result = part(self).and_then(|()| self.control("RELEASE part"));
        if result.is_err() {
            // An outage may have ended the whole transaction, so that failure stands.
            self.failure.take_if(|failure| !failure.is_unavailable());
            self.control("ROLLBACK TO part; RELEASE part")?;
        }
        result
    }

    /// Begins a transaction, which rolls back when dropped. Tests `skew` the clock, in milliseconds.
    pub(crate) fn begin(connection: &'a mut dyn Connection, skew: i64) -> Result<Self> {
        let now = connection.begin().inspect_err(|_| connection.rollback())? + skew;
        Ok(Self {
            connection,
            now,
            failure: None,
            channels: Vec::new(),
            committed: false,
        })
    }

    pub(crate) fn commit(mut self) -> Result<()> {
        self.control("COMMIT")?;
        self.committed = true;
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
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn control(&mut self, sql: &str) -> Result<()> {
        self.guarded(sql, |connection| connection.control(sql))
    }

    fn with_runs<'p, P: AsRef<[Param<'p>]>, T: Default>(
        &mut self,
        sql: &str,
        rows: impl IntoIterator<Item = P>,
        step: impl FnOnce(&mut dyn Connection, &[&[Param<'p>]]) -> Result<T>,
    ) -> Result<T> {
        let rows: Vec<P> = rows.into_iter().collect();
        let runs: Vec<_> = rows.iter().map(P::as_ref).collect();
        if runs.is_empty() {
            return Ok(T::default());
        }
        self.guarded(sql, |connection| step(connection, &runs))
    }

    fn run(&mut self, sql: &str, runs: &[&[Param<'_>]], sink: Option<Sink<'_>>) -> Result<u64> {
        self.guarded(sql, |connection| connection.run(sql, runs, sink))
    }

    fn guarded<T>(
        &mut self,
        sql: &str,
        step: impl FnOnce(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        self.check()?;
        step(self.connection).map_err(|error| self.failure.insert(error.in_statement(sql)).clone())
    }
}

impl Drop for Tx<'_> {
    fn drop(&mut self) {
        if !self.committed {
            self.connection.rollback();
        }
    }
}
