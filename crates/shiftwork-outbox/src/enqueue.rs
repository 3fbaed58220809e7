//! The two ways in: a call, and a row of the intake table.

use shiftwork_store::{Batch, Error, Reply, Result, Row, Tx, params};

use crate::engine::{self, Contents, Place};
use crate::item::{Id, Item, When};
use crate::state::{READY, place};

const INTAKE_BATCH: usize = 256;

/// Enqueues items with no keys inside a transaction of the caller's, at no round trip's cost.
pub fn enqueue_items(tx: &mut Tx<'_>, items: &[Item]) -> Result<()> {
    let checked = items.iter().try_for_each(Item::check);
    checked.map_err(|error| Error::bug(error.to_string()))?;
    insert(tx, items).map(drop)
}

/// Stores items that have been checked. One whose key is known gets the first one's id.
pub(crate) fn store(tx: &mut Tx<'_>, items: &[Item]) -> Result<Vec<Id>> {
    let ids = insert(tx, items)?;
    let (mut ids, now): (Vec<i64>, _) = (tx.receive_map(ids, |row| row.get(0))?, tx.now());

    // The insertion alone can tell who was first when two transactions bring one key. Both insert
    // their keys in order, so that they cannot wait for each other.
    let keyed = items.iter().zip(0..);
    let keyed = keyed.filter_map(|(item, at)| Some((&item.topic, item.key.as_ref()?, at)));
    let mut keyed: Vec<(_, _, usize)> = keyed.collect();
    keyed.sort_unstable();
    let insert = Batch::Insert {
        into: "outbox_keys (topic, key, item, created_at)",
        on_conflict: "ON CONFLICT (topic, key) DO NOTHING",
    };
    let rows = keyed.iter();
    tx.send_batch(insert, rows.map(|it| params![it.0, it.1, ids[it.2], now]))?;
    let first =
        Batch::Select("SELECT (SELECT item FROM outbox_keys WHERE topic = $1 AND key = $2)");
    let firsts = tx.send_batch(first, keyed.iter().map(|it| params![it.0, it.1]))?;

    let mut repeats = Vec::new();
    for (&(.., at), first) in keyed.iter().zip(tx.receive(firsts)?) {
        // There is none if it has just been purged.
        if let Some(first) = first
            .get::<Option<i64>>(0)?
            .filter(|&first| first != ids[at])
        {
            repeats.push(std::mem::replace(&mut ids[at], first));
        }
    }
    engine::remove(tx, &repeats)?;
    Ok(ids.into_iter().map(Id).collect())
}

/// The reply has their ids.
fn insert(tx: &mut Tx<'_>, items: &[Item]) -> Result<Reply> {
    let now = tx.now();
    let expiry = |item: &Item| item.expiry.map(|when| when.resolve(now));
    let place_of = |item: &Item| {
        let due = item.due.map_or(now, |when| when.resolve(now).max(now));
        place(READY, item.priority, wake_at(due, expiry(item)))
    };
    let placed: Vec<(_, Place)> = items.iter().map(|item| (item, place_of(item))).collect();
    for run in placed.chunk_by(|one, next| one.0.topic == next.0.topic) {
        engine::add_heads(tx, &run[0].0.topic, run.iter().map(|(_, place)| place))?;
    }
    let rows = placed.iter().map(|(item, place)| {
        let contents = Contents {
            expires_at: expiry(item),
            key: item.key.as_deref(),
            payload: Some(&item.payload),
        };
        (&*item.topic, place, contents)
    });
    engine::insert(tx, rows)
}

/// An item is ended as expired when it is claimed, so it must never be due later than that.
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
    tx.send(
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
