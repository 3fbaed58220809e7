//! Matches delivery reports to writes, and keeps those that match none.
//!
//! A report may come before its write's answer, twice, or to another node. One that matches no id
//! is a *stray*. It is stored, and examined again whenever its recipient's writes change.

use std::collections::{BTreeMap, BTreeSet};

use shiftwork_carrier::Protocol;
use shiftwork_store::{Result, Row, Tx, params};

use super::Ledger;
use super::rows::read_verdict;
use crate::progress::matching::{self, Candidate, Recipients};
use crate::progress::{self, EVIDENCE_HORIZON, GatewayId, Report, Verdict};

const TAKE_EARLY: &str = "
DELETE FROM sms_stray_report WHERE gateway = $1 AND id_key = ANY($2)
RETURNING id_key, gateway_id, handset, report, report_status, raw_report, received_at";

/// Strays that came while a write was open may be its own in another form, or have waited for it.
const TAKE_RECENT: &str = "
DELETE FROM sms_stray_report
--sqlite INDEXED BY sms_stray_report_age
WHERE gateway = $1 AND handset = ANY($2) AND received_at >= $3
RETURNING id_key, gateway_id, handset, report, report_status, raw_report, received_at";

const WRITES_BY_ID: &str = "
SELECT w.id_key, w.gateway_id, w.message, w.number, m.recipient, w.report IS NOT NULL, w.written_at
FROM sms_write w JOIN sms_message m ON m.id = w.message
WHERE w.id_key = ANY($2) AND w.gateway = $1";

/// No row for a number that was never written to.
const OPEN_SINCE: &str = "
SELECT (
    SELECT min(w.written_at) FROM sms_message m JOIN sms_write w ON w.message = m.id
    WHERE m.recipient = ANY($2) AND w.gateway = $1 AND w.written_at >= $3
        AND (w.outcome = 'awaited' OR w.outcome = 'unknown')
) FROM sms_message WHERE recipient = ANY($2) LIMIT 1";

