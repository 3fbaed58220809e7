//! What becomes of a write whose answer is missing: when its process has died, and when its wait
//! for evidence is over.

use std::collections::BTreeMap;

use shiftwork_outbox::seam::{self, Claimed};
use shiftwork_store::{Result, Tx, params};

use crate::lifecycle::{Answer, Moment};
use crate::storage::write::reports::{self, Answered};
use crate::storage::write::walk::BATCH;
use crate::storage::write::{Changeset, Context, Entry, evidence_clock};

const AWAITED: &str = "
SELECT id, recipient, coalesce(gateway, ''),
    coalesce((SELECT max(number) FROM sms_write WHERE message = id AND outcome = 'awaited'), 0)
FROM sms_message WHERE id = ANY($1)";

/// Marks as `unknown` what a dead process was sending, unless a report has already settled it.
pub(super) fn recover(tx: &mut Tx, context: &Context, orphans: &[Claimed]) -> Result<()> {
    let fences = BTreeMap::from_iter(orphans.iter().map(|item| (item.id, item.fence)));
    let mut by_gateway = BTreeMap::<String, Vec<_>>::new();
    for row in tx.query(AWAITED, params![&Vec::from_iter(fences.keys().copied())])? {
        let missing = missing(context, row.get(0)?, &row.get::<String>(1)?, row.get(3)?);
        by_gateway.entry(row.get(2)?).or_default().push(missing);
    }
    for (gateway, missing) in &by_gateway {
        let mark = |changes: &mut Changeset| {
            let clock = evidence_clock::ask(changes.tx, gateway)?;
            let ids = Vec::from_iter(missing.iter().map(|it| it.message));
            let locked = seam::lock_and_read_fences(changes.tx, &ids)?;
            let evidence_clock = evidence_clock::at_most(changes.tx, clock)?;
            let orphans = ids
                .into_iter()
                .filter(|id| locked.get(id) == fences.get(id));
            changes.change(&Vec::from_iter(orphans), |entry, at| {
                entry.misplaced = true;
                entry.progress.recover(Moment {
                    evidence_clock,
                    ..at
                });
            });
            Ok(())
        };
        reports::with_missing_answers(tx, context, gateway, missing, mark, |_, _| {})?;
    }
    Ok(())
}

/// Applies the policy to some of a gateway's messages whose wait is over, having first looked for
/// evidence once more. Returns whether there may be others.
pub(super) fn end_waits(tx: &mut Tx, context: &Context, gateway: &str) -> Result<bool> {
    let clock = evidence_clock::ask(tx, gateway)?;
    let overdue = evidence_clock::overdue(tx, gateway, BATCH)?;
    let evidence_clock = evidence_clock::stored(tx, clock)?;
    let missing = Vec::from_iter(overdue.iter().map(|(id, to)| missing(context, *id, to, 0)));
    let end_wait = |entry: &mut Entry, at: Moment| {
        entry.progress.end_evidence_wait(Moment {
            evidence_clock,
            ..at
        });
    };
    reports::with_missing_answers(tx, context, gateway, &missing, |_| Ok(()), end_wait)?;
    Ok(overdue.len() == BATCH)
}

/// `number` is that of the write that is still stored as awaited, or 0.
fn missing(context: &Context, message: i64, recipient: &str, number: u32) -> Answered {
    Answered {
        message,
        number,
        handset: context.settings.numbering.handset(recipient),
        written_at: 0,
        answer: Answer::Missing(String::new()),
    }
}
