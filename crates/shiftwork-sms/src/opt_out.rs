//! The list of numbers that get no bulk messages.
//!
//! Operators and replies with a keyword add to it. Dispatch consults it at the moment of sending.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Error, Result, Store, Tx, params};

use crate::recipient::{Numbering, Recipient};

/// Rows to a transaction, so that a long list never holds up the writer.
const BATCH: usize = 1000;

#[derive(Serialize)]
pub(crate) struct OptOut {
    /// As it is stored, which is where the next page begins.
    #[serde(skip)]
    pub(crate) entry: String,
    /// Named so that an exported list can be imported again.
    phone: String,
    /// The keyword that was received, or how else the number came to be listed.
    source: String,
    created_at: Timestamp,
}

/// Lists `numbers`, and says how many were not listed already.
pub(crate) fn add(
    store: &Store,
    numbering: Numbering,
    numbers: &[Recipient],
    source: &'static str,
) -> Result<u64> {
    let add_batch = |batch: &[Recipient]| {
        let batch = batch.to_vec();
        let pending = store.write(move |tx| insert(tx, numbering, &batch, source));
        pending.wait()
    };
    numbers.chunks(BATCH).map(add_batch).sum()
}

/// [`add`], within a transaction.
pub(crate) fn insert(
    tx: &mut Tx,
    numbering: Numbering,
    numbers: &[Recipient],
    source: &str,
) -> Result<u64> {
    const INSERT: &str = "INSERT INTO sms_opt_out (recipient, source, created_at) \
        SELECT $1, $2, $3 WHERE NOT EXISTS (SELECT 1 FROM sms_opt_out WHERE recipient = ANY($4)) \
        ON CONFLICT DO NOTHING";
    let spellings = numbers.iter().map(|it| numbering.spellings(it.handset()));
    let (spellings, now) = (Vec::from_iter(spellings), tx.now());
    let rows = numbers.iter().zip(&spellings);
    let rows = rows.map(|(number, all)| params![number.opt_out_entry(), source, now, all]);
    tx.execute_many(INSERT, rows)
}

/// Takes `entries` off the list, and says how many were on it.
pub(crate) fn remove(store: &Store, entries: Vec<String>) -> Result<u64> {
    const DELETE: &str = "DELETE FROM sms_opt_out WHERE recipient = ANY($1)";
    store
        .write(move |tx| tx.execute(DELETE, params![&entries]))
        .wait()
}

/// Those of `handsets` that have opted out.
pub(crate) fn among(
    tx: &mut Tx,
    numbering: Numbering,
    handsets: Vec<String>,
) -> Result<HashSet<String>> {
    let spellings = handsets.iter().map(|it| numbering.opt_out_spellings(it));
    let spellings = Vec::from_iter(spellings);
    let all: Vec<&str> = spellings.iter().flatten().map(String::as_str).collect();
    let listed = listed(tx, &all)?;
    let stopped = (handsets.into_iter().zip(&spellings))
        .filter(|(_, spellings)| spellings.iter().any(|it| listed.contains(it)));
    Ok(stopped.map(|(handset, _)| handset).collect())
}

/// Those of `entries` that are on the list, letter for letter.
pub(crate) fn listed(tx: &mut Tx, entries: &[&str]) -> Result<HashSet<String>> {
    const SELECT: &str = "SELECT recipient FROM sms_opt_out WHERE recipient = ANY($1)";
    if entries.is_empty() {
        return Ok(HashSet::new());
    }
    let listed = tx.query_map(SELECT, params![entries], |row| row.get(0))?;
    Ok(listed.into_iter().collect())
}

/// The next page of the list, in order of number. It is empty at the end.
pub(crate) fn page(store: &Store, numbering: Numbering, after: &str) -> Result<Vec<OptOut>> {
    const SELECT: &str = "SELECT recipient, source, created_at FROM sms_opt_out \
        WHERE recipient > $1 ORDER BY recipient LIMIT $2";
    store.read(|tx| {
        tx.query_map(SELECT, params![after, BATCH], |row| {
            let created_at = Timestamp::from_millisecond(row.get(2)?)
                .map_err(|_| Error::bug("an opt-out's time is out of range"))?;
            Ok(OptOut {
                entry: row.get(0)?,
                phone: numbering.show(row.get(0)?),
                source: row.get(1)?,
                created_at,
            })
        })
    })
}
