//! Erases what is stored about one person: their number, and the texts to and from it.
//!
//! A message keeps its row and its writes, which the bill counts, with an empty recipient. It is
//! erased only once it has ended, since until then its number may be needed to settle a write.
//! Every step can be repeated, so an erasure that is interrupted is simply run again.

use std::sync::Arc;

use serde::Serialize;
use shiftwork_store::{Batch, Param, Result, Row, Store, Tx, params};

use crate::message::{MessageId, Status};
use crate::recipient::{Numbering, Recipient};
use crate::schema::{COMMITTED, IN_TROUBLE};
use crate::storage::write::walk::BATCH;
use crate::storage::write::{Changeset, Context, history};
use crate::webhook;

/// A text that is no number itself, such as a key or `Ann 13912345678`, is taken to hold a number
/// if it holds this many of its last digits.
const TELLING_DIGITS: usize = 7;

/// The digest goes too, since a short text could be found again from it. The new revision makes a
/// worker that remembers the message load it again.
const ERASE_MESSAGES: &str = "
UPDATE sms_message SET recipient = '', text = '', cells = NULL, request_digest = NULL,
    revision = revision + 1, error = CASE WHEN error IS NOT NULL THEN 'erased' END, callback_url = NULL,
    dlr_mask = NULL, updated_at = $2
WHERE id = ANY($1) RETURNING id, key, reference";

/// Rows that may hold a number as it was typed: messages that failed their checks, their events, and
/// those that have yet to be checked. SQLite lets a column of `sms_send` hold any value.
const REJECTED: &str =
    "SELECT id, recipient FROM sms_message WHERE status = 'failed' AND parts = 0";
const FAILURES: &str = "SELECT id, number FROM sms_event WHERE type = 'message.failed'";
const NOT_TAKEN: &str = "SELECT id,
--sqlite CAST(recipient AS BLOB)
--postgres recipient
FROM sms_send WHERE recipient IS NOT NULL";

/// What an erasure did.
#[derive(Default, Serialize)]
pub(crate) struct Erased {
    /// Those that were erased, the canceled ones included.
    pub(crate) messages: u64,
    pub(crate) canceled: u64,
    pub(crate) replies: u64,
    pub(crate) left: Vec<Left>,
}

/// A message that cannot be erased yet.
#[derive(Serialize)]
pub(crate) struct Left {
    pub(crate) id: MessageId,
    pub(crate) status: Status,
    pub(crate) reason: &'static str,
}

pub(crate) fn forget(store: &Store, context: &Arc<Context>, number: &Recipient) -> Result<Erased> {
    let numbering = context.settings.numbering;
    let spellings = numbering.certain_spellings(number.handset());
    let last_digits = telling_digits(number);

    // First, or a row could become a message after the messages have been looked for.
    let not_taken = store.read(|tx| typed_as(tx, NOT_TAKEN, numbering, number))?;
    let delete = "DELETE FROM sms_send WHERE id = ANY($1)";
    let deleted = store.write(move |tx| tx.execute(delete, params![&not_taken]));
    let deleted = deleted.wait()?;
    let mut erased = Erased {
        messages: deleted,
        canceled: deleted,
        ..Erased::default()
    };

    let mut ids = store.read(|tx| {
        let rejected = format!("{REJECTED} AND {IN_TROUBLE}");
        let mut ids = typed_as(tx, &rejected, numbering, number)?;
        let select = "SELECT id FROM sms_message WHERE recipient = ANY($1)";
        ids.extend(tx.query_map(select, params![&spellings], |row| row.get::<i64>(0))?);
        Ok(ids)
    })?;
    ids.sort_unstable();
    ids.dedup();
    for batch in ids.chunks(BATCH) {
        let (context, ids, last_digits) = (context.clone(), batch.to_vec(), last_digits.to_owned());
        let batch = store.write(move |tx| cancel_and_erase(tx, &context, &ids, &last_digits));
        let batch = batch.wait()?;
        erased.messages += batch.messages;
        erased.canceled += batch.canceled;
        erased.left.extend(batch.left);
    }

    // After the messages, since a cancel makes an event.
    let events = store.read(|tx| {
        let mut ids = typed_as(tx, FAILURES, numbering, number)?;
        let shown = spellings.iter().map(|it| numbering.show(it.clone()));
        let forms = Vec::from_iter(shown.chain(spellings.iter().cloned()));
        let select = "SELECT id FROM sms_event WHERE number = ANY($1)";
        ids.extend(tx.query_map(select, params![&forms], |row| row.get::<i64>(0))?);
        Ok(ids)
    })?;
    for batch in events.chunks(BATCH) {
        let (ids, digits) = (batch.to_vec(), last_digits.to_owned());
        (store.write(move |tx| webhook::forget(tx, &ids, |label| holds(label, &digits)))).wait()?;
    }

    let unreadable = store.read(|tx| left_out_holding(tx, last_digits))?;
    let handset = number.handset().to_owned();
    let replies = store.write(move |tx| {
        let strays = "DELETE FROM sms_stray_report WHERE handset = $1";
        tx.send(strays, params![&handset])?;
        let fragments = "DELETE FROM sms_fragment WHERE sender = ANY($1)";
        tx.send(fragments, params![&spellings])?;
        let left_out = "DELETE FROM sms_left_out WHERE recipient = ANY($1)";
        tx.send(left_out, params![&spellings])?;
        history::delete_left_out(tx, &unreadable)?;
        let replies = "DELETE FROM sms_inbound WHERE sender = ANY($1)";
        tx.execute(replies, params![&spellings])
    });
    erased.replies = replies.wait()?;
    Ok(erased)
}

