//! Deletes messages from history.

use shiftwork_store::{Result, Tx, params};

use super::counts::Counts;
use super::rows::parse;
use crate::message::{MessageId, Status};

/// Deletes those of the messages that have ended, with their writes. Returns how many.
pub(crate) fn forget(tx: &mut Tx, ids: &[MessageId]) -> Result<u64> {
    let ids: Vec<_> = ids.iter().map(|id| id.0).collect();
    let delete = "DELETE FROM sms_message WHERE id = ANY($1) AND finished_at IS NOT NULL
                  RETURNING id, campaign, status";
    let deleted = tx.query_map(delete, params![&ids], |row| {
        let status = parse::<Status>(row.get(2)?)?;
        Ok((row.get::<i64>(0)?, row.get::<Option<String>>(1)?, status))
    })?;

    let mut counts = Counts::default();
    for (_, campaign, status) in &deleted {
        counts.add(campaign.as_deref(), *status, -1);
    }
    counts.save(tx)?;
    let ids: Vec<_> = deleted.iter().map(|(id, ..)| *id).collect();
    tx.send(
        "DELETE FROM sms_write WHERE message = ANY($1)",
        params![&ids],
    )?;
    Ok(ids.len() as u64)
}
