//! The two ways in: a call, and a row of the intake table.

use shiftwork_store::{Error, Result, Row, Tx, params};

use crate::item::{Id, Item, When};
use crate::send_table::{self, Contents, NewItem};
use crate::state::READY;

const INTAKE_BATCH: usize = 256;

/// Enqueues items inside a transaction of the caller's, and returns their ids in order.
pub fn enqueue_items(tx: &mut Tx<'_>, items: &[Item]) -> Result<Vec<Id>> {
    items
        .iter()
        .try_for_each(Item::check)
        .map_err(|error| Error::bug(error.to_string()))?;
    store(tx, items)
}

/// Stores items that have been checked. One whose key is known gets the first one's id.
pub(crate) fn store(tx: &mut Tx<'_>, items: &[Item]) -> Result<Vec<Id>> {
    let now = tx.now();
    let mut ids = send_table::insert(tx, items.iter().map(|item| row(item, now)))?;

    // The insertion alone can tell who was first when two transactions bring one key.
    let keyed = || {
        items
            .iter()
            .enumerate()
            .filter(|(_, item)| item.key.is_some())
    };
    let firsts = tx.query_many(
        "INSERT INTO outbox_keys (topic, key, item, created_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (topic, key) DO UPDATE SET item = outbox_keys.item RETURNING item",
        keyed().map(|(at, item)| params![&item.topic, item.key.as_deref(), ids[at], now]),
    )?;
    let mut repeats = Vec::new();
    for ((at, _), first) in keyed().zip(firsts) {
        let first = first.get(0)?;
        if first != ids[at] {
            repeats.push(std::mem::replace(&mut ids[at], first));
        }
    }
    send_table::remove(tx, &repeats)?;
    Ok(ids.into_iter().map(Id).collect())
}

fn row(item: &Item, now: i64) -> (&str, NewItem<'_>, Contents<'_>) {
    let expires_at = item.expiry.map(|when| when.resolve(now));
    let due = item.due.map_or(now, |when| when.resolve(now).max(now));
    let place = NewItem {
        lane: READY,
        priority: item.priority,
        due: wake_at(due, expires_at),
    };
    let contents = Contents {
        expires_at,
        key: item.key.as_deref(),
        payload: Some(&item.payload),
    };
    (&item.topic, place, contents)
}

/// An item is ended as expired when it is taken, so it must never be due later than that.
pub(crate) fn wake_at(due: i64, expires_at: Option<i64>) -> i64 {
    expires_at.map_or(due, |expiry| due.min(expiry))
}

pub(crate) fn has_intake(tx: &mut Tx<'_>, topic: &str) -> Result<bool> {
    let sql = "SELECT id FROM outbox_intake WHERE topic = $1 ORDER BY id LIMIT 1";
    Ok(tx.query_opt(sql, params![topic])?.is_some())
}

/// Turns a batch of the intake table's rows into items. The table's constraints have checked them.
pub(crate) fn drain_intake(tx: &mut Tx<'_>, topic: &str) -> Result<()> {
    let rows = tx.query(
        "SELECT id, payload, payload_bytes, key, priority, due_at_ms, expires_at_ms
         FROM outbox_intake WHERE topic = $1 ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED",
        params![topic, INTAKE_BATCH],
    )?;
    let ids = rows
        .iter()
        .map(|row| row.get(0))
        .collect::<Result<Vec<i64>>>()?;
    let items = rows
        .into_iter()
        .map(|row| intake_item(topic, row))
        .collect::<Result<Vec<_>>>()?;
    store(tx, &items)?;
    tx.execute(
        "DELETE FROM outbox_intake WHERE id = ANY($1)",
        params![&ids],
    )
    .map(drop)
}

fn intake_item(topic: &str, mut row: Row) -> Result<Item> {
    let payload = row.take::<Option<Vec<u8>>>(1)?.or(row.take(2)?);
    let key: Option<Vec<u8>> = row.take(3)?;
    Ok(Item {
        topic: topic.to_owned(),
        payload: payload.unwrap_or_default(),
        // SQLite takes any bytes as a key. Two that differ must not become one.
        key: key.map(|bytes| {
            String::from_utf8(bytes).unwrap_or_else(|raw| raw.as_bytes().escape_ascii().to_string())
        }),
        priority: row.get::<String>(4)?.parse().unwrap_or_default(),
        due: row.get::<Option<i64>>(5)?.map(When::At),
        expiry: row.get::<Option<i64>>(6)?.map(When::At),
    })
}
