//! Matches delivery reports to writes, and keeps those that match none.
//!
//! A report may come before its write's answer, twice, or to another node. One that matches no
//! write is a *stray*. It is stored, and examined again whenever its handset's writes change. A
//! transaction locks the handsets and the ids that it has news of, so that of an answer and its
//! report on two nodes, the second sees the first.
//!
//! Most reports name a write by its id and recipient. The others, and strays, are held against the
//! *history* of their handsets, which is read in a second round trip.

use std::collections::{BTreeMap, BTreeSet};

use shiftwork_carrier::Protocol;
use shiftwork_store::{Batch, Reply, Result, Row, Tx, params};

use super::rows::read_verdict;
use super::{Changeset, Context};
use crate::lifecycle::matching::{self, Candidate, Recipients};
use crate::lifecycle::{self, Answer, EVIDENCE_HORIZON, GatewayId, Moment, Report, Verdict};
use crate::settings::{Gateway, Settings};

/// How many of the latest uses of an id, strays of a handset and messages to a number are read. A
/// handset that has more strays or messages has no open write settled by its strays.
const MOST_USES: usize = 16;
const MOST_STRAYS: usize = 256;
const MOST_MESSAGES: usize = 256;

// Given `=`, PostgreSQL may read the newest rows of the whole table in search of a rare value.
const USES_OF_ID: &str = "
SELECT message, number, id_key, gateway_id, report IS NOT NULL, written_at,
    (SELECT recipient FROM sms_message WHERE id = message)
FROM sms_write WHERE id_key >= $2 AND id_key <= $2 AND gateway = $1
ORDER BY id_key DESC, message DESC LIMIT $3";

const HISTORY: &str = "
SELECT m.id, number, id_key, gateway_id, report IS NOT NULL, written_at, $4, outcome
FROM (
    SELECT id FROM sms_message WHERE recipient >= $2 AND recipient <= $2
    ORDER BY recipient DESC, id DESC LIMIT $3
) m LEFT JOIN sms_write ON message = m.id AND gateway = $1";

const STRAYS: &str = "
SELECT id_key, gateway_id, handset, report, report_status, raw_report, received_at
FROM sms_stray_report WHERE gateway = $1";

const KEEP_STRAY: Batch = Batch::Insert {
    into: "sms_stray_report
           (gateway, id_key, handset, gateway_id, report, report_status, raw_report, received_at)",
    on_conflict: "ON CONFLICT (gateway, id_key, handset) DO UPDATE SET report = excluded.report,
                      report_status = excluded.report_status, raw_report = excluded.raw_report
                  WHERE sms_stray_report.report IS NULL OR excluded.report = 'delivered'",
};

const DROP_STRAY: Batch = Batch::Delete {
    table: "sms_stray_report",
    key: &["gateway", "id_key", "handset"],
};

const PURGE: &str = "
DELETE FROM sms_stray_report WHERE received_at <= (
    SELECT max(received_at) FROM (
        SELECT received_at FROM sms_stray_report WHERE received_at < $1
        ORDER BY received_at LIMIT 1000
    ) oldest
)";

/// What became of one write.
pub(crate) struct Answered {
    pub(crate) message: i64,
    pub(crate) number: u32,
    pub(crate) handset: String,
    pub(crate) written_at: i64,
    pub(crate) answer: Answer,
}

/// The reads of the first round trip.
pub(crate) struct Lookup<'a> {
    settings: &'a Settings,
    gateway: &'a str,
    answers: &'a [Answered],
    uses: Reply,
    strays: [Reply; 2],
}

/// Reports and strays, and the writes that they may be about.
pub(crate) struct Matching<'a> {
    settings: &'a Settings,
    gateway: &'a str,
    answers: &'a [Answered],
    /// By key, and then by message and number.
    writes: BTreeMap<String, BTreeMap<(i64, u32), Candidate>>,
    strays: Vec<Report>,
    unmatched: Vec<&'a Report>,
    matched: Vec<(i64, u32, Report)>,
    /// For each handset with an open write that strays may settle, its messages that lack a report.
    unsettled: BTreeMap<String, Vec<i64>>,
    spent: Vec<Report>,
}

/// The writes to one handset, as they are once this transaction's answers are recorded.
#[derive(Default)]
struct History {
    messages: BTreeSet<i64>,
    unreported: BTreeSet<i64>,
    open_since: Option<i64>,
    has_unknown_write: bool,
}

