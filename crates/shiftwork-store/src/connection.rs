//! What the rest of the store needs from a database driver.

use crate::dialect::Dialect;
use crate::error::Result;
use crate::value::{Param, Row};

/// What a connection is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

/// Receives each row of a result.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&mut Row) -> Result<()>;

/// Opens connections to one database.
pub(crate) trait Database: Send + Sync {
    fn connect(&self, access: Access) -> Result<Box<dyn Connection>>;
}

/// A connection that mends itself: after any failure, `begin` may be called again.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// Starts a transaction, and returns the database's time in Unix milliseconds.
    fn begin(&mut self) -> Result<i64>;

    /// Runs one statement once for each list of parameters. Without a sink it returns how many
    /// rows were changed.
    fn run(&mut self, sql: &str, runs: &[&[Param<'_>]], sink: Option<Sink<'_>>) -> Result<u64>;

    /// Like `run`, for a statement that inserts one row. Returns each new row's `id`.
    fn insert(&mut self, sql: &str, runs: &[&[Param<'_>]]) -> Result<Vec<i64>>;

    /// Runs statements that commit, roll back or set savepoints.
    fn control(&mut self, sql: &str) -> Result<()>;

    /// Runs a migration's statements, which may take long.
    fn script(&mut self, sql: &str) -> Result<()>;

    /// Ends the transaction, if there still is one.
    fn rollback(&mut self);
}
