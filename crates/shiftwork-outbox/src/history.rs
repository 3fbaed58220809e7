//! The way from the send table into history, and out of it.

use shiftwork_store::{Batch, Dialect, Result, Row, Tx, params};

use crate::engine;
use crate::state::State;

const PURGE_BATCH: u64 = 1000;

/// Ends items that did not get through. One that may have ends as unknown instead.
pub(crate) fn give_up(tx: &mut Tx<'_>, ids: &[i64], state: State) -> Result<()> {
    move_to_history(tx, ids, state, 0).map(drop)
}

/// Ends items that got through, counting so many more `attempts`.
///
/// This needs no claim, for it is true whoever holds the item now, and even if it has since ended.
pub(crate) fn mark_done(tx: &mut Tx<'_>, ids: &[i64], attempts: u32, keep: bool) -> Result<()> {
    let ended = match keep {
        true => move_to_history(tx, ids, State::Done, attempts)?,
        false if ids.is_empty() => 0,
        false => tx.execute("DELETE FROM outbox_items WHERE id = ANY($1)", params![ids])?,
    };
    if ended < ids.len() as u64 {
        let sql = "UPDATE outbox_history SET state = 'done', error = NULL WHERE id = ANY($1)";
        tx.send(sql, params![ids])?;
    }
    Ok(())
}

/// Makes done an item that ended as unknown, and tells whether there was one.
pub(crate) fn settle(tx: &mut Tx<'_>, id: i64) -> Result<bool> {
    let sql = "UPDATE outbox_history SET state = 'done', error = NULL
               WHERE id = $1 AND state = 'unknown'";
    Ok(tx.execute(sql, params![id])? > 0)
}

fn move_to_history(tx: &mut Tx<'_>, ids: &[i64], state: State, attempts: u32) -> Result<u64> {
    if ids.is_empty() {
        return Ok(0);
    }
    let (clock, offset) = tx.now_in_sql();
    let copy = format!(
        "INSERT INTO outbox_history (id, topic, state, priority, created_at, finished_at,
                    attempts, possible_duplicate, key, error, payload, order_key)
                SELECT id, topic, CASE WHEN unanswered AND $2 <> 'done' THEN 'unknown' ELSE $2 END,
                    priority, created_at, {clock} + $3, attempts + $4, possible_duplicate, key,
                    CASE WHEN $2 <> 'done' THEN error END, payload, order_key"
    );
    let params = params![ids, state.as_str(), offset, attempts];
    if tx.dialect() == Dialect::Postgres {
        // One statement, so that an item which two nodes end at once is copied only once.
        let ended = "WITH ended AS (DELETE FROM outbox_items WHERE id = ANY($1) RETURNING *)";
        return tx.execute(&format!("{ended} {copy} FROM ended"), params);
    }
    let moved = tx.execute(
        &format!("{copy} FROM outbox_items WHERE id = ANY($1)"),
        params,
    )?;
    engine::remove(tx, ids).map(|()| moved)
}

/// Moves an item that is not done back to the send table, blocked if it has an order key. Returns
/// its topic and priority, if there was one.
pub(crate) fn revive(tx: &mut Tx<'_>, id: i64) -> Result<Option<Row>> {
    // The new fence is the time, above any count of claims, so an old holder's outcome is ignored.
    let revived = tx.query_opt(
        "INSERT INTO outbox_items (id, topic, queue, priority, due, fence, created_at, unanswered,
             possible_duplicate, key, order_key, payload)
         SELECT id, topic, CASE WHEN order_key IS NULL THEN '' ELSE 'blocked' END, priority, $2, $2,
             created_at, state = 'unknown', possible_duplicate, key, order_key, payload
         FROM outbox_history WHERE id = $1 AND state <> 'done' FOR UPDATE
         RETURNING topic, priority",
        params![id, tx.now()],
    )?;
    let delete = "DELETE FROM outbox_history WHERE id = $1";
    tx.send_if(revived.is_some(), |tx| tx.send(delete, params![id]))?;
    Ok(revived)
}

/// What one small transaction of a purge did.
pub(crate) struct Purged {
    pub(crate) items: u64,
    pub(crate) has_more: bool,
}

/// Deletes a batch of what ended before `cutoff`, and then of the keys that have no item any more.
pub(crate) fn purge_batch(tx: &mut Tx<'_>, topic: &str, cutoff: i64) -> Result<Purged> {
    if !tx.try_lock(&format!("outbox purge {topic}"))? {
        return Ok(Purged {
            items: 0,
            has_more: false,
        });
    }
    let params = params![topic, cutoff, PURGE_BATCH];
    let sql = "SELECT id FROM outbox_history WHERE topic = $1 AND finished_at <= $2
               ORDER BY finished_at LIMIT $3";
    let ids: Vec<i64> = tx.query_map(sql, params, |row| row.get(0))?;
    let items = tx.execute(
        "DELETE FROM outbox_history WHERE id = ANY($1)",
        params![&ids],
    )?;
    if ids.len() as u64 == PURGE_BATCH {
        return Ok(Purged {
            items,
            has_more: true,
        });
    }
    let sql = "SELECT key, item FROM outbox_keys WHERE topic = $1 AND created_at <= $2
                   AND NOT EXISTS (SELECT 1 FROM outbox_items WHERE id = item)
                   AND NOT EXISTS (SELECT 1 FROM outbox_history WHERE id = item)
               ORDER BY created_at LIMIT $3";
    let keys: Vec<(String, i64)> = tx.query_map(sql, params, |it| Ok((it.get(0)?, it.get(1)?)))?;
    // A key that has passed to another item meanwhile stays.
    let delete = Batch::Delete {
        table: "outbox_keys",
        key: &["topic", "key", "item"],
    };
    tx.send_batch(delete, keys.iter().map(|it| params![topic, &it.0, it.1]))?;
    Ok(Purged {
        items,
        has_more: keys.len() as u64 == PURGE_BATCH,
    })
}
