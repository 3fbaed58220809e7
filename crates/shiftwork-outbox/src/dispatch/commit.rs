//! A dispatcher's part of one commit: the outcomes so far, and the start of the next attempts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_store::{Batch, Result, Tx, params};

use super::policy::{Change, Ending, Next};
use super::workers::{Attempt, Shared};
use crate::engine::{self, Claim, Claimed, Commit, NEVER, Tenure, milliseconds};
use crate::enqueue::{self, wake_at};
use crate::history;
use crate::priority::Priority;
use crate::state::{State, place};

const NOTE_ATTEMPT: Batch = Batch::Update {
    table: "outbox_items",
    key: &["id"],
    set: "attempts = $2, unanswered = unanswered OR $3, error = coalesce($4, error)",
};

pub(super) struct Outcomes {
    pub(super) shared: Arc<Shared>,
    pub(super) tenure: Arc<Tenure>,
    /// Before the transaction read the database's clock.
    pub(super) asked: Instant,
    pub(super) ended: Vec<(Claimed, Ending)>,
    pub(super) drains_intake: bool,
}

impl Commit for Outcomes {
    type Attempt = Attempt;

    fn run(
        &mut self,
        tx: &mut Tx<'_>,
        claim: Option<&mut Claim<'_>>,
    ) -> Result<Vec<(Priority, Attempt)>> {
        let ended = self.ended.iter().map(|(item, ending)| (item, ending));
        record(tx, &self.shared, ended)?;
        if self.drains_intake {
            enqueue::drain_intake(tx, &self.shared.topic)?;
        }
        let mut items = claim.map_or(Ok(Vec::new()), |claim| claim.take(tx, |_| Some(0)))?;

        let now = tx.now();
        let expired = items.extract_if(.., |item| item.expires_at.is_some_and(|at| at <= now));
        let expired: Vec<_> = expired.map(|item| item.id).collect();
        history::give_up(tx, &expired, State::Expired)?;
        let attempt = |item: Claimed| {
            let life = (item.expires_at).map(|at| Duration::from_millis(at.abs_diff(now)));
            let attempt = Attempt {
                deadline: life.and_then(|life| self.asked.checked_add(life)),
                tenure: self.tenure.clone(),
                item,
            };
            (attempt.item.priority, attempt)
        };
        Ok(items.into_iter().map(attempt).collect())
    }
}

/// Stores what follows each ending.
///
/// But for `Done`, nothing is stored about an item that has changed hands since it was claimed.
pub(super) fn record<'a>(
    tx: &mut Tx<'_>,
    shared: &Shared,
    ended: impl Iterator<Item = (&'a Claimed, &'a Ending)>,
) -> Result<()> {
    let (mut done, mut others) = (Vec::new(), Vec::new());
    for (item, ending) in ended {
        match shared.policy.next(ending, item.attempts, fastrand::f64()) {
            Next::Done => done.push(item.id),
            next => others.push((item, next)),
        }
    }
    let fences = engine::lock(tx, &others.iter().map(|it| it.0.id).collect::<Vec<_>>())?;
    history::mark_done(tx, &done, 1, shared.policy.history)?;
    let fences: HashMap<i64, i64> = tx.receive_map(fences, |row| Ok((row.get(0)?, row.get(1)?)))?;

    let (mut changes, mut waiting, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    others.retain(|(item, _)| fences.get(&item.id) == Some(&item.fence));
    for (item, next) in others {
        match next {
            Next::Done | Next::Release => {
                waiting.push((item.id, place(&item.queue, item.priority, item.due)));
            }
            Next::Fail(change) => {
                changes.push((item, change));
                failed.push(item.id);
            }
            Next::Wait(state, wait, change) => {
                let due = match wait {
                    Duration::MAX => NEVER,
                    _ => tx.now() + milliseconds(wait),
                };
                let due = wake_at(due, item.expires_at);
                changes.push((item, change));
                waiting.push((item.id, place(state.queue(), item.priority, due)));
            }
        }
    }
    changes.retain(|(_, change)| *change != Change::default());
    let rows = changes.iter().map(|(item, change)| {
        let attempts = item.attempts.saturating_add(change.costs_attempt.into());
        params![item.id, attempts, change.unanswered, change.error.as_ref()]
    });
    tx.send_batch(NOTE_ATTEMPT, rows)?;
    engine::reschedule(tx, &shared.topic, &waiting)?;
    history::give_up(tx, &failed, State::Failed)
}
