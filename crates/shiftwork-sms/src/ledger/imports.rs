//! Imports: the rows of a file, stored in small transactions and held back until the last.
//!
//! An import is open for as long as it has a row in `sms_import`. Its messages wait in queues of
//! their own, which have no heads meanwhile, so one small commit releases them all.

use shiftwork_outbox::seam;
use shiftwork_store::{Error, Result, Store, Tx, params};

use super::walk::BATCH;

/// An import that has stored nothing for this many milliseconds has lost its process.
const STALE_AFTER: i64 = 15 * 60 * 1000;

/// Opens an import, having removed any earlier one of the campaign that was not committed.
pub(crate) fn open(store: &Store, campaign: &str) -> Result<i64> {
    let name = campaign.to_owned();
    let opened = store.write(move |tx| {
        tx.lock([format!("import {name}")])?;
        let abandon = "UPDATE sms_import SET abandoned = TRUE WHERE campaign = $1 RETURNING id";
        let earlier: Vec<i64> = tx.query_map(abandon, params![&name], |row| row.get(0))?;
        let insert = "INSERT INTO sms_import (campaign, touched_at) VALUES ($1, $2) RETURNING id";
        let id = tx.query_one(insert, params![&name, tx.now()])?.get(0)?;
        Ok((id, earlier))
    });
    let (id, earlier) = opened.wait()?;
    for import in earlier {
        discard(store, import, campaign)?;
    }
    Ok(id)
}

/// Fails unless the import is still open, and keeps it from going stale.
pub(crate) fn touch(tx: &mut Tx, import: i64) -> Result<()> {
    let touch = "UPDATE sms_import SET touched_at = $2 WHERE id = $1 AND NOT abandoned";
    match tx.execute(touch, params![import, tx.now()])? {
        0 => Err(Error::bug(
            "this import was given up: another of the same campaign began, or it stood still too long",
        )),
        _ => Ok(()),
    }
}

pub(crate) fn close(tx: &mut Tx, import: i64) -> Result<()> {
    (tx.send("DELETE FROM sms_import WHERE id = $1", params![import])).map(drop)
}

/// Removes an import's rows, unless it was committed.
pub(crate) fn discard(store: &Store, import: i64, campaign: &str) -> Result<()> {
    let mut after = Some(0);
    while let Some(id) = after {
        after = discard_a_batch(store, import, campaign, id)?;
    }
    Ok(())
}

/// Removes some rows of an import whose process has gone. Returns whether there was one.
pub(crate) fn discard_a_stale_batch(store: &Store) -> Result<bool> {
    let select = "SELECT id, campaign FROM sms_import WHERE touched_at < $1 LIMIT 1";
    let stale = store.read(|tx| tx.query_opt(select, params![tx.now() - STALE_AFTER]))?;
    if let Some(row) = &stale {
        discard_a_batch(store, row.get(0)?, &row.get::<String>(1)?, 0)?;
    }
    Ok(stale.is_some())
}

/// Returns the id to go on after, or `None` when the import is gone.
fn discard_a_batch(store: &Store, import: i64, campaign: &str, after: i64) -> Result<Option<i64>> {
    let campaign = campaign.to_owned();
    let discarded = store.write(move |tx| {
        let abandon = "UPDATE sms_import SET abandoned = TRUE WHERE id = $1";
        if tx.execute(abandon, params![import])? == 0 {
            return Ok(None);
        }
        let ids: Vec<i64> = tx.query_map(
            "DELETE FROM sms_message WHERE id IN (
                 SELECT id FROM sms_message WHERE campaign = $1 AND id > $2 AND import = $3
                 ORDER BY id LIMIT $4
             ) RETURNING id",
            params![&campaign, after, import, BATCH],
            |row| row.get(0),
        )?;
        seam::remove(tx, &ids)?;
        if ids.is_empty() {
            close(tx, import)?;
        }
        Ok(ids.into_iter().max())
    });
    discarded.wait()
}
