//! A dispatcher's part of one commit: the outcomes so far, and the start of the next attempts.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork_store::{Batch, Result, Row, Tx, params};

use super::handler::Outcome;
use super::policy::{Change, Ending, Next};
use super::workers::{Attempt, Shared};
use crate::engine::{self, Claim, Claimed, Commit, NEVER, Tenure, milliseconds};
use crate::enqueue::{self, wake_at};
use crate::order::OrderKeys;
use crate::priority::Priority;
use crate::state::{State, place};
use crate::{control, history, intake, locks};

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
    pub(super) has_moved_rows: bool,
    /// The database's clock, once it has run.
    pub(super) now: i64,
}

impl Outcomes {
    /// The rests that handlers have asked for.
    pub(super) fn rests(&self) -> impl Iterator<Item = Duration> {
        self.ended.iter().filter_map(|(_, ending)| match ending {
            Ending::Handled(Outcome::Throttled(wait)) => Some(*wait),
            _ => None,
        })
    }
}

impl Commit for Outcomes {
    type Attempt = Attempt;

    fn run(
        &mut self,
        tx: &mut Tx<'_>,
        claim: Option<&mut Claim<'_>>,
    ) -> Result<Vec<(Priority, Attempt)>> {
        let topic = &self.shared.topic;
        let new = match self.drains_intake {
            true => intake::try_take(tx, topic)?.items,
            false => Vec::new(),
        };
        self.has_moved_rows = !new.is_empty();
        if self.has_moved_rows {
            // Those of the outcomes and of the new items, in one call.
            let order_keys = self.ended.iter().filter_map(|it| it.0.order_key.as_ref());
            let of_ended = order_keys.map(|key| locks::order_key(topic, key));
            tx.lock(of_ended.chain(enqueue::locks_for(&new)))?;
        }
        let ended = self.ended.iter().map(|(item, ending)| (item, ending));
        record(tx, &self.shared, ended)?;
        if self.has_moved_rows {
            enqueue::store(tx, &new)?;
        }
        let mut items = claim.map_or(Ok(Vec::new()), |claim| claim.take(tx, |_| Some(0)))?;

        let now = tx.now();
        self.now = now;
        // To end an ordered item takes its key's lock, which must come before any item's. So an
        // expired one is handed on, refused by `Job::begin`, and ended by the next commit.
        let expired = items.extract_if(.., |it| it.order_key.is_none() && is_expired(it, now));
        let expired: Vec<_> = expired.map(|item| item.id).collect();
        history::give_up(tx, &expired, State::Expired)?;
        // This is sent with the `COMMIT`, so a node that freezes cannot keep the rest's row locked.
        if let Some(wait) = self.rests().max() {
            control::rest(tx, topic, wait)?;
        }
        let attempt = |item: Claimed| {
            let life = (item.expires_at).map(|at| Duration::from_millis(at.max(now).abs_diff(now)));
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
            Next::Done if item.order_key.is_none() => done.push(item.id),
            next => others.push((item, next)),
        }
    }
    let order_keys = others.iter().map(|it| it.0.order_key.as_deref());
    let order_keys = OrderKeys::lock(tx, order_keys.map(|key| (&*shared.topic, key)))?;
    let ids: Vec<_> = others.iter().map(|it| it.0.id).collect();
    let stored = tx.send_if(!ids.is_empty(), |tx| tx.send(Stored::LOCK, params![&ids]))?;
    history::mark_done(tx, &done, 1, shared.policy.history)?;
    let stored: HashMap<i64, Stored> = tx.receive_map(stored, Stored::read)?;

    let (mut changes, mut waiting) = (Vec::new(), Vec::new());
    let [mut done, mut failed, mut expired, mut replaced] = [const { Vec::new() }; 4];
    for (item, next) in others {
        let stored = stored.get(&item.id).copied().unwrap_or_default();
        let is_ours = stored.fence == Some(item.fence);
        match next {
            // While another node repeats it, the next with its order key must go on waiting.
            Next::Done if is_ours || !stored.is_claimed => done.push(item.id),
            _ if !is_ours => {}
            Next::Release if stored.is_replaced => replaced.push(item.id),
            Next::Release if is_expired(item, tx.now()) => expired.push(item.id),
            Next::Done | Next::Release => {
                waiting.push((item.id, place(&item.queue, item.priority, item.due)));
            }
            Next::Wait(_, _, change) if stored.is_replaced => {
                changes.push((item, change));
                replaced.push(item.id);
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
    history::mark_done(tx, &done, 1, shared.policy.history)?;
    history::give_up(tx, &failed, State::Failed)?;
    history::give_up(tx, &expired, State::Expired)?;
    history::give_up(tx, &replaced, State::Cancelled)?;
    order_keys.advance(tx)
}

fn is_expired(item: &Claimed, now: i64) -> bool {
    item.expires_at.is_some_and(|at| at <= now)
}

/// An item's row as it is now. The default stands for one that is gone.
#[derive(Clone, Copy, Default)]
struct Stored {
    fence: Option<i64>,
    is_claimed: bool,
    is_replaced: bool,
}

impl Stored {
    const LOCK: &str = "SELECT id, fence, holder IS NOT NULL, is_replaced FROM outbox_items
                        WHERE id = ANY($1) ORDER BY id FOR UPDATE";

    fn read(row: &mut Row) -> Result<(i64, Self)> {
        let stored = Self {
            fence: row.get(1)?,
            is_claimed: row.get(2)?,
            is_replaced: row.get(3)?,
        };
        Ok((row.get(0)?, stored))
    }
}
