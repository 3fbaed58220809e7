//! Turns the rows that applications put in `outbox_intake` into items.
//!
//! One transaction at a time moves a topic's rows, oldest first, so that order keys and
//! replacements count in the order of the rows.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use shiftwork_store::{Result, Row, Store, Tx, params};

use crate::enqueue;
use crate::item::{Enqueued, Item, When};

const BATCH: usize = 256;

/// On PostgreSQL it gives no rows unless it gets the topic's lock, which it tries without waiting.
/// A row that the application has locked must not hold up a dispatcher's commit.
const OLDEST: &str = "
SELECT id, payload, payload_bytes, key, priority, due_at_ms, expires_at_ms, order_key, replaces
FROM outbox_intake WHERE topic = $2
    --postgres AND (SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0)))
ORDER BY id LIMIT $3 FOR UPDATE SKIP LOCKED";

/// Rows that have been deleted, and must be stored in the same transaction.
#[derive(Default)]
pub(crate) struct Taken {
    pub(crate) items: Vec<Item>,
    last_row: i64,
}

impl Taken {
    /// Whether rows up to `last_row` may be left.
    fn is_short_of(&self, last_row: i64) -> bool {
        self.items.len() == BATCH && self.last_row < last_row
    }
}

/// The id of a topic's newest row, if it has any.
pub(crate) fn last_row(tx: &mut Tx<'_>, topic: &str) -> Result<Option<i64>> {
    let sql = "SELECT id FROM outbox_intake WHERE topic = $1 ORDER BY id DESC LIMIT 1";
    let row = tx.query_opt(sql, params![topic])?;
    row.map(|row| row.get(0)).transpose()
}

/// Takes a batch of a topic's rows, or none while another transaction is moving them.
pub(crate) fn try_take(tx: &mut Tx<'_>, topic: &str) -> Result<Taken> {
    let rows = tx.query(OLDEST, params![&lock_name(topic), topic, BATCH])?;
    let ids: Vec<i64> = rows.iter().map(|row| row.get(0)).collect::<Result<_>>()?;
    let Some(&last_row) = ids.last() else {
        return Ok(Taken::default());
    };
    let delete = "DELETE FROM outbox_intake WHERE id = ANY($1)";
    tx.send(delete, params![&ids])?;
    // Dispatchers that found the lock taken look again, even if these rows come to nothing.
    tx.notify(topic);
    let items = rows.into_iter().map(|row| item(topic, row));
    let items = items.collect::<Result<_>>()?;
    Ok(Taken { items, last_row })
}

/// Stores a batch of a topic's rows, and tells whether any up to `last_row` may be left.
pub(crate) fn move_batch(tx: &mut Tx<'_>, topic: &str, last_row: i64) -> Result<bool> {
    let taken = take(tx, topic)?;
    enqueue::store(tx, &taken.items)?;
    Ok(taken.is_short_of(last_row))
}

/// Stores items behind the rows up to the id `up_to` that their topics have, which may have the same
/// keys. Many rows take several commits. It never blocks, and gives the result to `then`.
pub(crate) fn store_behind(
    store: Store,
    items: Arc<[Item]>,
    up_to: i64,
    then: impl FnOnce(Result<Vec<Enqueued>>) + Send + 'static,
) {
    let same = items.clone();
    store.clone().write_then(
        move |tx| try_store_behind(tx, &same, up_to),
        move |step| match step {
            Ok(ControlFlow::Continue(up_to)) => store_behind(store, items, up_to, then),
            ended => {
                // The caller's handle must be able to be the last, whose drop waits for the writers.
                drop(store);
                then(ended.map(|step| step.break_value().unwrap_or_default()));
            }
        },
    );
}

/// Moves a batch of each topic's rows, and stores the items too if none is left. Otherwise it gives
/// the last row to wait for, so that rows which come later cannot keep the items waiting for ever.
pub(crate) fn try_store_behind(
    tx: &mut Tx<'_>,
    items: &[Item],
    up_to: i64,
) -> Result<ControlFlow<Vec<Enqueued>, i64>> {
    let (mut all, mut awaited) = (Vec::new(), None);
    for topic in items.iter().map(|it| &it.topic).collect::<BTreeSet<_>>() {
        if let Some(last_row) = last_row(tx, topic)?.map(|it| it.min(up_to)) {
            let mut taken = take(tx, topic)?;
            awaited = awaited.max(taken.is_short_of(last_row).then_some(last_row));
            all.append(&mut taken.items);
        }
    }
    let earlier = all.len();
    if let Some(last_row) = awaited {
        return enqueue::store(tx, &all).map(|_| ControlFlow::Continue(last_row));
    } else if earlier == 0 {
        return enqueue::store(tx, items).map(ControlFlow::Break);
    }
    // The last rows go with the items, so that their locks are taken in one call.
    all.extend_from_slice(items);
    Ok(ControlFlow::Break(
        enqueue::store(tx, &all)?.split_off(earlier),
    ))
}

fn take(tx: &mut Tx<'_>, topic: &str) -> Result<Taken> {
    tx.lock([lock_name(topic)])?;
    try_take(tx, topic)
}

fn lock_name(topic: &str) -> String {
    format!("outbox intake {topic}")
}

/// The table's constraints have checked the row.
fn item(topic: &str, mut row: Row) -> Result<Item> {
    let payload = row.take::<Option<Vec<u8>>>(1)?.or(row.take(2)?);
    Ok(Item {
        topic: topic.to_owned(),
        payload: payload.unwrap_or_default(),
        key: row.take::<Option<_>>(3)?.map(key),
        priority: row.get::<String>(4)?.parse().unwrap_or_default(),
        due: row.get::<Option<i64>>(5)?.map(When::At),
        expiry: row.get::<Option<i64>>(6)?.map(When::At),
        order_key: row.take::<Option<_>>(7)?.map(key),
        replaces: row.get(8)?,
    })
}

/// SQLite takes any bytes as a key. Two that differ must not become one.
fn key(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap_or_else(|raw| raw.as_bytes().escape_ascii().to_string())
}
