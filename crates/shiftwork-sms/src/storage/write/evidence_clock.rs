//! A clock for each gateway, in milliseconds, that runs only while some node is logged in to it.
//!
//! An `unknown` message waits for evidence until a deadline on that clock, so its row is not touched
//! while it waits. The clock is advanced only while a message is waiting on it.

use std::time::Duration;

use shiftwork_store::{Batch, Reply, Result, Tx, params};

use crate::lifecycle::millis;

/// The most that one tick counts. In a longer gap the worker was not reading its links.
pub(crate) const LONGEST_TICK: Duration = Duration::from_millis(500);

/// Time that another node has counted is not counted again. Its commit may have begun a little later
/// than this one; any more than that, and the database's clock was set back.
const TICK: &str = "
INSERT INTO sms_evidence_clock AS clock (gateway, reading, ticked_at) VALUES ($1, $2, $3)
ON CONFLICT (gateway) DO UPDATE
SET reading = clock.reading + GREATEST(0, LEAST($2, $3 - clock.ticked_at)),
    ticked_at = CASE WHEN clock.ticked_at BETWEEN $3 AND $3 + 10000 THEN clock.ticked_at ELSE $3 END";

const READING: &str = "coalesce((SELECT reading FROM sms_evidence_clock WHERE gateway = $1), 0)";

/// Counts `logged_in` time that has just passed.
pub(crate) fn tick(tx: &mut Tx, gateway: &str, logged_in: Duration) -> Result<()> {
    let span = millis(logged_in.min(LONGEST_TICK));
    tx.send(TICK, params![gateway, span, tx.now()]).map(drop)
}

/// Asks for what [`stored`] and [`at_most`] tell.
pub(crate) fn ask(tx: &mut Tx, gateway: &str) -> Result<Reply> {
    tx.send(&format!("SELECT {READING}"), params![gateway])
}

/// The reading that ends a wait.
pub(crate) fn stored(tx: &mut Tx, reply: Reply) -> Result<i64> {
    (tx.receive(reply)?.pop()).map_or(Ok(0), |row| row.get(0))
}

/// The reading that a wait begins at. The next tick may count time that has passed already.
pub(crate) fn at_most(tx: &mut Tx, reply: Reply) -> Result<i64> {
    Ok(stored(tx, reply)? + millis(LONGEST_TICK))
}

/// For each gateway, the time left of the wait that ends first, if any message is waiting.
pub(crate) fn time_left(tx: &mut Tx, gateways: &[&str]) -> Result<Vec<Option<i64>>> {
    let select = format!(
        "SELECT (SELECT evidence_deadline FROM sms_message
                 WHERE gateway = $1 AND evidence_deadline IS NOT NULL
                 ORDER BY evidence_deadline LIMIT 1) - {READING}"
    );
    let left = tx.send_batch(
        Batch::Select(&select),
        gateways.iter().map(|&it| params![it]),
    )?;
    tx.receive_map(left, |row| row.get(0))
}

/// The ids and recipients of up to `limit` messages whose wait is over.
pub(crate) fn overdue(tx: &mut Tx, gateway: &str, limit: usize) -> Result<Vec<(i64, String)>> {
    let select = format!(
        "SELECT id, recipient FROM sms_message WHERE gateway = $1 AND evidence_deadline <= {READING}
         ORDER BY evidence_deadline LIMIT $2"
    );
    tx.query_map(&select, params![gateway, limit], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })
}
