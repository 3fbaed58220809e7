//! Commits many writes as one transaction.
//!
//! Writes seldom fail and savepoints are dear, so a batch first runs without them. If a write does
//! fail, the batch runs again with a savepoint around each.
//!
//! On PostgreSQL another process may store the same key between a write's reads and its commit. A
//! batch that breaks a constraint there runs again, and then finds that row.
//!
//! A connection to PostgreSQL may break between a commit and its answer. A batch with retrying
//! writes therefore stores a numbered receipt, which later tells whether it was committed. Asking
//! for the transaction's status would not do: after a crash its id may belong to another.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use super::job::{Job, OnOutage};
use crate::connection::{Access, Connection, Database};
use crate::dialect::Dialect;
use crate::error::{Error, ErrorKind, Result};
use crate::params;
use crate::tx::Tx;

pub(crate) const RECEIPTS: &str = "
    CREATE TABLE shiftwork_receipts (
        writer BIGINT PRIMARY KEY,
        serial BIGINT NOT NULL,
        written_at BIGINT NOT NULL
    )";

/// It goes with `BEGIN`, before the time is known, so it reads the server's clock itself.
const STORE_RECEIPT: &str = "
    INSERT INTO shiftwork_receipts (writer, serial, written_at)
    VALUES ($1, $2, extract(epoch FROM now()) * 1000)
    ON CONFLICT (writer) DO UPDATE SET serial = $2, written_at = excluded.written_at";
const PURGE_RECEIPTS: &str = "
    DELETE FROM shiftwork_receipts
    WHERE written_at < extract(epoch FROM now() - interval '30 days') * 1000";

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
    database: Arc<dyn Database>,
    /// Made when first needed.
    connection: Option<Box<dyn Connection>>,
    skew: Arc<AtomicI64>,
    /// The number of the last receipt.
    serial: i64,
}

impl Committer {
    pub(super) fn new(
        database: Arc<dyn Database>,
        connection: Option<Box<dyn Connection>>,
        skew: Arc<AtomicI64>,
    ) -> Self {
        Self {
            id: fastrand::i64(1..),
            database,
            connection,
            skew,
            serial: 0,
        }
    }

    /// On success each job holds its own result. Returns the channels to notify.
    pub(super) fn commit(&mut self, batch: &mut [Box<dyn Job>]) -> Result<Vec<String>, Failure> {
        let (mut isolate, mut conflicts) = (false, 0);
        loop {
            let failure = match self.attempt(batch, isolate) {
                Ok(channels) => return Ok(channels),
                Err(failure) => failure,
            };
            let error = &failure.error;
            let is_shared = (self.connection.iter()).any(|it| it.dialect() == Dialect::Postgres);
            let lost_a_race = is_shared && error.kind() == ErrorKind::Constraint;
            if (error.is_conflict() || lost_a_race) && conflicts < MAX_CONFLICTS {
                conflicts += 1;
            } else if error.is_unavailable() || isolate {
                return Err(failure);
            } else if let [only] = batch {
                only.reject(failure.error);
                return Ok(Vec::new());
            } else {
                isolate = true;
            }
        }
    }

    /// Those of the last transaction.
    pub(super) fn round_trips(&self) -> u64 {
        self.connection.as_ref().map_or(0, |it| it.round_trips())
    }

    /// Whether the batch that was left in doubt was committed.
    pub(super) fn last_receipt_is_stored(&mut self) -> Result<bool> {
        // A plain query would not wait for that transaction, if the server is still at it.
        let sql = "INSERT INTO shiftwork_receipts (writer, serial, written_at) VALUES ($1, 0, 0)
                   ON CONFLICT (writer) DO UPDATE SET serial = shiftwork_receipts.serial
                   RETURNING serial";
        let (id, serial) = (self.id, self.serial);
        Ok(self.begin()?.query_one(sql, params![id])?.get::<i64>(0)? == serial)
    }

    fn begin(&mut self) -> Result<Tx<'_>> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            // The store was opened with this login, so it is expected to work again.
            none => {
                let connection = self.database.connect(Access::Write);
                none.insert(connection.map_err(Error::into_unavailable)?)
            }
        };
        Tx::begin(&mut **connection, self.skew.load(Ordering::Relaxed))
    }

    /// Unless they are isolated, the first write that fails ends the attempt.
    fn attempt(
        &mut self,
        batch: &mut [Box<dyn Job>],
        isolate: bool,
    ) -> Result<Vec<String>, Failure> {
        let retries = batch.iter().any(|job| job.on_outage() == OnOutage::Retry);
        self.serial += i64::from(retries);
        let (id, serial) = (self.id, self.serial);
        let mut tx = self.begin()?;
        let has_receipt = retries && tx.dialect() == Dialect::Postgres;
        if has_receipt {
            // First, so that its row is locked a round trip before any `COMMIT` is on its way.
            tx.send_if(serial == 1, |tx| tx.send(PURGE_RECEIPTS, params![]))?;
            tx.send(STORE_RECEIPT, params![id, serial])?;
        }
        for job in &mut *batch {
            if !isolate {
                job.run(&mut tx)?;
            } else if let Err(error) = tx.savepoint(|tx| job.run(tx)) {
                if error.is_unavailable() {
                    return Err(error.into());
                }
                job.reject(error);
            }
        }
        let channels = tx.take_channels();
        tx.commit().map_err(|error| Failure {
            error,
            in_doubt: has_receipt,
        })?;
        Ok(channels)
    }
}
