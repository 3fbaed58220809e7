//! Matches delivery reports to writes, and keeps those that match none.
//!
//! A report may come before its write's answer, twice, or to another node. One that matches no id
//! is a *stray*. It is stored, and examined again whenever its recipient's writes change.

use std::collections::{BTreeMap, BTreeSet};

use shiftwork_store::{Result, Row, Tx, params};

use super::rows::read_verdict;
use super::{Ledger, handset, spellings};
use crate::progress::{self, EVIDENCE_HORIZON, GatewayId, Report, Verdict};

const TAKE_EARLY: &str = "
DELETE FROM sms_stray_report WHERE gateway = $1 AND id_key = ANY($2)
RETURNING id_key, gateway_id, handset, report, report_status, raw_report, received_at";

const WRITES_BY_ID: &str = "
SELECT w.id_key, w.message, w.number, m.recipient, w.report IS NOT NULL, w.written_at
FROM sms_write w JOIN sms_message m ON m.id = w.message
WHERE w.id_key = ANY($2) AND w.gateway = $1";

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

/// A write that has a report's id.
struct Candidate {
    message: i64,
    number: u32,
    recipient: String,
    is_reported: bool,
    written_at: i64,
}

/// Saves the ledger, having applied `reports` and every stray that the loaded messages now explain.
pub(crate) fn apply(ledger: &mut Ledger, gateway: &str, reports: &[Report]) -> Result<()> {
    let any = "SELECT 1 FROM sms_stray_report WHERE gateway = $1 LIMIT 1";
    if reports.is_empty() && ledger.tx.query_opt(any, params![gateway])?.is_none() {
        return ledger.save();
    }

    let mut handsets = BTreeSet::new();
    let mut keys = Vec::new();
    for entry in ledger.entries.values() {
        handsets.insert(handset(&entry.recipient).to_owned());
        let writes = entry.progress.writes.iter();
        keys.extend(writes.filter_map(|write| Some(write.id.as_ref()?.key.as_str())));
    }
    let early = (ledger.tx).query_map(TAKE_EARLY, params![gateway, &keys], read_stray)?;
    ledger.save()?;

    // A report with no id can be neither matched nor told from its own repeat.
    let reports = early.iter().chain(reports);
    let reports: Vec<_> = reports.filter(|it| !it.id.key.is_empty()).collect();
    match_by_id(ledger, gateway, &reports)?;
    let reported = ledger.entries.values().map(|it| handset(&it.recipient));
    handsets.extend(reported.map(str::to_owned));
    handsets.extend(reports.iter().map(|report| report.handset.clone()));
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
    let keys: Vec<_> = reports.iter().map(|it| it.id.key.as_str()).collect();
    let mut by_key = BTreeMap::<String, Vec<Candidate>>::new();
    for mut row in ledger.tx.query(WRITES_BY_ID, params![gateway, &keys])? {
        by_key.entry(row.take(0)?).or_default().push(Candidate {
            message: row.get(1)?,
            number: row.get(2)?,
            recipient: row.take(3)?,
            is_reported: row.get(4)?,
            written_at: row.get(5)?,
        });
    }

    let (mut matched, mut strays) = (Vec::new(), Vec::new());
    for &report in reports {
        let candidates = by_key.get_mut(&report.id.key);
        match choose(ledger.tx, candidates.map_or(&mut [], |it| it), report)? {
            Some(write) => {
                write.is_reported |= report.verdict.is_some();
                matched.push((write.message, write.number, report));
            }
            None => strays.push(report),
        }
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
            &report.id.key,
            &report.id.text,
            &report.handset,
            report.verdict.map(Verdict::as_str),
            &report.status,
            &report.raw,
            report.received_at,
        ]
    });
    ledger.tx.execute_many(KEEP_STRAY, strays).map(drop)
}

/// Gateways reuse ids, so the recipient decides among the writes that have the report's.
fn choose<'w>(
    tx: &mut Tx,
    candidates: &'w mut [Candidate],
    report: &Report,
) -> Result<Option<&'w mut Candidate>> {
    let is_named = |it: &Candidate| handset(&it.recipient) == report.handset;
    // Some gateways name nobody, or name the recipient in a form of their own.
    let id_suffices = !candidates.is_empty() && !candidates.iter().any(is_named) && {
        let known = "SELECT 1 FROM sms_message WHERE recipient = ANY($1) LIMIT 1";
        let spellings = spellings(&report.handset);
        tx.query_opt(known, params![&spellings])?.is_none()
    };
    // A stray that was stored before a write began is of an earlier use of the id.
    let is_fresh = report.received_at == tx.now();
    let fitting = (candidates.iter_mut())
        .filter(|it| id_suffices || is_named(it))
        .filter(|it| is_fresh || it.written_at <= report.received_at);
    Ok(fitting.min_by_key(|it| (it.is_reported, -it.message, it.number)))
}

fn settle(ledger: &mut Ledger, gateway: &str, handsets: &[String]) -> Result<()> {
    let strays = params![gateway, handsets];
    let mut by_handset = BTreeMap::<String, Vec<Report>>::new();
    for stray in (ledger.tx).query_map(STRAYS_OF_OPEN_WRITES, strays, read_stray)? {
        let of_handset = by_handset.entry(stray.handset.clone()).or_default();
        of_handset.push(stray);
    }

    for (handset, strays) in &by_handset {
        let (spellings, since) = (spellings(handset), ledger.at.now - EVIDENCE_HORIZON);
        let unreported = params![gateway, &spellings, since];
        let ids = (ledger.tx).query_map(UNREPORTED_MESSAGES, unreported, |row| row.get(0))?;
        ledger.load(ids)?;
        let mut messages: Vec<_> = (ledger.entries.values_mut())
            .filter(|entry| spellings.contains(&entry.recipient))
            .map(|entry| &mut entry.progress)
            .collect();
        let used = progress::settle(&mut messages, gateway, strays, ledger.at);
        ledger.tx.execute_many(
            "DELETE FROM sms_stray_report WHERE gateway = $1 AND id_key = $2 AND handset = $3",
            used.iter().map(|it| params![gateway, &it.id.key, handset]),
        )?;
    }
    Ok(())
}

fn read_stray(row: &Row) -> Result<Report> {
    Ok(Report {
        id: GatewayId {
            key: row.get(0)?,
            text: row.get(1)?,
        },
        handset: row.get(2)?,
        verdict: read_verdict(row, 3)?,
        status: row.get(4)?,
        raw: row.get(5)?,
        received_at: row.get(6)?,
    })
}