impl<'a> Lookup<'a> {
    /// Locks the handsets and ids, and `more_locks` with them. It must come before any other lock.
    pub(crate) fn send(
        tx: &mut Tx,
        settings: &'a Settings,
        gateway: &'a str,
        (answers, reports): (&'a [Answered], &[Report]),
        more_locks: impl Iterator<Item = String>,
    ) -> Result<Self> {
        let accepted = answers.iter().filter_map(Answered::id);
        let handsets = answers.iter().map(|it| &it.handset);
        let handsets =
            BTreeSet::from_iter(handsets.chain(reports.iter().flat_map(Report::handsets)));
        let ids = accepted.clone().chain(reports.iter().map(|it| &it.id));
        let locks = ids.map(|id| format!("id {gateway} {}", id.key));
        let named = handsets.iter().filter(|it| !it.is_empty());
        tx.lock((locks.chain(named.clone().map(|it| format!("handset {it}")))).chain(more_locks))?;

        let keys = BTreeSet::from_iter(reports.iter().flat_map(|it| it.keys(false)));
        let uses = keys.iter().map(|key| params![gateway, key, MOST_USES]);
        let latest = |column| {
            format!("{STRAYS} AND {column} = $2 ORDER BY received_at DESC LIMIT {MOST_STRAYS}")
        };
        let by_id = BTreeSet::from_iter(accepted.map(GatewayId::exact_key)).into_iter();
        let by_id = by_id.map(|key| params![gateway, key]);
        let by_handset = named.map(|&handset| params![gateway, handset]);
        Ok(Self {
            uses: tx.send_batch(Batch::Select(USES_OF_ID), uses)?,
            strays: [
                tx.send_batch(Batch::Select(&latest("id_key")), by_id)?,
                tx.send_batch(Batch::Select(&latest("handset")), by_handset)?,
            ],
            settings,
            gateway,
            answers,
        })
    }

    /// Matches what can be matched at once. The reply is for [`Matching::decide`].
    pub(crate) fn receive(
        self,
        tx: &mut Tx,
        reports: &'a [Report],
    ) -> Result<(Matching<'a>, Reply)> {
        let (gateway, numbering) = (self.gateway, self.settings.numbering);
        let mut strays = BTreeMap::new();
        for reply in self.strays {
            for stray in tx.receive_map::<_, Vec<_>>(reply, read_stray)? {
                strays.insert(
                    (stray.id.exact_key().to_owned(), stray.handset.clone()),
                    stray,
                );
            }
        }
        let mut this = Matching {
            settings: self.settings,
            gateway,
            answers: self.answers,
            writes: BTreeMap::new(),
            strays: strays.into_values().collect(),
            unmatched: Vec::new(),
            matched: Vec::new(),
            unsettled: BTreeMap::new(),
            spent: Vec::new(),
        };
        for mut row in tx.receive(self.uses)? {
            let handset = numbering.handset(&row.take::<String>(6)?);
            this.add(read_write(&mut row, handset)?);
        }
        if !reports.is_empty() || !this.strays.is_empty() {
            (self.answers.iter()).for_each(|answered| this.add(answered.as_candidate()));
        }

        // A report with no id can be neither matched nor told from its own repeat.
        for report in reports.iter().filter(|it| !it.id.key.is_empty()) {
            let candidates = this.candidates(report, false);
            match matching::choose_as_written(report, &candidates, tx.now()) {
                Some(write) if !write.is_reported => this.note_match(write.clone(), report.clone()),
                _ => this.unmatched.push(report),
            }
        }
        let doubtful = this.strays.iter().chain(this.unmatched.iter().copied());
        let handsets = BTreeSet::from_iter(doubtful.flat_map(Report::handsets));
        let numbers = handsets.into_iter().filter(|it| !it.is_empty());
        let numbers: Vec<_> = numbers.map(|it| (it, numbering.spellings(it))).collect();
        let rows = numbers.iter().flat_map(|(handset, spellings)| {
            (spellings.iter()).map(|number| params![gateway, number, MOST_MESSAGES, *handset])
        });
        let histories = tx.send_batch(Batch::Select(HISTORY), rows)?;
        Ok((this, histories))
    }
}

impl Matching<'_> {
    /// The messages that are to change, as far as is known yet.
    pub(crate) fn messages(&self) -> BTreeSet<i64> {
        let (answered, matched) = (self.answers.iter(), self.matched.iter());
        let unsettled = self.unsettled.values().flatten().copied();
        (answered
            .map(|it| it.message)
            .chain(matched.map(|it| it.0))
            .chain(unsettled))
        .collect()
    }

