//! What an operator can do to a topic or an item. Those on an item tell whether they changed it.

use shiftwork_store::{Result, Tx, params};

use crate::priority::Priority;
use crate::state::{READY, State, place};
use crate::{engine, history};

pub(crate) fn set_paused(tx: &mut Tx<'_>, topic: &str, paused: bool) -> Result<()> {
    let sql = if paused {
        "INSERT INTO outbox_pauses (topic) VALUES ($1) ON CONFLICT DO NOTHING"
    } else {
        "DELETE FROM outbox_pauses WHERE topic = $1"
    };
    tx.notify(topic);
    tx.execute(sql, params![topic]).map(drop)
}

pub(crate) fn is_paused(tx: &mut Tx<'_>, topic: &str) -> Result<bool> {
    Ok(tx
        .query_opt(
            "SELECT 1 FROM outbox_pauses WHERE topic = $1",
            params![topic],
        )?
        .is_some())
}

pub(crate) fn cancel(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    let can = lock_waiting(tx, id)?.is_some_and(|item| !item.unanswered);
    if can {
        history::give_up(tx, &[id], State::Cancelled)?;
    }
    Ok(can)
}

pub(crate) fn settle(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    if lock_waiting(tx, id)?.is_some_and(|item| item.unanswered) {
        history::mark_done(tx, &[id], 0, true)?;
        return Ok(true);
    }
    history::settle(tx, id)
}

pub(crate) fn retry(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    let queued = match lock_waiting(tx, id)? {
        None => history::revive(tx, id)?,
        Some(item) if item.is_stalled => {
            let sql =
                "UPDATE outbox_items SET queue = '', due = $2, attempts = 0, expires_at = NULL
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
}

struct Waiting {
    unanswered: bool,
    /// It is exhausted or unknown.
    is_stalled: bool,
}

/// Items of the seam have no payload, and are not the operator's to touch from here.
fn lock_waiting(tx: &mut Tx<'_>, id: i64) -> Result<Option<Waiting>> {
    let sql = "SELECT unanswered, queue <> '', holder IS NULL AND payload IS NOT NULL
               FROM outbox_items WHERE id = $1 FOR UPDATE";
    match tx.query_opt(sql, params![id])? {
        Some(row) if row.get(2)? => Ok(Some(Waiting {
            unanswered: row.get(0)?,
            is_stalled: row.get(1)?,
        })),
        _ => Ok(None),
    }
}
