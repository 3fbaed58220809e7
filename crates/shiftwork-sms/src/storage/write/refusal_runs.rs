//! The runs of refusals for which messages are being held. They are rows, so that any node can
//! settle them, also after a crash.

use std::collections::BTreeMap;
use std::time::Duration;

use shiftwork_store::{Batch, Result, Tx, params};

use super::reports::Answered;
use crate::lifecycle::{Answer, Blame};

/// How many are read at once.
pub(crate) const MOST_RUNS: usize = 500;

const EXTEND: Batch = Batch::Insert {
    into: "sms_refusal_run (id, gateway, blame, length, refused_at)",
    on_conflict: "ON CONFLICT (id) DO UPDATE SET blame = excluded.blame,
                      length = excluded.length, refused_at = excluded.refused_at",
};

/// A pause explains the runs that other nodes have on its gateway too.
const OLDEST: &str = "
SELECT id, gateway, length, refused_at,
    blame, EXISTS (SELECT 1 FROM sms_pause WHERE kind = 'gateway' AND name = gateway)
FROM sms_refusal_run ORDER BY refused_at LIMIT $1";

pub(crate) struct StoredRun {
    pub(crate) id: i64,
    pub(crate) gateway: String,
    pub(crate) blame: Blame,
    /// The time since it last grew.
    pub(crate) idle_for: Duration,
    length: u32,
}

/// Stores the runs to which some of a gateway's `answers` belong.
pub(crate) fn extend(tx: &mut Tx, gateway: &str, answers: &[Answered]) -> Result<()> {
    let runs = answers.iter().filter_map(|it| match &it.answer {
        Answer::Held(_, run) => Some((run.id, run)),
        _ => None,
    });
    let now = tx.now();
    let rows = runs.collect::<BTreeMap<_, _>>().into_values();
    let rows = rows.map(|run| params![run.id, gateway, run.blame as i64, run.length, now]);
    tx.send_batch(EXTEND, rows).map(drop)
}

pub(crate) fn oldest(tx: &mut Tx) -> Result<Vec<StoredRun>> {
    let now = tx.now();
    tx.query_map(OLDEST, params![MOST_RUNS], |row| {
        Ok(StoredRun {
            id: row.get(0)?,
            gateway: row.get(1)?,
            length: row.get(2)?,
            // A clock that was set back must not stretch the wait.
            idle_for: Duration::from_millis(now.abs_diff(row.get(3)?)),
            blame: match (row.get::<i64>(4)?, row.get(5)?) {
                (0, false) => Blame::Unknown,
                (1, false) => Blame::Gateway,
                _ => Blame::Account,
            },
        })
    })
}

/// Up to `limit` of the messages that are held for `runs`.
pub(crate) fn messages(
    tx: &mut Tx,
    runs: &[StoredRun],
    only_urgent: bool,
    limit: usize,
) -> Result<Vec<i64>> {
    let select =
        "SELECT id FROM sms_message WHERE refusal_run = ANY($1) AND refusal_run IS NOT NULL
                      AND (NOT $2 OR priority = 'urgent') LIMIT $3";
    let ids = Vec::from_iter(runs.iter().map(|it| it.id));
    tx.query_map(select, params![&ids, only_urgent, limit], |row| row.get(0))
}

/// Deletes runs whose messages are settled, unless they have grown since they were read.
pub(crate) fn remove(tx: &mut Tx, runs: &[StoredRun]) -> Result<()> {
    let (table, key) = ("sms_refusal_run", &["id", "length"]);
    let rows = runs.iter().map(|it| params![it.id, it.length]);
    tx.send_batch(Batch::Delete { table, key }, rows).map(drop)
}