    /// Matches the other reports and the strays, and keeps as strays those that match nothing.
    pub(crate) fn decide(&mut self, tx: &mut Tx, histories: Reply) -> Result<()> {
        let now = tx.now();
        let histories = self.read_histories(tx.receive(histories)?, now)?;
        let recipients: Recipients =
            (histories.iter().map(|it| (it.0.clone(), it.1.open_since))).collect();
        let try_match = |this: &mut Self, report: &Report| {
            let candidates = this.candidates(report, true);
            let chosen = matching::choose(report, &candidates, &recipients, now).cloned();
            chosen
                .map(|write| this.note_match(write, report.clone()))
                .is_some()
        };
        let mut strays = std::mem::take(&mut self.strays);
        self.spent = strays.extract_if(.., |it| try_match(self, it)).collect();

        let mut new = BTreeMap::<_, Report>::new();
        for report in std::mem::take(&mut self.unmatched) {
            if !try_match(self, report) {
                let mut stray = report.clone();
                stray.handset = report.stray_handset(&recipients).to_owned();
                stray.other_handset = None;
                let key = (report.id.exact_key().to_owned(), stray.handset.clone());
                new.entry(key).or_insert(stray.clone()).raise_to(&stray);
            }
        }
        let rows = new.values().map(|it| {
            let (key, verdict) = (it.id.exact_key(), it.verdict.map(Verdict::as_str));
            params![
                self.gateway,
                key,
                &it.handset,
                &it.id.text,
                verdict,
                &it.status,
                &it.raw,
                now
            ]
        });
        tx.send_batch(KEEP_STRAY, rows)?;
        for stray in &mut strays {
            if let Some(repeat) = new.remove(&(stray.id.exact_key().into(), stray.handset.clone()))
            {
                stray.raise_to(&repeat);
            }
        }
        strays.extend(new.into_values());

        let settles = self
            .settings_of_gateway()
            .is_some_and(|it| it.settle_by_recipient);
        for (handset, history) in histories.into_iter().filter(|_| settles) {
            let count = strays.iter().filter(|it| it.handset == handset).count();
            let is_whole = history.messages.len() < MOST_MESSAGES && count < MOST_STRAYS;
            if history.has_unknown_write && count > 0 && is_whole {
                self.unsettled
                    .insert(handset, Vec::from_iter(history.unreported));
            }
        }
        strays.retain(|it| !matching::fits_any(it, &self.candidates(it, true)));
        self.strays = strays;
        Ok(())
    }

    /// Records the reports, and settles the open writes that strays prove. The [`messages`] must be
    /// loaded, and have had their answers.
    ///
    /// [`messages`]: Self::messages
    pub(crate) fn apply(mut self, changes: &mut Changeset) -> Result<()> {
        let at = changes.at();
        for (message, number, report) in &self.matched {
            if let Some(entry) = changes.entry(*message) {
                entry.progress.report(*number, report, at);
            }
        }
        for (handset, ids) in &self.unsettled {
            let strays = self.strays.iter().filter(|it| it.handset == *handset);
            let strays: Vec<_> = strays.cloned().collect();
            let entries = changes.entries.values_mut();
            let entries = entries.filter(|entry| ids.binary_search(&entry.id).is_ok());
            let mut messages: Vec<_> = entries.map(|entry| &mut entry.progress).collect();
            let used = lifecycle::settle(&mut messages, self.gateway, &strays, at);
            self.spent.extend(used.into_iter().cloned());
        }
        let rows = self.spent.iter();
        let rows = rows.map(|it| params![self.gateway, it.id.exact_key(), &it.handset]);
        changes.tx.send_batch(DROP_STRAY, rows).map(drop)
    }

    fn read_histories(&mut self, rows: Vec<Row>, now: i64) -> Result<BTreeMap<String, History>> {
        let answers = self.answers.iter().filter(|_| !rows.is_empty());
        let answers = BTreeMap::from_iter(answers.map(|it| ((it.message, it.number), &it.answer)));
        let mut histories = BTreeMap::<String, History>::new();
        for mut row in rows {
            let (message, handset): (i64, String) = (row.get(0)?, row.take(6)?);
            let history = histories.entry(handset.clone()).or_default();
            history.messages.insert(message);
            let Some(outcome) = row.take::<Option<String>>(7)? else {
                continue;
            };
            let written_at: i64 = row.get(5)?;
            let outcome = match answers.get(&(message, row.get(1)?)) {
                Some(Answer::Missing(_)) => "unknown",
                Some(_) => "answered",
                None => &outcome,
            };
            if written_at >= now - EVIDENCE_HORIZON && !row.get::<bool>(4)? {
                history.unreported.insert(message);
                history.has_unknown_write |= outcome == "unknown";
                if matches!(outcome, "unknown" | "awaited") {
                    history.open_since =
                        Some(written_at.min(history.open_since.unwrap_or(i64::MAX)));
                }
            }
            self.add(read_write(&mut row, handset)?);
        }
        Ok(histories)
    }

