//! Turns rows of `sms_message` and `sms_write` into entries, and back.

use std::collections::BTreeMap;

use jiff::Timestamp;
use shiftwork_store::{Batch, Error, Param, Result, Row, Tx, params};

use super::edits::{Edits, Table};
use super::quota::charged;
use crate::lifecycle::{Fault, GatewayId, Moment, Outcome, Progress, Verdict, Write};
use crate::message::MessageId;
use crate::recipient::Numbering;
use crate::storage::read::{Message, WaitingFor};

const LOAD_MESSAGES: &str = "
SELECT id, recipient, sender, text, campaign, status, priority, parts, attempts, round_attempts,
    revivals, possible_duplicate, paused, withdrawn, gateway, error_code, error, evidence_deadline,
    send_at, due_at, expires_at, sent_at, finished_at, revision, reference, key, created_at,
    narrow_reference, account, coalesce(retried_at, created_at), flash, refusal_run,
    callback_url, dlr_mask
FROM sms_message
WHERE id = ANY($1)
ORDER BY id FOR UPDATE";

/// In the order of [`message_params`].
const MESSAGES: Table = Table {
    name: "sms_message",
    key: &["id"],
    columns: "status, parts, attempts, round_attempts, revivals, possible_duplicate, paused, \
        withdrawn, gateway, error_code, error, evidence_deadline, due_at, expires_at, sent_at, \
        finished_at, revision, updated_at, send_at, refusal_run",
};

/// In the order of [`write_params`].
const WRITES: Table = Table {
    name: "sms_write",
    key: &["message", "number"],
    columns: "part, attempt, gateway, outcome, gateway_id, id_key, pooled, error, \
        written_at, answered_at, report, report_status, raw_report, reported_at, former_parts",
};

const LOAD_WRITES: &str = "
SELECT message, number, part, attempt, gateway, outcome, gateway_id, id_key, pooled, error,
    written_at, answered_at, report, report_status, raw_report, reported_at, former_parts
FROM sms_write
WHERE message = ANY($1)
ORDER BY message, number";

/// A stored message.
pub(crate) struct Entry {
    pub(crate) id: i64,
    /// Empty once the recipient is forgotten.
    pub(crate) recipient: String,
    /// The recipient's key. See [`Numbering::handset`].
    pub(crate) handset: String,
    pub(crate) sender: Option<String>,
    /// Empty once it is erased.
    pub(crate) text: String,
    pub(crate) flash: bool,
    pub(crate) campaign: Option<String>,
    pub(crate) account: Option<String>,
    /// What tells a handset that its parts belong together. It is the same for every copy of a
    /// part, and differs for neighbours.
    pub(crate) concat_reference: u16,
    pub(crate) progress: Progress,
    /// Its item must be put in its place again, even if its progress is unchanged.
    pub(crate) misplaced: bool,
    pub(super) saved: Progress,
    pub(super) revision: i64,
    /// It counts against the quotas of this time's day.
    pub(super) charged_at: i64,
    reference: Option<String>,
    key: Option<String>,
    callback_url: Option<String>,
    dlr_mask: Option<u8>,
    pub(super) created_at: i64,
}

/// A message as a committed transaction left it, which a later one may use instead of loading it.
pub(crate) struct CachedMessage(pub(super) Box<Entry>);

impl Entry {
    pub(super) fn has_changed(&self) -> bool {
        self.misplaced || self.progress != self.saved
    }

    /// Whether it had ended, and is to be sent after all.
    pub(super) fn is_restarted(&self) -> bool {
        self.progress.is_live() && !self.saved.is_live()
    }

    /// How many more parts count against its account's quotas than when it was loaded.
    pub(super) fn charge_change(&self) -> i64 {
        charged(&self.progress) - charged(&self.saved)
    }

    /// As an event shows it once it is saved.
    pub(super) fn shown(&self, at: Moment) -> Message {
        let (progress, fault) = (&self.progress, self.progress.fault.as_ref());
        Message {
            id: MessageId(self.id),
            to: at.settings.numbering.show(self.recipient.clone()),
            from: self.sender.clone(),
            text: if self.is_erased(at) {
                String::new()
            } else {
                self.text.clone()
            },
            flash: self.flash,
            status: progress.status,
            waiting_for: progress.evidence_deadline.map(|_| WaitingFor::Evidence),
            paused: progress.paused && progress.is_live(),
            priority: progress.priority,
            parts: progress.parts,
            attempts: progress.attempts,
            possible_duplicate: progress.possible_duplicate,
            error: fault.map(|it| it.words.clone()),
            error_code: fault.map(|it| it.code.clone()),
            gateway: progress.gateway.clone(),
            campaign: self.campaign.clone(),
            reference: self.reference.clone(),
            key: self.key.clone(),
            callback_url: self.callback_url.clone(),
            dlr_mask: self.dlr_mask,
            account: self.account.clone(),
            owner: None,
            request_digest: None,
            created_at: time(self.created_at),
            send_at: progress.send_at.map(time),
            expires_at: Some(time(progress.expires_at)),
            sent_at: progress.sent_at.map(time),
            finished_at: progress.finished_at.map(time),
            updated_at: time(at.now),
        }
    }

    fn is_erased(&self, at: Moment) -> bool {
        at.settings.priority(self.progress.priority).erase_text && !self.progress.is_live()
    }
}

