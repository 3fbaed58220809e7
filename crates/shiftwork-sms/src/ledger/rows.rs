//! Turns rows of `sms_message` and `sms_write` into entries, and back.

use std::collections::{BTreeMap, BTreeSet};

use shiftwork_store::{Error, Param, Result, Row, Tx, params};

use super::edits::{Edits, Table};
use crate::progress::{Fault, GatewayId, Moment, Outcome, Patience, Progress, Verdict, Write};
use crate::recipient::Numbering;

const LOAD_MESSAGES: &str = "
SELECT id, recipient, sender, text, campaign, status, priority, parts, attempts, round_attempts,
    revivals, possible_duplicate, paused, withdrawn, gateway, error_code, error, patience,
    patience_at, due_at, expires_at, sent_at, finished_at, revision, send_at
FROM sms_message
WHERE id = ANY($1)";

/// In the order of [`message_params`].
const MESSAGES: Table<1> = Table {
    name: "sms_message",
    key: ["id"],
    columns: "status, parts, attempts, round_attempts, revivals, possible_duplicate, paused, \
        withdrawn, gateway, error_code, error, patience, patience_at, due_at, expires_at, sent_at, \
        finished_at, revision, updated_at, send_at",
};

/// In the order of [`write_params`].
const WRITES: Table<2> = Table {
    name: "sms_write",
    key: ["message", "number"],
    columns: "part, attempt, gateway, outcome, gateway_id, id_key, open_for, pooled, error, \
        written_at, answered_at, report, report_status, raw_report, reported_at",
};

const LOAD_WRITES: &str = "
SELECT message, number, part, attempt, gateway, outcome, gateway_id, id_key, pooled, error,
    written_at, answered_at, report, report_status, raw_report, reported_at
FROM sms_write
WHERE message = ANY($1)
ORDER BY message, number";

/// A stored message.
pub(crate) struct Entry {
    pub(crate) id: i64,
    pub(crate) recipient: String,
    /// The recipient's key. See [`Numbering::handset`].
    pub(crate) handset: String,
    pub(crate) sender: Option<String>,
    /// Empty once it is erased.
    pub(crate) text: String,
    pub(crate) campaign: Option<String>,
    pub(crate) progress: Progress,
    /// Its item must be put in its place again, even if its progress is unchanged.
    pub(crate) misplaced: bool,
    pub(super) saved: Progress,
    revision: i64,
}

/// A message as a committed transaction left it, which a later one may use instead of loading it.
pub(crate) struct Kept(Box<Entry>);

impl Entry {
    pub(super) fn has_changed(&self) -> bool {
        self.misplaced || self.progress != self.saved
    }
}

impl Kept {
    /// `entry` must be as `Ledger::save_and_release` gave it, in a transaction that has committed.
    pub(crate) fn new(mut entry: Box<Entry>) -> Self {
        entry.saved = entry.progress.clone();
        entry.misplaced = false;
        entry.revision += 1;
        Self(entry)
    }
}

pub(super) fn load(
    tx: &mut Tx,
    ids: &[i64],
    numbering: Numbering,
) -> Result<BTreeMap<i64, Box<Entry>>> {
    let mut entries = BTreeMap::new();
    for mut row in tx.query(LOAD_MESSAGES, params![ids])? {
        let progress = read_progress(&mut row)?;
        let recipient: String = row.take(1)?;
        let entry = Entry {
            id: row.get(0)?,
            handset: numbering.handset(&recipient),
            recipient,
            sender: row.take(2)?,
            text: row.take(3)?,
            campaign: row.take(4)?,
            saved: progress.clone(),
            progress,
            misplaced: false,
            revision: row.get(23)?,
        };
        entries.insert(entry.id, Box::new(entry));
    }

    // One that has never been saved has no writes.
    let saved = entries.values().filter(|entry| entry.revision > 0);
    let saved: Vec<_> = saved.map(|entry| entry.id).collect();
    if !saved.is_empty() {
        for mut row in tx.query(LOAD_WRITES, params![&saved])? {
            if let Some(entry) = entries.get_mut(&row.get(0)?) {
                let write = read_write(&mut row)?;
                entry.saved.writes.push(write.clone());
                entry.progress.writes.push(write);
            }
        }
    }
    Ok(entries)
}

/// Those of the messages that nothing has changed since they were kept.
pub(super) fn recall(tx: &mut Tx, kept: Vec<Kept>) -> Result<BTreeMap<i64, Box<Entry>>> {
    let ids: Vec<_> = kept.iter().map(|Kept(entry)| entry.id).collect();
    let select = "SELECT id, revision FROM sms_message WHERE id = ANY($1)";
    let stored = tx.query_map(select, params![&ids], |row| Ok((row.get(0)?, row.get(1)?)))?;
    let stored = BTreeSet::<(i64, i64)>::from_iter(stored);
    let entries = kept.into_iter().map(|Kept(entry)| (entry.id, entry));
    Ok(entries
        .filter(|(id, entry)| stored.contains(&(*id, entry.revision)))
        .collect())
}

