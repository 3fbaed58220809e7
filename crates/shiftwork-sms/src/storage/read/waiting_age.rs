//! How long messages have been waiting to go out.

use std::time::Duration;

use shiftwork_outbox::seam;
use shiftwork_store::{Result, params};

use super::Records;
use crate::settings::Priority;
use crate::storage::write::{TOPIC, parse};

const ASKED_FOR: &str = "SELECT priority, created_at, send_at FROM sms_message
    WHERE id = ANY($1) AND finished_at IS NULL AND status <> 'unknown'";

impl Records {
    /// For each priority, how long ago the oldest was to go out, of the messages that are first in
    /// their queues. So its cost goes by the number of queues, however long they are.
    pub(crate) fn oldest_waiting(&self) -> Result<[Duration; 3]> {
        self.store.read(|tx| {
            let (firsts, mut ages) = (seam::first_items(tx, TOPIC)?, [Duration::ZERO; 3]);
            for row in tx.query(ASKED_FOR, params![&firsts])? {
                let priority: Priority = parse(row.get(0)?)?;
                let send_at = row.get::<Option<i64>>(2)?.unwrap_or(0);
                let age = tx.now() - send_at.max(row.get(1)?);
                let oldest = &mut ages[priority as usize];
                *oldest = Duration::from_millis(age.max(0) as u64).max(*oldest);
            }
            Ok(ages)
        })
    }
}