/// The ids of the rows of `select` whose second column, read as a typed number, is `number`. One
/// that cannot be read counts if it holds the number.
fn typed_as(
    tx: &mut Tx,
    select: &str,
    numbering: Numbering,
    number: &Recipient,
) -> Result<Vec<i64>> {
    let page = format!("{select} AND id > $1 ORDER BY id LIMIT 10000");
    let found = scan(tx, &page, |row| {
        let typed = String::from_utf8_lossy(&row.get::<Vec<u8>>(1)?).into_owned();
        Ok(match numbering.parse_any(&typed) {
            Ok(read) => read.handset() == number.handset(),
            Err(_) => holds(&typed, telling_digits(number)),
        })
    });
    found.map(Vec::<[i64; 1]>::into_flattened)
}

/// The import and line of each row of a file whose number could not be read, and that has `digits`
/// in any cell.
fn left_out_holding(tx: &mut Tx, digits: &str) -> Result<Vec<[i64; 2]>> {
    let page = "SELECT import, line, cells FROM sms_left_out
                WHERE (import, line) > ($1, $2) AND recipient IS NULL
                ORDER BY import, line LIMIT 1000";
    scan(tx, page, |row| {
        let cells = serde_json::from_str::<Vec<String>>(&row.get::<String>(2)?);
        Ok(cells.iter().flatten().any(|cell| holds(cell, digits)))
    })
}

/// The keys of the rows that `is_meant`. A key is a row's first `N` columns, and `page` reads some
/// of the rows after one.
fn scan<const N: usize>(
    tx: &mut Tx,
    page: &str,
    is_meant: impl Fn(&Row) -> Result<bool>,
) -> Result<Vec<[i64; N]>> {
    let (mut found, mut after) = (Vec::new(), [i64::MIN; N]);
    loop {
        let rows = tx.query(page, after.map(Param::from))?;
        if rows.is_empty() {
            return Ok(found);
        }
        for row in rows {
            for (column, value) in after.iter_mut().enumerate() {
                *value = row.get(column)?;
            }
            found.extend(is_meant(&row)?.then_some(after));
        }
    }
}

fn cancel_and_erase(tx: &mut Tx, context: &Context, ids: &[i64], digits: &str) -> Result<Erased> {
    let (mut erased, mut ended) = (Erased::default(), Vec::new());
    let select = format!("SELECT id FROM sms_message WHERE id = ANY($1) AND NOT {COMMITTED}");
    let importing: Vec<i64> = tx.query_map(&select, params![ids], |row| row.get(0))?;
    let mut changes = Changeset::new(tx, context);
    changes.load(ids)?;
    changes.change(ids, |entry, at| {
        let progress = &mut entry.progress;
        let reason = if importing.contains(&entry.id) {
            "its file is still being stored"
        } else {
            erased.canceled += u64::from(progress.withdraw(at));
            if !progress.is_live() {
                return ended.push(entry.id);
            }
            match progress.status {
                Status::Sending | Status::Unknown => "a part awaits an answer or a report",
                _ => "some of its parts have gone out, and the rest are to follow",
            }
        };
        erased.left.push(Left {
            id: MessageId(entry.id),
            status: progress.status,
            reason,
        });
    });
    changes.save()?;
    erase(tx, &ended, digits)?;
    erased.messages = ended.len() as u64;
    Ok(erased)
}

/// The messages must be locked. Their keys and references stay, unless they hold `digits`.
fn erase(tx: &mut Tx, ids: &[i64], digits: &str) -> Result<()> {
    let rows = tx.query(ERASE_MESSAGES, params![ids, tx.now()])?;
    for (column, set) in [(1, "key = NULL"), (2, "reference = NULL")] {
        let mut telling = Vec::new();
        for row in &rows {
            let label: Option<String> = row.get(column)?;
            if label.is_some_and(|label| holds(&label, digits)) {
                telling.push(params![row.get::<i64>(0)?]);
            }
        }
        let (table, key) = ("sms_message", &["id"][..]);
        tx.send_batch(Batch::Update { table, key, set }, telling)?;
    }
    let reports = "UPDATE sms_write SET raw_report = NULL WHERE message = ANY($1)";
    tx.send(reports, params![ids]).map(drop)
}

fn telling_digits(number: &Recipient) -> &str {
    let digits = number.as_str();
    &digits[digits.len().saturating_sub(TELLING_DIGITS)..]
}

/// Whether `label` holds these digits, with or without other characters between them.
fn holds(label: &str, digits: &str) -> bool {
    String::from_iter(label.chars().filter(char::is_ascii_digit)).contains(digits)
}
