//! The list of numbers that get no bulk messages, as an operator keeps it.
//!
//! Dispatch consults the same table at the moment of sending, and adds to it from inbound keywords.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Error, Result, Store, params};

/// Rows to a transaction, so that a long list never holds up the writer.
const BATCH: usize = 1000;

#[derive(Serialize)]
pub(crate) struct OptOut {
    /// Named so that an exported list can be imported again.
    pub(crate) phone: String,
    /// The keyword that was received, or how else the number came to be listed.
    source: String,
    created_at: Timestamp,
}

/// Lists `numbers`, and says how many were not listed already.
pub(crate) fn add(store: &Store, numbers: &[String], source: &'static str) -> Result<u64> {
    const INSERT: &str = "INSERT INTO sms_opt_out (recipient, source, created_at) \
        VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    let add_batch = |batch: &[String]| {
        let batch = batch.to_vec();
        let pending = store.write(move |tx| {
            let now = tx.now();
            tx.execute_many(
                INSERT,
                batch.iter().map(|number| params![number, source, now]),
            )
        });
        pending.wait()
    };
    numbers.chunks(BATCH).map(add_batch).sum()
}

/// Takes `numbers` off the list, and says how many were on it.
pub(crate) fn remove(store: &Store, numbers: Vec<String>) -> Result<u64> {
    const DELETE: &str = "DELETE FROM sms_opt_out WHERE recipient = ANY($1)";
    store
        .write(move |tx| tx.execute(DELETE, params![&numbers]))
        .wait()
}

/// Those of `numbers` that are listed.
pub(crate) fn among(store: &Store, numbers: &[&str]) -> Result<HashSet<String>> {
    const SELECT: &str = "SELECT recipient FROM sms_opt_out WHERE recipient = ANY($1)";
    let listed = store.read(|tx| tx.query_map(SELECT, params![numbers], |row| row.get(0)))?;
    Ok(listed.into_iter().collect())
}

/// The next page of the list, in order of number. It is empty at the end.
pub(crate) fn page(store: &Store, after: &str) -> Result<Vec<OptOut>> {
    const SELECT: &str = "SELECT recipient, source, created_at FROM sms_opt_out \
        WHERE recipient > $1 ORDER BY recipient LIMIT $2";
    store.read(|tx| {
        tx.query_map(SELECT, params![after, BATCH], |row| {
            let created_at = Timestamp::from_millisecond(row.get(2)?)
                .map_err(|_| Error::bug("an opt-out's time is out of range"))?;
            Ok(OptOut {
                phone: row.get(0)?,
                source: row.get(1)?,
                created_at,
            })
        })
    })
}
