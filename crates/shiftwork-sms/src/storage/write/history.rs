//! Deletes from history: messages, and the rows of files that became none.

use shiftwork_store::{Batch, Result, Tx, params};

use super::counts::CountChanges;
use super::rows::parse;
use crate::message::{MessageId, Status};

/// Deletes those of the messages that have ended, with their writes. Returns how many.
pub(crate) fn delete(tx: &mut Tx, ids: &[MessageId]) -> Result<u64> {
    let ids: Vec<_> = ids.iter().map(|id| id.0).collect();
    let delete = "DELETE FROM sms_message WHERE id = ANY($1) AND finished_at IS NOT NULL
                  RETURNING id, campaign, status, account";
    let deleted = tx.query_map(delete, params![&ids], |row| {
        let status = parse::<Status>(row.get(2)?)?;
        let (campaign, account): (Option<String>, Option<String>) = (row.get(1)?, row.get(3)?);
        Ok((row.get::<i64>(0)?, account, campaign, status))
    })?;

    let mut counts = CountChanges::default();
    for (_, account, campaign, status) in &deleted {
        counts.add((account.as_deref(), campaign.as_deref()), *status, -1);
    }
    counts.save(tx)?;
    let ids: Vec<_> = deleted.iter().map(|(id, ..)| *id).collect();
    tx.send(
        "DELETE FROM sms_write WHERE message = ANY($1)",
        params![&ids],
    )?;
    Ok(ids.len() as u64)
}

/// Deletes rows that were left out of their files, given the import and the line of each.
pub(crate) fn delete_left_out(tx: &mut Tx, rows: &[[i64; 2]]) -> Result<()> {
    let (table, key) = ("sms_left_out", &["import", "line"]);
    let rows = rows.iter().map(|&[import, line]| params![import, line]);
    tx.send_batch(Batch::Delete { table, key }, rows).map(drop)
}
