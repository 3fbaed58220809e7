//! Empties `sms_send`. One transaction deletes a row and stores its message, so that any number of
//! nodes may do this at once, and a crash neither loses a row nor takes it twice.

use std::time::Duration;

use jiff::tz::TimeZone;
use shiftwork_store::{Result, Row, Tx, params};

use super::Intake;
use super::fields::NewMessage;
use crate::message::{Draft, Invalid};

/// How often to look. A trigger that notified would slow every application's commit.
pub(crate) const POLL: Duration = Duration::from_millis(100);

pub(super) const BATCH: usize = 250;

/// What an application may fill in, here and on MySQL: each column, and its field in the HTTP API.
pub(super) const COLUMNS: [(&str, &str); 10] = [
    ("recipient", "to"),
    ("text", "text"),
    ("sender", "from"),
    ("priority", "priority"),
    ("send_at", "send_at"),
    ("expires_at", "expires_at"),
    ("campaign", "campaign"),
    ("reference", "reference"),
    ("key", "key"),
    ("flash", "flash"),
];

/// One row's values of [`COLUMNS`].
pub(super) type Cells = [Option<Vec<u8>>; COLUMNS.len()];

/// The id, and then [`COLUMNS`]. SQLite lets any column hold any value, so each is read as bytes.
const RETURNING: &str = "RETURNING id,
--sqlite CAST(recipient AS BLOB), CAST(text AS BLOB), CAST(sender AS BLOB), CAST(priority AS BLOB),
--sqlite CAST(send_at AS BLOB), CAST(expires_at AS BLOB),
--sqlite CAST(campaign AS BLOB), CAST(reference AS BLOB), CAST(key AS BLOB), CAST(flash AS BLOB)
--postgres recipient, text, sender, priority,
--postgres to_json(send_at) #>> '{}', to_json(expires_at) #>> '{}',
--postgres campaign, reference, key, flash::text
";

/// Takes a batch of rows, and tells whether more may be waiting.
pub(crate) fn take_rows(intake: &Intake) -> Result<bool> {
    let store = &intake.store;
    // An idle service should not write.
    if store
        .read(|tx| tx.query_opt("SELECT id FROM sms_send LIMIT 1", params![]))?
        .is_none()
    {
        return Ok(false);
    }
    let intake = intake.clone();
    let taken = store.write(move |tx| {
        // A login code does not wait behind a campaign that was inserted just before it.
        let mut rows = delete(tx, "priority = 'urgent'")?;
        rows.extend(delete(tx, "TRUE")?);
        let drafts = rows.iter_mut().map(|row| Ok(read(&cells(row)?)));
        intake.submit_in(tx, drafts.collect::<Result<_>>()?)?;
        Ok(rows.len())
    });
    Ok(taken.wait()? >= BATCH)
}

/// Deletes the oldest rows that meet `condition`, and returns them in that order.
fn delete(tx: &mut Tx, condition: &str) -> Result<Vec<Row>> {
    let oldest = format!("SELECT id FROM sms_send WHERE {condition} ORDER BY id LIMIT {BATCH}");
    let ids = tx.query_map(
        &format!("{oldest} FOR UPDATE SKIP LOCKED"),
        params![],
        |row| row.get::<i64>(0),
    )?;
    let mut rows = tx.query(
        &format!("DELETE FROM sms_send WHERE id = ANY($1) {RETURNING}"),
        params![&ids],
    )?;
    rows.sort_by_key(|row| row.get::<i64>(0).ok());
    Ok(rows)
}

fn cells(row: &mut Row) -> Result<Cells> {
    let mut cells = Cells::default();
    for (cell, column) in cells.iter_mut().zip(1..) {
        *cell = row.take(column)?;
    }
    Ok(cells)
}

/// A row's draft, and whether all of it could be read.
pub(super) fn read(cells: &Cells) -> (Draft, Result<(), Invalid>) {
    let mut decoded = Ok(());
    let [
        to,
        text,
        from,
        priority,
        send_at,
        expires_at,
        campaign,
        reference,
        key,
        flash,
    ] = std::array::from_fn(|column| {
        let bytes = cells[column].as_deref()?;
        if str::from_utf8(bytes).is_err() {
            decoded = Err(Invalid::new(COLUMNS[column].1, "it is not UTF-8"));
        }
        Some(String::from_utf8_lossy(bytes).into_owned())
    });
    let flash = flash.map(|it| boolean("flash", &it)).transpose();
    let message = NewMessage {
        to,
        text,
        flash: flash.clone().unwrap_or_default(),
        from,
        priority,
        send_at,
        expires_at,
        campaign,
        reference,
        key,
        callback_url: None,
    };
    // To SQLite's own functions, such as `datetime('now')`, a time without an offset is in UTC.
    // MySQL is asked for its times in that zone.
    let (draft, read) = message.into_draft(&TimeZone::UTC);
    (draft, decoded.and(read).and(flash.map(drop)))
}

fn boolean(field: &'static str, text: &str) -> Result<bool, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" => Ok(true),
        "0" | "false" | "" => Ok(false),
        _ => Err(Invalid::new(field, "it must be true or false, or 1 or 0")),
    }
}