impl CachedMessage {
    /// `entry` must be as `Changeset::save` gave it, in a transaction that has committed.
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
    let messages = tx.send(LOAD_MESSAGES, params![ids])?;
    let writes = tx.send(LOAD_WRITES, params![ids])?;
    for mut row in tx.receive(messages)? {
        let progress = read_progress(&mut row)?;
        let (id, recipient): (i64, String) = (row.get(0)?, row.take(1)?);
        let entry = Entry {
            id,
            concat_reference: if row.get(27)? {
                (id as u8).into()
            } else {
                id as u16
            },
            handset: numbering.handset(&recipient),
            recipient,
            sender: row.take(2)?,
            text: row.take(3)?,
            flash: row.get(30)?,
            callback_url: row.take(32)?,
            dlr_mask: row.get(33)?,
            campaign: row.take(4)?,
            account: row.take(28)?,
            saved: progress.clone(),
            progress,
            misplaced: false,
            revision: row.get(23)?,
            charged_at: row.get(29)?,
            reference: row.take(24)?,
            key: row.take(25)?,
            created_at: row.get(26)?,
        };
        entries.insert(entry.id, Box::new(entry));
    }
    for mut row in tx.receive(writes)? {
        if let Some(entry) = entries.get_mut(&row.get(0)?) {
            let write = read_write(&mut row)?;
            entry.saved.writes.push(write.clone());
            entry.progress.writes.push(write);
        }
    }
    Ok(entries)
}

pub(super) fn save(tx: &mut Tx, changed: &[&Entry], at: Moment) -> Result<()> {
    let (mut messages, mut writes) = (Edits::of(&MESSAGES), Edits::of(&WRITES));
    let (mut dropped, mut erased) = (Vec::new(), Vec::new());
    for entry in changed {
        messages.update(
            &message_params(entry.id, &entry.saved, entry.revision, None),
            message_params(entry.id, &entry.progress, entry.revision + 1, Some(at.now)),
        );
        let (before, now) = (&entry.saved.writes, &entry.progress.writes);
        for write in now {
            let row = write_params(entry, write);
            match before.iter().find(|old| old.number == write.number) {
                Some(old) => writes.update(&write_params(entry, old), row),
                None => writes.insert(row),
            }
        }
        let is_gone = |old: &&Write| now.iter().all(|write| write.number != old.number);
        let gone = before.iter().filter(is_gone);
        dropped.extend(gone.map(|old| params![entry.id, old.number]));

        if entry.is_erased(at) && !entry.text.is_empty() {
            erased.push(params![entry.id]);
        }
    }
    messages.save(tx)?;
    writes.save(tx)?;
    let (table, key, set) = (MESSAGES.name, MESSAGES.key, "retried_at = $2");
    let retried = changed.iter().filter(|it| it.is_restarted());
    let retried = retried.map(|entry| params![entry.id, entry.charged_at]);
    tx.send_batch(Batch::Update { table, key, set }, retried)?;
    let (table, key) = (WRITES.name, WRITES.key);
    tx.send_batch(Batch::Delete { table, key }, dropped)?;
    let (table, key, set) = (MESSAGES.name, MESSAGES.key, "text = ''");
    tx.send_batch(Batch::Update { table, key, set }, erased)
        .map(drop)
}

/// Without its writes.
fn read_progress(row: &mut Row) -> Result<Progress> {
    let fault = Option::zip(row.take(15)?, row.take(16)?);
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
        refusal_run: row.get(31)?,
        fault: fault.map(|(code, words)| Fault { code, words }),
        evidence_deadline: row.get(17)?,
        send_at: row.get(18)?,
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
        progress.evidence_deadline,
        progress.due_at,
        progress.expires_at,
        progress.sent_at,
        progress.finished_at,
        revision,
        updated_at,
        progress.send_at,
        progress.refusal_run,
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
        former_parts: row.get(16)?,
    })
}

fn write_params<'a>(message: &Entry, write: &'a Write) -> [Param<'a>; 17] {
    let id = write.id.as_ref();
    // A report may name a recipient who has been forgotten since.
    let raw_report = write.raw_report.as_ref();
    let raw_report = raw_report.filter(|_| !message.recipient.is_empty());
    params![
        message.id,
        write.number,
        write.part,
        write.attempt,
        &write.gateway,
        write.outcome.as_str(),
        id.map(|id| &id.text),
        id.map(|id| &id.key).filter(|key| !key.is_empty()),
        write.pooled,
        write.error.as_ref(),
        write.written_at,
        write.answered_at,
        write.verdict.map(Verdict::as_str),
        write.report_status.as_ref(),
        raw_report,
        write.reported_at,
        write.former_parts,
    ]
}

pub(super) fn read_verdict(row: &Row, column: usize) -> Result<Option<Verdict>> {
    let stored: Option<String> = row.get(column)?;
    Ok(stored.and_then(|text| Verdict::parse(&text)))
}

pub(crate) fn parse<T: std::str::FromStr<Err: ToString>>(stored: String) -> Result<T> {
    let parsed = stored.parse::<T>();
    parsed.map_err(|error| Error::bug(error.to_string()))
}

/// A stored time. One that is out of range can only be an expiry that never comes.
pub(crate) fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}