const KEEP_STRAY: &str = "
INSERT INTO sms_stray_report
    (gateway, id_key, gateway_id, handset, report, report_status, raw_report, received_at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (gateway, id_key, handset) DO UPDATE
SET report = $5, report_status = $6, raw_report = $7
WHERE sms_stray_report.report IS NULL OR excluded.report = 'delivered'";

const STRAYS_OF_OPEN_WRITES: &str = "
SELECT id_key, gateway_id, handset, report, report_status, raw_report, received_at
FROM sms_stray_report
--sqlite INDEXED BY sms_stray_report_handset
WHERE gateway = $1
    AND handset IN (SELECT open_for FROM sms_write WHERE open_for = ANY($2) AND gateway = $1)";

const UNREPORTED_MESSAGES: &str = "
SELECT DISTINCT m.id FROM sms_message m JOIN sms_write w ON w.message = m.id
WHERE m.recipient = ANY($2) AND w.gateway = $1 AND w.report IS NULL AND w.written_at >= $3";

const PURGE: &str = "
DELETE FROM sms_stray_report WHERE received_at <= (
    SELECT max(received_at) FROM (
        SELECT received_at FROM sms_stray_report WHERE received_at < $1
        ORDER BY received_at LIMIT 1000
    ) oldest
)";

/// The writes that have a key of any of some reports.
struct Writes {
    by_key: BTreeMap<String, Vec<Candidate>>,
    ids_are_text: bool,
}

/// Saves the ledger, having applied `reports` and every stray that the loaded messages now explain.
pub(crate) fn apply(ledger: &mut Ledger, gateway: &str, reports: &[Report]) -> Result<()> {
    let any = "SELECT 1 FROM sms_stray_report WHERE gateway = $1 LIMIT 1";
    if reports.is_empty() && ledger.tx.query_opt(any, params![gateway])?.is_none() {
        return ledger.save();
    }

    let mut handsets = BTreeSet::new();
    let mut keys = Vec::new();
    let mut open_since = i64::MAX;
    for entry in ledger.entries.values() {
        handsets.insert(entry.handset.clone());
        let writes = entry.progress.writes.iter();
        keys.extend(writes.filter_map(|write| Some(write.id.as_ref()?.exact_key())));
        let was_open = entry.saved.writes.iter().filter(|write| write.is_open());
        open_since = was_open.fold(open_since, |since, write| since.min(write.written_at));
    }
    let mut early = (ledger.tx).query_map(TAKE_EARLY, params![gateway, &keys], read_stray)?;
    let answered = Vec::from_iter(handsets.iter().map(String::as_str));
    let recent = params![gateway, &answered, open_since];
    early.extend((ledger.tx).query_map(TAKE_RECENT, recent, read_stray)?);
    ledger.save()?;

    // A report with no id can be neither matched nor told from its own repeat.
    let reports = early.iter().chain(reports);
    let reports: Vec<_> = reports.filter(|it| !it.id.key.is_empty()).collect();
    match_by_id(ledger, gateway, &reports)?;
    handsets.extend(ledger.entries.values().map(|it| it.handset.clone()));
    handsets.extend(reports.iter().flat_map(|it| it.handsets().cloned()));
    ledger.save()?;

    let mut gateways = ledger.at.settings.gateways.iter();
    if gateways.any(|it| it.name == gateway && it.settle_by_recipient) {
        settle(ledger, gateway, &Vec::from_iter(handsets))?;
    }
    ledger.save()
}

/// Deletes some of the strays that are too old to prove anything.
pub(crate) fn purge(tx: &mut Tx) -> Result<()> {
    tx.lock(super::TOPIC)?;
    tx.execute(PURGE, params![tx.now() - EVIDENCE_HORIZON])
        .map(drop)
}

fn match_by_id(ledger: &mut Ledger, gateway: &str, reports: &[&Report]) -> Result<()> {
    if reports.is_empty() {
        return Ok(());
    }
    let now = ledger.at.now;
    let mut writes = Writes::find(ledger, gateway, reports)?;

    let (mut matched, mut strays) = (Vec::new(), Vec::new());
    let (mut recipients, mut asked) = (Recipients::new(), BTreeSet::new());
    for &report in reports {
        let candidates = writes.candidates(report);
        let mut chosen = matching::choose_as_written(report, &candidates, now);
        if chosen.is_none() && (!candidates.is_empty() || report.other_handset.is_some()) {
            for handset in report.handsets().filter(|&it| asked.insert(it)) {
                let numbers = ledger.at.settings.numbering.spellings(handset);
                let open = params![gateway, &numbers, now - EVIDENCE_HORIZON];
                if let Some(row) = ledger.tx.query_opt(OPEN_SINCE, open)? {
                    recipients.insert(handset.clone(), row.get(0)?);
                }
            }
            chosen = matching::choose(report, &candidates, &recipients, now);
        }
        let Some(Candidate {
            id,
            message,
            number,
            ..
        }) = chosen.cloned()
        else {
            strays.push(report);
            continue;
        };
        let mut same_key = writes.by_key.get_mut(&id.key).into_iter().flatten();
        if let Some(write) = same_key.find(|it| (it.message, it.number) == (message, number)) {
            write.is_reported |= report.verdict.is_some();
        }
        matched.push((message, number, report));
    }

    ledger.load(matched.iter().map(|&(message, ..)| message))?;
    let at = ledger.at;
    for (message, number, report) in matched {
        if let Some(entry) = ledger.entry(message) {
            entry.progress.report(number, report, at);
        }
    }
    let strays = strays.into_iter().map(|report| {
        params![
            gateway,
            report.id.exact_key(),
            &report.id.text,
            report.stray_handset(&recipients),
            report.verdict.map(Verdict::as_str),
            &report.status,
            &report.raw,
            report.received_at,
        ]
    });
    ledger.tx.execute_many(KEEP_STRAY, strays).map(drop)
}

impl Writes {
    fn find(ledger: &mut Ledger, gateway: &str, reports: &[&Report]) -> Result<Self> {
        let settings = (ledger.at.settings.gateways.iter()).find(|it| it.name == gateway);
        let ids_are_text = settings.is_some_and(|it| it.link.protocol == Protocol::Smpp);
        let keys = Vec::from_iter(reports.iter().flat_map(|it| it.keys(ids_are_text)));
        let numbering = ledger.at.settings.numbering;
        let mut by_key = BTreeMap::<String, Vec<Candidate>>::new();
        for mut row in ledger.tx.query(WRITES_BY_ID, params![gateway, &keys])? {
            let (key, text): (String, _) = (row.take(0)?, row.take(1)?);
            by_key.entry(key.clone()).or_default().push(Candidate {
                id: GatewayId { key, text },
                message: row.get(2)?,
                number: row.get(3)?,
                handset: numbering.handset(&row.take::<String>(4)?),
                is_reported: row.get(5)?,
                written_at: row.get(6)?,
            });
        }
        Ok(Self {
            by_key,
            ids_are_text,
        })
    }

    fn candidates(&self, report: &Report) -> Vec<&Candidate> {
        let keys = report.keys(self.ids_are_text).into_iter();
        keys.filter_map(|key| self.by_key.get(&key))
            .flatten()
            .collect()
    }
}

fn settle(ledger: &mut Ledger, gateway: &str, handsets: &[String]) -> Result<()> {
    let strays = params![gateway, handsets];
    let mut strays = (ledger.tx).query_map(STRAYS_OF_OPEN_WRITES, strays, read_stray)?;
    if strays.is_empty() {
        return Ok(());
    }
    let writes = Writes::find(ledger, gateway, &Vec::from_iter(&strays))?;
    strays.retain(|it| !matching::fits_any(it, &writes.candidates(it)));
    let mut by_handset = BTreeMap::<String, Vec<Report>>::new();
    for stray in strays {
        let of_handset = by_handset.entry(stray.handset.clone()).or_default();
        of_handset.push(stray);
    }

    for (handset, strays) in &by_handset {
        let spellings = ledger.at.settings.numbering.spellings(handset);
        let since = ledger.at.now - EVIDENCE_HORIZON;
        let unreported = params![gateway, &spellings, since];
        let ids = (ledger.tx).query_map(UNREPORTED_MESSAGES, unreported, |row| row.get(0))?;
        ledger.load(ids)?;
        let mut messages: Vec<_> = (ledger.entries.values_mut())
            .filter(|entry| entry.handset == *handset)
            .map(|entry| &mut entry.progress)
            .collect();
        let used = progress::settle(&mut messages, gateway, strays, ledger.at);
        ledger.tx.execute_many(
            "DELETE FROM sms_stray_report WHERE gateway = $1 AND id_key = $2 AND handset = $3",
            used.iter()
                .map(|it| params![gateway, it.id.exact_key(), handset]),
        )?;
    }
    Ok(())
}

fn read_stray(row: &Row) -> Result<Report> {
    Ok(Report {
        id: GatewayId {
            // Strays are kept by the exact key, lest two that differ only in case become one.
            key: row.get::<String>(0)?.to_ascii_lowercase(),
            text: row.get(1)?,
        },
        handset: row.get(2)?,
        other_handset: None,
        verdict: read_verdict(row, 3)?,
        status: row.get(4)?,
        raw: row.get(5)?,
        received_at: row.get(6)?,
    })
}
