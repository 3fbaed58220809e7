//! Who is alive, on PostgreSQL: each node renews one row, which covers all that it holds.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use shiftwork_store::{Result, Tx, params};

use super::items::Holder;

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
pub(super) struct Roll {
    /// The topic's live nodes, this one included.
    pub(super) alive: Vec<i64>,
    /// Whether one of them is not a guest.
    pub(super) has_resident: bool,
}

/// Renews a node's lease, or makes it anew. What others have recovered meanwhile stays theirs.
pub(super) fn renew(
    tx: &mut Tx<'_>,
    holder: Holder,
    topic: &str,
    guest: bool,
    lease: Duration,
) -> Result<Roll> {
    let now = tx.now();
    tx.execute(
        "INSERT INTO outbox_nodes (holder, topic, guest, renewed_at, lease)
         VALUES ($1, $2, $3, $4, $5) ON CONFLICT (holder) DO UPDATE SET renewed_at = $4",
        params![holder.0, topic, guest, now, milliseconds(lease)],
    )?;
    // Only rows long dead are deleted. A node that is merely late would wait for its row while
    // holding the locks of the other writes in its commit, and that can deadlock.
    tx.execute(
        "DELETE FROM outbox_nodes WHERE holder IN (
             SELECT holder FROM outbox_nodes WHERE topic = $1 AND renewed_at + lease < $2
             FOR UPDATE SKIP LOCKED
         )",
        params![topic, now - FORGET_AFTER_MS],
    )?;
    // `abs` keeps a clock that was set back from stretching the lease of a dead node.
    let sql = "SELECT holder, guest FROM outbox_nodes
               WHERE topic = $1 AND abs($2 - renewed_at) <= lease";
    let nodes: Vec<(i64, bool)> = tx.query_map(sql, params![topic, now], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })?;
    Ok(Roll {
        has_resident: nodes.iter().any(|&(_, guest)| !guest),
        alive: nodes.into_iter().map(|(holder, _)| holder).collect(),
    })
}

pub(super) fn give_up(tx: &mut Tx<'_>, holder: Holder) -> Result<u64> {
    tx.execute(
        "DELETE FROM outbox_nodes WHERE holder = $1",
        params![holder.0],
    )
}

/// A span in the database's unit. It is capped so that adding it to a time cannot overflow.
pub(crate) fn milliseconds(span: Duration) -> i64 {
    span.as_nanos().div_ceil(1_000_000).min(1 << 60) as i64
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::{Arc, Barrier};

    use shiftwork_store::Store;
    use shiftwork_store::testing::Scratch;

    use super::*;

    /// A renewal shares its commit with other writes, which may take a lock before it or after it.
    #[test]
    #[ignore = "needs PostgreSQL: run scripts/interop postgres"]
    fn postgres_late_renewal_does_not_deadlock_with_a_lock_in_its_commit() {
        let scratch = Scratch::postgres();
        let [late, punctual] = [(); 2].map(|()| Store::open(scratch.location()).unwrap());
        crate::seam::migrate(&late).unwrap();
        let beat = |tx: &mut Tx<'_>, node| {
            renew(tx, Holder(node), "mail", false, Duration::from_secs(1)).map(|roll| roll.alive)
        };
        late.write(move |tx| beat(tx, 1)).wait().unwrap();
        late.step_clock(60_000);
        punctual.step_clock(60_000);

        let (runs, both) = (Arc::new(AtomicUsize::new(0)), Arc::new(Barrier::new(2)));
        let counter = runs.clone();
        let meet = move || {
            if counter.fetch_add(1, Ordering::SeqCst) < 2 {
                both.wait();
            }
        };
        let meet_too = meet.clone();
        let locks_first = late.write(move |tx| {
            tx.lock("ledger")?;
            meet();
            beat(tx, 1)
        });
        let renews_first = punctual.write(move |tx| {
            let alive = beat(tx, 2)?;
            meet_too();
            tx.lock("ledger").map(|()| alive)
        });

        let alive = [locks_first, renews_first].map(|write| write.wait().unwrap());
        // The store would hide a deadlock by running its victim again.
        assert_eq!(runs.load(Ordering::SeqCst), 2);
        assert_eq!(alive, [[1], [2]]);
    }
}