    fn add(&mut self, write: Option<Candidate>) {
        if let Some(write) = write {
            let same_key = self.writes.entry(write.id.key.clone()).or_default();
            (same_key.entry((write.message, write.number))).or_insert(write);
        }
    }

    fn candidates(&self, report: &Report, in_other_bases: bool) -> Vec<&Candidate> {
        let is_smpp = |it: &Gateway| it.link.protocol == Protocol::Smpp;
        let keys = report.keys(in_other_bases && self.settings_of_gateway().is_some_and(is_smpp));
        let same_key = keys.iter().filter_map(|key| self.writes.get(key));
        same_key.flat_map(BTreeMap::values).collect()
    }

    fn note_match(&mut self, write: Candidate, report: Report) {
        let same_key = self.writes.get_mut(&write.id.key);
        if let Some(known) = same_key.and_then(|it| it.get_mut(&(write.message, write.number))) {
            known.is_reported |= report.verdict.is_some();
        }
        self.matched.push((write.message, write.number, report));
    }

    fn settings_of_gateway(&self) -> Option<&Gateway> {
        self.settings.gateway(self.gateway)
    }
}

impl Answered {
    fn id(&self) -> Option<&GatewayId> {
        match &self.answer {
            Answer::Accepted(id) if !id.key.is_empty() => Some(id),
            _ => None,
        }
    }

    fn as_candidate(&self) -> Option<Candidate> {
        self.id().map(|id| Candidate {
            message: self.message,
            number: self.number,
            id: id.clone(),
            handset: self.handset.clone(),
            is_reported: false,
            written_at: self.written_at,
        })
    }
}

impl Report {
    /// Takes in a repeat of this stray, as storing it does.
    fn raise_to(&mut self, repeat: &Self) {
        if self.verdict.is_none() || repeat.verdict == Some(Verdict::Delivered) {
            self.verdict = repeat.verdict;
            (self.status, self.raw) = (repeat.status.clone(), repeat.raw.clone());
        }
    }
}

/// Changes messages of one gateway whose answers are missing, outside its worker. `before` is given
/// them before the strays of their handsets have settled what they can, and `after` afterwards.
pub(crate) fn with_missing_answers(
    tx: &mut Tx,
    context: &Context,
    gateway: &str,
    missing: &[Answered],
    before: impl FnOnce(&mut Changeset) -> Result<()>,
    after: impl FnMut(&mut super::Entry, Moment),
) -> Result<()> {
    let lookup = Lookup::send(
        tx,
        &context.settings,
        gateway,
        (missing, &[]),
        [].into_iter(),
    )?;
    let (mut matching, histories) = lookup.receive(tx, &[])?;
    matching.decide(tx, histories)?;
    let mut changes = Changeset::new(tx, context);
    changes.load(&Vec::from_iter(matching.messages()))?;
    before(&mut changes)?;
    matching.apply(&mut changes)?;
    changes.change(&Vec::from_iter(missing.iter().map(|it| it.message)), after);
    changes.save().map(drop)
}

/// Deletes some of the strays that are too old to prove anything.
pub(crate) fn purge(tx: &mut Tx) -> Result<()> {
    let before = tx.now() - EVIDENCE_HORIZON;
    tx.send(PURGE, params![before]).map(drop)
}

/// `None` for a write with no id.
fn read_write(row: &mut Row, handset: String) -> Result<Option<Candidate>> {
    let Some((key, text)) = Option::zip(row.take(2)?, row.take(3)?) else {
        return Ok(None);
    };
    Ok(Some(Candidate {
        message: row.get(0)?,
        number: row.get(1)?,
        id: GatewayId { key, text },
        handset,
        is_reported: row.get(4)?,
        written_at: row.get(5)?,
    }))
}

fn read_stray(row: &mut Row) -> Result<Report> {
    Ok(Report {
        id: GatewayId {
            // Strays are kept by the exact key, lest two that differ only in case become one.
            key: row.get::<String>(0)?.to_ascii_lowercase(),
            text: row.take(1)?,
        },
        handset: row.take(2)?,
        other_handset: None,
        verdict: read_verdict(row, 3)?,
        status: row.take(4)?,
        raw: row.take(5)?,
        received_at: row.get(6)?,
    })
}
