//! Who is alive, on PostgreSQL: each node renews one row, which covers all that it holds.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use shiftwork_store::{Dialect, Result, Tx, params};

use super::items::{self, Holder};
use super::membership::NodeSettings;

const FORGET_AFTER_MS: i64 = 24 * 3600 * 1000;

/// A stretch of time in which a node has surely not been taken for dead. Once over, it stays over.
pub(crate) struct Tenure {
    start: Instant,
    /// In milliseconds.
    length: AtomicI64,
}

impl Tenure {
    pub(super) fn new(start: Instant, lease: Duration) -> Self {
        Self {
            start,
            length: milliseconds(lease).into(),
        }
    }

    pub(crate) fn lasts(&self, now: Instant) -> bool {
        milliseconds(now - self.start) < self.length.load(Ordering::Relaxed)
    }

    /// Takes in a renewal that was `asked` for then, and tells whether it came in time.
    pub(super) fn extend(&self, asked: Instant, lease: Duration) -> bool {
        let in_time = self.lasts(Instant::now());
        if in_time {
            self.length
                .store(milliseconds(asked - self.start + lease), Ordering::Relaxed);
        }
        in_time
    }
}

/// What a node learns by renewing its lease.
pub(super) struct Renewal {
    pub(super) now: i64,
    /// The holders of claimed items that have no lease.
    pub(super) dead: Vec<i64>,
    /// Whether some live node is not a guest.
    pub(super) has_resident: bool,
}

/// Renews a node's lease, or makes it anew. What others have recovered meanwhile stays theirs.
pub(super) fn renew(tx: &mut Tx<'_>, holder: Holder, settings: &NodeSettings) -> Result<Renewal> {
    let NodeSettings { topic, guest, .. } = settings;
    // A holder's lease is stored before it claims anything, so the holders must be read first.
    let holders = items::holders(tx, topic)?;
    let now = tx.now();
    tx.send(
        "INSERT INTO outbox_leases (holder, topic, guest, renewed_at, lease)
         VALUES ($1, $2, $3, $4, $5) ON CONFLICT (holder) DO UPDATE SET renewed_at = $4",
        params![holder.0, topic, *guest, now, milliseconds(settings.lease)],
    )?;
    // Only rows long dead are deleted, so that a node which is merely late never waits for its own.
    tx.send(
        "DELETE FROM outbox_leases WHERE holder IN (
             SELECT holder FROM outbox_leases WHERE topic = $1 AND renewed_at + lease < $2
             FOR UPDATE SKIP LOCKED
         )",
        params![topic, now - FORGET_AFTER_MS],
    )?;
    // `abs` keeps a clock that was set back from stretching the lease of a dead node.
    let sql = "SELECT holder, guest FROM outbox_leases
               WHERE topic = $1 AND abs($2 - renewed_at) <= lease";
    let alive: Vec<(i64, bool)> = tx.query_map(sql, params![topic, now], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })?;
    let mut dead: Vec<_> = tx.receive_map(holders, |row| row.get(0))?;
    dead.retain(|holder| alive.iter().all(|(live, _)| live != holder));
    Ok(Renewal {
        now,
        dead,
        has_resident: alive.iter().any(|&(_, guest)| !guest),
    })
}

pub(super) fn give_up(tx: &mut Tx<'_>, holder: Holder) -> Result<()> {
    let sql = "DELETE FROM outbox_leases WHERE holder = $1";
    tx.send(sql, params![holder.0]).map(drop)
}

/// Whether a node holds a lease in a database that is still at version 1.
pub(super) fn has_version_1_node(tx: &mut Tx<'_>) -> Result<bool> {
    // So that none takes a lease between this look and the commit.
    let lock = "LOCK outbox_nodes IN EXCLUSIVE MODE";
    tx.send_if(tx.dialect() == Dialect::Postgres, |tx| {
        tx.send(lock, params![])
    })?;
    let sql = "SELECT 1 FROM outbox_nodes WHERE abs($1 - renewed_at) <= lease LIMIT 1";
    Ok(tx.query_opt(sql, params![tx.now()])?.is_some())
}

/// A span in the database's unit. It is capped so that adding it to a time cannot overflow.
pub(crate) fn milliseconds(span: Duration) -> i64 {
    span.as_nanos().div_ceil(1_000_000).min(1 << 60) as i64
}
