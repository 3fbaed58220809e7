//! The service's side: which row a message came from, and how much of its fate that row was told.
//!
//! A message's outcome is due while its `revision` differs from the one last written back. So no
//! change can be missed, and whatever changes a message need know nothing of this.

use std::collections::HashSet;

use shiftwork_store::{Batch, Result, Row, Tx, params};

use super::connection::{NewRow, RowKey, RowUpdate};
use crate::intake::Intake;
use crate::intake::submit::Taken;
use crate::intake::table::{self, BATCH};
use crate::settings::SendTable;

/// The condition of the index `sms_message_outcome_due`. It is NULL for a message from elsewhere.
pub(crate) const OUTCOME_IS_DUE: &str = "intake_revision <> revision";

const BY_ROW: &str = "SELECT intake_row, intake_inserted_at, id FROM sms_message
    WHERE intake_inserted_at = $1 AND intake_row = $2 AND intake = $3";

const LINK: Batch = Batch::Update {
    table: "sms_message",
    key: &["id"],
    set: "intake = $2, intake_row = $3, intake_inserted_at = $4, intake_revision = -1",
};

/// Stores a message for each row that has none yet, and returns what to tell all of the rows.
pub(super) fn store(
    tx: &mut Tx,
    intake: &Intake,
    source: &SendTable,
    rows: &[NewRow],
) -> Result<Vec<RowUpdate>> {
    let keys = (rows.iter()).map(|it| params![&it.key.inserted_at, it.key.id, &source.name]);
    let known = tx.send_batch(Batch::Select(BY_ROW), keys)?;
    let known: Vec<_> = tx.receive_map(known, |row| read_link(row))?;
    let (known, mut messages): (HashSet<_>, Vec<_>) = known.into_iter().unzip();

    let new = Vec::from_iter(rows.iter().filter(|row| !known.contains(&row.key)));
    let drafts = new.iter().map(|row| {
        let (mut draft, read) = table::read(&row.cells);
        // Without an account a table has keys of its own, under a name that no API key can have.
        let own = || format!("intake:{}", source.name);
        draft.owner = Some(source.account.clone().unwrap_or_else(own));
        (draft, read)
    });
    let (mut links, mut duplicates) = (Vec::new(), Vec::new());
    for (NewRow { key, .. }, taken) in new.iter().zip(intake.submit_in(tx, drafts.collect())?) {
        match taken {
            Taken::Stored(id) => {
                links.push(params![id.0, &source.name, key.id, &key.inserted_at]);
                messages.push(id.0);
            }
            // It needs no link: if it is read again, its key is found again.
            Taken::Repeats(first) => duplicates.push(RowUpdate::duplicate(key.clone(), first.0)),
        }
    }
    tx.send_batch(LINK, links)?;
    duplicates.extend(outcomes(tx, &messages)?);
    Ok(duplicates)
}

/// The next rows whose outcomes are due, in order, each with its message.
pub(super) fn changed(tx: &mut Tx, name: &str, after: i64) -> Result<Vec<(RowKey, i64)>> {
    let select = format!(
        "SELECT intake_row, intake_inserted_at, id FROM sms_message
         WHERE intake = $1 AND intake_row > $2 AND {OUTCOME_IS_DUE} ORDER BY intake_row LIMIT {BATCH}"
    );
    tx.query_map(&select, params![name, after], read_link)
}

pub(super) fn outcomes(tx: &mut Tx, messages: &[i64]) -> Result<Vec<RowUpdate>> {
    let select = "SELECT intake_row, intake_inserted_at, id, revision, status, parts, gateway,
            possible_duplicate, error_code, error, sent_at, finished_at
        FROM sms_message WHERE id = ANY($1)";
    tx.query_map(select, params![messages], |row| {
        let (key, message) = read_link(row)?;
        Ok(RowUpdate {
            row: key,
            message,
            revision: row.get(3)?,
            status: row.get(4)?,
            parts: row.get(5)?,
            gateway: row.get(6)?,
            possible_duplicate: row.get(7)?,
            error_code: row.get(8)?,
            error: row.get(9)?,
            sent_at: row.get(10)?,
            finished_at: row.get(11)?,
        })
    })
}

/// A message that is being changed is passed over: its outcome will be due again anyway.
pub(super) fn mark_written(tx: &mut Tx, outcomes: &[RowUpdate]) -> Result<()> {
    let ids = Vec::from_iter(outcomes.iter().map(|it| it.message));
    let lock = "SELECT id FROM sms_message WHERE id = ANY($1) FOR UPDATE SKIP LOCKED";
    let locked = tx.send(lock, params![&ids])?;
    let locked: HashSet<i64> = tx.receive_map(locked, |row| row.get(0))?;
    let rows = outcomes.iter().filter(|it| locked.contains(&it.message));
    let (table, key, set) = ("sms_message", &["id"][..], "intake_revision = $2");
    let rows = rows.map(|it| params![it.message, it.revision]);
    tx.send_batch(Batch::Update { table, key, set }, rows)
        .map(drop)
}

fn read_link(row: &Row) -> Result<(RowKey, i64)> {
    let key = RowKey {
        id: row.get(0)?,
        inserted_at: row.get(1)?,
    };
    Ok((key, row.get(2)?))
}
