//! One commit of a dispatcher: the outcomes so far, and the start of the next attempts.

use std::time::Duration;

use shiftwork_store::{Result, Tx, params};

use super::policy::{Change, Ending, Next, Policy};
use super::shares::Want;
use crate::enqueue::{self, wake_at};
use crate::history;
use crate::send_table::{self, Holder, Lane, NEVER, Taken, milliseconds};
use crate::state::State;

/// What one commit is to do.
pub(super) struct Turn {
    pub(super) ended: Vec<(Taken, Ending)>,
    pub(super) drains_intake: bool,
    pub(super) holder: Option<Holder>,
    pub(super) wants: Vec<Want>,
    pub(super) room: usize,
}

/// What it did.
pub(super) struct Turned {
    pub(super) now: i64,
    pub(super) taken: Vec<Taken>,
    /// Lanes that had less than was wanted.
    pub(super) drained: Vec<Lane>,
    /// Whether an item went back to wait.
    pub(super) has_rescheduled: bool,
}

impl Turn {
    pub(super) fn run(&self, tx: &mut Tx<'_>, topic: &str, policy: &Policy) -> Result<Turned> {
        let has_rescheduled = record(tx, policy, self.ended.iter().map(|(item, how)| (item, how)))?;
        if self.drains_intake {
            enqueue::drain_intake(tx, topic)?;
        }
        let (mut taken, mut drained) = (Vec::new(), Vec::new());
        for Want { lane, most } in &self.wants {
            let limit = (self.room - taken.len()).min(*most);
            let Some(holder) = self.holder.filter(|_| limit > 0) else {
                break;
            };
            let items =
                send_table::take(tx, holder, topic, &lane.name, lane.priority, limit, None)?;
            if items.len() < limit {
                drained.push(lane.clone());
            }
            taken.extend(items);
        }
        let now = tx.now();
        let expired = taken.extract_if(.., |item| item.expires_at.is_some_and(|at| at <= now));
        let expired: Vec<_> = expired.map(|item| item.id).collect();
        history::give_up(tx, &expired, State::Expired)?;
        Ok(Turned {
            now,
            taken,
            drained,
            has_rescheduled,
        })
    }
}

/// Stores what follows each ending, and tells whether any item went back to wait.
///
/// But for `Done`, nothing is stored about an item that has changed hands since it was taken.
pub(super) fn record<'a>(
    tx: &mut Tx<'_>,
    policy: &Policy,
    ended: impl Iterator<Item = (&'a Taken, &'a Ending)>,
) -> Result<bool> {
    let (mut done, mut waiting, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for (item, ending) in ended {
        match policy.next(ending, item.attempts, fastrand::f64()) {
            Next::Done => done.push(item.id),
            Next::Release => waiting.push((item, &*item.lane, item.due, Change::default())),
            Next::Fail(change) => failed.push((item, &*item.lane, item.due, change)),
            Next::Wait(state, wait, change) => {
                let due = if wait == Duration::MAX {
                    NEVER
                } else {
                    tx.now() + milliseconds(wait)
                };
                waiting.push((item, state.lane(), wake_at(due, item.expires_at), change));
            }
        }
    }
    history::mark_done(tx, &done, 1, policy.history)?;
    let failed = put_back(tx, &failed)?;
    history::give_up(tx, &failed, State::Failed)?;
    Ok(!put_back(tx, &waiting)?.is_empty())
}

/// Has items wait in a lane until a time, and returns the ids of those that were still held.
fn put_back(tx: &mut Tx<'_>, items: &[(&Taken, &str, i64, Change)]) -> Result<Vec<i64>> {
    let rows = items.iter().map(|(item, lane, due, change)| {
        let attempts = item.attempts.saturating_add(change.costs_attempt.into());
        params![
            item.id,
            item.turn,
            *lane,
            *due,
            attempts,
            change.unanswered,
            change.error.as_deref()
        ]
    });
    let held = tx.query_many(
        "UPDATE outbox_items SET holder = NULL, turn = turn + 1, lane = $3, due = $4, attempts = $5,
             unanswered = unanswered OR $6, error = coalesce($7, error)
         WHERE id = $1 AND turn = $2 RETURNING id",
        rows,
    )?;
    held.iter().map(|row| row.get(0)).collect()
}
