//! What an operator can do to a topic or an item. Those on an item tell whether they changed it.

use std::time::Duration;

use shiftwork_store::{Result, Tx, params};

use crate::order::OrderKeys;
use crate::priority::Priority;
use crate::state::{READY, State, place};
use crate::{engine, history, keys, locks};

pub(crate) fn set_paused(tx: &mut Tx<'_>, topic: &str, paused: bool) -> Result<()> {
    let sql = if paused {
        "INSERT INTO outbox_pauses (topic) VALUES ($1) ON CONFLICT DO NOTHING"
    } else {
        "DELETE FROM outbox_pauses WHERE topic = $1"
    };
    tx.notify(topic);
    tx.execute(sql, params![topic])?;
    let end_rest = "UPDATE outbox_rests SET ends_at = 0, changed_at = $2 WHERE topic = $1";
    tx.send_if(!paused, |tx| tx.send(end_rest, params![topic, tx.now()]))
        .map(drop)
}

/// A topic's latest rest, which may be over.
#[derive(Clone, Copy)]
pub(crate) struct StoredRest {
    pub(crate) ends_at: i64,
    /// When it was last begun, prolonged or ended early.
    pub(crate) changed_at: i64,
}

/// Whether a topic is paused, and its rest, in one round trip.
pub(crate) fn pause_and_rest(tx: &mut Tx<'_>, topic: &str) -> Result<(bool, Option<StoredRest>)> {
    let sql = "SELECT ends_at, changed_at FROM outbox_rests WHERE topic = $1";
    let rest = tx.send(sql, params![topic])?;
    let is_paused = is_paused(tx, topic)?;
    let rest = tx.receive(rest)?.pop().map(|row| {
        Ok(StoredRest {
            ends_at: row.get(0)?,
            changed_at: row.get(1)?,
        })
    });
    rest.transpose().map(|rest| (is_paused, rest))
}

pub(crate) fn is_paused(tx: &mut Tx<'_>, topic: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM outbox_pauses WHERE topic = $1";
    Ok(tx.query_opt(sql, params![topic])?.is_some())
}

/// Has every dispatcher of a topic rest for at least `wait`.
pub(crate) fn rest(tx: &mut Tx<'_>, topic: &str, wait: Duration) -> Result<()> {
    let sql = "INSERT INTO outbox_rests (topic, ends_at, changed_at) VALUES ($1, $2 + $3, $2)
               ON CONFLICT (topic) DO UPDATE
               SET ends_at = GREATEST(outbox_rests.ends_at, $2 + $3),
                   changed_at = GREATEST(outbox_rests.changed_at, $2)";
    tx.notify(topic);
    tx.send(sql, params![topic, tx.now(), engine::milliseconds(wait)])
        .map(drop)
}

pub(crate) fn cancel(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    change(tx, id, |tx, waiting| {
        let can = waiting.is_some_and(|item| !item.unanswered);
        if can {
            history::give_up(tx, &[id], State::Cancelled)?;
        }
        Ok(can)
    })
}

pub(crate) fn cancel_key(tx: &mut Tx<'_>, topic: &str, key: &str) -> Result<bool> {
    tx.lock([locks::key(topic, key)])?;
    keys::owner(tx, topic, key)?.map_or(Ok(false), |id| cancel(tx, id))
}

pub(crate) fn settle(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    change(tx, id, |tx, waiting| {
        if waiting.is_some_and(|item| item.unanswered) {
            history::mark_done(tx, &[id], 0, true)?;
            return Ok(true);
        }
        history::settle(tx, id)
    })
}

pub(crate) fn retry(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    change(tx, id, |tx, waiting| {
        let queued = match waiting {
            None => history::revive(tx, id)?,
            Some(item) if item.is_stalled => {
                let sql = "UPDATE outbox_items
                           SET queue = '', due = $2, attempts = 0, expires_at = NULL
                           WHERE id = $1 RETURNING topic, priority";
                tx.query_opt(sql, params![id, tx.now()])?
            }
            Some(_) => None,
        };
        if let Some(row) = &queued {
            let place = place(READY, Priority::from_column(row, 1)?, tx.now());
            engine::add_heads(tx, &row.get::<String>(0)?, [&place])?;
        }
        Ok(queued.is_some())
    })
}

struct Waiting {
    unanswered: bool,
    /// It is exhausted or unknown.
    is_stalled: bool,
}

/// Locks an item's order key and then the item, and calls `act`, with `Some` if the item is stored
/// and unclaimed. Then unblocks the key's next item.
fn change(
    tx: &mut Tx<'_>,
    id: i64,
    act: impl FnOnce(&mut Tx<'_>, Option<Waiting>) -> Result<bool>,
) -> Result<bool> {
    let sql = "SELECT topic, order_key FROM outbox_items WHERE id = $1 AND order_key IS NOT NULL
               UNION ALL
               SELECT topic, order_key FROM outbox_history WHERE id = $1 AND order_key IS NOT NULL";
    let ordered = tx.send(sql, params![id])?;
    // An order key must be locked before its item, so this locks only an item that has none.
    let mut waiting = lock_waiting(tx, id, "AND order_key IS NULL")?;
    let ordered: Vec<(String, String)> =
        tx.receive_map(ordered, |row| Ok((row.take(0)?, row.take(1)?)))?;
    let order_keys = OrderKeys::lock(tx, ordered.iter().map(|it| (&*it.0, Some(&*it.1))))?;
    if !ordered.is_empty() {
        waiting = lock_waiting(tx, id, "")?;
    }
    let is_changed = act(tx, waiting)?;
    order_keys.advance(tx).map(|()| is_changed)
}

/// Items with no payload belong to the SMS service, and are left alone.
fn lock_waiting(tx: &mut Tx<'_>, id: i64, condition: &str) -> Result<Option<Waiting>> {
    let sql = format!(
        "SELECT unanswered, queue NOT IN ('', 'blocked'), holder IS NULL AND payload IS NOT NULL
         FROM outbox_items WHERE id = $1 {condition} FOR UPDATE"
    );
    match tx.query_opt(&sql, params![id])? {
        Some(row) if row.get(2)? => Ok(Some(Waiting {
            unanswered: row.get(0)?,
            is_stalled: row.get(1)?,
        })),
        _ => Ok(None),
    }
}
