//! What the rest of the store needs from a database driver.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::batch::Batch;
use crate::dialect::Dialect;
use crate::dispatch_lock::DispatchLock;
use crate::error::Result;
use crate::hints::{Announce, Hints};
use crate::reply::Reply;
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
    fn dialect(&self) -> Dialect;

    fn connect(&self, access: Access) -> Result<Box<dyn Connection>>;

    /// Its file, if it is one.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// What carries the hints of the store `id` to other processes, where anything can.
    fn notifier(self: Arc<Self>, _id: i64) -> Option<Announce> {
        None
    }

    /// Passes on the hints of stores other than `id`, until `hints` is dropped.
    fn listen(self: Arc<Self>, _id: i64, _hints: Weak<Hints>) {}

    fn dispatch_lock(&self, _name: &str) -> Result<Option<DispatchLock>> {
        Ok(None)
    }

    fn has_dispatch_lock_holder(&self) -> bool {
        false
    }
}

/// A connection that mends itself: after any failure, `begin` may be called again.
///
/// `begin`, `send` and `send_batch` may only queue their statements. Every other call first runs
/// what is queued, in order and in the same round trip.
pub(crate) trait Connection: Send {
    fn dialect(&self) -> Dialect;

    /// Starts a transaction.
    fn begin(&mut self) -> Result<()>;

    /// The database's time when the transaction began, in Unix milliseconds, and ours.
    fn clock(&mut self) -> Result<(i64, Instant)>;

    fn send(&mut self, sql: &str, params: &[Param<'_>]) -> Result<Reply>;

    /// There is at least one row, and all have the same types.
    fn send_batch(&mut self, batch: Batch<'_>, rows: &[&[Param<'_>]]) -> Result<Reply>;

    fn flush(&mut self) -> Result<()>;

    /// How often it has waited for a server since `begin`.
    fn round_trips(&self) -> u64;

    /// Runs a statement, and returns how many rows it gave or changed.
    fn run(&mut self, sql: &str, params: &[Param<'_>], sink: Sink<'_>) -> Result<u64>;

    /// Runs statements that commit, roll back or set savepoints.
    fn control(&mut self, sql: &str) -> Result<()>;

    /// Runs a migration's statements, which may take long.
    fn script(&mut self, sql: &str) -> Result<()>;

    /// Ends the transaction, if there still is one, and forgets what is queued.
    fn rollback(&mut self);
}
