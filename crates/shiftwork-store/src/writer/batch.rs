//! Commits many writes as one transaction.
//!
//! Writes seldom fail and savepoints are dear, so a batch first runs without them. If a write does
//! fail, the batch runs again with a savepoint around each.
//!
//! A connection to PostgreSQL may break between a commit and its answer. A batch with retrying
//! writes therefore stores a numbered receipt, which later tells whether it was committed. Asking
//! for the transaction's status would not do: after a crash its id may belong to another.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::job::{Job, OnOutage};
use crate::connection::Connection;
use crate::dialect::Dialect;
use crate::error::{Error, Result};
use crate::tx::Tx;
use crate::{params, postgres};

pub(crate) const RECEIPTS: &str = "
    CREATE TABLE shiftwork_receipts (
        writer BIGINT PRIMARY KEY,
        serial BIGINT NOT NULL,
        written_at BIGINT NOT NULL
    )";

const RECEIPT_LIFE_MS: i64 = 30 * 24 * 3600 * 1000;
const MAX_CONFLICTS: usize = 8;

/// A batch that failed as a whole.
pub(super) struct Failure {
    pub(super) error: Error,
    /// It has a receipt, and may have been committed.
    pub(super) in_doubt: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            in_doubt: false,
        }
    }
}

pub(super) struct Committer {
    id: i64,
    connection: Box<dyn Connection>,
    skew: Arc<AtomicI64>,
    /// The number of the last receipt.
    serial: i64,
}

impl Committer {
    pub(super) fn new(id: i64, connection: Box<dyn Connection>, skew: Arc<AtomicI64>) -> Self {
        Self {
            id,
            connection,
            skew,
            serial: 0,
        }
    }

    /// On success each job holds its own result. Returns the channels to notify.
    pub(super) fn commit(&mut self, batch: &mut [Box<dyn Job>]) -> Result<Vec<String>, Failure> {
        let (mut isolate, mut conflicts) = (false, 0);
        loop {
            match self.attempt(batch, isolate) {
                Ok(Some(channels)) => return Ok(channels),
                Ok(None) if batch.len() == 1 => return Ok(Vec::new()),
                Ok(None) => isolate = true,
                Err(failure) if failure.error.is_conflict() && conflicts < MAX_CONFLICTS => {
                    conflicts += 1;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// Whether the batch that was left in doubt was committed.
    pub(super) fn last_receipt_is_stored(&mut self) -> Result<bool> {
        // A plain query would not wait for that transaction, if the server is still at it.
        let sql = "INSERT INTO shiftwork_receipts (writer, serial, written_at) VALUES ($1, 0, 0)
                   ON CONFLICT (writer) DO UPDATE SET serial = shiftwork_receipts.serial
                   RETURNING serial";
        let mut tx = Tx::begin(&mut *self.connection, 0)?;
        Ok(tx.query_one(sql, params![self.id])?.get::<i64>(0)? == self.serial)
    }

    /// Returns `None`, having rolled back, if a write failed that was not isolated.
    fn attempt(
        &mut self,
        batch: &mut [Box<dyn Job>],
        isolate: bool,
    ) -> Result<Option<Vec<String>>, Failure> {
        let mut tx = Tx::begin(&mut *self.connection, self.skew.load(Ordering::Relaxed))?;
        for job in &mut *batch {
            let result = if isolate {
                tx.savepoint(|tx| job.run(tx))
            } else {
                job.run(&mut tx)
            };
            match result {
                Err(error) if error.is_unavailable() => return Err(error.into()),
                Err(_) if !isolate => return Ok(None),
                _ => tx.check()?,
            }
        }
        let channels = tx.take_channels();
        let mut has_receipt = false;
        if tx.dialect() == Dialect::Postgres {
            postgres::notify(&mut tx, self.id, &channels)?;
            has_receipt = batch.iter().any(|job| job.on_outage() == OnOutage::Retry);
        }
        if has_receipt {
            self.serial += 1;
            store_receipt(&mut tx, self.id, self.serial)?;
        }
        tx.commit().map_err(|error| Failure {
            error,
            in_doubt: has_receipt,
        })?;
        Ok(Some(channels))
    }
}

fn store_receipt(tx: &mut Tx<'_>, writer: i64, serial: i64) -> Result<()> {
    if serial == 1 {
        let sql = "DELETE FROM shiftwork_receipts WHERE written_at < $1";
        tx.execute(sql, params![tx.now() - RECEIPT_LIFE_MS])?;
    }
    tx.execute(
        "INSERT INTO shiftwork_receipts (writer, serial, written_at) VALUES ($1, $2, $3)
         ON CONFLICT (writer) DO UPDATE SET serial = $2, written_at = $3",
        params![writer, serial, tx.now()],
    )
    .map(drop)
}
