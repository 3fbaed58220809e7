//! One commit of the delivery: it records how attempts ended, and claims the next events.

use std::collections::HashMap;
use std::time::Duration;

use shiftwork_outbox::Priority;
use shiftwork_outbox::seam::{self, Claim, Claimed, Commit};
use shiftwork_store::{Batch, Dialect, Result, Row, Tx, params};

use super::receiver::Receiver;
use super::request::Request;
use super::table::{self, TOPIC};
use crate::lifecycle::millis;

/// How long an event that was taken can be listed and sent again.
const KEPT: Duration = Duration::from_hours(3 * 24);

const LOAD: &str = "
SELECT webhook_id, id, receiver, url, body, message, attempts, is_kept, created_at, state = 'waiting'
FROM sms_event WHERE webhook_id = ANY($1)";

const NOTE_TAKEN: Batch = Batch::Update {
    table: "sms_event",
    key: &["id"],
    set: "state = 'delivered', attempts = attempts + 1, error = NULL, item = NULL, tried_at = $2,
          expires_at = $3",
};

const NOTE_FAILURE: Batch = Batch::Update {
    table: "sms_event",
    key: &["id"],
    set: "attempts = attempts + 1, error = $2, item = $3, tried_at = $4",
};

/// An event that this node has claimed.
pub(super) struct Attempt {
    pub(super) request: Request,
    pub(super) message: Option<i64>,
    /// How many came before this one.
    pub(super) attempts: u32,
    /// It comes from the common queue, and not from its receiver's.
    pub(super) is_new: bool,
    row: i64,
    is_kept: bool,
    created_at: i64,
    item: i64,
    fence: i64,
}

pub(super) enum Ending {
    Taken,
    Failed {
        cause: String,
        wait: Duration,
    },
    /// No request was made.
    Untouched,
}

pub(super) struct Outcomes {
    pub(super) ended: Vec<(Attempt, Ending)>,
    pub(super) retention: Duration,
}

impl Commit for Outcomes {
    type Attempt = Attempt;

    fn run(
        &mut self,
        tx: &mut Tx<'_>,
        claim: Option<&mut Claim<'_>>,
    ) -> Result<Vec<(Priority, Attempt)>> {
        self.record(tx)?;
        let items = claim.map_or(Ok(Vec::new()), |claim| claim.take(tx, |_| Some(0)))?;
        let ids: Vec<_> = items.iter().map(|item| split_key(item).0).collect();
        let rows = tx.send_if(!ids.is_empty(), |tx| tx.send(LOAD, params![&ids]))?;
        let mut waiting = HashMap::<String, Row>::new();
        for mut row in tx.receive(rows)? {
            if row.get(9)? {
                waiting.insert(row.take(0)?, row);
            }
        }
        // An event may have expired, or been erased, without its item.
        let (mut attempts, mut spent) = (Vec::new(), Vec::new());
        for item in &items {
            match waiting.remove_entry(split_key(item).0) {
                Some((id, row)) => attempts.push((item.priority, Attempt::read(id, row, item)?)),
                None => spent.push(item.id),
            }
        }
        seam::remove(tx, &spent)?;
        Ok(attempts)
    }
}

impl Outcomes {
    /// That an event was taken is true whoever holds it now. Nothing else is stored about one that
    /// has changed hands.
    fn record(&self, tx: &mut Tx) -> Result<()> {
        let items = Vec::from_iter(self.ended.iter().map(|(attempt, _)| attempt.item));
        let fences = seam::lock_and_read_fences(tx, &items)?;
        let now = tx.now();
        let kept_until = now + millis(KEPT.min(self.retention));
        let (mut removed, mut moved) = (Vec::new(), Vec::new());
        let (mut taken, mut deleted, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (attempt, ending) in &self.ended {
            let Attempt { row, item, .. } = *attempt;
            let queue = || table::queue(Some(&attempt.request.receiver));
            match ending {
                Ending::Taken => {
                    removed.push(item);
                    match attempt.is_kept {
                        true => taken.push(params![row, now, kept_until]),
                        false => deleted.push(row),
                    }
                }
                _ if fences.get(&item) != Some(&attempt.fence) => {}
                Ending::Failed { cause, wait } => {
                    failed.push(params![row, cause, item, now]);
                    moved.push((item, (queue(), now + millis(*wait))));
                }
                Ending::Untouched => moved.push((item, (queue(), attempt.created_at.min(now)))),
            }
        }
        seam::remove(tx, &removed)?;
        seam::reschedule(tx, TOPIC, &moved)?;
        tx.send_batch(NOTE_TAKEN, taken)?;
        tx.send_batch(NOTE_FAILURE, failed)?;
        table::delete(tx, &deleted)
    }
}

impl Attempt {
    fn read(id: String, mut row: Row, item: &Claimed) -> Result<Self> {
        Ok(Self {
            request: Request {
                id,
                receiver: Receiver(row.take(2)?),
                url: row.take(3)?,
                body: row.take(4)?,
            },
            message: row.get(5)?,
            attempts: row.get(6)?,
            is_new: split_key(item).1.is_empty(),
            row: row.get(1)?,
            is_kept: row.get(7)?,
            created_at: row.get(8)?,
            item: item.id,
            fence: item.fence,
        })
    }
}

/// What the engine is to give with a claimed item: its event's id, a space, and its queue.
pub(super) fn claimed_key(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Sqlite => "CAST(payload AS TEXT) || ' ' || queue",
        Dialect::Postgres => "convert_from(payload, 'UTF8') || ' ' || queue",
    }
}

fn split_key(item: &Claimed) -> (&str, &str) {
    let key = item.key.as_deref();
    key.and_then(|key| key.split_once(' ')).unwrap_or_default()
}

/// Has the events that a dead node had claimed go out again at once.
pub(super) fn recover(tx: &mut Tx<'_>, orphans: &[Claimed]) -> Result<()> {
    let items = Vec::from_iter(orphans.iter().map(|it| it.id));
    let (fences, now) = (seam::lock_and_read_fences(tx, &items)?, tx.now());
    let held = (orphans.iter()).filter(|it| fences.get(&it.id) == Some(&it.fence));
    let moved: Vec<_> = held.map(|it| (it.id, (table::queue(None), now))).collect();
    seam::reschedule(tx, TOPIC, &moved)
}
