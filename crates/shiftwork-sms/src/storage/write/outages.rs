//! The gateways that some node finds unable, for whoever asks why a message waits. Routing itself
//! never reads this. A node renews its rows, so those of one that has died run out.

use std::time::Duration;

use shiftwork_store::{Result, Tx, params};

use crate::lifecycle::millis;

pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(5);

/// Stores for how long each of some gateways has been unable, or that it is not.
pub(crate) fn store(tx: &mut Tx, gateways: &[(String, Option<Duration>)]) -> Result<()> {
    let renew = "INSERT INTO sms_outage (gateway, since, seen_at) VALUES ($1, $2, $3)
                 ON CONFLICT (gateway) DO UPDATE SET since = $2, seen_at = $3";
    for (name, time) in gateways {
        match time {
            Some(time) => tx.send(renew, params![name, tx.now() - millis(*time), tx.now()])?,
            None => tx.send("DELETE FROM sms_outage WHERE gateway = $1", params![name])?,
        };
    }
    Ok(())
}

/// The names of the gateways that are unable, and for how long each has been.
pub(crate) fn all(tx: &mut Tx) -> Result<Vec<(String, Duration)>> {
    let select = "SELECT gateway, since FROM sms_outage WHERE seen_at > $1";
    let now = tx.now();
    tx.query_map(select, params![now - 3 * millis(RENEW_EVERY)], |row| {
        let time = Duration::from_millis(now.abs_diff(row.get(1)?));
        Ok((row.get(0)?, time))
    })
}