pub(super) fn save(tx: &mut Tx, changed: &[&Entry], at: Moment) -> Result<()> {
    let (mut messages, mut writes) = (Edits::of(&MESSAGES), Edits::of(&WRITES));
    let (mut dropped, mut erased) = (Vec::new(), Vec::new());
    for entry in changed {
        messages.update(
            &message_params(entry.id, &entry.saved, entry.revision, None),
            &message_params(entry.id, &entry.progress, entry.revision + 1, Some(at.now)),
        );
        let (before, now) = (&entry.saved.writes, &entry.progress.writes);
        for write in now {
            let row = write_params(entry, write);
            match before.iter().find(|old| old.number == write.number) {
                Some(old) => writes.update(&write_params(entry, old), &row),
                None => writes.insert(&row),
            }
        }
        let is_gone = |old: &&Write| now.iter().all(|write| write.number != old.number);
        let gone = before.iter().filter(is_gone);
        dropped.extend(gone.map(|old| params![entry.id, old.number]));

        let erases = at.settings.priority(entry.progress.priority).erase_text;
        if erases && !entry.progress.is_live() && !entry.text.is_empty() {
            erased.push(params![entry.id]);
        }
    }
    messages.save(tx)?;
    writes.save(tx)?;
    let drop_write = "DELETE FROM sms_write WHERE message = $1 AND number = $2";
    tx.execute_many(drop_write, dropped)?;
    tx.execute_many("UPDATE sms_message SET text = '' WHERE id = $1", erased)?;
    Ok(())
}

/// Without its writes.
fn read_progress(row: &mut Row) -> Result<Progress> {
    let fault = Option::zip(row.take(15)?, row.take(16)?);
    let patience = Option::zip(row.get(17)?, row.get(18)?);
    Ok(Progress {
        status: parse(row.take(5)?)?,
        priority: parse(row.take(6)?)?,
        parts: row.get(7)?,
        attempts: row.get(8)?,
        round_attempts: row.get(9)?,
        revivals: row.get(10)?,
        possible_duplicate: row.get(11)?,
        paused: row.get(12)?,
        withdrawn: row.get(13)?,
        gateway: row.take(14)?,
        fault: fault.map(|(code, words)| Fault { code, words }),
        patience: patience.map(|(left, at)| Patience { left, at }),
        send_at: row.get(24)?,
        due_at: row.get(19)?,
        expires_at: row.get(20)?,
        sent_at: row.get(21)?,
        finished_at: row.get(22)?,
        writes: Vec::new(),
    })
}

fn message_params(
    id: i64,
    progress: &Progress,
    revision: i64,
    updated_at: Option<i64>,
) -> [Param<'_>; 21] {
    let fault = progress.fault.as_ref();
    params![
        id,
        progress.status.as_str(),
        progress.parts,
        progress.attempts,
        progress.round_attempts,
        progress.revivals,
        progress.possible_duplicate,
        progress.paused,
        progress.withdrawn,
        progress.gateway.as_ref(),
        fault.map(|fault| &fault.code),
        fault.map(|fault| &fault.words),
        progress.patience.map(|patience| patience.left),
        progress.patience.map(|patience| patience.at),
        progress.due_at,
        progress.expires_at,
        progress.sent_at,
        progress.finished_at,
        revision,
        updated_at,
        progress.send_at,
    ]
}

fn read_write(row: &mut Row) -> Result<Write> {
    let outcome: String = row.take(5)?;
    let outcome = Outcome::ALL.into_iter().find(|it| it.as_str() == outcome);
    let (id, key): (Option<String>, Option<String>) = (row.take(6)?, row.take(7)?);
    let key = key.unwrap_or_default();
    Ok(Write {
        number: row.get(1)?,
        part: row.get(2)?,
        attempt: row.get(3)?,
        gateway: row.take(4)?,
        outcome: outcome.ok_or_else(|| Error::bug("a write has no known outcome"))?,
        id: id.map(|text| GatewayId { text, key }),
        pooled: row.get(8)?,
        error: row.take(9)?,
        written_at: row.get(10)?,
        answered_at: row.get(11)?,
        verdict: read_verdict(row, 12)?,
        report_status: row.take(13)?,
        raw_report: row.take(14)?,
        reported_at: row.get(15)?,
    })
}

fn write_params<'a>(entry: &'a Entry, write: &'a Write) -> [Param<'a>; 17] {
    let id = write.id.as_ref();
    params![
        entry.id,
        write.number,
        write.part,
        write.attempt,
        &write.gateway,
        write.outcome.as_str(),
        id.map(|id| &id.text),
        id.map(|id| &id.key).filter(|key| !key.is_empty()),
        (write.outcome == Outcome::Unknown).then_some(&entry.handset),
        write.pooled,
        write.error.as_ref(),
        write.written_at,
        write.answered_at,
        write.verdict.map(Verdict::as_str),
        write.report_status.as_ref(),
        write.raw_report.as_ref(),
        write.reported_at,
    ]
}

pub(super) fn read_verdict(row: &Row, column: usize) -> Result<Option<Verdict>> {
    let stored: Option<String> = row.get(column)?;
    Ok(stored.and_then(|text| Verdict::parse(&text)))
}

pub(super) fn parse<T: std::str::FromStr<Err: ToString>>(stored: String) -> Result<T> {
    let parsed = stored.parse::<T>();
    parsed.map_err(|error| Error::bug(error.to_string()))
}
